"""What the API formats share."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from niceeval.testing.conversation import Conversation, ToolChoice
from niceeval.testing.replies import Call, Stop, Tokens

Json = dict[str, Any]


@dataclass(frozen=True)
class Completion:
    """A reply that is ready to be written."""

    id: str
    model: str
    text: str
    thinking: str
    calls: tuple[Call, ...]
    tokens: Tokens
    stop: Stop = "end"


@dataclass(frozen=True)
class Failure:
    """An error that is ready to be written. `code` is OpenAI's name for it."""

    status: int
    message: str
    code: str | int | None = None
    retry_after: float | None = None


class Wire(Protocol):
    """One API's format: it reads a request, and writes a whole reply, a streamed one or an error."""

    def read(self, body: Json) -> Conversation: ...
    def whole(self, completion: Completion) -> Json: ...
    def stream(self, completion: Completion) -> Iterator[bytes]: ...
    def error(self, failure: Failure) -> Json: ...


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if part.get("text"))


def halves(text: str) -> list[str]:
    """Splits text into two deltas for a stream, which exposes a client that does not join them."""
    middle = len(text) // 2
    return [half for half in (text[:middle], text[middle:]) if half]


def frame(data: Json) -> bytes:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def openai_tool_choice(body: Json) -> tuple[ToolChoice, str]:
    """The kind of a request's `tool_choice`, and the tool that it names, in either of OpenAI's APIs."""
    match body.get("tool_choice"):
        case "none" | "required" as kind:
            return ("none" if kind == "none" else "required"), ""
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            return "named", name
    return "auto", ""


def openai_schema(shape: Json | None) -> Json | None:
    """The schema of a `response_format` or a `text.format`."""
    if not shape or shape["type"] == "text":
        return None
    return dict(shape.get("json_schema", shape).get("schema", {}))


def openai_error(failure: Failure) -> Json:
    code = failure.code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(failure.status)
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    kind = str(code) if "quota" in str(code) else kind
    return {"error": {"message": failure.message, "type": kind, "param": None, "code": code}}
