"""An agent's definition."""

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
    """Gives a GenAI `operation` to the spans whose name fits the glob `name`.

    `copy_attributes` maps each canonical attribute to the native one that it is copied from.
    """

    name: str
    operation: str
    has_attributes: Sequence[str] = ()
    copy_attributes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Tracing:
    """Says that the agent exports OpenTelemetry traces.

    `env(endpoint)` adds to `ctx.telemetry.env`. `configure(sandbox, ctx)` runs after setup, with None
    for the sandbox of a remote agent. `shared_receiver` asks for one endpoint for the whole run.
    """

    env: Callable[[str], Mapping[str, str]] | None = None
    configure: Callable[[Sandbox, AgentContext], object] | None = None
    span_rules: Sequence[SpanRule] = ()
    shared_receiver: bool = False


@dataclass(frozen=True)
class Agent:
    """Made by `define_agent` or `define_sandbox_agent`, and given to `serve`."""

    kind: Literal["remote", "sandbox"]
    name: str
    version: str
    send: Send
    setup: Setup | None
    teardown: Teardown | None
    tracing: Tracing | None
    max_concurrency: int | None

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
        ):
            if not fits:
                raise TypeError(
                    f"agent {self.name}: {option} must be {wanted}, not {getattr(self, option)!r}"
                )


def define_agent(
    *,
    name: str,
    send: Send,
    version: str = "",
    setup: Setup | None = None,
    teardown: Teardown | None = None,
    tracing: Tracing | None = None,
    max_concurrency: int | None = None,
) -> Agent:
    """An agent that the adapter reaches by itself. Each function may be async or plain.

    `setup` may return a cleanup, which runs before `teardown`. Change `version` whenever behaviour may
    have changed; without one, results are never reused.
    """
    return Agent("remote", name, version, send, setup, teardown, tracing, max_concurrency)


def define_sandbox_agent(
    *,
    name: str,
    send: Send,
    version: str = "",
    setup: Setup | None = None,
    teardown: Teardown | None = None,
    tracing: Tracing | None = None,
    max_concurrency: int | None = None,
) -> Agent:
    """As `define_agent`, for an agent that works in `ctx.sandbox`, which is fresh for each attempt."""
    return Agent("sandbox", name, version, send, setup, teardown, tracing, max_concurrency)
