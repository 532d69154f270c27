"""Gemini's generateContent."""

import json
from collections.abc import Iterator

from niceeval.testing.conversation import Conversation, Message, Result, alternating
from niceeval.testing.replies import Call
from niceeval.testing.wire.common import Completion, Json, frame, halves, text_of

_ERRORS = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def read(body: Json) -> Conversation:
    functions = [f for tool in body.get("tools") or () for f in tool.get("functionDeclarations", ())]
    return Conversation(
        api="gemini",
        model=body["model"],
        system=text_of(body.get("systemInstruction", {}).get("parts")),
        messages=alternating(map(_message, body["contents"])),
        tools={f["name"]: f.get("parametersJsonSchema") or f.get("parameters", {}) for f in functions},
    )


def _message(content: Json) -> Message:
    parts = content["parts"]
    calls = [part["functionCall"] for part in parts if "functionCall" in part]
    results = [part["functionResponse"] for part in parts if "functionResponse" in part]
    return Message(
        "assistant" if content.get("role") == "model" else "user",
        text_of([part for part in parts if not part.get("thought")]),
        tuple(Call(call["name"], call.get("args", {}), call.get("id", "")) for call in calls),
        tuple(Result(result.get("id", ""), _output(result["response"])) for result in results),
    )


def _output(response: Json) -> str:
    output = response.get("output")
    return output if isinstance(output, str) else json.dumps(response)


def whole(completion: Completion) -> Json:
    return _closing(completion, _parts(completion, [completion.text] if completion.text else []))


def stream(completion: Completion) -> Iterator[str]:
    parts = _parts(completion, halves(completion.text))
    yield from (frame(_response(completion, [part])) for part in parts[:-1])
    yield frame(_closing(completion, parts[-1:]))


def _parts(completion: Completion, texts: list[str]) -> list[Json]:
    parts: list[Json] = [{"text": completion.thinking, "thought": True}] if completion.thinking else []
    parts += [{"text": text} for text in texts]
    return parts + [{"functionCall": {"id": c.id, "name": c.name, "args": c.input}} for c in completion.calls]


def _response(completion: Completion, parts: list[Json], **candidate: str) -> Json:
    return {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, **candidate}],
        "modelVersion": completion.model,
        "responseId": completion.id,
    }


def _closing(completion: Completion, parts: list[Json]) -> Json:
    tokens = completion.tokens
    usage = {
        "promptTokenCount": tokens.input + tokens.cache_read,
        "cachedContentTokenCount": tokens.cache_read,
        "candidatesTokenCount": tokens.output - tokens.reasoning,
        "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": tokens.total,
    }
    return _response(completion, parts, finishReason="STOP") | {"usageMetadata": usage}


def error(status: int, message: str) -> Json:
    return {"error": {"code": status, "message": message, "status": _ERRORS.get(status, "INTERNAL")}}
