"""A limit on concurrency that gives way to a rate limit."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Throttle:
    """Lets at most `ceiling` callers in at once.

    After `slow_down`, nobody starts until the delay is over, and then only one at a time. Each success
    lets one more in, up to half as many as met the limit. From there it takes a round of successes for each.
    """

    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self._limit = float(ceiling)
        self._safe = float(ceiling)
        self._inside = 0
        self._waiting: list[tuple[bool, int, asyncio.Future[None]]] = []
        self._tickets = itertools.count()
        self._pause: asyncio.TimerHandle | None = None
        self._limited_since: float | None = None
        self._opened = False
        self.successes = 0

    @property
    def limited_for(self) -> float:
        """Seconds since the first rate limit that no success has followed, or 0."""
        return 0 if self._limited_since is None else time.monotonic() - self._limited_since

    @property
    def paused(self) -> bool:
        """Whether a delay is being waited out."""
        return self._pause is not None

    @asynccontextmanager
    async def slot(self, *, again: bool = False) -> AsyncIterator[None]:
        """Waits for a turn. Those who try `again` go before those who have not yet tried."""
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (not again, next(self._tickets), turn))
        self._admit()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._inside -= 1
                self._admit()

    def slow_down(self, delay: float) -> None:
        """Records a rate limit that clears in `delay` seconds. Call it before leaving the slot."""
        loop = asyncio.get_running_loop()
        if not self._pause:
            self._safe = self._inside / 2
        self._limit = 1
        if self._limited_since is None:
            self._limited_since = time.monotonic()
        if self._pause and self._pause.when() >= loop.time() + delay:
            return
        if self._pause:
            self._pause.cancel()
        self._pause = loop.call_later(delay, self._resume)

    def succeeded(self) -> None:
        """Records a request that the rate limit let through."""
        self.successes += 1
        self._limited_since = None
        if not self._pause:
            step = 1 if self._limit < self._safe else 1 / int(self._limit)
            self._limit = min(self._limit + step, self._ceiling)

    def open(self) -> None:
        """Lets everybody through from now on, so that they can see that the work was interrupted."""
        self._opened = True
        self._admit()

    def _resume(self) -> None:
        self._pause = None
        self._admit()

    def _admit(self) -> None:
        while self._waiting and (self._opened or (not self._pause and self._inside < int(self._limit))):
            turn = heapq.heappop(self._waiting)[2]
            if not turn.cancelled():
                self._inside += 1
                turn.set_result(None)
