"""Makes each provider's client. Every function here loads a large library, so it is run on a thread."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, get_args
from urllib.parse import urlsplit

from pydantic_ai.models import Model as NativeModel

from niceeval.llm.errors import ModelError
from niceeval.llm.http import TRAFFIC, Response, http_client, own_headers
from niceeval.llm.old_pydantic_ai import adapt_anthropic
from niceeval.llm.routes import Route

# The libraries get this for a key, so that they look for none. `http_client` puts in the real one.
_NO_KEY = "unused"


@dataclass(frozen=True, slots=True)
class Client:
    """A model as pydantic-ai has it, with the settings for each request."""

    native: NativeModel[Any]
    close: Callable[[], Awaitable[None]]
    settings: dict[str, Any] = field(default_factory=dict)


def open_client(route: Route) -> Client:
    """Raises ModelError if the provider's library is not installed."""
    model = route.model
    make = {"anthropic": _anthropic, "google": _google, "bedrock": _bedrock}.get(route.api, _openai)
    try:
        client = make(route)
    except ImportError as error:
        if route.api not in ("google", "bedrock"):
            raise
        raise ModelError(
            "setup",
            f"The {model.role} {model.model} needs a package that is not installed. "
            f'Run: pip install "niceeval[{route.api}]"',
        ) from error
    given: dict[str, Any] = {"temperature": model.temperature, "max_tokens": model.max_tokens}
    if make is _openai:
        given["openai_reasoning_effort"] = model.reasoning_effort
    elif model.reasoning_effort:
        given["thinking"] = model.reasoning_effort != "none" and model.reasoning_effort
    client.settings.update({name: value for name, value in given.items() if value is not None})
    return client


def _openai(route: Route) -> Client:
    import openai
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers import infer_provider_class
    from pydantic_ai.providers.openai import OpenAIProvider

    class AnyServer(OpenAIProvider):
        """A server that may give any name to any model, so nothing is concluded from the name."""

        @staticmethod
        def model_profile(model_name: str) -> None:
            return None

    url = route.credentials.url or ""
    if route.provider == "azure" and not url.endswith("/v1"):
        url = f"{url.partition('/openai/')[0].removesuffix('/openai')}/openai/v1"
    elif route.provider == "ollama" and not urlsplit(url).path:
        url += "/v1"
    http = http_client(openai.DefaultAsyncHttpxClient, route)
    sdk = openai.AsyncOpenAI(base_url=url, api_key=_NO_KEY, max_retries=0, http_client=http)
    provider: Any = infer_provider_class(route.provider) if route.provider else AnyServer
    settings: dict[str, Any] = {"extra_body": route.model.extra_body or None}
    native: NativeModel[Any]
    if route.api == "responses":
        _ = sdk.responses  # Loaded at first use, which should be on this thread.
        native = OpenAIResponsesModel(route.name, provider=provider(openai_client=sdk))
        # Unlike Chat Completions, this API keeps what it is sent unless it is told not to.
        settings |= {"openai_store": False, "openai_send_reasoning_ids": False}
    else:
        _ = sdk.chat.completions
        native = OpenAIChatModel(route.name, provider=provider(openai_client=sdk))
    return Client(native, http.aclose, settings)


def _anthropic(route: Route) -> Client:
    import anthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    model, url = route.model, (route.credentials.url or "").removesuffix("/v1")
    http = http_client(anthropic.DefaultAsyncHttpxClient, route)
    sdk = anthropic.AsyncAnthropic(base_url=url, api_key=_NO_KEY, max_retries=0, http_client=http)
    _ = sdk.beta.messages
    adapt_anthropic(sdk)
    settings = {
        "extra_body": model.extra_body or None,
        "max_tokens": _claude_tokens(route),
        "timeout": model.timeout + 1,
    }
    if model.temperature is not None:
        # Later versions of the API take no temperature, even for the models that have one.
        settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
    return Client(
        AnthropicModel(route.name, provider=AnthropicProvider(anthropic_client=sdk)), http.aclose, settings
    )


def _claude_tokens(route: Route) -> int:
    """Claude needs a limit on its reply, with room for the thinking budget that an effort stands for."""
    return {"medium": 16_000, "high": 24_000, "xhigh": 40_000}.get(route.model.reasoning_effort or "", 8192)


def _google(route: Route) -> Client:
    from google.genai import Client as GoogleClient
    from google.genai.types import HttpOptions, HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    http = http_client(get_args(HttpOptions.model_fields["httpx_async_client"].annotation)[0], route)
    options = HttpOptions(
        base_url=(route.credentials.url or "").removesuffix("/v1beta"),
        httpx_async_client=http,
        retry_options=HttpRetryOptions(attempts=1),
        extra_body=route.model.extra_body or None,
    )
    sdk = GoogleClient(vertexai=False, api_key=_NO_KEY, http_options=options)
    return Client(GoogleModel(route.name, provider=GoogleProvider(client=sdk)), http.aclose)


def _bedrock(route: Route) -> Client:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    model, found = route.model, route.credentials
    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    if not session.region_name:
        raise ModelError(
            "setup", f"The {model.role} has no region. Set AWS_REGION in the environment or in .env."
        )
    signed = found.usual and not found.key
    if signed and session.get_credentials() is None:
        raise ModelError(
            "setup", f"The {model.role} has no key. Set {found.key_variable}, or AWS's usual credentials."
        )
    config = Config(
        signature_version="v4" if signed else UNSIGNED,
        retries={"total_max_attempts": 1},
        read_timeout=model.timeout + 1,
        max_pool_connections=model.max_concurrency,
    )
    sdk = session.client("bedrock-runtime", endpoint_url=found.url, config=config)

    def add_headers(params: dict[str, Any], **_: Any) -> None:
        params["headers"].update(own_headers(route))
        TRAFFIC.get().sent = params["body"]

    def keep(response_dict: dict[str, Any], **_: Any) -> None:
        headers = {name.lower(): value for name, value in response_dict["headers"].items()}
        body = response_dict["body"]  # A stream is left for the library to read.
        text = body.decode(errors="replace") if isinstance(body, bytes) else ""
        TRAFFIC.get().response = Response(response_dict["status_code"], headers, text)

    sdk.meta.events.register("before-call.bedrock-runtime", add_headers)
    sdk.meta.events.register("before-parse.bedrock-runtime", keep)
    native = BedrockConverseModel(route.name, provider=BedrockProvider(bedrock_client=sdk))
    settings: dict[str, Any] = {"max_tokens": _claude_tokens(route)} if "claude" in route.name else {}
    if model.extra_body:
        settings["bedrock_additional_model_requests_fields"] = model.extra_body
    return Client(native, lambda: asyncio.to_thread(sdk.close), settings)
