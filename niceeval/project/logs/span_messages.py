"""The messages in a span's attributes, in OpenAI's form, whichever convention the span follows."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from niceeval.model.text import parse_json

Attributes = dict[str, Any]
Message = dict[str, Any]

# By our field, where the conventions keep it. Input counts include cached tokens in both.
_USAGE = {
    "prompt_tokens": ("gen_ai.usage.input_tokens",),
    "completion_tokens": ("gen_ai.usage.output_tokens",),
    "cached_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
}


def input_messages(attributes: Attributes) -> list[Message]:
    """What a model was sent. Raises ValueError for an attribute that was cut or is malformed."""
    system = _structured(attributes.get("gen_ai.system_instructions"), lenient=True)
    parts = system if isinstance(system, list) else [{"type": "text", "content": system}]
    first = list(_from_genai({"role": "system", "parts": parts})) if system else []
    return first + _messages(attributes, "gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt")


def output_messages(attributes: Attributes) -> list[Message]:
    """What a model answered. Raises ValueError as `input_messages` does."""
    found = _messages(attributes, "gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
    return [{**message, "role": "assistant"} if message["role"] != "tool" else message for message in found]


def request_facts(attributes: Attributes) -> Message:
    """The `model`, `usage` and `finish_reason` of a model's span, as a message carries them."""
    counts = {name: first_of(attributes, *names) for name, names in _USAGE.items()}
    details = {name: counts.pop(name) for name in ("cached_tokens", "cache_write_tokens")}
    reasons = first_of(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason")
    return {
        "model": first_of(attributes, "gen_ai.response.model", "gen_ai.request.model"),
        "usage": {**counts, "prompt_tokens_details": details} if set(counts.values()) != {None} else None,
        "finish_reason": reasons[0] if isinstance(reasons, list) and reasons else reasons or None,
    }


def first_of(attributes: Attributes, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def tool_call(call_id: object, name: object, arguments: Any) -> Message:
    text = arguments if arguments is None or isinstance(arguments, str) else json.dumps(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def tool_result(call_id: object, output: Any) -> Message:
    text = output if output is None or isinstance(output, str) else json.dumps(output)
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def _messages(attributes: Attributes, genai: str, *flattened: str) -> list[Message]:
    if genai in attributes:
        return [each for message in _objects(_structured(attributes[genai])) for each in _from_genai(message)]
    found = next(filter(None, (_indexed(attributes, prefix) for prefix in flattened)), [])
    if any("__REDACTED__" in message.values() for message in found):
        raise ValueError("its messages are redacted")
    return [_from_flattened(message) for message in found]


def _structured(value: Any, *, lenient: bool = False) -> Any:
    try:
        return parse_json(value) if isinstance(value, str) else value
    except ValueError:
        if lenient:
            return value
        raise ValueError("its messages were cut, or are not JSON") from None


def _objects(value: Any) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ValueError("its messages are not a list of objects")
    return value


def _from_genai(message: dict[str, Any]) -> Iterator[Message]:
    """One message of the GenAI conventions. Each tool result in it becomes a message of its own."""
    if "parts" not in message:
        yield {"role": "user", "content": None, **message}
        return
    content, calls, results = [], [], []
    for part in _objects(message["parts"]):
        kind = part.get("type")
        if kind in ("text", "reasoning", "thinking") and "content" not in part:
            raise ValueError("its messages hold no content")
        if kind == "tool_call":
            calls.append(tool_call(part.get("id"), part.get("name"), part.get("arguments")))
        elif kind == "tool_call_response":
            results.append(tool_result(part.get("id"), first_of(part, "response", "result")))
        else:
            content.append({"type": "text", "text": str(part["content"])} if kind == "text" else part)
    own = (
        [{"role": message.get("role", "user"), "content": content, "tool_calls": calls}]
        if content or calls
        else []
    )
    yield from (*own, *results) if calls else (*results, *own)


def _indexed(attributes: Attributes, prefix: str) -> list[Attributes]:
    """The items of a list that was flattened into attributes named `prefix.N.field`."""
    items: dict[int, Attributes] = {}
    for name, value in attributes.items():
        index, _, field = name.removeprefix(f"{prefix}.").partition(".")
        if name.startswith(f"{prefix}.") and index.isdecimal():
            for wrapper in ("message.", "message_content.", "tool_call.", "function."):
                field = field.removeprefix(wrapper)
            items.setdefault(int(index), {})[field] = value
    return [items[index] for index in sorted(items)]


def _from_flattened(fields: Attributes) -> Message:
    """One message of OpenInference, or of the GenAI conventions' older form."""
    if fields.get("role") == "tool" or "tool_call_id" in fields:
        return tool_result(fields.get("tool_call_id"), fields.get("content") or _texts(fields))
    calls = [
        tool_call(each.get("id"), each.get("name"), each.get("arguments"))
        for each in _indexed(fields, "tool_calls")
    ]
    if name := fields.get("function_call_name"):
        calls.append(tool_call(None, name, fields.get("function_call_arguments_json")))
    parts = [{"type": "text", **part} for part in _indexed(fields, "contents")]
    content = fields.get("content") or [part for part in parts if part["type"] != "tool_use"]
    return {"role": fields.get("role", "user"), "content": content, "tool_calls": calls}


def _texts(fields: Attributes) -> str:
    return "\n".join(str(part.get("text", "")) for part in _indexed(fields, "contents"))
