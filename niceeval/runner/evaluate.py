"""Runs the suite's own code, and records how it ended."""

from __future__ import annotations

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import niceeval
from niceeval.context import Recorder, StopEval
from niceeval.model import Assertion, AttemptError, UsageError
from niceeval.model.callers import suite_frames
from niceeval.model.text import shorten
from niceeval.runner.deadline import Guard
from niceeval.runner.unawaited import Strays, watching

# For code that was cancelled to leave. A turn takes a few seconds to collect its usage.
GRACE_SECONDS = 8

_OURS = f"{Path(niceeval.__file__).parent}/"


async def run_setup(setup: Callable[[], Awaitable[object]], recorder: Recorder, guard: Guard) -> None:
    """Raises AttemptError unless it went well."""
    if error := await _run(setup, recorder, guard, "in setup"):
        raise recorder.fatal_error or explain(recorder.root, next(_leaves(error)), "setup failed: ")
    if forgotten := recorder.forgotten_await():
        raise forgotten


async def run_eval(function: Callable[[], Awaitable[object]], recorder: Recorder, guard: Guard) -> None:
    try:
        error = await _run(function, recorder, guard, "in the eval")
    except AttemptError as stopped:
        recorder.fatal_error, error = recorder.fatal_error or stopped, None
    if error is None and not recorder.stopped:
        for turn in recorder.transcript.turns:
            if turn.record.status == "running":
                message = f"the eval ended while turn {turn.record.turn} was running. Await each send()."
                recorder.fatal_error = AttemptError("eval", message)
    recorder.stopped = True
    forgotten = recorder.forgotten_await()
    recorder.fatal_error = recorder.fatal_error or forgotten
    for leaf in _leaves(error) if error else ():
        _blame(recorder, leaf)


async def await_judges(recorder: Recorder, guard: Guard) -> None:
    """They have time limits of their own, and may queue."""
    if waiting := [task for task in recorder.judging if not task.done()]:
        try:
            with guard.paused():
                async with guard.step("waiting for a judge"):
                    await asyncio.wait(waiting)
        except AttemptError as error:
            recorder.fatal_error = recorder.fatal_error or error
            for task in waiting:
                task.cancel()


def explain(root: Path, error: BaseException, prefix: str = "") -> AttemptError:
    """An exception in the suite's code, by the line that it came from."""
    frames = suite_frames(root, traceback.extract_tb(error.__traceback__))
    place = f"{frames[-1][0]}: " if frames else ""
    if isinstance(error, UsageError):
        return AttemptError("eval", f"{place}{prefix}{error}")
    cause = shorten("".join(traceback.format_exception_only(error)).strip(), 10_000)
    stack = shorten("".join(traceback.format_exception(error)), 50_000)
    return AttemptError("eval", f"{place}{prefix}{cause}", stack=stack)


async def _run(
    function: Callable[[], Awaitable[object]], recorder: Recorder, guard: Guard, doing: str
) -> BaseException | None:
    """What it raised. It gets a task of its own, so that one which ignores cancellation can be left."""

    async def caught() -> BaseException | None:
        watching.set(strays := Strays(recorder, guard))
        errors = []
        try:
            if await function() is False:
                raise UsageError("it returned False, which decides nothing. Use t.check or assert.")
        except BaseException as error:
            errors.append(error)
        recorder.fatal_error = recorder.fatal_error or strays.forgotten
        errors += strays.unheard()
        return BaseExceptionGroup("", errors) if errors else None

    task = asyncio.create_task(caught())
    try:
        async with guard.step(doing):
            return await asyncio.shield(task)
    except AttemptError as error:
        recorder.stopped = True
        frames = suite_frames(recorder.root, traceback.StackSummary.extract(_awaiting(task.get_coro())))
        task.cancel()
        await asyncio.wait([task], timeout=GRACE_SECONDS)
        if error.kind == "timeout" and frames:
            raise AttemptError("timeout", f"{error}, at {frames[-1][0]}") from None
        raise


def _awaiting(coroutine: Any) -> Iterator[tuple[FrameType, int]]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame, frame.f_lineno
        coroutine = coroutine.cr_await


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error


def _blame(recorder: Recorder, error: BaseException) -> None:
    if isinstance(error, StopEval):
        return
    stack = traceback.extract_tb(error.__traceback__)
    if isinstance(error, AssertionError) and not stack[-1].filename.startswith(_OURS):
        place, source = next(reversed(suite_frames(recorder.root, stack)), (None, ""))
        detail = shorten(str(error), 2000) or None
        name = shorten(source, 200) or "assert"
        recorder.assertions.append(
            Assertion(name=name, outcome="failed", score=0, location=place, detail=detail)
        )
    else:
        recorder.eval_error = recorder.eval_error or explain(recorder.root, error)
