"""The scripted model's HTTP server, which runs on a thread of its own."""

import asyncio
import dataclasses
import math
import re
import socket
import threading
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Self

from aiohttp import web

from niceeval.testing.completing import complete, within_context
from niceeval.testing.conversation import Conversation
from niceeval.testing.providers import provider_named
from niceeval.testing.rate_limit import RateLimit
from niceeval.testing.replies import Reply, Tokens
from niceeval.testing.scripts import Script, as_function
from niceeval.testing.wire import anthropic, bedrock, chat, gemini, invoke, responses
from niceeval.testing.wire.common import Failure, Json, Wire, frame

MAX_REQUEST_BYTES = 64 << 20
API_KEY = "sk-scripted-not-a-real-key"

_WIRES: dict[str, Wire] = {
    "/messages": anthropic,
    "/responses": responses,
    "/chat/completions": chat,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
    "/converse": bedrock,
    "/converse-stream": bedrock,
    "/invoke": invoke,
    "/invoke-with-response-stream": invoke,
    ":rawPredict": anthropic,
    ":streamRawPredict": anthropic,
}
# Gemini, Vertex and Bedrock name the model in the path.
_MODEL_IN_PATH = re.compile(r"/models?/(.+)(?::\w+|/(?:converse|invoke)[\w-]*)$")
_KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")


@dataclass(frozen=True)
class Request:
    """A request that the server answered. `tokens` are those that it reported."""

    path: str
    headers: dict[str, str]
    body: Json
    conversation: Conversation
    status: int
    tokens: Tokens


class ScriptedModel:
    """A model server on loopback that answers from a script. It runs inside a `with` block.

    It serves Anthropic Messages, OpenAI Responses, Chat Completions, Gemini and Bedrock Converse. `requests`
    lists what it has answered. If the script raises or has no answer, the request gets a 400 that says why.

    Args:
        script: A function of the conversation, or a list of rules.
        port: The port to listen on. 0 takes any free port.
        api_key: If given, a request without this key gets a 401.
        on_request: Called with each `Request`, on the server's thread.
        provider: A provider to behave like, such as "anthropic". The server then has only that provider's
            APIs and variables, and refuses what it refuses. An unknown name raises ValueError.
        requests_per_minute: The most requests in any 60 seconds. Others get a 429 that says how long to wait.
    """

    def __init__(
        self,
        script: Script,
        *,
        port: int = 0,
        api_key: str | None = None,
        on_request: Callable[[Request], object] | None = None,
        provider: str | None = None,
        requests_per_minute: int | None = None,
    ) -> None:
        self._answer = as_function(script)
        self._provider = provider_named(provider)
        self._rate_limit = None if requests_per_minute is None else RateLimit(requests_per_minute)
        self._api_key = api_key
        self._on_request = on_request
        self.port = port
        self.requests: list[Request] = []

    @property
    def url(self) -> str:
        """The base URL for Anthropic's and Google's clients."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def openai_url(self) -> str:
        """The base URL for OpenAI's clients, which ends in `/v1`."""
        return f"{self.url}/v1"

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that give clients this server's URL and a key.

        They are those of the `provider`, or else of Anthropic, OpenAI and Google.
        """
        key = self._api_key or API_KEY
        return {name: value.format(url=self.url, key=key) for name, value in self._provider.env.items()}

    @property
    def tokens(self) -> Tokens:
        """The sum of the tokens that the server has reported so far."""
        return sum((request.tokens for request in self.requests), Tokens())

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._wait(self._start(listener))
        return self

    def __exit__(self, *_: object) -> None:
        self._wait(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def _handle(self, request: web.Request) -> web.Response:
        wire = next((wire for end, wire in _WIRES.items() if request.path.endswith(end)), None)
        unserved = Failure(404, f"The scripted model does not serve {request.method} {request.path}.")
        if wire is None or request.method != "POST":
            return self._error(chat, unserved)
        try:
            body = await request.json()
            named = _MODEL_IN_PATH.search(request.path)
            conversation = wire.read({"model": named[1] if named else ""} | body)
            refusal = next(self._provider.refusals(conversation, body), None)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            return self._error(wire, Failure(400, f"The scripted model cannot read this request: {error!r}"))

        if conversation.api not in self._provider.apis:
            refusal = unserved
        if failure := self._check_key(request) or refusal or self._check_rate():
            response, tokens = self._error(wire, failure), Tokens()
        else:
            streamed = bool(body.get("stream")) or request.path.endswith(
                (":streamGenerateContent", "-stream")
            )
            try:
                response, tokens = await self._reply(wire, conversation, streamed)
            except Exception as error:
                # A 400, because clients retry a 500.
                broken = Failure(400, f"The model's script failed: {error!r}")
                response, tokens = self._error(wire, broken), Tokens()
        headers = {name.lower(): value for name, value in request.headers.items()}
        record = Request(request.path, headers, body, conversation, response.status, tokens)
        self.requests.append(record)
        if self._on_request:
            self._on_request(record)
        return response

    def _check_key(self, request: web.Request) -> Failure | None:
        given = [request.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        # Of a request signed for AWS, only the key's id is checked.
        given += re.findall(r"Credential=([^/]+)/", given[0])
        return (
            Failure(401, "Incorrect API key provided.") if self._api_key not in (None, "", *given) else None
        )

    def _check_rate(self) -> Failure | None:
        seconds = self._rate_limit.wait(time.monotonic()) if self._rate_limit else 0
        return Failure(429, "Rate limit reached for requests.", retry_after=seconds) if seconds else None

    async def _reply(self, wire: Wire, asked: Conversation, streamed: bool) -> tuple[web.Response, Tokens]:
        conversation = within_context(asked, self._provider)
        reply = await asyncio.to_thread(self._answer, conversation)
        if isinstance(reply, str):
            reply = Reply(reply)
        if reply.fault == "quota":
            return self._error(wire, self._provider.quota), Tokens()
        if reply.error or reply.fault:
            status = reply.error or 502
            failure = Failure(status, reply.text or f"Scripted error {status}.", None, reply.retry_after)
            if not reply.fault:
                return self._error(wire, failure), Tokens()
            body = wire.error(dataclasses.replace(failure, code=status))
            return _events(wire, frame(body)) if streamed else web.json_response(body), Tokens()
        completion = complete(reply, conversation, self._provider)
        if streamed:
            return _events(wire, b"".join(wire.stream(completion))), completion.tokens
        return web.json_response(self._provider.reshape(wire.whole(completion))), completion.tokens

    def _error(self, wire: Wire, failure: Failure) -> web.Response:
        if self._provider.numeric_codes:
            failure = dataclasses.replace(failure, code=failure.status)
        headers = {}
        if failure.retry_after is None:
            headers["retry-after-ms"] = "10"  # Keeps the vendors' clients from waiting long between retries.
        elif wire not in (
            gemini,
            bedrock,
            invoke,
        ):  # One has the delay in the body, and the other gives none.
            headers["retry-after"] = str(math.ceil(failure.retry_after))
        body = self._provider.reshape(wire.error(failure))
        return web.json_response(body, status=failure.status, headers=headers)


def _events(wire: Wire, body: bytes) -> web.Response:
    kind = "application/vnd.amazon.eventstream" if wire in (bedrock, invoke) else "text/event-stream"
    return web.Response(body=body, content_type=kind)
