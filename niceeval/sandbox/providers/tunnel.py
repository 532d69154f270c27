"""Carries many TCP connections over one pair of pipes.

Both ends run this file. In a container it is the whole program, so it imports only the standard library.
"""

import asyncio
import itertools
import struct
import sys
from contextlib import suppress

MAX_CONNECTIONS = 128

_HEADER = struct.Struct("!BII")
_OPEN, _DATA, _END, _ACK, _CLOSE = range(5)
_PIECE = 65536
# Pieces that may wait for one connection's reader, so that a slow one holds back no other.
_WINDOW = 16


class _Connection:
    def __init__(self) -> None:
        self.arrived: asyncio.Queue[bytes] = asyncio.Queue()
        self.room = asyncio.Semaphore(_WINDOW)
        self.task: asyncio.Task[None] | None = None
        self.sending: asyncio.Task[None] | None = None
        self.closed = False


class Tunnel:
    """One end. With a `port`, it connects there, on loopback, for each connection that the other accepts."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, port: int = 0) -> None:
        self._reader, self._writer, self._port = reader, writer, port
        self._connections: dict[int, _Connection] = {}
        self._ids = itertools.count()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            writer.close()
            return
        self._send(_OPEN, id := next(self._ids))
        self._start(id, (reader, writer))

    async def run(self) -> None:
        """Serves until the other end goes."""
        try:
            with suppress(EOFError, OSError):
                while True:
                    kind, id, size = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
                    self._take(kind, id, await self._reader.readexactly(size))
        finally:
            for connection in self._connections.values():
                if connection.task:
                    connection.task.cancel()

    def _send(self, kind: int, id: int, data: bytes = b"") -> None:
        if not self._writer.is_closing():
            self._writer.write(_HEADER.pack(kind, id, len(data)) + data)

    def _take(self, kind: int, id: int, data: bytes) -> None:
        connection = self._connections.get(id)
        if kind == _OPEN:
            self._start(id, None)
        elif connection and kind == _ACK:
            connection.room.release()
        elif connection:
            connection.arrived.put_nowait(data)
            if kind == _CLOSE:
                connection.closed = True
                if connection.sending:
                    connection.sending.cancel()

    def _start(self, id: int, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None) -> None:
        connection = self._connections[id] = _Connection()
        connection.task = asyncio.create_task(self._carry(id, connection, streams))

    async def _carry(
        self,
        id: int,
        connection: _Connection,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None,
    ) -> None:
        try:
            with suppress(OSError):
                reader, writer = streams = streams or await asyncio.open_connection("127.0.0.1", self._port)
                connection.sending = asyncio.create_task(self._send_all(id, connection, reader))
                while data := await connection.arrived.get():
                    writer.write(data)
                    await writer.drain()
                    self._send(_ACK, id)
                writer.write_eof()
                if not connection.closed:
                    await asyncio.wait([connection.sending])
        finally:
            del self._connections[id]
            self._send(_CLOSE, id)
            if connection.sending:
                connection.sending.cancel()
            if streams:
                streams[1].close()

    async def _send_all(self, id: int, connection: _Connection, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while data := await reader.read(_PIECE):
                await connection.room.acquire()
                self._send(_DATA, id, data)
        self._send(_END, id)


async def _listen() -> None:
    """The container's end: it prints its port on a line, and then speaks over stdin and stdout."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    pipe, protocol = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, sys.stdout)
    writer = asyncio.StreamWriter(pipe, protocol, None, loop)
    tunnel = Tunnel(reader, writer)
    server = await asyncio.start_server(tunnel.accept, "127.0.0.1", 0)
    writer.write(b"%d\n" % server.sockets[0].getsockname()[1])
    await tunnel.run()


if __name__ == "__main__":
    asyncio.run(_listen())
