"""What `exp` and `rescore` share: report flags, signals and the exit."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from niceeval.library.reporting import Finished
from niceeval.model.text import printable
from niceeval.project import Suite
from niceeval.runner.loop import Interrupts
from niceeval.runner.run_writer import StoreError
from niceeval.runner.signals import handling

JsonOption = Annotated[Path | None, typer.Option("--json", metavar="PATH", help="Write the summary as JSON.")]
JUnitOption = Annotated[Path | None, typer.Option("--junit", metavar="PATH", help="Write JUnit XML.")]
QuietOption = Annotated[bool, typer.Option("--quiet", help="Print only failures and the summary.")]

# A wrapper such as `make` may pass on the very signal that the terminal sent us too.
ECHO_SECONDS = 0.3


def run_and_exit(run: Callable[[Suite, Interrupts], Finished | None]) -> NoReturn:
    """Makes a run in the current folder's suite, and exits with its code."""

    def exit_code(interrupts: Interrupts) -> int:
        finished = run(Suite(), interrupts)
        return finished.exit_code if finished else 0

    exit_with(exit_code)


def exit_with(work: Callable[[Interrupts], int]) -> NoReturn:
    """Does work that signals may interrupt, and exits with the code that it returns."""
    try:
        code = work(_on_signals)
    except StoreError as error:
        print(printable(str(error)), file=sys.stderr)
        code = 3
    except KeyboardInterrupt:
        code = 130
    # An ordinary exit would wait for any thread that an eval left stuck, after freeing every object.
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(code)


def _on_signals(interrupt: Callable[[str], None]) -> AbstractContextManager[None]:
    """Interrupts the run at the first signal, and exits at the second."""
    first: list[float] = []

    def handle(*_: object) -> None:
        if not first:
            first.append(time.monotonic())
            interrupt("Interrupt again to leave at once.")
        elif time.monotonic() - first[0] > ECHO_SECONDS:
            # Finished attempts are on disk, and adapters and sandboxes end when this process does.
            if os.isatty(1):
                os.write(1, b"\x1b[?25h\n")
            os._exit(130)

    # Under nohup, hanging up is to be ignored.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return handling([signal.SIGINT, signal.SIGTERM, *hang_up], handle)
