"""The scripted model's HTTP server, which runs on a thread of its own."""

import asyncio
import dataclasses
import socket
import threading
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Self

from aiohttp import web

from niceeval.testing import tools
from niceeval.testing.conversation import Conversation
from niceeval.testing.replies import Reply, Tokens
from niceeval.testing.scripts import Script, as_function
from niceeval.testing.wire import anthropic, chat, gemini, responses
from niceeval.testing.wire.common import Completion, Json, Wire

MAX_REQUEST_BYTES = 64 << 20
API_KEY = "sk-scripted-not-a-real-key"

_WIRES: dict[str, Wire] = {
    "/messages": anthropic,
    "/responses": responses,
    "/chat/completions": chat,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
}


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

    It serves Anthropic Messages, OpenAI Responses, Chat Completions and Gemini. `requests` lists what it
    has answered. If the script raises or has no answer, the request gets a 400 that says why.

    Args:
        script: A function of the conversation, or a list of rules.
        port: The port to listen on. 0 takes any free port.
        api_key: If given, a request without this key gets a 401.
        on_request: Called with each `Request`, on the server's thread.
    """

    def __init__(
        self,
        script: Script,
        *,
        port: int = 0,
        api_key: str | None = None,
        on_request: Callable[[Request], object] | None = None,
    ) -> None:
        self._answer = as_function(script)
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
        """The environment variables that give each vendor's clients this server's URL and a key."""
        keys = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")
        return dict.fromkeys(keys, self._api_key or API_KEY) | {
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_BASE_URL": self.openai_url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
        }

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
        if wire is None or request.method != "POST":
            return _error(chat, 404, f"The scripted model does not serve {request.method} {request.path}.")
        try:
            body = await request.json()
            # Gemini names the model in the path.
            conversation = wire.read({"model": request.path.rpartition("/")[2].partition(":")[0]} | body)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            return _error(wire, 400, f"The scripted model cannot read this request: {error!r}")

        try:
            response, tokens = await self._reply(request, wire, body, conversation)
        except Exception as error:
            # A 400, because clients retry a 500.
            response, tokens = _error(wire, 400, f"The model's script failed: {error!r}"), Tokens()
        headers = {name.lower(): value for name, value in request.headers.items()}
        record = Request(request.path, headers, body, conversation, response.status, tokens)
        self.requests.append(record)
        if self._on_request:
            self._on_request(record)
        return response

    async def _reply(
        self, request: web.Request, wire: Wire, body: Json, conversation: Conversation
    ) -> tuple[web.Response, Tokens]:
        offered = [request.headers.get(name, "") for name in ("authorization", "x-api-key", "x-goog-api-key")]
        if self._api_key and self._api_key not in [key.removeprefix("Bearer ") for key in offered]:
            return _error(wire, 401, "Incorrect API key provided."), Tokens()
        reply = await asyncio.to_thread(self._answer, conversation)
        if isinstance(reply, str):
            reply = Reply(reply)
        if reply.error:
            return _error(wire, reply.error, reply.text or f"Scripted error {reply.error}."), Tokens()
        completion = _complete(reply, conversation)
        if body.get("stream") or request.path.endswith(":streamGenerateContent"):
            events = "".join(wire.stream(completion))
            return web.Response(text=events, content_type="text/event-stream"), completion.tokens
        return web.json_response(wire.whole(completion)), completion.tokens


def _complete(reply: Reply, conversation: Conversation) -> Completion:
    tokens = reply.tokens
    if conversation.api != "anthropic":
        tokens = dataclasses.replace(tokens, input=tokens.input + tokens.cache_write, cache_write=0)
    calls = tuple(tools.resolve(call, conversation.tools) for call in reply.calls)
    return Completion(uuid.uuid4().hex, conversation.model, reply.text, reply.thinking, calls, tokens)


def _error(wire: Wire, status: int, message: str) -> web.Response:
    # The header keeps the vendors' clients from waiting long between retries.
    return web.json_response(wire.error(status, message), status=status, headers={"retry-after-ms": "10"})
