"""Drives a run on an event loop, through Ctrl-C and whatever an eval does to that loop."""

from __future__ import annotations

import asyncio
import gc
import os
import signal
import time
import traceback
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from niceeval.context import StopEval
from niceeval.results import Summary
from niceeval.runner.blocked_loop import watch_stalls
from niceeval.runner.evaluate import explain
from niceeval.runner.executor import Voice
from niceeval.runner.run_writer import Ledger
from niceeval.runner.unawaited import look_for_strays

# A wrapper such as `make` may pass on the very signal that the terminal sent us too.
ECHO_SECONDS = 0.3


class Work(Protocol):
    async def run(self) -> None: ...
    def interrupt(self) -> None: ...


def drive(work: Work, ledger: Ledger, root: Path) -> Summary:
    def interrupt() -> None:
        ledger.info.interrupted = True
        ledger.note("Stopping: the attempts in flight are being stored. Interrupt again to leave at once.")
        loop.call_soon_threadsafe(work.interrupt)

    loop = asyncio.new_event_loop()
    with _signals(interrupt):
        voice = Voice(ledger.warn, ledger.note)
        if error := spin(loop, work.run(), voice, root, lambda: ledger.info.interrupted).exception():
            ledger.problem(f"niceeval failed:\n{''.join(traceback.format_exception(error))}")
        return ledger.finish()


def spin(
    loop: asyncio.AbstractEventLoop,
    main: Coroutine[Any, Any, None],
    voice: Voice,
    root: Path,
    stopping: Callable[[], bool] = lambda: False,
) -> asyncio.Task[None]:
    """Runs `main` to its end. The loop stays open, since closing it would wait for what evals abandoned."""

    def stray(_: object, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if error and not isinstance(error, StopEval):
            voice.warn(f"A task that nothing awaited failed: {explain(root, error)}")

    # Results pile up and none is garbage, so frequent collections would only slow a long run.
    gc.freeze()
    gc.set_threshold(20_000, 2, 10)
    asyncio.set_event_loop(loop)
    loop.set_exception_handler(stray)
    look_for_strays(loop)
    task = loop.create_task(main)
    with watch_stalls(loop, voice, root, stopping):
        while not task.done():
            # These break out of the loop when a task of an eval raises one.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_until_complete(asyncio.wait([task]))
    return task


@contextmanager
def _signals(interrupt: Callable[[], object]) -> Iterator[None]:
    """Not the loop's own handlers, which never run while an eval blocks it."""
    first: list[float] = []

    def handle(*_: object) -> None:
        if not first:
            first.append(time.monotonic())
            interrupt()
        elif time.monotonic() - first[0] > ECHO_SECONDS:
            # Finished attempts are on disk, and adapters and sandboxes end when this process does.
            if os.isatty(1):
                os.write(1, b"\x1b[?25h\n")
            os._exit(130)

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    # Under nohup, hanging up is to be ignored.
    heeded = [n for n in numbers if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
