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

from docker.errors import DockerException
from docker.utils.socket import STDERR, SocketError, frames_iter

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import Shell
from niceeval.sandbox.providers.images import explain
from niceeval.sandbox.providers.local import shell_over

T = TypeVar("T")


async def call(what: str, function: Callable[[], T]) -> T:
    """Runs `function` on a thread of its own: a long pull must not hold up a pool, or Ctrl-C."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(function())
        except (DockerException, OSError) as error:
            result.set_exception(SandboxError(f"cannot {what}: {explain(error)}"))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(result)


def socket_of(attachment: Any) -> socket.socket:
    """Over a Unix socket or plain TCP, the package hands out a file around the socket."""
    raw: socket.socket = getattr(attachment, "_sock", attachment)
    raw.settimeout(None)
    return raw


def hang_up(attachment: Any) -> None:
    with suppress(OSError):
        socket_of(attachment).shutdown(socket.SHUT_RDWR)


def dispose(attachment: Any) -> None:
    raw = socket_of(attachment)
    attachment._response.close()
    raw.close()


async def shell_from(attachment: Any) -> Shell:
    """Splits an exec's one socket into three pipes. A full pipe holds the process back."""
    raw = socket_of(attachment)
    (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = os.pipe(), os.pipe(), os.pipe()

    def send() -> None:
        with suppress(OSError), open(stdin, "rb", 0) as source:
            while data := source.read(65536):
                raw.sendall(data)
            socket.socket.shutdown(raw, socket.SHUT_WR)  # TLS's own would stop decrypting

    def receive() -> None:
        with suppress(OSError, ValueError, SocketError), open(stdout, "wb") as out, open(stderr, "wb") as err:
            for stream, data in frames_iter(attachment, tty=False):
                target = err if stream == STDERR else out
                target.write(data)
                target.flush()
        hang_up(attachment)
        sender.join()
        dispose(attachment)

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    threading.Thread(target=receive, daemon=True).start()
    shell = await shell_over(to_stdin, from_stdout, from_stderr)

    def close() -> None:
        hang_up(attachment)
        shell.close()

    return replace(shell, close=close)
