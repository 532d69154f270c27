"""Stands between a provider's client library and the network, to set the headers and keep the response."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from niceeval.llm.routes import Route
from niceeval.model.text import parse_json

_KEY_HEADERS = {"anthropic": "x-api-key", "google": "x-goog-api-key", "azure": "api-key"}
_NEUTRAL = {
    *("host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"),
    *("anthropic-version", "anthropic-beta"),
}


@dataclass(frozen=True)
class Response:
    """An HTTP response. The names of its headers are in lower case."""

    status: int
    headers: Mapping[str, str]
    text: str

    @cached_property
    def json(self) -> Any:
        """The body's value, or None if it is not JSON."""
        try:
            return parse_json(self.text)
        except ValueError:
            return None


@dataclass(slots=True)
class Traffic:
    """The body of one request as it was sent, and its response if one came."""

    sent: bytes = b""
    response: Response | None = None


TRAFFIC: ContextVar[Traffic] = ContextVar("traffic")
"""The current task's request."""


def own_headers(route: Route) -> dict[str, str]:
    """The key, in the header where the provider expects it, and the user's headers."""
    key, name = route.credentials.key, _KEY_HEADERS.get(route.provider or "")
    signed = {} if not key else {name: key} if name else {"authorization": f"Bearer {key}"}
    return signed | {name.lower(): value for name, value in route.model.headers.items()}


def http_client(base: Any, route: Route) -> Any:
    """A client for `route`. `base` is the class that the library expects, from httpx or from httpx2."""
    # A library adds headers from its maker's variables, which were not set for another URL. OpenAI's
    # library also serves other providers.
    set_for_it = route.credentials.usual and route.provider in (None, "openai", route.api)

    class Client(base):  # type: ignore[misc]
        async def send(self, request: Any, **options: Any) -> Any:
            for name in list(request.headers):
                foreign = not set_for_it and name not in _NEUTRAL
                if foreign or name in ("authorization", *_KEY_HEADERS.values()):
                    del request.headers[name]
            # Some pairs of library versions send two, which strict servers refuse.
            request.headers["user-agent"] = request.headers.get("user-agent", "niceeval")
            request.headers.update(own_headers(route))
            response = await super().send(request, **options | {"follow_redirects": False})
            await response.aread()
            kept = Response(response.status_code, dict(response.headers), response.text)
            traffic = TRAFFIC.get()
            traffic.sent, traffic.response = request.content, kept
            if response.is_success and route.api == "chat" and (whole := _completed(kept.json, route.name)):
                return type(response)(200, json=whole, request=request)
            return response

    return Client(timeout=route.model.timeout + 1)


def _completed(body: Any, name: str) -> dict[str, Any] | None:
    """A chat completion with the fields that the library insists on, and that simple servers leave out."""
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            # Some gateways put the text in one choice and the call in the next.
            message = message | {"tool_calls": list(_tool_calls(body["choices"])) or None}
            reason = choice.get("finish_reason")
            first = {
                "index": 0,
                "message": message | {"role": "assistant"},
                "finish_reason": reason if reason in ("length", "content_filter", "tool_calls") else "stop",
            }
            fixed = {"id": "", "object": "chat.completion", "created": 0, "model": name, "provider": ""}
            return fixed | {"choices": [first]}
    return None


def _tool_calls(choices: list[Any]) -> Iterator[dict[str, Any]]:
    for choice in choices:
        match choice:
            case {"message": {"tool_calls": list(calls)}}:
                yield from (_tool_call(call) for call in calls if isinstance(call, dict))


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    match call:
        case {"function": {"arguments": dict(arguments)} as function}:
            call = call | {"function": function | {"arguments": json.dumps(arguments)}}
    return call | {"id": call.get("id") or "", "type": call.get("type") or "function"}
