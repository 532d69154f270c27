"""Functions that make events. An event is a dict, shaped as in a run's `events.json`.

Each takes `parent_call_id`: the id of the subagent call that the event happened inside, if any.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ._values import ABSENT

Event = dict[str, Any]
"""One thing that the agent did, as a dict. Make one with the functions of `niceeval_sdk.events`."""
Role = Literal["assistant", "user"]
"""Who wrote a message."""
CallStatus = Literal["completed", "failed", "rejected"]
"""How a call ended. `rejected` means that a person or a policy refused it."""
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
"""The kind of a tool, which is the same for all agents."""


def message(text: str, *, role: Role = "assistant", parent_call_id: str = "") -> Event:
    """Makes an event for a whole message, never a token delta.

    Args:
        text: The message.
        role: Who wrote it: `assistant` or `user`.
    """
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
    """Makes an event for the start of a tool call.

    Args:
        call_id: Pairs the call with its `action_result`, which may come in a later turn.
        name: The agent's own name for the tool.
        input: The call's arguments, as any JSON value.
        tool: The kind of tool, such as `shell` or `file_read`, so that one eval fits many agents.
        targets: What the call acts on: paths, the command line, the URL or the skill.
    """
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
    """Makes an event for the end of a tool call.

    Args:
        call_id: The id given to `action_called`.
        output: What the tool returned, as any JSON value.
        status: `completed`, `failed`, or `rejected` if a person or a policy refused the call.
        code: An exit code or HTTP status.
    """
    given = ABSENT if code is None else code
    return _event("action.result", parent_call_id, callId=call_id, status=status, output=output, code=given)


def subagent_called(call_id: str, name: str, *, remote_url: str = "", parent_call_id: str = "") -> Event:
    """Makes an event for the start of a subagent's work.

    Args:
        call_id: Pairs it with `subagent_completed`, and is the `parent_call_id` of the subagent's events.
        name: The subagent's name.
        remote_url: Its address, if it runs elsewhere.
    """
    return _event("subagent.called", parent_call_id, callId=call_id, name=name, remoteUrl=remote_url)


def subagent_completed(
    call_id: str, output: Any = ABSENT, *, status: CallStatus = "completed", parent_call_id: str = ""
) -> Event:
    """Makes an event for the end of a subagent's work.

    Args:
        call_id: The id given to `subagent_called`.
        output: What the subagent returned, as any JSON value.
        status: `completed`, `failed` or `rejected`.
    """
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
    """Makes an event for a question to a person. End the turn with the status `waiting` after it.

    Args:
        id: The `request_id` that the answer will have. It must not be empty.
        prompt: The question.
        display: More text to show with it.
        action: The tool or action that waits for approval.
        input: That action's arguments.
        options: The possible answers: a list of ids, or a dict from ids to labels.
    """
    labels = options if isinstance(options, Mapping) else dict.fromkeys(options, "")
    offered = [{"id": option, "label": label} for option, label in labels.items()]
    request = _given(id=id, prompt=prompt, display=display, action=action, input=input, options=offered)
    return _event("input.requested", parent_call_id, request=request)


def thinking(text: str, *, parent_call_id: str = "") -> Event:
    """Makes an event for a whole piece of the model's reasoning, `text`."""
    return _event("thinking", parent_call_id, text=text)


def compaction(reason: str = "", *, parent_call_id: str = "") -> Event:
    """Makes an event that says that the agent shortened its context, with an optional `reason`."""
    return _event("compaction", parent_call_id, reason=reason)


def error(message: str, *, parent_call_id: str = "") -> Event:
    """Makes an event for an error that the agent met. It does not fail the turn; the turn's status does."""
    return _event("error", parent_call_id, message=message)


def _event(type: str, parent_call_id: str, **fields: Any) -> Event:
    return _given(type=type, **fields, parentCallId=parent_call_id or ABSENT)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not ABSENT}
