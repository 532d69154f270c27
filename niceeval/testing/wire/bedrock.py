"""Amazon Bedrock's Converse, without streaming."""

import json
from collections.abc import Iterator

from niceeval.testing.conversation import Conversation, Message, Result, ToolChoice, alternating
from niceeval.testing.replies import Call
from niceeval.testing.wire.common import Completion, Failure, Json, text_of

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


def stream(completion: Completion) -> Iterator[str]:
    raise NotImplementedError("the scripted model does not serve ConverseStream")


def error(failure: Failure) -> Json:
    return {"__type": _ERRORS.get(failure.status, "InternalServerException"), "message": failure.message}
