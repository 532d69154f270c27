"""Constructors for what an agent does. An event is a dict, shaped as in a run's `events.json`."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ._values import ABSENT

Event = dict[str, Any]
Role = Literal["assistant", "user"]
CallStatus = Literal["completed", "failed", "rejected"]
Tool = Literal[
    "unknown",
    "file_read",
    "file_write",
    "file_edit",
    "shell",
    "web_fetch",
    "web_search",
    "glob",
    "grep",
    "list_dir",
    "agent_task",
    "load_skill",
]


def message(text: str, *, role: Role = "assistant", parent_call_id: str = "") -> Event:
    """A whole piece of text, never a token delta."""
    return _event("message", parent_call_id, role=role, text=text)


def action_called(
    call_id: str,
    name: str,
    input: Any = ABSENT,
    *,
    tool: Tool = "unknown",
    targets: Iterable[str] = (),
    parent_call_id: str = "",
) -> Event:
    """A tool call. `name` is the agent's own, `tool` the canonical one, and `targets` what it acts on."""
    targets = [targets] if isinstance(targets, str) else list(targets)
    return _event(
        "action.called", parent_call_id, callId=call_id, name=name, tool=tool, input=input, targets=targets
    )


def action_result(
    call_id: str,
    output: Any = ABSENT,
    *,
    status: CallStatus = "completed",
    code: int | None = None,
    parent_call_id: str = "",
) -> Event:
    """A call's end. `code` is an exit code or HTTP status; `rejected` means that someone said no."""
    given = ABSENT if code is None else code
    return _event("action.result", parent_call_id, callId=call_id, status=status, output=output, code=given)


def subagent_called(call_id: str, name: str, *, remote_url: str = "", parent_call_id: str = "") -> Event:
    return _event("subagent.called", parent_call_id, callId=call_id, name=name, remoteUrl=remote_url)


def subagent_completed(
    call_id: str, output: Any = ABSENT, *, status: CallStatus = "completed", parent_call_id: str = ""
) -> Event:
    return _event("subagent.completed", parent_call_id, callId=call_id, status=status, output=output)


def input_requested(
    id: str,
    prompt: str = "",
    *,
    display: str = "",
    action: str = "",
    input: Any = ABSENT,
    options: Iterable[str] | Mapping[str, str] = (),
    parent_call_id: str = "",
) -> Event:
    """A question for a person. `options` holds ids, or maps ids to labels."""
    labels = options if isinstance(options, Mapping) else dict.fromkeys(options, "")
    offered = [{"id": option, "label": label} for option, label in labels.items()]
    request = _given(id=id, prompt=prompt, display=display, action=action, input=input, options=offered)
    return _event("input.requested", parent_call_id, request=request)


def thinking(text: str, *, parent_call_id: str = "") -> Event:
    return _event("thinking", parent_call_id, text=text)


def compaction(reason: str = "", *, parent_call_id: str = "") -> Event:
    return _event("compaction", parent_call_id, reason=reason)


def error(message: str, *, parent_call_id: str = "") -> Event:
    """An error that the agent met. It does not fail the turn; the turn's status does."""
    return _event("error", parent_call_id, message=message)


def _event(type: str, parent_call_id: str, **fields: Any) -> Event:
    return _given(type=type, **fields, parentCallId=parent_call_id or ABSENT)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not ABSENT}
