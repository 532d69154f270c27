"""Reads the message lists of OpenAI (Chat Completions and Responses) and Anthropic as events."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from niceeval.model.base import UsageError
from niceeval.model.events import ActionCalled, ActionResult, AgentEvent, Message, Thinking
from niceeval.model.text import as_json, parse_json, show

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "custom_tool_call")
_CALL_FIELD = re.compile(r"(tool|function)_?(call|invocation|use)s?", re.IGNORECASE)
_CALL_TYPE = re.compile(r"(dynamic-)?tool[-_].+")
_CALL_AS_TEXT = re.compile(r'\s*\[\s*\{.*"type":\s*"tool_use"', re.DOTALL)
_THINK = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class SystemMessage:
    """Instructions to the agent, which are no event."""

    text: str


@dataclass(frozen=True, slots=True)
class UnreadPart:
    """A part of a message that no event can hold, such as an image."""

    role: str
    kind: str


Item = AgentEvent | SystemMessage | UnreadPart


def read_messages(messages: object) -> list[Item]:
    """The items of a message list, or of a logged conversation, in order. Raises UsageError."""
    return [item for _, items in read_each(messages) for item in items]


def read_each(messages: object) -> Iterator[tuple[dict[str, Any], list[Item]]]:
    """Each message as JSON, with its items. Calls get distinct ids, and each result that of its call."""
    if isinstance(messages, Mapping) and "messages" in messages:
        messages = messages["messages"]
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
        raise UsageError(
            f'messages are a list, as in [{{"role": "user", "content": "…"}}], not {show(messages, 80)}.'
        )
    ids = _CallIds()
    for number, given in enumerate(messages, 1):
        try:
            # The providers' clients return pydantic models, which people append to their lists.
            message = as_json(given.model_dump(mode="json") if hasattr(given, "model_dump") else given)
            yield message, [ids.assign(item) for item in _items(_object(message))]
        except ValueError as error:
            raise UsageError(f"message {number} cannot be read: {error}.") from None


class _CallIds:
    """Pairs results with calls in order, also where ids are empty or repeated."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._waiting: dict[str, deque[str]] = defaultdict(deque)

    def assign(self, item: Item) -> Item:
        if isinstance(item, ActionCalled):
            given = item.call_id
            while not item.call_id or item.call_id in self._used:
                item.call_id = f"{item.call_id or 'call'}_{len(self._used) + 1}"
            self._used.add(item.call_id)
            self._waiting[given].append(item.call_id)
        elif isinstance(item, ActionResult) and (waiting := self._waiting[item.call_id]):
            item.call_id = waiting.popleft()
        elif isinstance(item, Message):
            # A call left without a result must not take that of a later one with its id.
            self._waiting = self._waiting if item.role == "assistant" else defaultdict(deque)
        return item


def _items(message: dict[str, Any]) -> Iterator[Item]:
    if "role" not in message and message.get("type") not in (None, "message", *_ROLES):
        # An item of the Responses API.
        yield from _part(message, "assistant")
        return
    role = _ROLES.get(str(message.get("role")).lower())
    if role is None:
        raise ValueError(f"its role is {show(message.get('role'), 40)}, not system, user, assistant or tool")
    if "content" not in message and not {"tool_calls", "function_call", "refusal"} & message.keys():
        raise ValueError("it has no content")
    content = message.get("content")
    if role == "tool":
        yield _result(message.get("tool_call_id"), content, message)
        return
    if isinstance(thought := message.get("reasoning_content") or message.get("reasoning"), str):
        yield Thinking(text=thought)
    parts = content if isinstance(content, list) else [content]
    yield from _joined([item for part in (*parts, message.get("refusal")) for item in _part(part, role)])
    calls = message.get("tool_calls") or []
    for call in map(_object, calls if isinstance(calls, list) else [calls]):
        yield _call(call.get("id"), _object(call.get("function") or call.get("custom") or call))
    if message.get("function_call"):
        yield _call(None, _object(message["function_call"]))
    if message.get("audio"):
        yield UnreadPart(role, "audio")
    if role == "assistant" and not calls and not message.get("function_call"):
        yield from _unread_calls(message)


def _unread_calls(message: dict[str, Any]) -> Iterator[UnreadPart]:
    """Marks calls that a framework keeps in a form of its own, which must not pass for no calls."""
    for name, value in message.items():
        if name not in ("content", "side_calls") and _holds_call({name: value}):
            yield UnreadPart("assistant", name)
    if isinstance(content := message.get("content"), str) and _CALL_AS_TEXT.match(content):
        yield UnreadPart("assistant", "tool_use, written as text")


def _holds_call(value: object) -> bool:
    if isinstance(value, dict):
        return bool(_CALL_TYPE.fullmatch(str(value.get("type")))) or any(
            (each and _CALL_FIELD.fullmatch(name)) or _holds_call(each) for name, each in value.items()
        )
    return isinstance(value, list) and any(map(_holds_call, value))


def _part(part: Any, role: str) -> Iterator[Item]:
    if part is None or isinstance(part, str):
        yield from _text(part or "", role)
        return
    kind = str(_object(part).get("type"))
    if kind in _TEXTS and isinstance(text := part.get("text", part.get("refusal")), str):
        yield from _text(text, role)
    elif kind in _CALLS:
        yield _call(part.get("call_id") or part.get("id"), part)
    elif kind == "mcp_call":
        yield _call(part.get("id"), part)
        if (error := part.get("error")) or part.get("output") is not None:
            yield _result(part.get("id"), error or part["output"], {"is_error": bool(error)})
    elif kind.endswith("tool_result"):
        yield _result(part.get("tool_use_id"), part.get("content"), part)
    elif kind in ("function_call_output", "custom_tool_call_output"):
        yield _result(part.get("call_id"), part.get("output"), part)
    elif kind in ("thinking", "reasoning", "redacted_thinking"):
        if thought := _plain(part.get("thinking") or part.get("summary") or part.get("content")):
            yield Thinking(text=str(thought))
    elif kind != "mcp_list_tools":
        # Bedrock and Gemini name a part by its one field.
        yield UnreadPart(role, kind if "type" in part else ", ".join(part) or kind)


def _text(text: str, role: str) -> Iterator[Item]:
    if role == "assistant" and (thought := _THINK.match(text)):
        yield Thinking(text=thought[1].strip())
        text = text[thought.end() :]
    if text and role == "system":
        yield SystemMessage(text)
    elif text:
        yield Message(role="user" if role == "user" else "assistant", text=text)


def _joined(items: list[Item]) -> list[Item]:
    """Joins neighbouring texts of one message. A reply with citations comes as many."""
    joined: list[Item] = []
    for item in items:
        if isinstance(item, Message) and joined and isinstance(last := joined[-1], Message):
            last.text += item.text if item.role == "assistant" else f"\n{item.text}"
        else:
            joined.append(item)
    return joined


def _call(call_id: object, call: dict[str, Any]) -> ActionCalled:
    if not call.get("name"):
        raise ValueError("a tool call has no name")
    arguments = next((call[key] for key in ("arguments", "input", "args") if key in call), None)
    try:
        arguments = parse_json(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        arguments = arguments or None
    return ActionCalled(call_id=str(call_id or ""), name=str(call["name"]), input=arguments)


def _result(call_id: object, content: Any, holder: dict[str, Any]) -> ActionResult:
    failed = (
        holder.get("is_error")
        or holder.get("status") in ("error", "failed")
        or (isinstance(content, dict) and str(content.get("type")).endswith("_error"))
    )
    status: Any = "failed" if failed else "completed"
    # Anthropic's blocks say so when a tool failed. OpenAI's messages have no place for that.
    known = failed or "is_error" in holder or "tool_use_id" in holder or holder.get("status") == "success"
    return ActionResult(
        call_id=str(call_id or ""), status=status, output=_plain(content), status_unknown=not known
    )


def _plain(content: Any) -> Any:
    """A list of text parts as one text. Anything else stays as it is."""
    if isinstance(content, list) and content and all(map(_is_text, content)):
        return "\n".join(part["text"] for part in content)
    return content


def _is_text(part: Any) -> bool:
    return (
        isinstance(part, dict)
        and str(part.get("type")).endswith("text")
        and isinstance(part.get("text"), str)
    )


def _object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{show(value, 60)} stands where an object should")
    return value
