"""The name and the settings of a model."""

from __future__ import annotations

import hashlib
import json
import os
import re
from typing import Any, ClassVar, Literal
from urllib.parse import unquote, urlsplit

from pydantic import Field, JsonValue, field_validator

from niceeval.llm.credentials import PROVIDERS
from niceeval.model import Options

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Every header of the Portkey gateway has "key" in its name. Its config may hold one.
_SECRET_HEADER = re.compile(
    r"auth|(?<!port)key|portkey-config|token|secret|passw|cookie|credential|signature|jwt", re.IGNORECASE
)
# What is masked in case it is a secret may still choose the model, so fewer names are taken to be only that.
_CREDENTIAL_HEADER = re.compile(
    r"(auth(orization|entication)?|(?<!routing.)key|token|secret|password|cookie|credentials?|signature|jwt)$",
    re.IGNORECASE,
)
# A shorter value is a placeholder, and may be a word.
MIN_SECRET = 8
# In place of ours, these would give a reply from another model than is billed, or to another prompt.
_OWN_FIELDS = ("model", "messages", "input", "contents")


class Model(Options):
    """A model and how to reach it, as in `Model("anthropic:claude-sonnet-5-5")`."""

    model: str = Field(min_length=1)
    """`provider:name`, where the provider is openai, anthropic, google, azure, bedrock, openrouter,
    deepseek or ollama.

    A bare name goes to `base_url` or `OPENAI_BASE_URL` over Chat Completions. With neither, a well-known
    name such as `claude-…` goes to its provider.
    """
    base_url: str | None = None
    """The endpoint's URL. By default the one in the provider's usual variable, or else its own."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key for `base_url`.

    By default the provider's usual key is sent to the default URL, and no key is sent to any other.
    """
    api: Literal["chat", "responses"] | None = None
    """Which of OpenAI's two APIs to speak. By default Responses to OpenAI and Azure, and else Chat."""
    temperature: float | None = Field(default=None, ge=0)
    """By default the provider's. It is left out for a model that is known to refuse it."""
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    """How much the model thinks first. By default the provider's."""
    max_tokens: int | None = Field(default=None, ge=1)
    """The most tokens in a reply, reasoning included."""
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    """More HTTP headers. The value of one that is named like a credential is masked in results."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    """More fields for each request's body. For Bedrock they are the `additionalModelRequestFields`.

    Those that hold the model's name or the prompt are refused.
    """
    timeout: float = Field(default=120, gt=0)
    """Seconds for each request."""
    retries: int = Field(default=3, ge=0, le=10)
    """How many more times a request is sent after a temporary failure, from 0 to 10.

    A rate limit is waited out without using one, unless this is 0.
    """
    max_concurrency: int = Field(default=8, ge=1)
    """The most requests to this model at one time. A rate limit lowers it for a while."""

    role: ClassVar[str] = "model"
    """What error messages call it."""

    model_config = Options.model_config | {"hide_input_in_errors": True}

    def __init__(self, model: str | None = None, **options: Any) -> None:
        super().__init__(**options, **({} if model is None else {"model": model}))

    def __hash__(self) -> int:
        return hash((self.model, self.base_url))

    def secrets(self) -> list[str]:
        """The values to mask: the key that `api_key_env` names, a URL's password and secret headers."""
        values = [os.environ.get(self.api_key_env or "", "").strip()]
        hidden = [unquote(urlsplit(self.base_url or "").password or "")]
        for name, value in self.headers.items():
            if _SECRET_HEADER.search(name) or _looks_like_key(value):
                hidden += [value, value.rpartition(" ")[2]]  # With and without "Bearer".
        return [*filter(None, values), *(value for value in hidden if len(value) >= MIN_SECRET)]

    def settings_digest(self) -> str:
        """A digest of the options, besides the name, that can change a reply. Empty if none is set.

        Addresses, keys and time limits are left out. Other headers count, since a gateway may route by them.
        """
        given = self.model_dump(
            include={"api", "temperature", "reasoning_effort", "max_tokens", "extra_body"},
            exclude_defaults=True,
        )
        if plain := {k.lower(): v for k, v in self.headers.items() if not _is_credential(k, v)}:
            given["headers"] = plain
        return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:16] if given else ""

    def fingerprint(self) -> str:
        """The name with `settings_digest()`. A stored reply is reused only while this stays the same."""
        return f"{self.model} {self.settings_digest()}".strip()

    @field_validator("model")
    @classmethod
    def _has_name(cls, model: str) -> str:
        if not model.strip() or model.removesuffix(":") in PROVIDERS.keys() - {model}:
            raise ValueError('it needs a model\'s name, as in "anthropic:claude-sonnet-5-5"')
        return model

    @field_validator("base_url")
    @classmethod
    def _is_url(cls, url: str | None) -> str | None:
        if url is not None and not is_url(url):
            raise ValueError("it must start with http:// or https:// and name a host")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_name(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("it takes the name of an environment variable, not the key itself")
        return name

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        trimmed = {name: value.strip() for name, value in headers.items()}
        for name, value in trimmed.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError("a header's name is one word, without a colon")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the value of {name} must be printable ASCII on one line")
        return trimmed

    @field_validator("extra_body")
    @classmethod
    def _adds_only(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := [name for name in _OWN_FIELDS if name in body]:
            raise ValueError(f"niceeval sets {taken[0]!r} in each request itself, so leave it out")
        return body


def is_url(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname)


def _is_credential(name: str, value: str) -> bool:
    return bool(_CREDENTIAL_HEADER.search(name)) or _looks_like_key(value)


def _looks_like_key(value: str) -> bool:
    return value.lower().startswith(("bearer ", "basic ", "sk-"))
