"""Enters and leaves an eval's fixture."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from niceeval.context import Recorder
from niceeval.model import Answer, AttemptError, Question, UsageError
from niceeval.model.text import as_json
from niceeval.project import Eval
from niceeval.project.definitions import Fixture
from niceeval.runner.deadline import Deadline
from niceeval.runner.evaluate import error_in_suite

EXIT_SECONDS = 60


@asynccontextmanager
async def open_fixture(
    make: Fixture, item: Eval, recorder: Recorder, deadline: Deadline
) -> AsyncIterator[Any]:
    """Yields a fixture's value. The fixture is left as if all went well, so it needs no `finally`."""
    stack, answers = AsyncExitStack(), recorder.transcript.evidence.answers
    try:
        async with deadline.step("in the fixture"):
            try:
                value = await _enter(make, item, stack)
            except (Exception, SystemExit) as error:
                raise error_in_suite(recorder.root, error, "the fixture failed: ") from None
        answers.append(Answer(question=Question.FIXTURE, value=as_json(value)))
        yield value
    finally:
        try:
            async with asyncio.timeout(EXIT_SECONDS) as limit:
                await stack.aclose()
        except (Exception, SystemExit) as error:
            fault = error_in_suite(recorder.root, error, "leaving the fixture failed: ")
            if limit.expired():
                fault = AttemptError(
                    "eval", f"leaving the fixture took more than {EXIT_SECONDS} s, the limit"
                )
            recorder.eval_error = recorder.eval_error or fault
            answers.append(Answer(question=Question.FIXTURE_ERROR, value=str(fault)))


async def _enter(make: Fixture, item: Eval, stack: AsyncExitStack) -> Any:
    manager = make(*item.fresh_arguments()) if inspect.signature(make).parameters else make()
    if not isinstance(manager, AbstractAsyncContextManager):
        raise UsageError("it must make an async context manager. Put @asynccontextmanager on it.")
    value = await stack.enter_async_context(manager)
    try:
        return as_json(value)
    except ValueError as error:
        raise UsageError(f"its value goes to the adapter, so it must be JSON: {error}.") from None
