"""Which vendor serves a model, at what URL and with what key."""

import os
from dataclasses import dataclass

from niceeval import llm
from niceeval.agents.converters import AgentBroke
from niceeval.agents.options import Options
from niceeval.llm.credentials import PROVIDERS, Provider

_GUESSED = ("openai", "anthropic", "google")


@dataclass(frozen=True)
class Credentials:
    """A vendor's API key, and its URL if that is not the default."""

    vendor: str
    key: str
    url: str | None


def key_variable(vendor: str) -> str:
    return llm.find_credentials(vendor, environ={}).key_variable or ""


def find_credentials(vendor: str, options: Options) -> Credentials:
    """Finds a vendor's key and URL in the options or the environment. Raises if there is no key."""
    provider = PROVIDERS.get(vendor) or Provider(())
    url = options.base_url or options.env.get(provider.url_variable)
    # A coding agent cannot run without a key, so a URL in its options is meant for the usual one.
    name = options.api_key_env or (key_variable(vendor) if url else None)
    found = llm.find_credentials(
        vendor, base_url=url, api_key_env=name, environ={**os.environ, **options.env}
    )
    if not found.key:
        raise AgentBroke(
            f"{found.key_variable} is not set. Put the key there, or name another with `api_key_env`."
        )
    return Credentials(vendor, found.key, found.url if url or found.url != provider.url else None)


def urls_in_environment() -> list[str | None]:
    """Lists the vendors' URLs for an adapter's version, so that results from another URL are not reused."""
    return [os.environ.get(provider.url_variable) for provider in PROVIDERS.values()]


def split_model(model: str | None) -> tuple[str, str]:
    """Splits `vendor/name` or `vendor:name`. The vendor of a bare name is guessed from its start."""
    if not model:
        return next((vendor for vendor in _GUESSED if os.environ.get(key_variable(vendor))), "openai"), ""
    for separator in "/:":
        vendor, _, name = model.partition(separator)
        if name and vendor.replace("-", "").isalpha() and vendor != "ft":
            return "google" if vendor == "gemini" else vendor, name
    return {"claude": "anthropic", "gemini": "google"}.get(model[:6], "openai"), model


def without_vendor(model: str | None, vendor: str) -> str | None:
    return model and model.removeprefix(f"{vendor}/")
