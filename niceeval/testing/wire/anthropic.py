"""Anthropic Messages."""

import json
from collections.abc import Iterator

from niceeval.testing.conversation import Conversation, Message, Result, ToolChoice, alternating
from niceeval.testing.replies import Call
from niceeval.testing.wire.common import Completion, Failure, Json, frame, halves, text_of

_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_CHOICES: dict[str, ToolChoice] = {"auto": "auto", "none": "none", "any": "required", "tool": "named"}
_STOPS = {"length": "max_tokens", "refusal": "refusal"}


def read(body: Json) -> Conversation:
    notes = [m["content"] for m in body["messages"] if m["role"] == "system"]
    choice = body.get("tool_choice") or {"type": "auto"}
    shape = (body.get("output_config") or {}).get("format") or body.get("output_format")
    return Conversation(
        api="anthropic",
        model=body["model"],
        system="\n".join(map(text_of, [body.get("system"), *notes])),
        messages=alternating(_message(m) for m in body["messages"] if m["role"] != "system"),
        tools={tool["name"]: tool.get("input_schema", {}) for tool in body.get("tools") or ()},
        tool_choice=_CHOICES[choice["type"]],
        named_tool=choice.get("name", ""),
        output_schema=shape["schema"] if shape else None,
    )


def _message(message: Json) -> Message:
    blocks = message["content"] if isinstance(message["content"], list) else []
    return Message(
        message["role"],
        text_of(message["content"]),
        tuple(Call(b["name"], b["input"], b["id"]) for b in blocks if b["type"] == "tool_use"),
        tuple(
            Result(b["tool_use_id"], text_of(b.get("content"))) for b in blocks if b["type"] == "tool_result"
        ),
    )


def whole(completion: Completion) -> Json:
    content: list[Json] = []
    if completion.thinking:
        content.append({"type": "thinking", "thinking": completion.thinking, "signature": "c2NyaXB0ZWQ="})
    if completion.text:
        content.append({"type": "text", "text": completion.text})
    content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.input} for c in completion.calls]
    tokens = completion.tokens
    return {
        "id": f"msg_{completion.id}",
        "type": "message",
        "role": "assistant",
        "model": completion.model,
        "content": content,
        "stop_reason": _STOPS.get(completion.stop, "tool_use" if completion.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": tokens.input,
            "output_tokens": tokens.output,
            "cache_read_input_tokens": tokens.cache_read,
            "cache_creation_input_tokens": tokens.cache_write,
        },
    }


def stream(completion: Completion) -> Iterator[bytes]:
    message = whole(completion)
    # As in the live API, the opening output count is not the final one.
    usage = message["usage"] | {"output_tokens": min(1, completion.tokens.output)}
    opening: Json = message | {"content": [], "stop_reason": None, "usage": usage}
    yield frame({"type": "message_start", "message": opening})
    for index, block in enumerate(message["content"]):
        empty, deltas = _split(block)
        yield frame({"type": "content_block_start", "index": index, "content_block": block | empty})
        for delta in deltas:
            yield frame({"type": "content_block_delta", "index": index, "delta": delta})
        yield frame({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield frame({"type": "message_delta", "delta": stop, "usage": message["usage"]})
    yield frame({"type": "message_stop"})


def _split(block: Json) -> tuple[Json, list[Json]]:
    if block["type"] == "tool_use":
        parts = halves(json.dumps(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": part} for part in parts]
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": part} for part in halves(block["text"])]
    deltas = [{"type": "thinking_delta", "thinking": part} for part in halves(block["thinking"])]
    signature = {"type": "signature_delta", "signature": block["signature"]}
    return {"thinking": "", "signature": ""}, [*deltas, signature]


def error(failure: Failure) -> Json:
    kind = _ERRORS.get(failure.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": failure.message}}
