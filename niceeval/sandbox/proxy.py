"""The HTTP proxy through which a sandbox with a limited network reaches the hosts on its list."""

import asyncio
import base64
import re
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus

from niceeval.model.connections import Asker, Refusals
from niceeval.sandbox.dialing import OwnAddress, Streams, dial, dial_proxy, host_proxy, is_own
from niceeval.sandbox.network import HostRule, Network

CONNECT_SECONDS = 60
_PIECE = 65536
_AUTHORITY = r"(?P<host>[\w.-]{1,255}|\[[0-9a-fA-F:.]{2,45}\])(?::(?P<port>\d{1,5}))?"
_CONNECT = re.compile(rf"(?P<method>CONNECT) {_AUTHORITY}(?P<path>) HTTP/1\.[01]", re.ASCII)
_PLAIN = re.compile(rf"(?P<method>[A-Z]+) http://{_AUTHORITY}(?P<path>[/?][!-~]*|) HTTP/1\.[01]", re.ASCII)
_HEADER = re.compile(r"([\w-]+):[ \t]*([^\r\n\0]*)", re.ASCII)
_NOT_PASSED = ("host", "connection", "keep-alive", "upgrade", "proxy-connection", "proxy-authorization")


class _Answer(Exception):
    """Ends a connection with an answer of the proxy's own."""

    def __init__(self, status: int, text: str) -> None:
        body = f"niceeval: {text}\n".encode()
        challenge = 'Proxy-Authenticate: Basic realm="niceeval"\r\n' if status == 407 else ""
        self.data = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{challenge}Content-Type: text/plain\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        ).encode() + body


@dataclass(frozen=True)
class _Request:
    method: str
    written_host: str
    port: int
    path: str
    headers: list[tuple[str, str]]

    @classmethod
    def parse(cls, head: bytes) -> "_Request":
        first, *lines = head.decode("latin-1").split("\r\n")[:-2]
        target = _CONNECT.fullmatch(first) or _PLAIN.fullmatch(first)
        headers = [(found[1], found[2]) for found in map(_HEADER.fullmatch, lines) if found]
        if not target or len(headers) < len(lines) or int(target["port"] or 0) > 65535:
            raise _Answer(400, "this is a proxy. Send it CONNECT, or a request for an http:// URL.")
        port = int(target["port"] or (443 if target["method"] == "CONNECT" else 80))
        return cls(target["method"], target["host"], port, "/" + target["path"].removeprefix("/"), headers)

    @property
    def host(self) -> str:
        return self.written_host.strip("[]").lower().removesuffix(".")

    @property
    def authority(self) -> str:
        return f"{self.written_host}:{self.port}"

    def header(self, name: str) -> str:
        return ", ".join(value.strip() for key, value in self.headers if key.lower() == name)

    def head(self, sign_in: str | None) -> bytes:
        """The head to pass on, to a proxy unless `sign_in` is None. Its Host is the one that was allowed."""
        host = self.authority.removesuffix(":80")
        kept = "".join(f"{key}: {value}\r\n" for key, value in self.headers if key.lower() not in _NOT_PASSED)
        target = self.path if sign_in is None else f"http://{host}{self.path}"
        ours = f"Host: {host}\r\nConnection: close\r\n{sign_in or ''}"
        return f"{self.method} {target} HTTP/1.1\r\n{ours}{kept}\r\n".encode("latin-1")


class Proxy:
    """One sandbox's proxy. Each command of the eval's has a password, which opens the eval's hosts too."""

    def __init__(self, network: Network, local_hosts: tuple[str, ...], refusals: Refusals) -> None:
        self.forwarded: dict[str, int] = {}
        """The runner's services, by their address inside, for a client that ignores NO_PROXY."""
        self._network, self._refusals = network, refusals
        self._direct = ",".join(("localhost", "127.0.0.1", "::1", *local_hosts))
        self._address = ""
        self._passwords: dict[str, set[asyncio.Task[None]]] = {}
        self._connections: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serve(self, forward: Callable[[int], AbstractAsyncContextManager[str]]) -> AsyncIterator[None]:
        """Listens, and has `forward` make that reachable from the sandbox."""
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        try:
            async with forward(server.sockets[0].getsockname()[1]) as self._address:
                yield
        finally:
            server.close()
            for task in self._connections:
                task.cancel()

    def variables(self, account: str = "") -> dict[str, str]:
        """The variables that send a process's requests here."""
        url = f"http://{account}{self._address}"
        lower = {"http_proxy": url, "https_proxy": url, "no_proxy": self._direct}
        return lower | {name.upper(): value for name, value in lower.items()} | {"NODE_USE_ENV_PROXY": "1"}

    @contextmanager
    def for_eval(self) -> Iterator[dict[str, str]]:
        """Gives the variables of one command of the eval's. Its password and connections end with it."""
        account = f"eval:{secrets.token_hex(16)}"
        header = f"Basic {base64.b64encode(account.encode()).decode()}"
        self._passwords[header] = set()
        try:
            yield self.variables(f"{account}@")
        finally:
            for task in self._passwords.pop(header):
                task.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._carry(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            try:
                request = _Request.parse(await reader.readuntil(b"\r\n\r\n"))
                answers, requests = await self._connect(request)
            except _Answer as answer:
                writer.write(answer.data)
                return
            if request.method == "CONNECT":
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                sending = asyncio.create_task(_tunnel(reader, requests))
            else:
                sending = asyncio.create_task(_send_body(request, reader, requests))
            with closing(requests):
                try:
                    await _copy(answers, writer)
                finally:
                    sending.cancel()

    async def _connect(self, request: _Request) -> Streams:
        """Connects if the list allows it, and sends the head of a plain request."""
        task, password = asyncio.current_task(), self._passwords.get(request.header("proxy-authorization"))
        by: Asker = "agent" if password is None else "eval"
        if task and password is not None:
            password.add(task)
            task.add_done_callback(password.discard)
        ours = self.forwarded.get(request.authority)
        rules = _matching(self._network.hosts, request)
        wider = _matching(self._network.eval_hosts, request)
        rules += wider if by == "eval" else []
        if not (ours or rules):
            # git and others send their password only when they are asked for it.
            ask = bool(wider and self._passwords)
            raise self._refusal(request, by, "it is not on the list", ask=ask)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if ours:
                    return await _open(request, "127.0.0.1", ours, named=True)
                return await _open(request, request.host, request.port, named=not all(r.wild for r in rules))
        except OwnAddress:
            raise self._refusal(request, by, "a wildcard does not cover the runner's own machine") from None
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            raise _Answer(502, f"cannot reach {request.authority}: {str(error) or 'it timed out'}") from None

    def _refusal(self, request: _Request, by: Asker, reason: str, *, ask: bool = False) -> _Answer:
        if not ask or request.header("proxy-authorization"):
            self._refusals.add(request.written_host, request.port, by, reason)
        return _Answer(407 if ask else 403, f"this sandbox may not reach {request.authority}: {reason}.")


def _matching(rules: tuple[HostRule, ...], request: _Request) -> list[HostRule]:
    return [rule for rule in rules if rule.matches(request.host, request.port)]


async def _open(request: _Request, host: str, port: int, *, named: bool) -> Streams:
    tunnel, sign_in = request.method == "CONNECT", None
    if not named and is_own(host):
        raise OwnAddress
    if proxy := host_proxy("https" if tunnel else "http", host, port):
        (answers, requests), sign_in = await dial_proxy(proxy)
    else:
        answers, requests = await dial(host, port, named=named)
    try:
        if not tunnel:
            requests.write(request.head(sign_in))
        elif sign_in is not None:
            where = request.authority
            requests.write(f"CONNECT {where} HTTP/1.1\r\nHost: {where}\r\n{sign_in}\r\n".encode())
            if not (status := (await answers.readuntil(b"\r\n\r\n"))[9:12]).startswith(b"2"):
                raise OSError(f"the runner's proxy answered {status.decode('latin-1')}")
    except BaseException:
        requests.close()
        raise
    return answers, requests


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    while data := await source.read(_PIECE):
        target.write(data)
        await target.drain()


async def _copy_exactly(source: asyncio.StreamReader, target: asyncio.StreamWriter, size: int) -> None:
    for start in range(0, size, _PIECE):
        target.write(await source.readexactly(min(_PIECE, size - start)))
        await target.drain()


async def _tunnel(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        await _copy(source, target)
        target.write_eof()
    except (OSError, NotImplementedError):  # TLS cannot be half closed
        target.close()


async def _send_body(request: _Request, source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    """Sends one request's body and no more, since a second request could be for any host."""
    try:
        if not (coding := request.header("transfer-encoding")):
            await _copy_exactly(source, target, int(request.header("content-length") or 0))
        elif coding.lower() != "chunked" or request.header("content-length"):
            target.close()
        else:
            while (size := int((await source.readline()).partition(b";")[0], 16)) > 0:
                target.write(b"%x\r\n" % size)
                await _copy_exactly(source, target, size + 2)
            target.write(b"0\r\n\r\n")
    except (OSError, EOFError, ValueError):
        target.close()
