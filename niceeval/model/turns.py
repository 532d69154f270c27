"""One exchange with the agent, and the calls that its events add up to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

from pydantic import Field

from niceeval.model.base import Record
from niceeval.model.events import (
    ActionCalled,
    ActionResult,
    AgentEvent,
    CallStatus,
    SubagentCalled,
    SubagentCompleted,
)
from niceeval.model.history import HistoryMessage
from niceeval.model.usage import ModelUsage, Pricer, Spend

Coverage = Literal["unspecified", "complete", "partial"]
TurnStatus = Literal["running", "completed", "failed", "waiting", "cancelled", "errored", "lost"]
"""`errored`: the adapter said that it broke. `lost`: the stream stopped with no word."""


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    data: bytes
    mime_type: str = ""


class FileDigest(Record):
    name: str
    sha256: str


class InputResponse(Record):
    request_id: str
    option_id: str | None = None
    text: str | None = None


class TurnRecord(Record):
    """What `turns.json` holds of a turn. Its events are in `events.json`."""

    turn: int
    session: str
    text: str
    files: list[FileDigest] = Field(default_factory=list)
    responses: list[InputResponse] = Field(default_factory=list)
    history: list[HistoryMessage] = Field(default_factory=list, exclude_if=lambda history: not history)
    """The earlier messages that the agent was given. Only a session's first turn has any."""
    status: TurnStatus = "running"
    data: Any = None
    has_data: bool = False
    """Tells structured output of `null` from none at all."""
    session_id: str | None = None
    coverage: Coverage = "unspecified"
    coverage_note: str = ""
    usage: list[ModelUsage] = Field(default_factory=list)
    duration_ms: float = 0
    ended_after: int = 0
    """How many turns had begun when it ended, which lets parallel sessions be replayed in their order."""

    timeout: float | None = Field(default=None, exclude_if=lambda timeout: timeout is None)
    """The seconds that the eval gave the turn."""
    timed_out: bool = Field(default=False, exclude_if=lambda timed_out: not timed_out)
    """It was cut at its timeout, perhaps in the middle of a request that it never reported."""

    def mark_partial(self, note: str) -> None:
        self.coverage = "partial"
        self.coverage_note = self.coverage_note or note

    def spend(self, price: Pricer) -> Spend:
        return Spend.of(self.usage, price, final=self.status != "lost" and not self.timed_out)


@dataclass(slots=True, eq=False)
class ToolCall:
    """One tool call of the agent, together with its result."""

    call_id: str
    name: str
    """The agent's own name for the tool."""
    tool: str = "unknown"
    """The canonical name, such as "shell", or "unknown"."""
    input: Any = None
    targets: list[str] = field(default_factory=list)
    """The paths, command line, URL or skill that the call acts on."""
    parent_call_id: str | None = None
    """The id of the subagent call that made it, if one did."""
    status: CallStatus | Literal["pending"] = "pending"
    """"completed", "failed", "rejected", or "pending" while it has no result."""
    output: Any = None
    code: int | None = None
    """A command's exit code or a request's HTTP status, if the adapter gave one."""
    _serial: int = field(default_factory=count().__next__, repr=False)

    def __eq__(self, other: object) -> bool:
        """A call equals its copies, and no other call however alike."""
        return isinstance(other, ToolCall) and self._serial == other._serial

    def __hash__(self) -> int:
        return self._serial


@dataclass(slots=True, eq=False)
class SubagentCall:
    """One piece of work that the agent handed to a subagent, together with its result."""

    call_id: str
    name: str
    remote_url: str | None = None
    status: CallStatus | Literal["pending"] = "pending"
    output: Any = None


@dataclass(slots=True)
class OpenCalls:
    """A session's calls that have no result yet. Ids may repeat, so each holds a stack."""

    tools: dict[str, list[ToolCall]] = field(default_factory=dict)
    subagents: dict[str, list[SubagentCall]] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Exchange:
    """A turn as it unfolds. Its calls are those that it made or finished."""

    record: TurnRecord
    open_calls: OpenCalls
    events: list[AgentEvent] = field(default_factory=list)
    # Dicts serve as ordered sets.
    tool_calls: dict[ToolCall, None] = field(default_factory=dict)
    subagents: dict[SubagentCall, None] = field(default_factory=dict)
    attachments: list[Attachment] = field(default_factory=list)
    """The files that were sent with it, for judges. Only their digests are stored."""
    late: bool = False
    """It is no turn: it holds what arrived outside one, once `record.turn` turns had begun."""
    follows: Exchange | None = None
    """If it is late, the turn that its session had begun last."""
    closed: bool = False
    """Nothing in it will change, except that a pending call may get its result."""

    def add(self, event: AgentEvent) -> None:
        self.events.append(event)
        if type(event) is ActionCalled:
            call = ToolCall(
                event.call_id, event.name, event.tool, event.input, event.targets, event.parent_call_id
            )
            self.open_calls.tools.setdefault(event.call_id, []).append(call)
            self.tool_calls[call] = None
        elif type(event) is ActionResult:
            waiting = self.open_calls.tools.get(event.call_id)
            call = waiting.pop() if waiting else ToolCall(event.call_id, "unknown")
            call.status, call.output, call.code = event.status, event.output, event.code
            self.tool_calls[call] = None
        elif type(event) is SubagentCalled:
            subagent = SubagentCall(event.call_id, event.name, event.remote_url)
            self.open_calls.subagents.setdefault(event.call_id, []).append(subagent)
            self.subagents[subagent] = None
        elif type(event) is SubagentCompleted:
            running = self.open_calls.subagents.get(event.call_id)
            subagent = running.pop() if running else SubagentCall(event.call_id, "unknown")
            subagent.status, subagent.output = event.status, event.output
            self.subagents[subagent] = None


def calls_in(turns: Iterable[Exchange]) -> list[ToolCall]:
    """The tool calls of these turns. A call that spans two turns is listed once."""
    return list({call: None for turn in turns for call in turn.tool_calls})


def subagents_in(turns: Iterable[Exchange]) -> list[SubagentCall]:
    return list({call: None for turn in turns for call in turn.subagents})


def turn_was_timed(record: TurnRecord) -> bool:
    """False for a turn that never reached its end, and whose 0 ms was not measured."""
    return record.duration_ms > 0 or record.status not in ("running", "lost")
