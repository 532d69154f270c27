import base64
import dataclasses
import functools
import os
from typing import Any

import openai

from niceeval.agents.bundles import without_credentials
from niceeval.agents.converters.base import AgentBroke, api_error
from niceeval.agents.options import Options
from niceeval.llm.credentials import PROVIDERS, find_credentials
from niceeval_sdk import Agent, AgentContext, Attachment, Retryable, Turn, TurnInput, define_agent
from niceeval_sdk.converters import ChatCompletions
from niceeval_sdk.converters._errors import ApiFailure
from niceeval_sdk.converters._values import get


class _Chat(ChatCompletions):
    """Converts for an adapter that runs no tools: any error is the server's, and a retry repeats nothing."""

    def _error_in_response(self, error: Any) -> None:
        message = f"the response holds an error: {get(error, 'message') or error}"
        self._fatal_error = api_error(message, ApiFailure.of(error).status, body=error)

    def _retryable(self, message: str, failure: ApiFailure) -> None:
        return None  # `send` decides, and names the URL.


def define(options: Options, fingerprint: str) -> Agent:
    found = find_credentials("openai", base_url=options.base_url, api_key_env=options.api_key_env)
    key, url = found.key, found.url or ""

    @functools.cache
    def client() -> openai.AsyncOpenAI:
        # A request that was repeated might act twice, so the runner decides on retries.
        return openai.AsyncOpenAI(base_url=url, api_key=key or "unused", max_retries=0, timeout=None)

    def setup(ctx: AgentContext) -> None:
        if key:
            ctx.mask(key)
        # A server that `OPENAI_BASE_URL` names may need no key.
        elif found.missing and (url == PROVIDERS["openai"].url or found.key_variable != "OPENAI_API_KEY"):
            raise AgentBroke(
                f"{found.key_variable} is not set. Put the key there, or name another with `api_key_env`."
            )

    async def send(input: TurnInput, ctx: AgentContext) -> Turn:
        system = [{"role": "system", "content": options.system}] if options.system else []
        parts = [{"type": "text", "text": input.text}, *map(_part, input.files)]
        question = {"role": "user", "content": parts if input.files else input.text}
        headers: dict[str, Any] = dict(ctx.telemetry.headers) if ctx.telemetry else {}
        if not found.usual:
            headers = dict.fromkeys(_ambient_headers(), openai.omit) | headers
        ctx.session.history.commit(ChatCompletions.history(input))
        request: dict[str, Any] = {
            "model": ctx.model or "default",
            "messages": [*system, *ctx.session.history.get(), question],
            "reasoning_effort": ctx.reasoning_effort or openai.omit,
            "extra_body": options.config or None,
            "extra_headers": headers
            if found.usual and key
            else headers | {"Authorization": f"Bearer {key}" if key else openai.omit},
        }
        converter, create = _Chat(ctx), client().chat.completions.create
        try:
            if options.stream:
                async with await create(
                    **request, stream=True, stream_options={"include_usage": True}
                ) as chunks:
                    turn = await converter.read(chunks)
            else:
                converter.feed(await create(**request))
                turn = converter.end()
        except openai.APIConnectionError as error:
            raise Retryable(
                f"no answer from {without_credentials(url)}: {error.__cause__ or error}"
            ) from None
        except openai.APIError as error:
            failure = ApiFailure.of(error)
            message = f"{without_credentials(url)}: {error}"
            raise api_error(message, failure.status, headers=failure.headers, body=error.body) from None
        # Calls go unanswered here, and a server refuses a history that holds such calls.
        said = [{"role": "assistant", "content": m["content"]} for m in converter.messages if m["content"]]
        ctx.session.history.commit([question, *said])
        # The server may be an agent, whose own tools this API does not show.
        return dataclasses.replace(turn, coverage="unspecified") if turn.coverage == "complete" else turn

    version = f"{options.version}+{fingerprint}" if options.version else ""
    return define_agent(name="openai_chat", version=version, setup=setup, send=send, accepts_history=True)


def _ambient_headers() -> list[str]:
    """The headers that OpenAI's client fills from the environment."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    return [
        "OpenAI-Organization",
        "OpenAI-Project",
        *(line.partition(":")[0].strip() for line in lines if ":" in line),
    ]


def _part(file: Attachment) -> dict[str, Any]:
    url = f"data:{file.mime_type};base64,{base64.b64encode(file.data).decode()}"
    if file.mime_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    if file.mime_type.startswith("text/") or file.mime_type == "application/json":
        return {"type": "text", "text": f"{file.name}:\n{file.data.decode(errors='replace')}"}
    return {"type": "file", "file": {"filename": file.name, "file_data": url}}
