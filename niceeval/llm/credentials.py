"""The providers, and the rule that pairs a key with a URL."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Provider:
    """Where a provider's key and URL are usually found."""

    key_variables: tuple[str, ...]
    url_variable: str = ""
    url: str | None = None
    """Its own URL, if it has one for everybody."""
    hosted: bool = True
    """Whether its own URL needs a key."""


PROVIDERS = {
    "openai": Provider(("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "anthropic": Provider(("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "google": Provider(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
    ),
    "azure": Provider(("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT"),
    "bedrock": Provider(("AWS_BEARER_TOKEN_BEDROCK",), "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", hosted=False),
    "openrouter": Provider(("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"),
    "deepseek": Provider(("DEEPSEEK_API_KEY",), "DEEPSEEK_BASE_URL", "https://api.deepseek.com"),
    "ollama": Provider(("OLLAMA_API_KEY",), "OLLAMA_BASE_URL", "http://localhost:11434/v1", hosted=False),
}


@dataclass(frozen=True, slots=True)
class Credentials:
    """A URL, and the key that was set for it."""

    url: str | None
    """Without a closing slash. None if the provider has no URL of its own and none was set."""
    key: str | None = field(repr=False)
    key_variable: str | None
    """Where the key is looked for, or None if no variable belongs to this URL."""
    missing: bool
    """Whether a key is needed and `key_variable` holds none."""
    usual: bool
    """Whether the provider's other variables, such as `OPENAI_CUSTOM_HEADERS`, were set for this URL."""


def find_credentials(
    provider: str,
    *,
    base_url: str | None = None,
    api_key_env: str | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Credentials:
    """Pairs a URL with the key that was set for it, and with no other.

    The provider's usual key goes to the URL in its usual variable, or else to its own. Any other URL gets
    the key that `api_key_env` names, or none.

    Args:
        provider: Such as "anthropic". An unknown one has no URL, and its key is in `<NAME>_API_KEY`.
        base_url: The URL that the user named, if any.
        api_key_env: The variable that the user named, if any. Without `base_url`, its key goes to the
            provider's own URL, not to one that was set beside the usual key.
        environ: The variables to read.
    """
    known = PROVIDERS.get(provider) or Provider((f"{provider.upper().replace('-', '_')}_API_KEY",))
    usual_url = _trimmed(environ.get(known.url_variable)) or known.url
    other_key = api_key_env not in (None, *known.key_variables)
    url = _trimmed(base_url) or (other_key and known.hosted and known.url) or usual_url
    usual = url == usual_url
    name = api_key_env
    if name is None and usual:
        name = next((each for each in known.key_variables if environ.get(each)), known.key_variables[0])
    key = environ.get(name or "", "").strip() or None
    needed = bool(api_key_env) or (usual and known.hosted and (not base_url or url == known.url))
    return Credentials(url, key, name, missing=needed and key is None, usual=usual)


def _trimmed(url: str | None) -> str | None:
    return url and url.strip().rstrip("/")
