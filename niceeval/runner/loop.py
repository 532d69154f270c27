"""Runs a run's event loop, through an interrupt and whatever an eval does to that loop."""

from __future__ import annotations

import asyncio
import gc
import traceback
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Protocol

from niceeval.context import StopEval
from niceeval.results import Summary
from niceeval.runner.blocked_loop import watch_for_blocking
from niceeval.runner.debugger import Debugger
from niceeval.runner.evaluate import error_in_suite
from niceeval.runner.notifier import Notifier
from niceeval.runner.run_writer import RunWriter
from niceeval.runner.unawaited import watch_for_unawaited

# For the tasks that evals left behind to end, once they are cancelled.
LEFTOVER_SECONDS = 1

Interrupts = Callable[[Callable[[str], None]], AbstractContextManager[object]]
"""Takes the function that interrupts a run, with advice for the user. Any thread may call it."""


class Work(Protocol):
    """What a run does: make attempts, or grade stored ones."""

    async def run(self) -> None: ...
    def interrupt(self) -> None: ...


def run_work(
    work: Work,
    writer: RunWriter,
    root: Path,
    interrupts: Interrupts,
    debugger: Debugger | None = None,
    kept_loop: asyncio.AbstractEventLoop | None = None,
) -> Summary:
    """Does the work in this thread, on `kept_loop` or a new one, and closes the run however the work ends."""

    def interrupt(advice: str) -> None:
        writer.info.interrupted = True
        writer.note(f"Stopping: the attempts in flight are being stored. {advice}".rstrip())
        loop.call_soon_threadsafe(work.interrupt)

    with (
        nullcontext(kept_loop) if kept_loop else closing(asyncio.new_event_loop()) as loop,
        interrupts(interrupt),
        debugger.installed(loop, lambda: interrupt("")) if debugger else nullcontext(),
    ):
        notifier = Notifier(writer.warn, writer.note)
        if error := run_loop(loop, work.run(), notifier, root, lambda: writer.info.interrupted).exception():
            writer.problem(f"niceeval failed:\n{''.join(traceback.format_exception(error))}")
        return writer.finish()


def run_loop(
    loop: asyncio.AbstractEventLoop,
    main: Coroutine[Any, Any, None],
    notifier: Notifier,
    root: Path,
    stopping: Callable[[], bool],
) -> asyncio.Task[None]:
    """Runs `main` to its end, and then cancels the tasks that evals left behind."""
    with watched(loop, notifier, root, stopping):
        task = complete(loop, main)
        if leftovers := [each for each in asyncio.all_tasks(loop) if each.cancel()]:
            complete(loop, asyncio.wait(leftovers, timeout=LEFTOVER_SECONDS))
    return task


@contextmanager
def watched(
    loop: asyncio.AbstractEventLoop, notifier: Notifier, root: Path, stopping: Callable[[], bool]
) -> Iterator[None]:
    """Looks out for what evals do wrong to the loop, for as long as it turns."""

    def report(_: object, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if error and not isinstance(error, StopEval):
            notifier.warn(f"A task that nothing awaited failed: {error_in_suite(root, error)}")

    loop.set_exception_handler(report)
    with _rare_collections(), watch_for_unawaited(loop), watch_for_blocking(loop, notifier, root, stopping):
        yield


def complete(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    """Turns the loop until the coroutine has ended, whatever other tasks raise."""
    task = loop.create_task(coroutine)
    while not task.done():
        # These break out of the loop when a task of an eval raises one.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_until_complete(asyncio.wait([task]))
    return task


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Collects garbage less often. Results pile up and none is garbage, which would slow a long run."""
    thresholds, ours_to_freeze = gc.get_threshold(), not gc.get_freeze_count()
    if ours_to_freeze:
        gc.freeze()
    gc.set_threshold(20_000, 2, 10)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        if ours_to_freeze:
            gc.unfreeze()
