"""One attempt's wait for its images, which it may give up."""

import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from docker import APIClient

from niceeval.sandbox.providers.docker_cli import Program


class Fetch:
    """Links the thread that pulls or builds to the attempt that waits for it."""

    def __init__(self, tell: Callable[[str], object]) -> None:
        self.tell = tell
        self._given_up: Future[None] = Future()

    def give_up(self) -> None:
        """Ends the pull or build that is under way, and any that begins later."""
        self._given_up.set_result(None)

    def run(self, program: Program, on_line: Callable[[str], None] = lambda line: None) -> str | None:
        """As `Program.wait`, but only until the attempt gives up."""
        self._given_up.add_done_callback(lambda _: program.stop())
        return program.wait(on_line)

    @contextmanager
    def watching(self, api: APIClient) -> Iterator[None]:
        """Lets `give_up` hang up on the block's requests, at which the engine drops their work."""

        def watch(response: Any, **_: object) -> None:
            self._given_up.add_done_callback(lambda _: _hang_up(response.raw))

        api.hooks["response"].append(watch)
        try:
            yield
        finally:
            api.hooks["response"].remove(watch)


def _hang_up(body: Any) -> None:
    # Closing would wait for the thread that reads. A body that has ended has no file.
    with suppress(OSError, AttributeError), socket.socket(fileno=os.dup(body.fileno())) as connection:
        connection.shutdown(socket.SHUT_RDWR)
