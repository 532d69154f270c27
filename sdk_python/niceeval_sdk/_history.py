"""The earlier messages that an eval can start a session from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._values import dumps
from .events import CallStatus


@dataclass(frozen=True)
class HistoryCall:
    """An earlier tool call, together with its result.

    Args:
        call_id: Never empty, and unique within the history.
        name: The tool's name.
        input: The call's arguments, as any JSON value. None if they are unknown.
        output: What the tool returned, as any JSON value. None if it returned nothing.
        status: `completed`, `failed` or `rejected`.
    """

    call_id: str
    name: str
    input: Any = None
    output: Any = None
    status: CallStatus = "completed"


@dataclass(frozen=True)
class HistoryMessage:
    """An earlier message of the conversation.

    Args:
        role: Who wrote it: `system`, `user` or `assistant`.
        text: The message. It may be empty if there are calls.
        tool_calls: The calls that the assistant made after `text`.
    """

    role: Literal["system", "user", "assistant"]
    text: str = ""
    tool_calls: Sequence[HistoryCall] = ()


def chat_messages(history: Iterable[HistoryMessage]) -> list[dict[str, Any]]:
    """Converts `input.history` to the `messages` of OpenAI's Chat Completions API.

    Each call's result follows its message, as a `tool` message. Arguments and results that are not text
    become JSON text. That format has no place for a call's status.
    """
    messages: list[dict[str, Any]] = []
    for message in history:
        if not message.tool_calls:
            messages.append({"role": message.role, "content": message.text})
            continue
        calls = [
            {
                "id": call.call_id,
                "type": "function",
                "function": {"name": call.name, "arguments": _text(call.input) or "{}"},
            }
            for call in message.tool_calls
        ]
        messages.append({"role": message.role, "content": message.text or None, "tool_calls": calls})
        messages += [
            {"role": "tool", "tool_call_id": call.call_id, "content": _text(call.output)}
            for call in message.tool_calls
        ]
    return messages


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else dumps(value)
