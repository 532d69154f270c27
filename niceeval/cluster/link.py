"""Messages between two processes, over a socket that one gave the other as its stdin."""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any


class Link:
    """Each direction has a thread, so a slow peer holds up no event loop, and a blocked loop no peer."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._write, daemon=True).start()

    @classmethod
    def to_parent(cls) -> Link:
        connection = Connection(os.dup(0))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        return cls(connection)

    def send(self, *message: object) -> None:
        self._outgoing.put(pickle.dumps(message))

    def listen(self, on_message: Callable[..., object], on_end: Callable[[], object]) -> None:
        """Both are called on a thread of the link's."""

        def read() -> None:
            # The event loop that they call into may have closed.
            with suppress(RuntimeError):
                try:
                    while message := self._next():
                        on_message(*message)
                finally:
                    on_end()

        threading.Thread(target=read, daemon=True).start()

    def _next(self) -> Any:
        try:
            return pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            return None

    def _write(self) -> None:
        with suppress(OSError):
            while True:
                self._connection.send_bytes(self._outgoing.get())
