"""grpclib, with limits on what comes in and pings that notice a frozen peer."""

import asyncio
from collections.abc import Collection
from typing import Any, TypeVar, cast

import betterproto2
import grpclib.protocol
import grpclib.server
from grpclib import GRPCError, Status
from grpclib.config import Configuration
from grpclib.encoding.base import CodecBase
from grpclib.protocol import H2Protocol

from ._proto import MAX_MESSAGE

M = TypeVar("M", bound=betterproto2.Message)
Stream = grpclib.server.Stream[Any, bytes]

# A runner that vanished is noticed within their sum.
PING_EVERY = 30.0
PING_TIMEOUT = 75.0


async def receive_bytes(stream: Stream, limit: int = MAX_MESSAGE) -> bytes | None:
    """The next message, or None at the end. grpclib's own reader would buffer up to 4 GiB."""
    header = await stream._stream.recv_data(5)
    if not header:
        return None
    size = int.from_bytes(header[1:])
    if header[0]:
        raise GRPCError(Status.UNIMPLEMENTED, "compressed messages are not supported")
    if size > limit:
        raise GRPCError(
            Status.RESOURCE_EXHAUSTED, f"a message of {size:,} bytes is over the limit of {limit:,}"
        )
    return await stream._stream.recv_data(size)


async def receive(stream: Stream, kind: type[M]) -> M | None:
    data = await receive_bytes(stream)
    try:
        return None if data is None else kind.parse(data)
    except Exception as error:
        raise GRPCError(Status.INVALID_ARGUMENT, f"not a valid {kind.__name__}: {error!s:.200}") from None


class _Bytes(CodecBase):
    """A codec that passes bytes through. Messages are encoded earlier, off the transport's thread."""

    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: Any) -> bytes:
        return message

    decode = encode  # type: ignore[assignment]


class _Socket(asyncio.Transport):
    """Joins the writes of one loop step: grpclib makes one each for a call's headers, data and trailers."""

    def __init__(self, transport: asyncio.Transport) -> None:
        super().__init__()
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent += data
        if len(self._unsent) > 1 << 16:  # so that a full socket still pauses the writer
            self._flush()

    def _flush(self) -> None:
        data, self._unsent = self._unsent, bytearray()
        if data and not self.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        # A plain close waits until all is sent, which a frozen peer never allows.
        self._flush()
        self._transport.abort()

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._transport.get_extra_info(name, default)


class _Protocol(H2Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(_Socket(cast(asyncio.Transport, transport)))


class _Handler(grpclib.server.Handler):
    def cancel(self, stream: grpclib.protocol.Stream) -> None:
        # A call that is cancelled before its first step would never give back its flow-control window.
        if task := self._tasks.get(stream):
            self.loop.call_soon(task.cancel)


class Server(grpclib.server.Server):
    def __init__(self, services: Collection[Any]) -> None:
        pings = Configuration(
            _keepalive_time=PING_EVERY,
            _keepalive_timeout=PING_TIMEOUT,
            _http2_max_pings_without_data=0,
            _http2_min_sent_ping_interval_without_data=PING_EVERY / 2,
        )
        super().__init__(services, codec=_Bytes(), config=pings)

    def _protocol_factory(self) -> H2Protocol:
        self.__gc_step__()
        handler = _Handler(self._mapping, self._codec, None, self.__dispatch__)
        self._handlers.add(handler)
        return _Protocol(handler, self._config, self._h2_config)
