"""What a suite's files define: evals, experiments and the config."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypedDict, TypeVar, Unpack, overload

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    PositiveFloat,
    PositiveInt,
    SkipValidation,
)

from niceeval.context import EvalContext, EvalSandbox, Limits
from niceeval.judges import Judge
from niceeval.llm import Model
from niceeval.model import AdapterSpec, Options, UsageError
from niceeval.model.adapters import NO_AGENT
from niceeval.model.base import hint
from niceeval.model.solutions import Solution
from niceeval.model.text import as_json
from niceeval.results.cost import Price
from niceeval.results.gates import parse_gates
from niceeval.results.reporter import CALLBACKS
from niceeval.sandbox import Provider
from niceeval.telemetry import Telemetry

EvalFunction = Callable[..., Awaitable[object]]
Fixture = Callable[..., AbstractAsyncContextManager[Any]]
Setup = Callable[[EvalSandbox], Awaitable[object]] | Callable[[EvalSandbox, Any], Awaitable[object]]
T = TypeVar("T")
PerCase: TypeAlias = T | Callable[[Any], T]
_TakesCase: TypeAlias = Callable[[EvalContext, T], Awaitable[object]]
_TakesNoCase: TypeAlias = Callable[[EvalContext], Awaitable[object]]

_PER_CASE = ("tags", "timeout", "limits", "sandbox", "solution")


def _reporter(value: Any) -> Any:
    if isinstance(value, type) or not any(callable(getattr(value, name, None)) for name in CALLBACKS):
        raise ValueError(f"a reporter is an instance with one or more of {', '.join(CALLBACKS)}")
    for name in vars(type(value)):
        if name.startswith("on_") and name not in CALLBACKS:
            raise ValueError(f"a reporter's {name} would never be called. {hint(name, CALLBACKS)}")
    return value


def _agent(value: Any) -> Any:
    if value is None:
        return NO_AGENT
    if not isinstance(value, AdapterSpec):
        raise ValueError("should be launch(...), endpoint(...) or an adapter from niceeval.agents")
    return value


def _cases(value: Any) -> Any:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Sequence):
        raise ValueError('should be a list of cases, such as load_cases("orders.csv")')
    if not value:
        raise ValueError("is empty, so the eval would never run")
    return value


def _gates(texts: Sequence[str]) -> list[str]:
    return [gate.text for gate in parse_gates(texts)]


Names = Annotated[Sequence[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Share = Annotated[float, Field(ge=0, le=1)]
JsonObject = Annotated[dict[str, Any], AfterValidator(as_json)]
Reporters = Sequence[Annotated[Any, AfterValidator(_reporter)]]


class EvalOptions(Options):
    """The checked options of `define_eval`, which explains them."""

    tags: Names = ()
    timeout: PositiveFloat | None = None
    cases: Annotated[Any, AfterValidator(lambda value: None if value is None else _cases(value))] = None
    limits: Limits | None = None
    fixture: Fixture | None = None
    prepare: Callable[..., Awaitable[object]] | None = None
    setup: Callable[..., Awaitable[object]] | None = None
    sandbox: Provider | None = None
    solution: InstanceOf[Solution] | Path | None = None
    judge: Judge | None = None
    reporters: Reporters = ()
    metadata: JsonObject | None = None
    min_score: float | None = None
    pass_rate: Share | None = None


class _EvalKeywords(TypedDict, total=False):
    tags: PerCase[Sequence[str]]
    timeout: PerCase[float | None]
    limits: PerCase[Limits | None]
    fixture: Fixture | None
    prepare: Setup | None
    setup: Setup | None
    sandbox: PerCase[Provider | None]
    solution: PerCase[str | PathLike[str] | Solution | None]
    judge: Judge | None
    reporters: Sequence[object]
    metadata: dict[str, Any] | None
    min_score: float | None
    pass_rate: float | None


@dataclass(frozen=True, eq=False)
class EvalDefinition:
    """An eval's function with its options, as `define_eval` returns it."""

    function: EvalFunction
    options: EvalOptions
    per_case: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    """The options that were given as functions of the case, which `options` lacks."""
    refusal: Callable[[Any, Provider | None], str | None] | None = None
    """Says why a case cannot run, given the experiment's `sandbox`. A plan that includes it is refused."""

    def options_for(self, case: object) -> EvalOptions:
        """The options of one case. Raises what their functions raise, and ValidationError."""
        if not self.per_case:
            return self.options
        own = EvalOptions.model_validate({name: function(case) for name, function in self.per_case.items()})
        return self.options.model_copy(update={name: getattr(own, name) for name in self.per_case})


defined: ContextVar[list[EvalDefinition] | None] = ContextVar("defined", default=None)
"""Every eval that the file being loaded makes, so that one hidden by a later namesake is noticed."""


@overload
def define_eval(
    function: _TakesCase[T], /, *, cases: Sequence[T], **options: Unpack[_EvalKeywords]
) -> EvalDefinition: ...
@overload
def define_eval(
    function: _TakesNoCase, /, *, cases: None = None, **options: Unpack[_EvalKeywords]
) -> EvalDefinition: ...
@overload
def define_eval(
    *, cases: Sequence[T], **options: Unpack[_EvalKeywords]
) -> Callable[[_TakesCase[T]], EvalDefinition]: ...
@overload
def define_eval(
    *, cases: None = None, **options: Unpack[_EvalKeywords]
) -> Callable[[_TakesNoCase], EvalDefinition]: ...
def define_eval(
    function: EvalFunction | None = None,
    /,
    *,
    cases: Sequence[Any] | None = None,
    **options: Unpack[_EvalKeywords],
) -> EvalDefinition | Callable[[EvalFunction], EvalDefinition]:
    """Makes an async function into an eval. Use it as `@define_eval` or `@define_eval(...)`.

    With `cases`, each of `tags`, `timeout`, `limits`, `sandbox` and `solution` may be a function of the case.

    Args:
        function: An `async def` that takes `t`, and also a case if there are `cases`. Its docstring is the
            eval's description.
        tags: Names that `--tag` and an experiment's `tags` select by.
        timeout: Seconds for an attempt, unless the experiment or `--timeout` sets them.
        cases: A sequence that is not empty. Each case becomes an eval, named by its `id` key or attribute, or
            else by a hash of its content.
        limits: `Limits` that stop a runaway agent.
        fixture: A function that returns an async context manager, entered for each attempt. It is given the
            case if it takes an argument. Its value must be JSON, and becomes `t.fixture` and the adapter's
            `ctx.fixture`.
        prepare: As `setup`, for slow work: it runs once, outside any timeout, and each attempt starts from a
            copy of the files that it left. It runs again when it, the local files that it used or the image
            change. A command that fails in it raises, unless it has `check=False`.
        setup: An async function of the `EvalSandbox`, which prepares it before the agent starts. It is
            also given the case, if it needs a second argument.
        sandbox: A sandbox provider, used unless the experiment sets one.
        solution: The reference solution, for `oracle()` and `niceeval validate`: a script, or a folder with
            `solve.sh`. A relative path starts at the eval's file. No other agent is told of it.
        judge: A `Judge` to use in place of the config's.
        reporters: Reporters that are told only of this eval.
        metadata: A JSON object that is stored with the run.
        min_score: The points that an attempt must earn from `.points(n)` to pass. With no such assertion, the
            attempt is errored.
        pass_rate: The share of this eval's attempts that must pass, from 0 to 1, whatever the experiment's
            mean.

    Raises:
        UsageError: An option is unknown, or the function is not async or takes the wrong arguments.
    """
    given: dict[str, Any] = {**options, "cases": cases}
    per_case = {name: given.pop(name) for name in _PER_CASE if callable(given.get(name))}
    checked = EvalOptions.model_validate(given)
    if per_case and checked.cases is None:
        raise UsageError(f"{next(iter(per_case))}= is a function of the case, and this eval has no cases=.")

    def define(function: EvalFunction) -> EvalDefinition:
        if not inspect.iscoroutinefunction(function):
            raise UsageError(f"an eval is an `async def` function, and {_name(function)} is not.")
        arguments = ("t",) if checked.cases is None else ("t", "case")
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            reason = "has no cases" if checked.cases is None else "has cases"
            raise UsageError(f"{_name(function)} {reason}, so it takes ({', '.join(arguments)}).") from None
        definition = EvalDefinition(function, checked, per_case)
        if (seen := defined.get()) is not None:
            seen.append(definition)
        return definition

    return define if function is None else define(function)


def _name(function: object) -> str:
    return getattr(function, "__name__", None) or repr(function)


class Experiment(Options):
    """An experiment: which agent, model and flags to try, on which evals, and what is good enough.

    Assign it to `experiment` in a file of `experiments/`. All arguments are keywords.
    """

    agent: Annotated[SkipValidation[AdapterSpec], AfterValidator(_agent)] = NO_AGENT
    """`launch(...)`, `endpoint(...)` or an adapter from `niceeval.agents`. `t.replay` needs none."""
    model: str | None = None
    """The model's name, passed to the adapter and to `t`. None leaves the choice to the agent."""
    reasoning_effort: str | None = None
    """The reasoning effort, passed on as `model` is."""
    flags: JsonObject = Field(default_factory=dict)
    """JSON values of your own, which become `t.flags` and the adapter's `ctx.flags`."""
    evals: Names | None = None
    """Prefixes of the eval ids to run, in whole segments; by default, all. Each must match an eval."""
    exclude: Names = ()
    """Prefixes of the eval ids to leave out."""
    tags: Names = ()
    """If given, only evals with one of these tags run."""
    runs: PositiveInt = 1
    """The number of attempts at each eval."""
    early_exit: bool = False
    """Runs an eval's attempts in turn until one passes. The eval then counts as fully passed."""
    pass_rate: Share = 1.0
    """The pass rate to reach, from 0 to 1, as a mean over evals. Below it, the exit code is 1."""
    max_error_rate: Share = 0.0
    """The share of attempts that may error, from 0 to 1. Above it, the exit code is 3."""
    timeout: PositiveFloat | None = None
    """Seconds for an attempt. It overrides the eval's and the config's; `--timeout` overrides it."""
    retries: Annotated[int, Field(ge=0)] = 2
    """The most extra tries of an attempt.

    One is tried again only if it was lost before its first turn, or the adapter called the failure retryable.
    """
    budget: PositiveFloat | None = None
    """Dollars for the agent and simulated users. No attempt starts once spent, or once a cost is unknown."""
    max_concurrency: PositiveInt | None = None
    """The most attempts of this experiment at one time, within the run's own limit."""
    sandbox: Provider | None = None
    """A sandbox provider. It overrides the eval's and the config's."""
    user_model: Model | None = None
    """The model that plays simulated users. It overrides the config's; a `User`'s own overrides it."""
    description: str = ""
    """Text that is stored with the run."""


class Config(Options):
    """The settings of a whole suite. Assign them to `config` in `niceeval_config.py`."""

    name: str | None = None
    """The suite's name in reports. By default, its folder's."""
    max_concurrency: PositiveInt = 16
    """The most attempts at one time."""
    timeout: PositiveFloat = 600
    """Seconds for an attempt, where nothing else sets them."""
    sandbox: Provider | None = None
    """The default sandbox provider. With None, bubblewrap is used if it works, or else Docker."""
    judge: Judge | None = None
    """The default `Judge`."""
    user_model: Model | None = None
    """The default model that plays simulated users."""
    pricing: dict[str, Price] = Field(default_factory=dict)
    """Prices by model name or glob pattern, used before the built-in ones."""
    telemetry: Telemetry | None = None
    """Turns tracing on for every agent."""
    reporters: Reporters = ()
    """Reporters that are told of every run."""
    gates: Annotated[Names, AfterValidator(_gates)] = ()
    """Gates that `niceeval compare` always checks, such as "cost<=+20%"."""


define_experiment = Experiment
define_config = Config
