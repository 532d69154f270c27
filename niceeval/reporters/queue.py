"""Gives each reporter a thread and a queue, so that none holds up an attempt or another reporter."""

from __future__ import annotations

import asyncio
import copy
import inspect
import threading
import time
from collections import deque
from collections.abc import Awaitable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, cast

from niceeval.model import AttemptResult, ExperimentInfo, RunInfo
from niceeval.reporters.files import Json, JUnit
from niceeval.results import Summary
from niceeval.results.reporter import Reporter
from niceeval.results.summary import summarize

PATIENCE_SECONDS = 120
# Waking for each attempt would take the interpreter from the run thousands of times a second.
BATCH_SECONDS = 0.05
HOLD_SECONDS = 10


class Mailbox:
    """Calls one object's methods in order, on a thread of its own."""

    def __init__(self, receiver: object, name: str) -> None:
        self.failure: str | None = None
        self._receiver = receiver
        self._name = name
        self._calls: deque[tuple[str, tuple[Any, ...]]] = deque()
        self.closing = threading.Event()
        self._last_progress = 0.0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._work, name=f"reporter-{name}", daemon=True)
        self._thread.start()

    def post(self, method: str, *arguments: Any) -> None:
        self._calls.append((method, arguments))

    def close(self, patience: float | None = PATIENCE_SECONDS) -> None:
        """Waits for the calls still queued, for as long as the receiver makes progress."""
        self.closing.set()
        self._last_progress, waited_from = time.monotonic(), None
        while self._thread.is_alive() and waited_from != self._last_progress:
            waited_from = self._last_progress
            self._thread.join(patience and waited_from + patience - time.monotonic())
        if self._thread.is_alive():
            self.failure = f"The reporter {self._name} did not answer for {patience:g} s, and was left."

    def _work(self) -> None:
        closing = False
        while not closing:
            closing = self.closing.wait(BATCH_SECONDS)
            while self._calls:
                method, arguments = self._calls.popleft()
                try:
                    self._call(method, arguments)
                except BaseException as error:
                    cause = f"{type(error).__name__}: {error}"
                    self.failure = self.failure or f"The reporter {self._name} failed in {method}: {cause}"
                self._last_progress = time.monotonic()
        if self._loop:
            self._loop.close()

    def _call(self, method: str, arguments: tuple[Any, ...]) -> None:
        if inspect.isawaitable(returned := getattr(self._receiver, method)(*arguments)):
            self._loop = self._loop or asyncio.new_event_loop()
            self._loop.run_until_complete(returned)


class _UserReporter:
    """Shows a user's reporter copies, and only of the evals that it is for."""

    def __init__(self, reporter: object, evals: Collection[str] | None) -> None:
        self._reporter = reporter
        self._evals = evals

    def on_run_start(self, info: RunInfo) -> Awaitable[None] | None:
        if self._evals is not None:
            info = info.model_copy(update={"plan": self._own_plan(info)})
        return self._tell("on_run_start", info)

    def on_attempt_complete(self, result: AttemptResult) -> Awaitable[None] | None:
        mine = self._evals is None or result.id in self._evals
        return self._tell("on_attempt_complete", result) if mine else None

    def on_run_complete(self, summary: Summary, info: RunInfo) -> Awaitable[None] | None:
        if self._evals is not None:
            summary = summarize(info.model_copy(update={"plan": self._own_plan(info)}), summary.results)
        return self._tell("on_run_complete", summary)

    def _own_plan(self, info: RunInfo) -> list[ExperimentInfo]:
        """The plan with only this reporter's evals."""
        mine = self._evals or ()
        own = ([name for name in each.evals if name in mine] for each in info.plan)
        return [
            each.model_copy(update={"evals": ids}) for each, ids in zip(info.plan, own, strict=True) if ids
        ]

    def _tell(self, method: str, news: object) -> Awaitable[None] | None:
        callback = getattr(self._reporter, method, None)
        if not callback or getattr(callback, "__func__", None) is getattr(Reporter, method):
            return None
        # A copy of a large run is costly, and these two change nothing.
        shown = news if type(self._reporter) in (Json, JUnit) else copy.deepcopy(news)
        return cast(Awaitable[None] | None, callback(shown))


class Broadcast:
    """Passes a run's news to the console and to the user's reporters, each with its evals or None for all."""

    def __init__(self, console: object, reporters: Sequence[tuple[object, Collection[str] | None]]) -> None:
        self._console = Mailbox(console, "console")
        self._reporters = [
            Mailbox(_UserReporter(each, evals), type(each).__name__) for each, evals in reporters
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ends the threads, also of a run that never began."""
        for mailbox in (self._console, *self._reporters):
            mailbox.closing.set()

    def run_started(self, info: RunInfo, earlier: list[AttemptResult]) -> None:
        self._console.post("on_run_start", info, earlier)
        for reporter in self._reporters:
            reporter.post("on_run_start", info)

    def attempt_started(self, key: tuple[str, str, int]) -> None:
        self._console.post("on_attempt_start", key)

    def attempt_stopped(self, key: tuple[str, str, int]) -> None:
        self._console.post("on_attempt_stop", key)

    def attempt_completed(self, result: AttemptResult) -> None:
        for mailbox in (self._console, *self._reporters):
            mailbox.post("on_attempt_complete", result)

    def note(self, text: str) -> None:
        self._console.post("on_note", text)

    @contextmanager
    def holding_console(self) -> Iterator[None]:
        """Gives the terminal to the caller for a block. The console prints what is due first."""
        held, released = threading.Event(), threading.Event()
        self._console.post("on_hold", held, released)
        try:
            held.wait(HOLD_SECONDS)
            yield
        finally:
            released.set()

    def finish(self, summary: Summary, info: RunInfo) -> list[str]:
        """Tells of the run's end, waits for the reporters, and returns what went wrong with them."""
        for reporter in self._reporters:
            reporter.post("on_run_complete", summary, info)
        self._console.post("on_run_complete", summary)
        # A pager may hold the console for as long as its reader likes.
        self._console.close(None)
        for reporter in self._reporters:
            reporter.close()
        return [mailbox.failure for mailbox in (self._console, *self._reporters) if mailbox.failure]
