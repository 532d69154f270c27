"""Gemini's generateContent."""

import json
from collections.abc import Iterator

from niceeval.testing.conversation import Conversation, Message, Result, ToolChoice, alternating
from niceeval.testing.replies import Call
from niceeval.testing.wire.common import Completion, Failure, Json, frame, halves, text_of

_ERRORS = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
_CHOICES: dict[str, ToolChoice] = {"ANY": "required", "NONE": "none"}
_STOPS = {"end": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}


def read(body: Json) -> Conversation:
    functions = [f for tool in body.get("tools") or () for f in tool.get("functionDeclarations", ())]
    calling = body.get("toolConfig", {}).get("functionCallingConfig", {})
    config = body.get("generationConfig", {})
    schema = config.get("responseJsonSchema") or config.get("responseSchema") or {}
    return Conversation(
        api="gemini",
        model=body["model"],
        system=text_of(body.get("systemInstruction", {}).get("parts")),
        messages=alternating(map(_message, body["contents"])),
        tools={f["name"]: f.get("parametersJsonSchema") or f.get("parameters", {}) for f in functions},
        tool_choice=_CHOICES.get(calling.get("mode"), "auto"),
        output_schema=schema if config.get("responseMimeType") == "application/json" else None,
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


def stream(completion: Completion) -> Iterator[bytes]:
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
    return _response(completion, parts, finishReason=_STOPS[completion.stop]) | {"usageMetadata": usage}


def error(failure: Failure) -> Json:
    """Gives the delay in the body, and tells a spent quota from a rate limit only by the quota's id."""
    details: list[Json] = []
    if failure.status == 429:
        period = "Day" if failure.code == "insufficient_quota" else "Minute"
        violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}
        details.append({"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]})
    if failure.retry_after is not None:
        delay = f"{failure.retry_after:g}s"
        details.append({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay})
    status = _ERRORS.get(failure.status, "INTERNAL")
    return {
        "error": {"code": failure.status, "message": failure.message, "status": status, "details": details}
    }
