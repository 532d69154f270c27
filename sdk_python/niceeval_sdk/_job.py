"""Runs the author's functions away from the transport's thread, so that they cannot stall it."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any


class Job:
    """One call of an adapter's function: on the adapter's loop if it is async, else on its own thread."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.cancelled = threading.Event()
        self.outcome: Future[tuple[Any, BaseException | None]] = Future()
        self.outcome.set_running_or_notify_cancel()  # a waiter that gives up must not cancel it
        self._loop = loop
        self._task: asyncio.Task[None] | None = None

    def start(self, function: Callable[..., Any], *args: Any) -> None:
        if inspect.iscoroutinefunction(function):
            self._loop.call_soon_threadsafe(self._begin, lambda: function(*args))
        else:
            # A daemon, and no pool: a call that never returns holds up neither others nor the exit.
            threading.Thread(target=self._call, args=(function, args), daemon=True).start()

    async def run(self, function: Callable[..., Any], *args: Any) -> tuple[Any, BaseException | None]:
        self.start(function, *args)
        return await asyncio.wrap_future(self.outcome)

    def cancel(self) -> None:
        """Cancels the call, only once, so that its `finally` blocks can finish."""
        if not self.cancelled.is_set() and not self.outcome.done():
            self.cancelled.set()
            self._loop.call_soon_threadsafe(self._interrupt)

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        try:
            result = function(*args)
        except BaseException as error:
            self.outcome.set_result((None, error))
            return
        if inspect.isawaitable(result):
            self._loop.call_soon_threadsafe(self._begin, lambda: result)
        else:
            self.outcome.set_result((result, None))

    def _begin(self, make: Callable[[], Awaitable[Any]]) -> None:
        if self.cancelled.is_set():
            self.outcome.set_result((None, asyncio.CancelledError()))
        else:
            self._task = self._loop.create_task(self._await(make))

    def _interrupt(self) -> None:
        # A step later, so that a task made just now has entered its `try`.
        if self._task:
            self._loop.call_soon(self._task.cancel)

    async def _await(self, make: Callable[[], Awaitable[Any]]) -> None:
        try:
            outcome: tuple[Any, BaseException | None] = (await make(), None)
        except BaseException as error:  # even sys.exit() ends only this attempt
            outcome = (None, error)
        self._task = None
        self.outcome.set_result(outcome)
