"""The blocking `docker` package, made usable from asyncio."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import docker
from docker.errors import DockerException
from docker.utils.socket import STDERR, SocketError, frames_iter

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import Shell
from niceeval.sandbox.providers.images import error_text
from niceeval.sandbox.providers.local import shell_over

T = TypeVar("T")

# Asking takes the engine a twentieth of a second.
_versions: dict[str | None, str] = {}


def connect() -> docker.APIClient:
    """A client of the engine. It blocks, and raises SandboxError if there is none."""
    host = os.environ.get("DOCKER_HOST")
    try:
        api = docker.from_env(timeout=120, version=_versions.get(host)).api
    except DockerException as error:
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        raise SandboxError(
            f"no Docker engine answered at {host or 'the default socket'} ({cause}). "
            "Start one, or set DOCKER_HOST."
        ) from None
    _versions[host] = api.api_version
    return api


async def call(what: str, function: Callable[[], T]) -> T:
    """Runs `function` on a thread of its own: a long pull must not hold up a pool, or Ctrl-C."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(function())
        except (DockerException, OSError) as error:
            result.set_exception(SandboxError(f"cannot {what}: {error_text(error)}"))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(result)


class Attachment:
    """A raw connection to a process's input and output."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        # Over a Unix socket or plain TCP, the package hands out a file around the socket.
        self.socket: socket.socket = getattr(handle, "_sock", handle)
        self.socket.settimeout(None)

    def hang_up(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._handle._response.close()
        self.socket.close()

    async def shell(self) -> Shell:
        """Splits the connection into three pipes. A full pipe holds the process back."""
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
        sender = threading.Thread(target=self._send, args=(stdin,), daemon=True)
        sender.start()
        threading.Thread(target=self._receive, args=(stdout, stderr, sender), daemon=True).start()
        shell = await shell_over(to_stdin, from_stdout, from_stderr)

        def close() -> None:
            self.hang_up()
            shell.close()

        return replace(shell, close=close)

    def _send(self, stdin: int) -> None:
        with suppress(OSError), open(stdin, "rb", 0) as source:
            while data := source.read(65536):
                self.socket.sendall(data)
            socket.socket.shutdown(self.socket, socket.SHUT_WR)  # TLS's own would stop decrypting

    def _receive(self, stdout: int, stderr: int, sender: threading.Thread) -> None:
        with suppress(OSError, ValueError, SocketError), open(stdout, "wb") as out, open(stderr, "wb") as err:
            for stream, data in frames_iter(self._handle, tty=False):  # type: ignore[no-untyped-call]
                target = err if stream == STDERR else out
                target.write(data)
                target.flush()
        self.hang_up()
        sender.join()
        self.close()
