"""An agent's definition: its name, its functions and its tracing."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ._context import AgentContext
from ._sandbox import Sandbox
from ._turn import Turn, TurnInput

Send = Callable[[TurnInput, AgentContext], Turn | Awaitable[Turn]]
Cleanup = Callable[[], object]
Setup = Callable[[AgentContext], Cleanup | Awaitable[Cleanup | None] | None]
Teardown = Callable[[AgentContext], object]


@dataclass(frozen=True)
class SpanRule:
    """A rule that maps an agent's own spans onto the OpenTelemetry GenAI conventions.

    Args:
        name: A glob that the span's name must match.
        operation: The value for `gen_ai.operation.name`, such as `chat` or `execute_tool`.
        has_attributes: Attributes that the span must also have.
        copy_attributes: Maps each GenAI attribute to the agent's own attribute that it is copied from.
    """

    name: str
    operation: str
    has_attributes: Sequence[str] = ()
    copy_attributes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Tracing:
    """The settings of an agent that exports OpenTelemetry traces.

    Args:
        env: Takes the receiver's URL, and returns more variables for `ctx.telemetry.env`.
        configure: Called as `configure(sandbox, ctx)` after `setup`. `sandbox` is None if the attempt has
            none. An exception is logged, and the attempt goes on.
        span_rules: Rules for spans that do not follow the GenAI conventions. The first match wins.
        shared_receiver: Use one receiver for the whole run, as a long-lived service needs.
    """

    env: Callable[[str], Mapping[str, str]] | None = None
    configure: Callable[[Sandbox, AgentContext], object] | None = None
    span_rules: Sequence[SpanRule] = ()
    shared_receiver: bool = False


@dataclass(frozen=True)
class Agent:
    """An agent that is ready for `serve`. Make one with `define_agent` or `define_sandbox_agent`."""

    kind: Literal["remote", "sandbox"]
    name: str
    version: str
    send: Send
    setup: Setup | None
    teardown: Teardown | None
    tracing: Tracing | None
    max_concurrency: int | None
    accepts_history: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name):
            raise TypeError(f"an agent's name must be text, not {self.name!r}")
        limit = self.max_concurrency
        for option, fits, wanted in (
            ("version", isinstance(self.version, str), "text"),
            ("send", callable(self.send), "a function of (input, ctx)"),
            ("setup", self.setup is None or callable(self.setup), "a function of (ctx)"),
            ("teardown", self.teardown is None or callable(self.teardown), "a function of (ctx)"),
            ("tracing", isinstance(self.tracing, Tracing | None), "a Tracing"),
            ("max_concurrency", limit is None or (type(limit) is int and 0 <= limit < 2**32), "a count"),
            ("accepts_history", isinstance(self.accepts_history, bool), "True or False"),
        ):
            if not fits:
                raise TypeError(
                    f"agent {self.name}: {option} must be {wanted}, not {getattr(self, option)!r}"
                )

    @property
    def features(self) -> list[str]:
        """The optional parts of the contract that the agent has, by their names on the wire."""
        return ["history"] if self.accepts_history else []


def define_agent(
    *,
    name: str,
    send: Send,
    version: str = "",
    setup: Setup | None = None,
    teardown: Teardown | None = None,
    tracing: Tracing | None = None,
    max_concurrency: int | None = None,
    accepts_history: bool = False,
) -> Agent:
    """Defines an agent that needs no sandbox. Each of its functions may be async or plain.

    Args:
        name: The agent's name in results.
        send: Called as `send(input, ctx)` for each turn. It returns a `Turn`.
        version: Change it whenever the agent may behave differently. Without one, results are never reused.
        setup: Called as `setup(ctx)` before an attempt's first turn. It may return a cleanup function, which
            runs before `teardown`.
        teardown: Called as `teardown(ctx)` once for each attempt, even if `setup` raised or the runner died.
        tracing: Set it if the agent exports OpenTelemetry traces.
        max_concurrency: The most attempts open at once, over all runners. None or 0 means no limit.
        accepts_history: Set it if `send` continues from `input.history`. Without it, an eval that starts a
            session from earlier messages is errored.

    Raises:
        TypeError: The name is empty, or an argument has the wrong type.
    """
    return Agent("remote", name, version, send, setup, teardown, tracing, max_concurrency, accepts_history)


def define_sandbox_agent(
    *,
    name: str,
    send: Send,
    version: str = "",
    setup: Setup | None = None,
    teardown: Teardown | None = None,
    tracing: Tracing | None = None,
    max_concurrency: int | None = None,
    accepts_history: bool = False,
) -> Agent:
    """Defines an agent that works in `ctx.sandbox`, which is new for each attempt.

    The arguments are those of `define_agent`.
    """
    return Agent("sandbox", name, version, send, setup, teardown, tracing, max_concurrency, accepts_history)
