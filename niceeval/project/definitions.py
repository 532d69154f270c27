"""What a suite's files define: evals, experiments and the config."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict, Unpack, overload

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, SkipValidation

from niceeval.context import EvalSandbox, Limits
from niceeval.judges import Judge
from niceeval.model import Endpoint, Launch, Options, UsageError
from niceeval.model.base import hint
from niceeval.model.text import as_json
from niceeval.results.cost import Price
from niceeval.results.reporter import CALLBACKS
from niceeval.sandbox import Provider
from niceeval.telemetry import Telemetry

EvalFunction = Callable[..., Awaitable[object]]
Fixture = Callable[..., AbstractAsyncContextManager[Any]]
Setup = Callable[[EvalSandbox], Awaitable[object]]


def _reporter(value: Any) -> Any:
    if isinstance(value, type) or not any(callable(getattr(value, name, None)) for name in CALLBACKS):
        raise ValueError(f"a reporter is an instance with one or more of {', '.join(CALLBACKS)}")
    for name in vars(type(value)):
        if name.startswith("on_") and name not in CALLBACKS:
            raise ValueError(f"a reporter's {name} would never be called. {hint(name, CALLBACKS)}")
    return value


def _agent(value: Any) -> Any:
    if not isinstance(value, Launch | Endpoint):
        raise ValueError("should be launch(...), endpoint(...) or an adapter from niceeval.agents")
    return value


def _cases(value: Any) -> Any:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Sequence):
        raise ValueError('should be a list of cases, such as load_cases("orders.csv")')
    if not value:
        raise ValueError("is empty, so the eval would never run")
    return value


Names = Annotated[Sequence[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Share = Annotated[float, Field(ge=0, le=1)]
JsonObject = Annotated[dict[str, Any], AfterValidator(as_json)]
Reporters = Sequence[Annotated[Any, AfterValidator(_reporter)]]


class EvalOptions(Options):
    tags: Names = ()
    timeout: PositiveFloat | None = None
    cases: Annotated[Any, AfterValidator(lambda value: None if value is None else _cases(value))] = None
    limits: Limits | None = None
    fixture: Fixture | None = None
    setup: Setup | None = None
    sandbox: Provider | None = None
    judge: Judge | None = None
    reporters: Reporters = ()
    metadata: JsonObject | None = None
    min_score: float | None = None
    pass_rate: Share | None = None


class _EvalKeywords(TypedDict, total=False):
    tags: Sequence[str]
    timeout: float | None
    cases: Sequence[Any] | None
    limits: Limits | None
    fixture: Fixture | None
    setup: Setup | None
    sandbox: Provider | None
    judge: Judge | None
    reporters: Sequence[object]
    metadata: dict[str, Any] | None
    min_score: float | None
    pass_rate: float | None


@dataclass(frozen=True, eq=False)
class EvalDefinition:
    function: EvalFunction
    options: EvalOptions


defined: ContextVar[list[EvalDefinition] | None] = ContextVar("defined", default=None)
"""Every eval that the file being loaded makes, so that one hidden by a later namesake is noticed."""


@overload
def define_eval(function: EvalFunction, /, **options: Unpack[_EvalKeywords]) -> EvalDefinition: ...
@overload
def define_eval(**options: Unpack[_EvalKeywords]) -> Callable[[EvalFunction], EvalDefinition]: ...
def define_eval(
    function: EvalFunction | None = None, /, **options: Unpack[_EvalKeywords]
) -> EvalDefinition | Callable[[EvalFunction], EvalDefinition]:
    """Makes an async function of `t`, and of a case if there are `cases`, into an eval."""
    checked = EvalOptions.model_validate(options)

    def define(function: EvalFunction) -> EvalDefinition:
        if not inspect.iscoroutinefunction(function):
            raise UsageError(f"an eval is an `async def` function, and {_name(function)} is not.")
        arguments = ("t",) if checked.cases is None else ("t", "case")
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            reason = "has no cases" if checked.cases is None else "has cases"
            raise UsageError(f"{_name(function)} {reason}, so it takes ({', '.join(arguments)}).") from None
        definition = EvalDefinition(function, checked)
        if (seen := defined.get()) is not None:
            seen.append(definition)
        return definition

    return define if function is None else define(function)


def _name(function: object) -> str:
    return getattr(function, "__name__", None) or repr(function)


class Experiment(Options):
    """Which agent, model and flags to try, on which evals, and what counts as good enough."""

    agent: Annotated[SkipValidation[Launch | Endpoint], AfterValidator(_agent)]
    model: str | None = None
    reasoning_effort: str | None = None
    flags: JsonObject = Field(default_factory=dict)
    evals: Names | None = None
    exclude: Names = ()
    tags: Names = ()
    runs: PositiveInt = 1
    early_exit: bool = False
    pass_rate: Share = 1.0
    max_error_rate: Share = 0.0
    timeout: PositiveFloat | None = None
    retries: Annotated[int, Field(ge=0)] = 2
    budget: PositiveFloat | None = None
    max_concurrency: PositiveInt | None = None
    sandbox: Provider | None = None
    description: str = ""


class Config(Options):
    """Settings for a whole suite."""

    name: str | None = None
    max_concurrency: PositiveInt = 16
    timeout: PositiveFloat = 600
    sandbox: Provider | None = None
    judge: Judge | None = None
    pricing: dict[str, Price] = Field(default_factory=dict)
    telemetry: Telemetry | None = None
    reporters: Reporters = ()


define_experiment = Experiment
define_config = Config
