"""Which requests are for a model, and what of them is passed on."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from niceeval.results.secret_names import secrets_in

Format = Literal["anthropic", "chat", "responses", "gemini"]

KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")

_VERSION = r"(?:/v1(?:alpha|beta)?)?"
_MODEL = r"/models/(?P<model>\w[\w.@-]*)"
# None: the route costs nothing.
_ROUTES: list[tuple[str, str, Format | None]] = [
    ("POST", "/messages", "anthropic"),
    ("POST", "/chat/completions", "chat"),
    ("POST", "/responses(?:/compact)?", "responses"),
    ("POST", f"{_MODEL}:(?:generateContent|streamGenerateContent)", "gemini"),
    ("POST", f"/messages/count_tokens|/responses/input_tokens|{_MODEL}:countTokens", None),
    ("GET", f"/models|{_MODEL}", None),
]
# Lists of what is allowed: some proxies take a header that names another server, and send the key there.
_PARAMETERS = ("alt", "api-version", "beta", "client_version")
_HEADERS = re.compile(
    r"accept|content-type|user-agent|traceparent|tracestate|http-referer|x-title|x-app|originator|version"
    r"|(anthropic|openai|x-openai|x-stainless|x-claude|x-codex|x-session)-.+|x-goog-api-client"
    r"|(session|conversation|thread|x-client-request)[-_]id"
)


@dataclass(frozen=True)
class Route:
    """One of a model API's routes."""

    format: Format | None
    """How its reply gives usage. None if it costs nothing."""
    model: str | None
    """The model, if the path names it."""


@dataclass(frozen=True)
class Upstream:
    """One model API, with what signs in to it."""

    origin: str
    path: str
    query: str = field(repr=False)
    key: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, url: str, key: str, headers: Mapping[str, str]) -> "Upstream":
        """Checks what an adapter asked for. Raises ValueError, whose text holds no secret."""
        found = re.fullmatch(
            r"(https?://(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d+))?)(/[!-~]*?|)(?:\?([!-~]*))?",
            url.strip(),
            re.A,
        )
        if not found or "#" in url or int(found[2] or 0) > 65535:
            raise ValueError(
                "a gateway needs a base URL, such as https://api.openai.com/v1, with no password in it."
            )
        names = all(re.fullmatch(r"[\w-]+", name, re.A) for name in headers)
        if not names or not all(text.isascii() and text.isprintable() for text in (key, *headers.values())):
            raise ValueError("a gateway's key and headers must be printable ASCII. Look for a line break.")
        lowered = {name.lower(): value for name, value in headers.items()}
        return cls(found[1], found[3].rstrip("/"), found[4] or "", key, lowered)

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.origin)
        return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)

    @cached_property
    def secrets(self) -> list[str]:
        """The key, and the secrets in the headers and the URL. A short key is a placeholder, and none."""
        named = secrets_in({**self.headers, "url": f"{self.origin}?{self.query}"})
        return [secret for secret in (self.key, *named) if len(secret) >= 8]

    def route(self, method: str, path: str) -> Route | None:
        """The route of a path as it was sent. No dot segment or escape can match one."""
        if path.startswith(self.path):
            for allowed, pattern, format in _ROUTES:
                found = re.fullmatch(f"{_VERSION}(?:{pattern})", path.removeprefix(self.path), re.A)
                if found and method == allowed:
                    return Route(format, found.groupdict().get("model"))
        return None

    def url(self, path: str, query: str) -> str:
        kept = urlencode([(name, value) for name, value in parse_qsl(query) if name in _PARAMETERS])
        whole = "&".join(filter(None, [self.query, kept]))
        return f"{self.origin}{path}{'?' if whole else ''}{whole}"

    def request_headers(self, sent: Iterable[tuple[str, str]], key_header: str) -> dict[str, str]:
        """The headers to pass on, with the key in the one where the token came."""
        headers: dict[str, str] = {}
        for name, value in ((name.lower(), value) for name, value in sent):
            if _HEADERS.fullmatch(name):
                headers[name] = f"{headers[name]},{value}" if name in headers else value
        if self.key:
            headers[key_header] = f"Bearer {self.key}" if key_header == "authorization" else self.key
        # A compressed reply could not be counted.
        return headers | dict(self.headers) | {"accept-encoding": "identity"}


def offered_tokens(headers: Mapping[str, str], query: str) -> list[tuple[str, str]]:
    """Each value that a request offers as its key, with the header that the real key then belongs in."""
    offered = [(re.sub(r"(?i)^bearer +", "", headers.get(name, "")), name) for name in KEY_HEADERS]
    return offered + [(value, "x-goog-api-key") for name, value in parse_qsl(query) if name == "key"]
