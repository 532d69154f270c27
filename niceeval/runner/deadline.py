"""Holds an attempt to its time, and lets it be stopped from outside."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from niceeval.model import AttemptError


def interrupted() -> AttemptError:
    return AttemptError("interrupted", "the run was interrupted")


class Deadline:
    """An attempt's clock. It runs and cancels only inside `step`, so cleanup is never cut short."""

    def __init__(self, seconds: float) -> None:
        self.used = 0.0
        """Seconds of work so far, with those of turns that have a timeout of their own."""
        self.spared = False
        """The attempt is ending by itself with a verdict, which `abort` must not replace."""
        self._exempt = 0.0
        self._own_clocks = 0
        self._seconds = seconds
        self._error: AttemptError | None = None
        self._timeout: asyncio.Timeout | None = None
        self._since: float | None = None
        self._pauses = 0
        self._loop: asyncio.AbstractEventLoop | None = None

    @asynccontextmanager
    async def step(self, doing: str) -> AsyncIterator[None]:
        """Runs the clock for a block. Raises AttemptError once time is up or `abort` is called."""
        if self._error:
            raise self._error
        self._loop, timeout = asyncio.get_running_loop(), asyncio.timeout(None)
        try:
            async with timeout:
                self._timeout = timeout
                self._reschedule()
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise self._error or self.timed_out(doing) from None
        finally:
            self._timeout = None
            self._reschedule()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops the clock while the attempt queues."""
        self._pauses += 1
        self._reschedule()
        try:
            yield
        finally:
            self._pauses -= 1
            self._reschedule()

    @contextmanager
    def exempt(self) -> Iterator[None]:
        """Counts a block in `used` but not towards the timeout, since it has a clock of its own."""
        self._reschedule()
        self._own_clocks += 1
        self._reschedule()
        try:
            yield
        finally:
            self._reschedule()
            self._own_clocks -= 1
            self._reschedule()

    @property
    def overdue(self) -> bool:
        if self._since is None or self._own_clocks:
            return False
        return self.used - self._exempt + self._now() - self._since > self._seconds

    def timed_out(self, doing: str) -> AttemptError:
        return AttemptError("timeout", f"timed out after {self._seconds:g} s {doing}")

    def abort(self, error: AttemptError) -> None:
        """Ends the current step with this error, and every later one."""
        if not self.spared:
            self._error = self._error or error
            self._reschedule()

    def _now(self) -> float:
        """The loop's clock, which stands still in the debugger."""
        return self._loop.time() if self._loop else time.monotonic()

    def _reschedule(self) -> None:
        now = self._now()
        if self._since is not None:
            self.used += now - self._since
            self._exempt += now - self._since if self._own_clocks else 0
        self._since = now if self._timeout and not self._pauses else None
        if self._timeout and not self._timeout.expired():
            left = self._seconds - self.used + self._exempt
            deadline = None if self._pauses or self._own_clocks else now + left
            self._timeout.reschedule(now if self._error else deadline)
