"""Which vendor serves a model, at what URL and with what key."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from niceeval import llm
from niceeval.agents import clouds
from niceeval.agents.converters import AgentBroke
from niceeval.agents.options import Options
from niceeval.llm.credentials import PROVIDERS, Provider

_GUESSED = ("openai", "anthropic", "google")
# The variables that hold a token in place of an API key, with each one's vendor and kind.
TOKENS = {
    "ANTHROPIC_AUTH_TOKEN": ("anthropic", "bearer"),
    "CLAUDE_CODE_OAUTH_TOKEN": ("anthropic", "subscription"),
    "ANTHROPIC_OAUTH_TOKEN": ("anthropic", "subscription"),
    "CODEX_ACCESS_TOKEN": ("openai", "subscription"),
}


@dataclass(frozen=True)
class Credentials:
    """A vendor's API key or token, and its URL if that is not the default."""

    vendor: str
    key: str
    url: str | None
    kind: str = "key"
    """It is "key" for an API key, "bearer" for a gateway's token, or "subscription"."""


def key_variable(vendor: str) -> str:
    return llm.find_credentials(vendor, environ={}).key_variable or ""


def find_credentials(vendor: str, options: Options, tokens: Collection[str] = ()) -> Credentials:
    """Finds a vendor's key and URL in the options or the environment. Raises if there is no key.

    `tokens` are the variables of `TOKENS` that the agent can sign in with.
    """
    provider = PROVIDERS.get(vendor) or Provider(())
    url = options.base_url or options.env.get(provider.url_variable)
    tokens = [name for name in tokens if TOKENS[name][0] == vendor]
    environ = {**os.environ, **options.env}
    if (chosen := _chosen((*provider.key_variables, *tokens), options)) in tokens:
        url = (url or environ.get(provider.url_variable, "")).strip().rstrip("/")
        if token := environ.get(chosen, "").strip():
            return Credentials(vendor, token, url or None, TOKENS[chosen][1])
    # A coding agent cannot run without a key, so a URL in its options is meant for the usual one.
    name = options.api_key_env or (key_variable(vendor) if url else None)
    found = llm.find_credentials(vendor, base_url=url, api_key_env=name, environ=environ)
    if not found.key:
        others = f" A token in {' or '.join(tokens)} works too." if tokens and not options.api_key_env else ""
        raise AgentBroke(
            f"{found.key_variable} is not set. Put the key there, or name another with `api_key_env`.{others}"
        )
    subscription = found.key.startswith("sk-ant-oat") and any("OAUTH" in name for name in tokens)
    url = found.url if url or found.url != provider.url else None
    return Credentials(vendor, found.key, url, "subscription" if subscription else "key")


def _chosen(names: Collection[str], options: Options) -> str:
    """The variable to sign in with: the one that is named, or the first in `env`, or the first one set."""
    found = (name for source in (options.env, os.environ) for name in names if source.get(name, "").strip())
    return options.api_key_env or next(found, "")


def chosen_cloud(
    model: str | None, options: Options, switches: Mapping[str, str], vendor: str, tokens: Collection[str]
) -> str:
    """The cloud that serves the model, or "".

    The model's prefix says so, or one of the agent's own `switches`. A switch in this machine's environment
    yields to a key and to the options, or a run that was meant for a scripted model would be billed.
    """
    if model and (cloud := clouds.CLOUDS.get(split_model(model)[0])):
        return cloud
    direct = options.base_url or _chosen((key_variable(vendor), *tokens), options)
    environ = options.env if direct else {**os.environ, **options.env}
    return next((switches[name] for name in switches if environ.get(name, "").lower() in ("1", "true")), "")


def urls_in_environment() -> list[str | None]:
    """Lists the vendors' URLs for an adapter's version, so that results from another URL are not reused."""
    switches = "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "GOOGLE_GENAI_USE_VERTEXAI"
    names = *(provider.url_variable for provider in PROVIDERS.values()), *switches, *clouds.URLS
    return [os.environ.get(name) for name in names]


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
    """A model's name without the prefix of its vendor or its cloud."""
    prefix, _, name = (model or "").partition("/")
    return name if name and prefix in (vendor, *clouds.CLOUDS) else model
