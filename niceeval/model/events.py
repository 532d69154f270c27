"""What happened in an attempt, in the form that `events.json` holds."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any, Literal, get_args

from pydantic import Field

from niceeval.model.base import Record
from niceeval.model.outcomes import rare

CallStatus = Literal["completed", "failed", "rejected"]
EventType = Literal[
    "message",
    "action.called",
    "action.result",
    "subagent.called",
    "subagent.completed",
    "input.requested",
    "thinking",
    "compaction",
    "error",
]


def now() -> datetime:
    return datetime.now(UTC)


class BaseEvent(Record):
    """The fields that every event has."""

    session: str | None = None
    turn: int = 0
    """Counts the attempt's turns from 1. 0 is outside any turn."""
    time: datetime = Field(default_factory=now)
    parent_call_id: str | None = rare()
    cut: bool = rare(False)
    """A value of this event was too large to store whole."""


class Message(BaseEvent):
    type: Literal["message"] = "message"
    role: Literal["assistant", "user"] = "assistant"
    text: str


class ActionCalled(BaseEvent):
    type: Literal["action.called"] = "action.called"
    call_id: str
    name: str
    tool: str = "unknown"
    input: Any = None
    targets: list[str] = Field(default_factory=list)


class ActionResult(BaseEvent):
    type: Literal["action.result"] = "action.result"
    call_id: str
    status: CallStatus
    output: Any = None
    code: int | None = None
    status_unknown: bool = rare(False)
    """It comes from a log that does not say whether the call failed, so "completed" is a guess."""


class SubagentCalled(BaseEvent):
    type: Literal["subagent.called"] = "subagent.called"
    call_id: str
    name: str
    remote_url: str | None = None


class SubagentCompleted(BaseEvent):
    type: Literal["subagent.completed"] = "subagent.completed"
    call_id: str
    status: CallStatus
    output: Any = None


class InputOption(Record):
    id: str
    label: str = ""


class InputRequest(Record):
    """A question or approval that the agent is waiting on. Answer it with `respond`."""

    id: str
    prompt: str = ""
    """The question."""
    display: str = ""
    """Text to show with it."""
    action: str = ""
    """The tool that the agent asks to run, if this is an approval."""
    input: Any = None
    """That tool's arguments."""
    options: list[InputOption] = Field(default_factory=list)
    """The choices, each with an `id` and a `label`."""


class InputRequested(BaseEvent):
    type: Literal["input.requested"] = "input.requested"
    request: InputRequest


class Thinking(BaseEvent):
    type: Literal["thinking"] = "thinking"
    text: str


class Compaction(BaseEvent):
    type: Literal["compaction"] = "compaction"
    reason: str = ""


class AgentError(BaseEvent):
    type: Literal["error"] = "error"
    message: str


class Command(BaseEvent):
    """A command that the eval, not the agent, ran in the sandbox. No assertion sees it."""

    type: Literal["command"] = "command"
    command: str
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""


AgentEvent = (
    Message
    | ActionCalled
    | ActionResult
    | SubagentCalled
    | SubagentCompleted
    | InputRequested
    | Thinking
    | Compaction
    | AgentError
)
Event = AgentEvent | Command

EVENT_CLASSES: dict[str, type[Event]] = {kind.model_fields["type"].default: kind for kind in get_args(Event)}
AGENT_EVENT_TYPES = tuple(name for name in EVENT_CLASSES if name != "command")
