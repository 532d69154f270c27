"""pdb, made to pause a run while it waits at its prompt."""

from __future__ import annotations

import pdb
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


class Session(pdb.Pdb):
    """A debugger whose prompt is inside `paused`. `on_quit` is told whether a user quit, or input ran out."""

    def __init__(
        self, paused: Callable[[], AbstractContextManager[object]], on_quit: Callable[[bool], None]
    ) -> None:
        super().__init__(nosigint=True)
        self._paused, self._on_quit = paused, on_quit
        self._quit_by_user: bool | None = None

    def interaction(self, *arguments: Any) -> None:
        with self._paused():
            super().interaction(*arguments)
        if self._quit_by_user is not None:
            self._on_quit(self._quit_by_user)

    def do_quit(self, arg: str) -> bool | None:
        """q(uit)

        Stop the run. The attempts that have ended are kept.
        """
        return self._leave(by_user=True)

    do_q = do_exit = do_quit

    def do_EOF(self, arg: str) -> bool:
        """EOF

        Quit, when the input ends.
        """
        self.message("")
        return self._leave(by_user=sys.stdin.isatty())

    def _leave(self, *, by_user: bool) -> bool:
        self._quit_by_user = by_user
        self.clear_all_breaks()
        self.set_continue()
        return True
