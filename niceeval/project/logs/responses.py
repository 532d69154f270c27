"""Adds a logged response to the messages of its request, which do not have it yet."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from niceeval.model.text import parse_json

_FIELDS = ("response", "completion", "output")


def add_response(messages: list[Any], record: dict[str, Any]) -> dict[str, Any]:
    """Adds the record's answer to `messages`, and returns the object that has its model and usage.

    A response that cannot be read becomes a gap, so that the turn is not graded as if nothing had happened.
    """
    given = {name: _unwrap(record[name]) for name in _FIELDS if record.get(name)}
    answered = bool(messages) and _is_assistants(messages[-1])
    # The record may be the response itself, with the request's messages added.
    for name, response in (("response", given.get("response")), ("", record), *given.items()):
        if answers := _answers(response):
            if answered and len(answers) == 1 and _content(answers[0]) == _content(messages[-1]):
                # The list was logged after the answer had been appended to it.
                answers = [messages.pop() | answers[0]]
            messages += answers
            if name == "response":
                del record[name]
            return response if isinstance(response, dict) else record
    if given and not answered:
        messages.append(_stand_in(*next(iter(given.items()))))
    return record


def _unwrap(response: Any) -> Any:
    """A response without the JSON text or the HTTP envelope that it was logged in."""
    if isinstance(response, str):
        with suppress(ValueError):
            inner = _unwrap(parse_json(response))
            return inner if _answers(inner) else response
    return _unwrap(response["body"]) if isinstance(response, dict) and response.get("body") else response


def _answers(response: Any) -> list[Any]:
    match response:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            return [{**message, "finish_reason": choice.get("finish_reason")}]
        case {"role": "assistant", "type": "message", "content": content}:
            return [{"role": "assistant", "content": content, "stop_reason": response.get("stop_reason")}]
        case {"role": "assistant"} if {"content", "tool_calls"} & response.keys():
            return [{name: value for name, value in response.items() if name != "messages"}]
        case {"output": list(items)} | list(items) if any(map(_is_assistants, items)):
            return list(items)
    return []


def _stand_in(name: str, response: Any) -> dict[str, Any]:
    """The message for a response that holds none."""
    if isinstance(response, str) and not response.lstrip().startswith(("{", "[", "data:", "event:")):
        return {"role": "assistant", "content": response}
    if isinstance(response, dict) and (error := response.get("error")):
        reason = error.get("message") if isinstance(error, dict) else None
        return {"role": "assistant", "content": None, "error": str(reason or error)}
    text = response if isinstance(response, str) else None
    return {"role": "assistant", "content": text, "missing": f"the record's {name} is in no known format"}


def _is_assistants(message: object) -> bool:
    return isinstance(message, dict) and (
        message.get("role") == "assistant" or str(message.get("type")).endswith("_call")
    )


def _content(message: dict[str, Any]) -> list[object]:
    return [message.get(name) or None for name in ("content", "tool_calls", "call_id")]
