"""A connection that can die or freeze as a runner's does, with no goodbye from gRPC."""

import asyncio
from contextlib import suppress


class Relay:
    def __init__(self, target: str) -> None:
        self._target = target
        self._writers: list[asyncio.StreamWriter] = []
        self._frozen = False

    async def start(self) -> str:
        """Returns the address to dial in place of the target."""
        self._server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        return f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def freeze(self) -> None:
        self._frozen = True

    def cut(self) -> None:
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()

    async def _join(self, near_reader: asyncio.StreamReader, near_writer: asyncio.StreamWriter) -> None:
        self._writers.append(near_writer)
        with suppress(OSError):
            if self._target.startswith("unix:"):
                far_reader, far_writer = await asyncio.open_unix_connection(
                    self._target.removeprefix("unix:")
                )
            else:
                far_reader, far_writer = await asyncio.open_connection(*self._target.rsplit(":", 1))
            self._writers.append(far_writer)
            await asyncio.gather(self._copy(near_reader, far_writer), self._copy(far_reader, near_writer))
        near_writer.close()

    async def _copy(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        while data := await source.read(2**16):
            if not self._frozen:
                sink.write(data)
                await sink.drain()
        # Our own gRPC gives up on the silence too, and its goodbye would do the adapter's work for it.
        if not self._frozen:
            sink.close()
