"""An OTLP/HTTP server."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections.abc import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError
from google.protobuf.wrappers_pb2 import StringValue

from niceeval.model import Span
from niceeval.model.text import printable, shorten
from niceeval.telemetry.otlp import decode

MAX_BODY_BYTES = 16 << 20
# With the limit above, this bounds the memory that a flood can take.
MAX_REQUESTS_AT_ONCE = 8
BODY_TIMEOUT = 30

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
# aiohttp would print a traceback for each request that is not HTTP.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class _Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class Receiver:
    """An OTLP/HTTP server that hands each span and its size to `deliver`, before it answers the exporter."""

    def __init__(self, deliver: Callable[[Span, int], None], warn: Callable[[str, str], None]) -> None:
        self._deliver = deliver
        self._warn = warn
        self._slots = asyncio.Semaphore(MAX_REQUESTS_AT_ONCE)
        self._server = web.Server(self._handle, access_log=None, logger=_SILENT)
        self._listener: asyncio.Server | None = None
        self.port = 0

    async def listen(self, host: str, port: int) -> None:
        """Starts serving. Raises OSError if the address is not available."""
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.port = bound.getsockname()[1]
        self._listener = await asyncio.get_running_loop().create_server(
            self._server, sock=bound, backlog=1024
        )

    def close(self) -> None:
        """Stops serving without waiting, so that it also works in a task that is being cancelled."""
        if self._listener:
            self._listener.close()
        for connection in self._server.connections:
            connection.force_close()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        json = request.content_type == _JSON
        try:
            await self._accept(request)
        except _Refusal as refusal:
            cause = printable(shorten(str(refusal), 200))
            if request.method == "POST":
                self._warn(f"refused {refusal.status}", f"An export of spans was refused: {cause}.")
            return _status(refusal.status, cause, json=json)
        return web.Response(body=b"{}" if json else b"", content_type=_JSON if json else _PROTOBUF)

    async def _accept(self, request: web.BaseRequest) -> None:
        signal = request.path.rstrip("/").rpartition("/v1/")[2]
        if signal not in ("traces", "logs", "metrics"):
            raise _Refusal(404, f"it went to {request.path}, and spans go to /v1/traces")
        if request.method != "POST":
            raise _Refusal(405, "OTLP takes POST")
        if request.content_type not in (_JSON, _PROTOBUF, "application/protobuf"):
            raise _Refusal(415, f"its content type is {request.content_type}, not {_PROTOBUF} or {_JSON}")
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if signal != "traces":
            return
        async with self._slots:
            body = await _read(request)
            try:
                spans = await asyncio.to_thread(decode, body, json=request.content_type == _JSON)
            except ValueError as error:
                raise _Refusal(400, f"its body is malformed ({error})") from None
            for span, size in spans:
                self._deliver(span, size)


async def _read(request: web.BaseRequest) -> bytes:
    """Reads a request's body. aiohttp decompresses as it goes, so the limit is on the full size."""
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise _Refusal(413, f"it is over {MAX_BODY_BYTES >> 20} MiB. Export smaller batches")
    except TimeoutError:
        raise _Refusal(408, f"its body took over {BODY_TIMEOUT} s to arrive") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise _Refusal(400, "its compression or chunking is broken") from None
    return bytes(body)


def _status(code: int, message: str, *, json: bool) -> web.Response:
    """An error response. Its body is a `google.rpc.Status`, of which the message is field 2."""
    if json:
        return web.json_response({"message": message}, status=code)
    body = b"\x12" + StringValue(value=message).SerializeToString()[1:]
    return web.Response(body=body, status=code, content_type=_PROTOBUF)
