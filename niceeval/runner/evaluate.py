"""Runs the suite's own code, and records how it ended."""

from __future__ import annotations

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from niceeval.context import EvalContext, EvalSandbox, Recorder, StopEval
from niceeval.expect.predicates import read_verdict
from niceeval.model import Assertion, AttemptError, UsageError
from niceeval.model.callers import suite_frames
from niceeval.model.text import shorten
from niceeval.project import Eval
from niceeval.runner.deadline import Deadline
from niceeval.runner.debugger import stopping_at_miss
from niceeval.runner.unawaited import RunningEval, running_eval

# For code that was cancelled to leave. A turn takes a few seconds to collect its usage.
GRACE_SECONDS = 8

_OURS = f"{Path(__file__).parents[1]}/"


async def run_setup(item: Eval, sandbox: EvalSandbox | None, recorder: Recorder, deadline: Deadline) -> None:
    """Runs the eval's `setup`, if it has one. Raises AttemptError unless that went well."""
    if item.options.setup is None:
        return
    if sandbox is None:
        raise AttemptError(
            "eval", "setup= needs a sandbox, and this experiment's agent is not a sandbox agent."
        )
    recorder.in_setup = True
    error = await _run(item.setup_for(sandbox), RunningEval(recorder, deadline), "in setup")
    recorder.in_setup = False
    if error:
        leaf = next(_leaves(error))
        failure = recorder.fatal_error or error_in_suite(recorder.root, leaf, "setup failed: ")
        raise recorder.locate(failure, suite_frames(recorder.root, traceback.extract_tb(leaf.__traceback__)))
    if forgotten := recorder.forgotten_await():
        raise forgotten


async def run_eval(item: Eval, t: EvalContext, recorder: Recorder, deadline: Deadline) -> None:
    """Runs the eval's function, and records how it ended."""
    error, running = None, RunningEval(recorder, deadline)
    with recorder.recording_errors():
        error = await _run(stopping_at_miss(item.bound_to(t), recorder), running, "in the eval")
    returned = error is None and not recorder.stopped
    if returned:
        for turn in recorder.transcript.turns:
            if turn.record.status == "running":
                message = f"the eval ended while turn {turn.record.turn} was running. Await each send()."
                recorder.record_error(AttemptError("eval", message))
    recorder.stopped = True
    recorder.record_error(recorder.forgotten_await())
    if returned:
        recorder.record_error(running.abandoned)
    for leaf in _leaves(error) if error else ():
        _record_exception(recorder, leaf)


async def wait_for_judges(recorder: Recorder, deadline: Deadline) -> None:
    """Waits for pending judge calls. The attempt's clock is paused, since judges have their own timeouts."""
    if waiting := [task for task in recorder.judging if not task.done()]:
        with recorder.recording_errors(), deadline.paused():
            async with deadline.step("waiting for a judge"):
                await asyncio.wait(waiting)
        for task in waiting:
            task.cancel()


def recheck(recorder: Recorder) -> None:
    """Holds what the eval found against the evidence that came too late for it."""
    rechecks, recorder.rechecks, recorder.reads = recorder.rechecks, [], []
    for each in rechecks:
        each()


def error_in_suite(root: Path, error: BaseException, prefix: str = "") -> AttemptError:
    """Turns an exception in the suite's code into an error that names its line."""
    frames = suite_frames(root, traceback.extract_tb(error.__traceback__))
    place = f"{frames[-1][0]}: " if frames else ""
    if isinstance(error, UsageError):
        return AttemptError("eval", f"{place}{prefix}{error}")
    cause = shorten("".join(traceback.format_exception_only(error)).strip(), 10_000)
    stack = shorten("".join(traceback.format_exception(error)), 50_000)
    return AttemptError("eval", f"{place}{prefix}{cause}", stack=stack)


async def _run(
    function: Callable[[], Awaitable[object]], running: RunningEval, doing: str
) -> BaseException | None:
    """Runs a function of the suite, and returns what it raised.

    It gets a task of its own, so that one which ignores cancellation can be abandoned.
    """

    recorder, deadline = running.recorder, running.deadline

    async def caught() -> BaseException | None:
        running_eval.set(running)
        errors = []
        try:
            result = await function()
            if result is False or (
                isinstance(result, tuple | dict) and result and not read_verdict(result).score
            ):
                raise UsageError("it returned False, which decides nothing. Use t.check or assert.")
        except BaseException as error:
            errors.append(error)
        recorder.record_error(running.forgotten)
        errors += running.task_errors()
        running.note_pending()
        return BaseExceptionGroup("", errors) if errors else None

    task = asyncio.create_task(caught())
    try:
        async with deadline.step(doing):
            return await asyncio.shield(task)
    except (AttemptError, asyncio.CancelledError) as error:
        recorder.stopped = True
        frames = suite_frames(recorder.root, traceback.StackSummary.extract(_awaiting(task.get_coro())))
        task.cancel()
        await asyncio.wait([task], timeout=GRACE_SECONDS)
        if isinstance(error, AttemptError) and error.kind == "timeout" and frames:
            raise recorder.locate(AttemptError("timeout", f"{error}, at {frames[-1][0]}"), frames) from None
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


def _record_exception(recorder: Recorder, error: BaseException) -> None:
    """Records a failed `assert` as an assertion, and any other exception as the eval's error."""
    if isinstance(error, StopEval) and recorder.fatal_error is None:
        return
    stack = traceback.extract_tb(error.__traceback__)
    frames = suite_frames(recorder.root, stack)
    if isinstance(error, StopEval) and recorder.fatal_error:
        recorder.locate(recorder.fatal_error, frames)
    elif isinstance(error, AssertionError) and not stack[-1].filename.startswith(_OURS):
        place, source = next(reversed(frames), (None, ""))
        texts = (shorten(str(text), 2000) for text in (error, *getattr(error, "__notes__", ())))
        detail = "\n".join(filter(None, texts)) or None
        name = shorten(source, 200) or "assert"
        assertion = Assertion(name=name, outcome="failed", score=0, location=place, detail=detail)
        assertion.called_from = frames[0][0] if frames and frames[0][0] != place else None
        recorder.assertions.append(assertion)
    elif recorder.eval_error is None:
        recorder.eval_error = recorder.locate(error_in_suite(recorder.root, error), frames)
