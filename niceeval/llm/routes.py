"""Works out from a `Model` which provider to ask, where, and in which API."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlsplit

from niceeval.llm.credentials import PROVIDERS, Credentials, find_credentials
from niceeval.llm.errors import ModelError
from niceeval.llm.options import MIN_SECRET, Model, is_url

M = TypeVar("M", bound=Model)

_WELL_KNOWN = {
    "openai": r"(ft:)?(gpt-|chatgpt-|o\d)",
    "anthropic": r"claude-",
    "google": r"gemini-",
    "deepseek": r"deepseek-(chat|reasoner|v\d)[^:]*$",
    "bedrock": r"([a-z-]+\.)?(anthropic|amazon|meta|mistral)\.",
}
_OWN_API = ("anthropic", "google", "bedrock")


@dataclass(frozen=True, slots=True)
class Route:
    """Where a model's requests go."""

    model: Model
    provider: str | None
    """None for a bare name at a base URL, which may be any server that speaks OpenAI's API."""
    name: str
    """The model's name there."""
    api: str
    """"chat", "responses", or the name of a provider that has an API of its own."""
    credentials: Credentials

    @property
    def subject(self) -> str:
        """How a message about it starts."""
        host = urlsplit(self.credentials.url or "").netloc.rpartition("@")[2]
        return f"The {self.model.role} at {host or self.provider}"

    def mask(self, text: str) -> str:
        """Masks this route's secrets, since some servers quote a key that they reject."""
        for secret in sorted([self.credentials.key or "", *self.model.secrets()], key=len, reverse=True):
            if len(secret) >= MIN_SECRET:
                text = text.replace(secret, "[masked]")
        return text


def find_route(model: Model) -> Route:
    """Raises ModelError if the settings and the environment do not say where to go or with what key."""
    provider, name = _split(model)
    kind, prefixed = type(model).__name__, name != model.model
    if provider is None and not _has_base_url(model):
        raise ModelError(
            "setup",
            f"Nothing says who serves the {model.role} {name!r}. Put one of "
            f"{', '.join(f'{each}:' for each in PROVIDERS)} before its name, or add base_url= to the {kind}.",
        )
    known = PROVIDERS[provider or "openai"]
    if not (prefixed or model.base_url) and model.api_key_env not in (None, *known.key_variables):
        raise ModelError(
            "setup",
            f"The {model.role}'s key is in {model.api_key_env}, but nothing says where it may be sent. "
            f"Add base_url= to the {kind}.",
        )
    found = find_credentials(provider or "openai", base_url=model.base_url, api_key_env=model.api_key_env)
    if found.url is None and provider != "bedrock":
        raise ModelError("setup", f"The {model.role} has no URL. Set {known.url_variable}, or add base_url=.")
    if found.url and not is_url(found.url):
        raise ModelError(
            "setup", f"{known.url_variable} must start with http:// or https:// and name a host."
        )
    if found.missing and (model.api_key_env or not _has_key_header(model)):
        raise ModelError(
            "setup", f"The {model.role} has no key. Set {found.key_variable} in the environment or in .env."
        )
    if found.key and not (found.key.isascii() and found.key.isprintable()):
        raise ModelError("setup", f"{found.key_variable} holds characters that no key has. Set it again.")
    if provider in _OWN_API and model.api:
        raise ModelError(
            "setup", f"api= chooses between OpenAI's APIs, and {provider} has its own. Remove it."
        )
    usual = provider if provider in _OWN_API else "responses" if provider in ("openai", "azure") else "chat"
    return Route(model, provider, name, model.api or usual, found)


def renamed(model: M, name: str) -> M:
    """`model` with another name, which stays at the same endpoint unless it plainly belongs elsewhere."""
    provider, bare = _split(model)
    other = model.model_copy(update={"model": name})
    new = _split(other)[0]
    stays = model.base_url or provider not in ("openai", "anthropic", "google") or new in (None, provider)
    if provider and bare != model.model and not _prefix(name, ":") and stays:
        return model.model_copy(update={"model": f"{provider}:{name}"})
    if model.base_url or (new or "openai") == (provider or "openai"):
        return other
    # These were set for the first provider, and may hold its secrets.
    return other.model_copy(update={"headers": {}, "extra_body": {}, "api": None, "api_key_env": None})


def _split(model: Model) -> tuple[str | None, str]:
    # At a base URL, `anthropic/…` is a gateway's name for a model.
    if named := _prefix(model.model, ":" if _has_base_url(model) else ":/"):
        return named
    if _has_base_url(model):
        return None, model.model
    return next(
        (each for each, start in _WELL_KNOWN.items() if re.match(start, model.model)), None
    ), model.model


def _prefix(name: str, separators: str) -> tuple[str, str] | None:
    found = re.fullmatch(f"({'|'.join(PROVIDERS)})[{separators}](.+)", name)
    return (found[1], found[2]) if found else None


def _has_base_url(model: Model) -> bool:
    return bool(model.base_url or os.environ.get("OPENAI_BASE_URL"))


def _has_key_header(model: Model) -> bool:
    return any(name.lower() in ("authorization", "api-key", "x-api-key") for name in model.headers)
