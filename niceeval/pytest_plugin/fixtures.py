"""Async fixtures on the run's loop, where the test that uses them runs."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

from niceeval.pytest_plugin.on_demand import OnDemandRun


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def synchronous(function: Callable[..., Any], instance: object, run: OnDemandRun) -> Callable[..., Any]:
    """A plain fixture function that does what the async one does."""
    if isinstance(function, types.MethodType) and isinstance(instance, type(function.__self__)):
        function = types.MethodType(function.__func__, instance)

    async def step(generator: Any, *default: object) -> Any:
        return await anext(generator, *default)

    def fixture(**arguments: Any) -> Iterator[Any]:
        made = function(**arguments)
        if inspect.iscoroutine(made):
            yield run.call(made)
        else:
            yield run.call(step(made))
            run.call(step(made, None))

    return fixture
