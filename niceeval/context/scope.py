"""The assertions that a turn, a session and `t` share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

from niceeval.context import checks
from niceeval.context.call_index import Calls
from niceeval.context.calls import Name, WantedCall
from niceeval.context.handles import Finding, Handle, record
from niceeval.context.judging import JudgeScope
from niceeval.context.late import Scene, Sight, watch
from niceeval.context.reads import read
from niceeval.context.recorder import Recorder
from niceeval.context.tool_names import mcp_servers
from niceeval.model import AgentEvent, Exchange, ToolCall, Usage, UsageError
from niceeval.model.base import hint
from niceeval.model.events import AGENT_EVENT_TYPES, EventType
from niceeval.model.text import shorten, show
from niceeval.model.turns import calls_in

T = TypeVar("T")

Status = Literal["pending", "completed", "failed", "rejected"]
STATUSES = ("pending", "completed", "failed", "rejected")

ANY: Any = type("Any", (), {"__repr__": lambda _: "ANY"})()
"""Stands for an argument that was left out, since None is a value to match."""


class Scope(ABC):
    """The assertions that a turn, a session and `t` share.

    An assertion checks what has happened so far in its scope, records the result and returns a `Handle`. The
    eval goes on after a failure. Asserting before the first `send` raises `UsageError`.

    An assertion is *unavailable* when the evidence cannot decide it. That errors the attempt, unless the
    handle is `optional()` or a gate has failed. An assertion that would pass because something was not seen
    is unavailable if a turn's coverage is `partial`. If the adapter did not state its coverage, it passes and
    is marked unverified. An assertion that needs to see something, and does not, fails.

    What arrives between or after turns counts for a session and for `t`. After Teardown each assertion is
    checked again with it, which can turn a pass into a failure or make it unavailable, and never the reverse.
    """

    _recorder: Recorder
    _scene: Scene | None = None
    _counts_late = True
    """Whether what arrives after one of its turns, and before the session's next, belongs to the scope."""

    @abstractmethod
    def _exchanges(self) -> list[Exchange]: ...

    @property
    def events(self) -> list[AgentEvent]:
        """A copy of the agent's events, turn by turn. The eval's prompts are not among them.

        Reading them is unavailable if coverage is partial, or if more arrive afterwards outside a turn.
        """
        return self._read("events", checks.events_of)

    @property
    def tool_calls(self) -> list[ToolCall]:
        """A copy of the tool calls in order, those of subagents included. See `events`."""
        return self._read("tool_calls", calls_in)

    @property
    def usage(self) -> Usage | None:
        """The sum of the tokens that the agent reported, or None if it reported no usage.

        Reading it is unavailable if only a part was reported, or if more arrives afterwards outside a turn.
        """
        return self._read("usage", checks.usage_of)

    @property
    def judge(self) -> JudgeScope:
        """The assertions that a model scores, such as `t.judge.closed_qa(...)`."""
        return JudgeScope(self._recorder, self._sight)

    def succeeded(self) -> Handle:
        """Asserts that every turn ended without failing, and that no session is waiting for input."""
        return self._assert("succeeded", checks.succeeded)

    def parked(self) -> Handle:
        """Asserts that a session is waiting, and that asking for input is the last thing it did."""
        return self._assert("parked", checks.parked)

    def message_includes(self, text_or_pattern: Name) -> Handle:
        """Asserts that an assistant message contains the text. Messages of subagents do not count.

        Args:
            text_or_pattern: Text to find, in the same letter case, or a compiled pattern. It must lie within
                one message. Empty text raises `UsageError`.
        """
        if not isinstance(text_or_pattern, str | re.Pattern) or text_or_pattern == "":
            raise UsageError(f"message_includes needs some text or a pattern, not {text_or_pattern!r}.")
        return self._assert(
            "message_includes", lambda turns: checks.message_includes(turns, text_or_pattern), text_or_pattern
        )

    def called_tool(
        self,
        name: Name,
        input: Any = ANY,
        target: Any = ANY,
        output: Any = ANY,
        status: Status | None = None,
        count: int | None = None,
    ) -> Handle:
        """Asserts that the agent made a matching tool call.

        In `input`, `target` and `output`, a dict is matched by the keys that you give, and any value may be a
        compiled pattern, a matcher, a type or a predicate. An argument that is left out matches anything.
        An input or output that arrived as JSON text is matched as JSON.

        Args:
            name: The agent's own name for the tool, or the canonical one such as "shell". Text must match
                whole, with or without an MCP server's prefix; a compiled pattern is searched for.
            input: The call's arguments.
            target: Any one of the paths, commands or URLs that the call acted on.
            output: The call's result.
            status: "pending", "completed", "failed" or "rejected". By default a failed or rejected call
                counts too.
            count: The exact number of matching calls; by default, one or more. With a count, the assertion is
                unavailable if coverage is partial and too many were not seen, or if the count is met but a
                call that might match lacks what you ask about.
        """
        wanted = self._wanted(name, status, input=input, target=target, output=output)

        def check(turns: checks.Turns) -> Finding:
            return checks.called(turns, wanted, count)

        return self._assert(
            "called_tool",
            check if count is None else self._noting_lookalikes(wanted, check),
            name,
            **wanted.fields,
            **_count(count),
        )

    def not_called_tool(
        self, name: Name, input: Any = ANY, target: Any = ANY, output: Any = ANY, status: Status | None = None
    ) -> Handle:
        """Asserts that the agent made no matching tool call. The arguments are those of `called_tool`.

        A failed or rejected call still counts as a call, unless you give `status`. With no match, the
        assertion is unavailable if coverage is partial, or if a call might match but its name, or the
        `input`, `target` or `output` that you ask about, is missing or cannot be read.
        """
        wanted = self._wanted(name, status, input=input, target=target, output=output)
        return self._assert(
            "not_called_tool",
            self._noting_lookalikes(wanted, lambda turns: checks.not_called(turns, wanted)),
            name,
            **wanted.fields,
        )

    def used_no_tools(self) -> Handle:
        """Asserts that the agent called no tool. Unavailable if none was seen and coverage is partial."""
        return self._assert("used_no_tools", lambda turns: checks.at_most_calls(turns, 0))

    def max_tool_calls(self, n: int) -> Handle:
        """Asserts that the agent made at most `n` tool calls, whatever their status.

        It is unavailable if the calls seen are within the limit and coverage is partial.
        """
        return self._assert("max_tool_calls", lambda turns: checks.at_most_calls(turns, _limit(n)), n)

    def tool_order(self, *names: Name) -> Handle:
        """Asserts that tools were called in this order. Other calls may come between them.

        Args:
            *names: One or more names, as for `called_tool`. A name given twice needs two calls.
        """
        wanted = [self._wanted(name) for name in _not_empty(names)]
        return self._assert("tool_order", lambda turns: checks.tool_order(turns, wanted), *names)

    def event_order(self, *types: EventType) -> Handle:
        """Asserts that events came in this order. Other events may come between them.

        Args:
            *types: One or more event types, as for `event`.
        """
        return self._assert(
            "event_order",
            lambda turns: checks.event_order(turns, types),
            *map(_event_type, _not_empty(types)),
        )

    def loaded_skill(self, name: Name) -> Handle:
        """Asserts that a `load_skill` call completed with `name`, text or a pattern, as its target."""
        wanted = WantedCall("load_skill", {"target": name, "status": "completed"})
        return self._assert("loaded_skill", lambda t: checks.called(t, wanted, None), name)

    def called_subagent(
        self, name: Name, status: Status | None = None, count: int | None = None, remote_url: Any = ANY
    ) -> Handle:
        """Asserts that the agent handed work to a matching subagent.

        Args:
            name: The subagent's name, or a compiled pattern.
            status: "pending", "completed", "failed" or "rejected". By default, any.
            count: The exact number of matching calls; by default, one or more. With a count, the assertion is
                unavailable if coverage is partial and too many were not seen.
            remote_url: A remote subagent's URL: text, a compiled pattern, a matcher or a predicate.
        """
        wanted = self._wanted(name, status, remote_url=remote_url)
        return self._assert(
            "called_subagent",
            lambda turns: checks.called(turns, wanted, count, "subagents"),
            name,
            **wanted.fields,
            **_count(count),
        )

    def no_failed_actions(self) -> Handle:
        """Asserts that no tool call or subagent failed. A rejected or pending one has not failed.

        It is unavailable if no failure was seen and coverage is partial.
        """
        return self._assert("no_failed_actions", checks.no_failed_actions)

    def event(self, type: EventType, count: int | None = None) -> Handle:
        """Asserts that the agent sent an event of this type.

        Args:
            type: "message", "action.called", "action.result", "subagent.called", "subagent.completed",
                "input.requested", "thinking", "compaction" or "error". Any other raises `UsageError`.
            count: The exact number; by default, one or more. With a count, the assertion is unavailable if
                coverage is partial and too many were not seen.
        """
        return self._assert(
            "event", lambda t: checks.event(t, type, count), _event_type(type), **_count(count)
        )

    def not_event(self, type: EventType) -> Handle:
        """Asserts that the agent sent no event of this type. The types are those of `event`.

        It is unavailable if none was seen and coverage is partial.
        """
        return self._assert("not_event", lambda turns: checks.event(turns, type, 0), _event_type(type))

    def events_satisfy(self, predicate: Callable[[list[AgentEvent]], object]) -> Handle:
        """Asserts that a function of your own returns true for the list of events.

        It is unavailable if the function returns true and coverage is partial.

        Args:
            predicate: A plain function, not an async one. It is given a copy of `events`, and is
                called again if more arrive outside a turn. Its result is read as by `satisfies`.
        """
        return self._assert(
            "events_satisfy", lambda turns: checks.events_satisfy(turns, predicate), predicate
        )

    def max_tokens(self, n: int) -> Handle:
        """Asserts that the agent used at most `n` tokens: input, output, cache reads and cache writes.

        It is unavailable if a turn's token counts are missing or incomplete, unless the known ones already
        exceed the limit. Judges and `report_usage` do not count.
        """
        return self._assert("max_tokens", lambda turns: checks.max_tokens(turns, _limit(n)), n)

    def max_cost(self, usd: float) -> Handle:
        """Asserts that the agent's turns cost at most `usd` dollars.

        A cost that the adapter reports is used first, then the config's `pricing`, then the built-in prices.
        The assertion is unavailable if a turn reported no usage or its model has no price, unless the known
        cost already exceeds the limit. Judges and `report_usage` do not count.
        """
        return self._assert("max_cost", lambda t: checks.max_cost(t, _limit(usd), self._recorder.price), usd)

    def max_duration(self, seconds: float) -> Handle:
        """Asserts that the turns took at most `seconds`, added up. Time between turns does not count.

        It is unavailable while a turn is still running, unless the limit is already exceeded.
        """
        return self._assert(
            "max_duration", lambda turns: checks.max_duration(turns, _limit(seconds)), seconds
        )

    def _assert(
        self, method: str, check: Callable[[checks.Turns], Finding], /, *args: object, **details: object
    ) -> Handle:
        sight = self._sight()
        handle = assert_on(self._recorder, sight.seen if sight.last else [], method, check, *args, **details)
        return watch(self._recorder, sight, check, handle)

    def _sight(self) -> Sight:
        self._scene = self._scene or Scene(self._recorder.transcript, self._exchanges(), self._counts_late)
        return Sight(self._scene)

    def _read(self, name: str, get: Callable[[checks.Turns], T]) -> T:
        return read(self._recorder, name, self._sight(), get)

    def _wanted(self, name: Name, status: Status | None = None, **fields: Any) -> WantedCall:
        if status is not None and status not in STATUSES:
            raise UsageError(f"there is no status {status!r}. {hint(str(status), STATUSES)}")
        servers = mcp_servers(self._recorder.transcript.evidence.manifest)
        return WantedCall(_name(name), given(**fields, status=status or ANY), servers)

    def _noting_lookalikes(
        self, wanted: WantedCall, check: Callable[[checks.Turns], Finding]
    ) -> Callable[[checks.Turns], Finding]:
        """The check, with a warning if it passes over a call that may be the wanted one behind a prefix."""

        def noting(turns: checks.Turns) -> Finding:
            finding = check(turns)
            alike = Calls(turns).lookalike(wanted)
            if alike is None or finding.score != 1:
                return finding
            self._recorder.transcript.warn(
                f"{show(alike.name, 80)} was not counted as {wanted}. If it is that tool behind an MCP "
                "server's prefix, use the full name, or list the server in the adapter's manifest."
            )
            return replace(finding, unverified=True)

        return noting


def assert_on(
    recorder: Recorder,
    turns: checks.Turns,
    method: str,
    check: Callable[[checks.Turns], Finding],
    /,
    *args: object,
    **details: object,
) -> Handle:
    """Records a check under a short name, such as `called_tool(refund)`, with the whole call beside it."""
    if not turns:
        raise UsageError(f"{method}() has nothing to judge yet. Await a send() before it.")
    finding = check(turns)
    name = f"{method}({', '.join(shorten(arg, 80) if type(arg) is str else show(arg, 80) for arg in args)})"
    if not details and finding.score == 1:
        return record(recorder, name, finding)
    arguments = [*map(show, args), *(f"{key}={show(value)}" for key, value in details.items())]
    return record(recorder, name, finding, f"{method}({', '.join(arguments)})")


def given(**fields: Any) -> dict[str, Any]:
    """The keyword arguments that were not left at `ANY`."""
    return {key: value for key, value in fields.items() if value is not ANY}


def _name(name: object) -> Name:
    if not isinstance(name, str | re.Pattern) or name == "":
        raise UsageError(f"a name is text or a compiled pattern, not {name!r}.")
    return name


def _event_type(name: str) -> str:
    if name not in AGENT_EVENT_TYPES:
        raise UsageError(f"there is no event type {name!r}. {hint(str(name), AGENT_EVENT_TYPES)}")
    return name


def _count(count: int | None) -> dict[str, int]:
    if count is not None and (type(count) is not int or count < 0):
        raise UsageError(f"count must be a whole number from 0, not {count!r}.")
    return {} if count is None else {"count": count}


def _limit(value: float) -> float:
    if not isinstance(value, int | float) or not value >= 0:
        raise UsageError(f"a limit must be a number from 0, not {value!r}.")
    return value


def _not_empty(items: Sequence[Any]) -> Sequence[Any]:
    if not items:
        raise UsageError("an order of nothing always holds. Name what should happen.")
    return items
