"""Carries TCP from a sandbox's network to a port on the runner's loopback."""

import asyncio
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from niceeval.sandbox.errors import SandboxError

MAX_CONNECTIONS = 128

# A socket stays in the network where it was made. Joining one takes a process with a single thread.
_LISTEN_INSIDE = """
import ctypes, fcntl, os, socket, sys
setns, NS_GET_USERNS = ctypes.CDLL(None, use_errno=True).setns, 0xB701
network = os.open(f"/proc/{sys.argv[1]}/ns/net", os.O_RDONLY)
setns(fcntl.ioctl(network, NS_GET_USERNS), 0)  # fails, harmlessly, if we are in it already
if setns(network, 0):
    sys.exit(os.strerror(ctypes.get_errno()))
listener = socket.create_server(("127.0.0.1", 0))
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])
"""


def listen_inside(pid: int) -> socket.socket:
    """A listener on the loopback of that process's network."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = [sys.executable, "-I", "-S", "-c", _LISTEN_INSIDE, str(pid)]
        child = subprocess.run(argv, stdin=theirs.fileno(), capture_output=True, text=True)
        if child.returncode:
            cause = child.stderr.strip().rpartition("\n")[2]
            raise SandboxError(f"cannot open a port in the sandbox's network ({cause}). Use network=True.")
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


@asynccontextmanager
async def relay(listener: socket.socket, port: int, only_from: str | None = None) -> AsyncIterator[str]:
    """Passes the listener's connections on to `127.0.0.1:port`, and gives its `host:port`."""
    connections: set[asyncio.Task[None]] = set()

    async def copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        while data := await source.read(65536):
            target.write(data)
            await target.drain()
        target.write_eof()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            answers, requests = await asyncio.open_connection("127.0.0.1", port)
            try:
                await asyncio.gather(copy(reader, requests), copy(answers, writer))
            finally:
                requests.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        if not peer or only_from not in (None, peer[0]) or len(connections) >= MAX_CONNECTIONS:
            writer.close()
            return
        task = asyncio.create_task(carry(reader, writer))
        connections.add(task)
        task.add_done_callback(connections.discard)
        task.add_done_callback(lambda _: writer.close())

    server = await asyncio.start_server(accept, sock=listener)
    try:
        yield "{}:{}".format(*listener.getsockname())
    finally:
        server.close()
        for task in connections:
            task.cancel()
