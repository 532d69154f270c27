"""Handles the death of the runner that launched this process."""

import os
import select
import threading
from collections.abc import Callable


def watch_stdin(closed: Callable[[], object]) -> None:
    """Calls back when the runner's pipe closes. The agent's processes get an empty input in its place."""
    pipe = os.dup(0)
    _replace_with_null(0)

    def watch() -> None:
        try:
            while os.read(pipe, 4096):
                pass
        finally:
            mute_broken_output()
            closed()

    threading.Thread(target=watch, name="niceeval-stdin", daemon=True).start()


def mute_broken_output() -> None:
    """Points a broken stdout or stderr at the null device, so that `print` cannot cut a teardown short."""
    if hasattr(select, "poll"):
        poll = select.poll()
        for descriptor in (1, 2):
            poll.register(descriptor, select.POLLERR)
        for descriptor, _ in poll.poll(0):
            _replace_with_null(descriptor)


def _replace_with_null(descriptor: int) -> None:
    with open(os.devnull, "r+b") as null:
        os.dup2(null.fileno(), descriptor)
