"""Which vendor serves a model, at what URL and with what key."""

import os
from dataclasses import dataclass

from niceeval.agents.converters import AgentBroke
from niceeval.agents.options import Options

_VARIABLES = {
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "google": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
}


@dataclass(frozen=True)
class Credentials:
    """A vendor's API key, and its URL if that is not the default."""

    vendor: str
    key: str
    url: str | None


def key_variable(vendor: str) -> str:
    return _VARIABLES[vendor][0] if vendor in _VARIABLES else f"{vendor.upper().replace('-', '_')}_API_KEY"


def find_credentials(vendor: str, options: Options) -> Credentials:
    """Finds a vendor's key and URL in the options or the environment. Raises if there is no key."""
    name = options.api_key_env or key_variable(vendor)
    key = options.env.get(name) or os.environ.get(name)
    if not key:
        raise AgentBroke(
            f"{name} is not set. Put the key there, or name another variable with `api_key_env`."
        )
    # A URL in the environment belongs with the key beside it, and with no other.
    usual, url_variable = _VARIABLES.get(vendor, ("", ""))
    url = (
        options.base_url
        or options.env.get(url_variable)
        or (os.environ.get(url_variable) if name == usual else None)
    )
    return Credentials(vendor, key, url.rstrip("/") if url else None)


def urls_in_environment() -> list[str | None]:
    """Lists the vendors' URLs for an adapter's version, so that results from another URL are not reused."""
    return [os.environ.get(url) for _, url in _VARIABLES.values()]


def split_model(model: str | None) -> tuple[str, str]:
    """Splits `vendor/name` or `vendor:name`. The vendor of a bare name is guessed from its start."""
    if not model:
        return next((vendor for vendor in _VARIABLES if os.environ.get(key_variable(vendor))), "openai"), ""
    for separator in "/:":
        vendor, _, name = model.partition(separator)
        if name and vendor.replace("-", "").isalpha() and vendor != "ft":
            return "google" if vendor == "gemini" else vendor, name
    return {"claude": "anthropic", "gemini": "google"}.get(model[:6], "openai"), model


def without_vendor(model: str | None, vendor: str) -> str | None:
    return model and model.removeprefix(f"{vendor}/")
