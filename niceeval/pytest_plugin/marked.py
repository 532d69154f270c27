"""An ordinary async test that is marked `niceeval`, as an eval."""

from __future__ import annotations

import functools
import inspect
import tokenize
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import ValidationError

from niceeval.context import EvalContext
from niceeval.model import UsageError
from niceeval.project import Eval
from niceeval.project.definitions import EvalDefinition, EvalOptions
from niceeval.project.discovery import find_root
from niceeval.project.loading import cause_of
from niceeval.pytest_plugin.suite import SessionSuite


@dataclass(frozen=True, slots=True)
class Slot:
    """The parameter that makes a marked test one attempt in one experiment."""

    experiment: str
    attempt: int
    label: str
    options: EvalOptions


def slots_for(metafunc: pytest.Metafunc, mark: pytest.Mark, suite: SessionSuite) -> list[Slot]:
    """One slot for each attempt, so that each gets fixtures of its own. Raises UsageError."""
    if not inspect.iscoroutinefunction(metafunc.function) or "t" not in metafunc.fixturenames:
        raise UsageError("a test that is marked niceeval is an `async def` that takes the fixture `t`.")
    if {"cases", "pass_rate"} & mark.kwargs.keys():
        raise UsageError("a test takes no cases= or pass_rate=. Use pytest.mark.parametrize, or an eval.")
    try:
        options = EvalOptions.model_validate(dict(mark.kwargs))
    except ValidationError as invalid:
        raise UsageError(cause_of(invalid)) from None
    return [
        Slot(name, n, name + (f"-a{n}" if experiment.runs > 1 else ""), options)
        for name, experiment in suite.experiments_named([str(each) for each in mark.args]).items()
        for n in range(1, experiment.runs + 1)
    ]


def slot_of(item: pytest.Item) -> Slot | None:
    slot = item.callspec.params.get("t") if hasattr(item, "callspec") else None
    return slot if isinstance(slot, Slot) else None


def eval_id(item: pytest.Function, slot: Slot) -> str:
    """A test's id as an eval. It is the same in every experiment, so that those can be compared."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    # pytest escapes the label, unless it is told not to.
    label = (
        slot.label if item.callspec.id.endswith(slot.label) else slot.label.encode("unicode_escape").decode()
    )
    parameters = item.callspec.id.removesuffix(label).removesuffix("-")
    return "/".join(
        filter(None, [_file(item).removeprefix("evals/"), *classes, item.originalname, parameters])
    )


def arguments_of(item: pytest.Function, function: Callable[..., Any]) -> dict[str, Any]:
    """The fixtures and parameters that a test's function asks for by name."""
    asked = inspect.signature(function).parameters
    return {
        name: value
        for name, value in item.funcargs.items()
        if name in asked and asked[name].default is inspect.Parameter.empty
    }


class LaterContext:
    """The `t` that other fixtures get, since they are set up before the attempt has one."""

    def __init__(self) -> None:
        self._context: EvalContext | None = None

    def __getattr__(self, name: str) -> Any:
        if self._context is None:
            raise AttributeError(f"t.{name} works only while the test runs, and not in a fixture's set-up.")
        return getattr(self._context, name)


@dataclass(slots=True)
class Call:
    """A test's function and arguments, once pytest has set up its fixtures."""

    function: Callable[..., Awaitable[object]]
    arguments: dict[str, Any]
    later: LaterContext
    xfailed: BaseException | None = None

    async def make(self, t: EvalContext) -> object:
        """Calls the test, and turns what pytest's own functions raise into an attempt's outcomes."""
        self.later._context = t
        try:
            return await self.function(**{k: t if v is self.later else v for k, v in self.arguments.items()})
        except pytest.skip.Exception as skipped:
            t.skip(skipped.msg or "")
        except pytest.fail.Exception as failed:
            self.xfailed = failed if isinstance(failed, pytest.xfail.Exception) else None
            raise AssertionError(failed.msg).with_traceback(failed.__traceback__) from None
        finally:
            self.later._context = None


def add_eval(item: pytest.Function, slot: Slot, suite: SessionSuite, current: Callable[[], Call]) -> None:
    """Adds a test to the suite. Its attempts make the call that is `current`."""

    @functools.wraps(item.function)
    async def function(t: EvalContext, *_: object) -> object:
        return await current().make(t)

    file, name = _file(item), eval_id(item, slot)
    if file not in suite.suite.sources:
        with tokenize.open(item.path) as source:
            suite.suite.sources[file] = source.read()
    case = {key: value for key, value in item.callspec.params.items() if key != "t"}
    definition = EvalDefinition(function, slot.options)
    suite.tests[name] = Eval(name, file, definition, (case,) if case else (), slot.options)


def _file(item: pytest.Function) -> str:
    return item.path.relative_to(find_root(item.path.parent)).as_posix()
