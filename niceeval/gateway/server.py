"""The gateway's HTTP side: one server for each attempt, and one pool of connections for a whole run."""

import asyncio
import json
import logging
import os
import secrets
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import aiohttp
from aiohttp import web
from yarl import URL

from niceeval.gateway import bodies
from niceeval.gateway.meter import Meter
from niceeval.gateway.routes import Format, Upstream, offered_tokens
from niceeval.sandbox.dialing import host_proxy

MAX_REQUEST = 64 << 20
MAX_ERROR = 1 << 20
CONNECT_SECONDS = 30

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_NOT_PASSED_BACK = (
    "connection",
    "keep-alive",
    "transfer-encoding",
    "content-length",
    "set-cookie",
    "alt-svc",
)
_QUIET = logging.Logger(__name__)
_QUIET.addHandler(logging.NullHandler())


class Watcher(Protocol):
    """What a gateway's server tells, and asks of, its attempt."""

    async def admit(self) -> bool:
        """Whether the attempt may pay for one more request."""

    def begin(self, format: Format, model: str | None) -> Meter: ...

    def end(self, meter: Meter, *, billed: bool) -> None:
        """Notes that a request is over. One that the provider refused, or never got, is not `billed`."""

    def refused(self, upstream: Upstream, reason: str) -> None: ...


class Pool:
    """The connections to model APIs. It trusts the system's authorities, and those that the host names."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._tls: ssl.SSLContext | None = None

    async def prepare(self, upstream: Upstream) -> None:
        """Does ahead of the first request what takes time. Raises ValueError for a CA file that is broken."""
        if upstream.origin.startswith("https") and self._tls is None:
            self._tls = await asyncio.to_thread(_tls_context)
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            # A model may think for longer than any limit. The attempt has its own.
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )

    async def send(
        self, upstream: Upstream, method: str, url: str, headers: dict[str, str], data: bytes
    ) -> aiohttp.ClientResponse:
        assert self._session
        proxy = host_proxy(url.partition(":")[0], *upstream.address)
        return await self._session.request(
            method,
            URL(url, encoded=True),
            headers=headers,
            data=data or None,
            allow_redirects=False,
            proxy=proxy.geturl() if proxy else None,
            ssl=self._tls or True,
        )

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _tls_context() -> ssl.SSLContext:
    import certifi  # Python on a Mac may know no authorities of its own.

    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    for name in _CA_VARIABLES:
        try:
            if file := os.environ.get(name):
                context.load_verify_locations(file)
        except OSError as error:
            raise ValueError(f"{name} names {file}, which gives no certificates: {error}") from None
    return context


class Server:
    """One attempt's gateway. Each token stands for one upstream, and works only as long as this serves."""

    def __init__(self, pool: Pool, watcher: Watcher, *, allow_web: bool) -> None:
        self._pool, self._watcher, self._allow_web = pool, watcher, allow_web
        self._upstreams: dict[str, Upstream] = {}
        self._handlers: set[asyncio.Task[object]] = set()

    async def add(self, upstream: Upstream) -> str:
        """Returns a new token for an upstream."""
        await self._pool.prepare(upstream)
        token = f"niceeval-{secrets.token_hex(20)}"
        self._upstreams[token] = upstream
        return token

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[int]:
        """Listens on loopback, and gives the port. Leaving cuts off the requests that are still open."""
        # When an agent hangs up, the provider must stop writing too.
        server = web.Server(self._handle, handler_cancellation=True, access_log=None, logger=_QUIET)
        listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0)
        try:
            yield listener.sockets[0].getsockname()[1]
        finally:
            self._upstreams.clear()
            listener.close()
            for connection in server.connections:
                connection.force_close()
            for task in self._handlers:
                task.cancel()
            await asyncio.gather(*self._handlers, return_exceptions=True)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task
        self._handlers.add(task)
        try:
            return await self._answer(request)
        finally:
            self._handlers.discard(task)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        path, _, query = request.raw_path.partition("?")
        offered = [each for each in offered_tokens(request.headers, query) if each[0] in self._upstreams]
        if not offered:
            return _error(401, "the request does not have this attempt's token")
        upstream, key_header = self._upstreams[offered[0][0]], offered[0][1]
        try:
            if not (route := upstream.route(request.method, path)):
                raise bodies.Forbidden(f"{request.method} {path[:200]} is not one of the model's routes")
            data, model = (
                await self._read_body(request, upstream) if request.method == "POST" else (b"", None)
            )
        except bodies.Forbidden as reason:
            self._watcher.refused(upstream, str(reason))
            # Clients take a 403 for a bad key.
            return _error(400 if route else 404, str(reason))
        if route.format and not await self._watcher.admit():
            return _error(400, "the attempt is over its limits")
        headers = upstream.request_headers(request.headers.items(), key_header)
        meter = self._watcher.begin(route.format, route.model or model) if route.format else None
        billed, reply = True, None
        try:
            url = upstream.url(path, query)
            async with await self._pool.send(upstream, request.method, url, headers, data) as reply:
                billed = reply.status < 300
                return await (
                    _stream(request, reply, upstream, meter) if billed else _failure(reply, upstream)
                )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            billed = billed and (reply is not None or not isinstance(error, _NEVER_SENT))
            return _error(502, f"cannot reach {upstream.origin}: {_cause(error)}")
        finally:
            if meter:
                meter.end(whole=False)
                self._watcher.end(meter, billed=billed)

    async def _read_body(self, request: web.BaseRequest, upstream: Upstream) -> tuple[bytes, str | None]:
        """The body to pass on, and the model that it names."""
        received = bytearray()
        async for piece in request.content.iter_any():
            received += piece
            if len(received) > MAX_REQUEST:
                raise bodies.Forbidden(f"the request is over {MAX_REQUEST >> 20} MiB, the limit")
        body = bodies.parse(data := bytes(received))
        if not self._allow_web and (removed := bodies.remove_web(body)):
            data = json.dumps(body).encode()
            for name in dict.fromkeys(removed):
                self._watcher.refused(upstream, f"the server-side tool {name} was taken out of a request")
        return data, model[:200] if isinstance(
            model := body.get("model"), str
        ) and model.isprintable() else None


_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    ValueError,
)


async def _stream(
    request: web.BaseRequest, reply: aiohttp.ClientResponse, upstream: Upstream, meter: Meter | None
) -> web.StreamResponse:
    """Passes a reply on as it comes. Each piece is counted first, so the agent never knows more."""
    response = web.StreamResponse(status=reply.status, headers=_reply_headers(reply, upstream))
    try:
        await response.prepare(request)
        async for piece in reply.content.iter_any():
            if meter:
                meter.feed(piece)
            await response.write(piece)
    except (aiohttp.ClientError, OSError):
        # With no proper end, so that the agent can tell that it was cut.
        if request.transport:
            request.transport.close()
    else:
        if meter:
            meter.end(whole=True)
        with suppress(OSError):
            await response.write_eof()
    return response


async def _failure(reply: aiohttp.ClientResponse, upstream: Upstream) -> web.Response:
    """The provider's error, without the key that it may quote."""
    if reply.status < 400:
        target = _without_secrets(reply.headers.get("location", "").partition("?")[0], upstream)
        return _error(400, f"{upstream.origin} redirects to {target or 'nowhere'}. Use that as the base URL")
    data = b""
    while len(data) <= MAX_ERROR and (piece := await reply.content.readany()):
        data += piece
    headers = _reply_headers(reply, upstream)
    if len(data) > MAX_ERROR or "content-encoding" in reply.headers:
        response = _error(reply.status, f"{upstream.origin} answered with an error that cannot be passed on")
        response.headers.extend(each for each in headers if each[0].lower().startswith("retry-after"))
        return response
    body = _without_secrets(data.decode("latin-1"), upstream).encode("latin-1")
    return web.Response(status=reply.status, headers=headers, body=body)


def _reply_headers(reply: aiohttp.ClientResponse, upstream: Upstream) -> list[tuple[str, str]]:
    passed = (each for each in reply.headers.items() if each[0].lower() not in _NOT_PASSED_BACK)
    return [(name, _without_secrets(value, upstream)) for name, value in passed]


def _without_secrets(text: str, upstream: Upstream) -> str:
    for secret in upstream.secrets:
        text = text.replace(secret, "[masked]").replace(secret.replace("/", r"\/"), "[masked]")
    return text


def _cause(error: Exception) -> str:
    """Why a request failed. The library's own text may hold a URL with a password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the runner's proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"{error.certificate_error}. If a proxy signs its own certificates, set SSL_CERT_FILE"
    return str(error) if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__


def _error(status: int, text: str) -> web.Response:
    """An error in a shape that the clients of all four formats show."""
    error = {"type": "niceeval_gateway", "code": status, "message": f"niceeval's gateway: {text}."}
    return web.json_response({"type": "error", "error": error}, status=status)
