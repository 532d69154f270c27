"""What `exp` and `rescore` share: reporters, report files and the exit code."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from niceeval.model import UsageError
from niceeval.model.text import printable
from niceeval.project import Eval, Suite
from niceeval.reporters.files import FileReporter, Json, JUnit
from niceeval.reporters.queue import Broadcast
from niceeval.runner.loop import Work, drive
from niceeval.runner.run_writer import Ledger, StoreError
from niceeval.terminal.console import ConsoleReporter

JsonOption = Annotated[Path | None, typer.Option("--json", metavar="PATH", help="Write the summary as JSON.")]
JUnitOption = Annotated[Path | None, typer.Option("--junit", metavar="PATH", help="Write JUnit XML.")]
QuietOption = Annotated[bool, typer.Option("--quiet", help="Print only misses and the summary.")]


def report_files(json: Path | None, junit: Path | None) -> list[FileReporter]:
    """Refuses, before anything is paid for, a file that could not be written."""
    files: list[FileReporter] = [
        kind(path.absolute()) for kind, path in ((Json, json), (JUnit, junit)) if path
    ]
    if len({file.path for file in files}) < len(files):
        raise UsageError("--json and --junit name the same file. Give each its own.")
    for path in (file.path for file in files):
        if path.name.startswith("-"):
            raise UsageError(f"--json and --junit take the path of a file to write, not {path.name}.")
        nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
        if (nearest is path) == nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UsageError(f"{path} cannot be written. Name a file in a folder that you can write to.")
    return files


def broadcast(suite: Suite, evals: Iterable[Eval], quiet: bool) -> Broadcast:
    audiences: dict[int, tuple[object, set[str] | None]] = {}
    for item in evals:
        for reporter in item.options.reporters:
            own = audiences.setdefault(id(reporter), (reporter, set()))[1]
            assert own is not None
            own.add(item.id)
    audiences |= {id(reporter): (reporter, None) for reporter in suite.config.reporters}
    return Broadcast(ConsoleReporter(quiet), list(audiences.values()))


@contextmanager
def opening_store() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        print(printable(str(error)), file=sys.stderr)
        raise typer.Exit(3) from None


def see_through(
    work: Work, ledger: Ledger, suite: Suite, news: Broadcast, files: list[FileReporter]
) -> NoReturn:
    code = 3
    try:
        summary = drive(work, ledger, suite.root)
        unwritten = []
        for file in files:
            try:
                file.on_run_complete(summary)
            except OSError as error:
                unwritten.append(f"{file.path} could not be written: {error.strerror}.")
        code = 3 if unwritten and summary.exit_code != 130 else summary.exit_code
        for text in (*(f"Warning: {failure}" for failure in news.finish(summary, ledger.info)), *unwritten):
            print(printable(ledger.secrets.clean(text)), file=sys.stderr)
    except KeyboardInterrupt:
        code = 130
    _leave(code)


def _leave(code: int) -> NoReturn:
    """An ordinary exit would wait for any thread that an eval left stuck, after freeing every object."""
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(code)
