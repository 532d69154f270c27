"""Amazon Bedrock's Converse."""

import json
import struct
import zlib
from collections.abc import Iterator

from niceeval.testing.conversation import Conversation, Message, Result, ToolChoice, alternating
from niceeval.testing.replies import Call
from niceeval.testing.wire.common import Completion, Failure, Json, halves, text_of

_ERRORS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}
_CHOICES: dict[str, ToolChoice] = {"auto": "auto", "any": "required", "tool": "named"}
_STOPS = {"length": "max_tokens", "refusal": "content_filtered"}


def read(body: Json) -> Conversation:
    config = body.get("toolConfig", {})
    specs = [tool["toolSpec"] for tool in config.get("tools", ()) if "toolSpec" in tool]
    [(kind, chosen)] = config.get("toolChoice", {"auto": {}}).items()
    shape = body.get("outputConfig", {}).get("textFormat")
    return Conversation(
        api="bedrock",
        model=body["model"],
        system=text_of(body.get("system")),
        messages=alternating(map(_message, body["messages"])),
        tools={spec["name"]: spec["inputSchema"]["json"] for spec in specs},
        tool_choice=_CHOICES[kind],
        named_tool=chosen.get("name", ""),
        output_schema=json.loads(shape["structure"]["jsonSchema"]["schema"]) if shape else None,
    )


def _message(message: Json) -> Message:
    blocks = message["content"]
    calls = [block["toolUse"] for block in blocks if "toolUse" in block]
    results = [block["toolResult"] for block in blocks if "toolResult" in block]
    return Message(
        message["role"],
        text_of(blocks),
        tuple(Call(call["name"], call["input"], call["toolUseId"]) for call in calls),
        tuple(Result(result["toolUseId"], _output(result["content"])) for result in results),
    )


def _output(blocks: list[Json]) -> str:
    return "\n".join(json.dumps(block["json"]) if "json" in block else text_of([block]) for block in blocks)


def whole(completion: Completion) -> Json:
    content: list[Json] = []
    if completion.thinking:
        thought = {"text": completion.thinking, "signature": "c2NyaXB0ZWQ="}
        content.append({"reasoningContent": {"reasoningText": thought}})
    if completion.text:
        content.append({"text": completion.text})
    content += [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": c.input}} for c in completion.calls]
    tokens = completion.tokens
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": _STOPS.get(completion.stop, "tool_use" if completion.calls else "end_turn"),
        "usage": {
            "inputTokens": tokens.input,
            "outputTokens": tokens.output,
            "cacheReadInputTokens": tokens.cache_read,
            "cacheWriteInputTokens": tokens.cache_write,
            "totalTokens": tokens.total,
        },
        "metrics": {"latencyMs": 1},
    }


def stream(completion: Completion) -> Iterator[bytes]:
    response = whole(completion)
    yield event("messageStart", {"role": "assistant"})
    for index, block in enumerate(response["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            opening = {"toolUseId": call["toolUseId"], "name": call["name"]}
            yield event("contentBlockStart", {**place, "start": {"toolUse": opening}})
        for delta in _deltas(block):
            yield event("contentBlockDelta", {**place, "delta": delta})
        yield event("contentBlockStop", place)
    yield event("messageStop", {"stopReason": response["stopReason"]})
    yield event("metadata", {"usage": response["usage"], "metrics": response["metrics"]})


def _deltas(block: Json) -> list[Json]:
    if "toolUse" in block:
        return [{"toolUse": {"input": part}} for part in halves(json.dumps(block["toolUse"]["input"]))]
    if "text" in block:
        return [{"text": part} for part in halves(block["text"])]
    thought = block["reasoningContent"]["reasoningText"]
    return [{"reasoningContent": {key: value}} for key, value in thought.items()]


def event(kind: str, data: Json) -> bytes:
    """A message of AWS's binary event stream: lengths, a checksum, text headers, JSON and a checksum."""
    fields = {":message-type": "event", ":event-type": kind, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps(data).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + zlib.crc32(lengths).to_bytes(4) + headers + payload
    return message + zlib.crc32(message).to_bytes(4)


def error(failure: Failure) -> Json:
    return {"__type": _ERRORS.get(failure.status, "InternalServerException"), "message": failure.message}
