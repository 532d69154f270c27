"""What the API formats share."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from niceeval.testing.conversation import Conversation
from niceeval.testing.replies import Call, Tokens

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


class Wire(Protocol):
    """One API's format: it reads a request, and writes a whole reply, a streamed one or an error."""

    def read(self, body: Json) -> Conversation: ...
    def whole(self, completion: Completion) -> Json: ...
    def stream(self, completion: Completion) -> Iterator[str]: ...
    def error(self, status: int, message: str) -> Json: ...


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if part.get("text"))


def halves(text: str) -> list[str]:
    """Splits text into two deltas for a stream, which exposes a client that does not join them."""
    middle = len(text) // 2
    return [half for half in (text[:middle], text[middle:]) if half]


def frame(data: Json) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def openai_error(status: int, message: str) -> Json:
    code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}
