"""A worker on each node of the cluster, for as long as nodes come and go."""

from __future__ import annotations

import asyncio
import itertools
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from niceeval.cluster.link import Link
from niceeval.runner.notifier import Notifier

SILENCE_SECONDS = 60
START_SECONDS = 180
LEAVE_SECONDS = 15
MAX_RESTARTS = 3


class Lost(Exception):
    """A worker is gone, and nothing is known of what it was doing."""


class RemoteWorker:
    def __init__(self, node: str, name: str, cpus: float, send: Callable[[bytes], None]) -> None:
        self.node = node
        self.name = name
        self.cpus = cpus
        self.lost: str | None = None
        self.patience = START_SECONDS
        """For how many more seconds it may be silent."""
        self._send = send
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}

    def call(self, method: str, *arguments: object) -> asyncio.Future[Any]:
        """Sends it at once, so calls arrive in the order made. It raises what the worker did, or Lost."""
        number = next(self._numbers)
        future = self._calls[number] = asyncio.get_running_loop().create_future()
        if self.lost:
            self.answer(number, Lost(self.lost))
        else:
            self._send(pickle.dumps((number, method, *arguments)))
        return future

    def answer(self, number: int, value: object) -> None:
        future = self._calls.pop(number)
        if future.cancelled():
            return
        if isinstance(value, Exception):
            future.set_exception(value)
        else:
            future.set_result(value)

    def lose(self, why: str) -> None:
        self.lost = why
        for number in list(self._calls):
            self.answer(number, Lost(why))


class Pool:
    def __init__(self, address: str, notifier: Notifier, on_change: Callable[[], None]) -> None:
        self.workers: dict[int, RemoteWorker] = {}
        """Those that are not known to be lost."""
        self.started = False
        """Whether the cluster has said which nodes it has."""
        self.failure: str | None = None
        self.last_loss = ""
        self._address = address
        self._notifier = notifier
        self._on_change = on_change
        self._hired: Counter[str] = Counter()
        self._nodes: list[tuple[str, str, float]] = []
        self._closed = False
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            self._gateway = subprocess.Popen(
                [sys.executable, "-P", "-m", "niceeval.cluster.gateway", address],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        soon = asyncio.get_running_loop().call_soon_threadsafe
        self._link = Link(ours)
        self._link.listen(
            lambda *news: soon(self._hear, *news),
            partial(soon, self._hear, "failed", "the connection to it ended"),
        )
        self._watch = asyncio.create_task(self._watch_silence())

    async def close(self) -> None:
        self._closed = True
        self._watch.cancel()
        self._link.send("leave")
        try:
            await asyncio.to_thread(self._gateway.wait, LEAVE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self._gateway.pid, signal.SIGKILL)

    def _hear(self, news: str, *arguments: Any) -> None:
        if self._closed or self.failure:
            return
        if news == "heard":
            self._take(*arguments)
            return
        handlers: dict[str, Callable[..., None]] = {
            "nodes": self._staff,
            "lost": self._lose,
            "failed": self._fail,
        }
        handlers[news](*arguments)
        self._on_change()

    def _staff(self, nodes: list[tuple[str, str, float]]) -> None:
        self.started, self._nodes = True, nodes
        staffed = {worker.node for worker in self.workers.values()}
        for node, name, cpus in nodes:
            if node not in staffed and self._hired[node] <= MAX_RESTARTS:
                self._hired[node] += 1
                number = self._hired.total()
                self._link.send("hire", number, node)
                self.workers[number] = RemoteWorker(
                    node, name, cpus, partial(self._link.send, "send", number)
                )

    def _take(self, number: int, messages: list[bytes]) -> None:
        if worker := self.workers.get(number):
            worker.patience = SILENCE_SECONDS
            for kind, *content in map(pickle.loads, messages):
                if kind == "answer":
                    worker.answer(*content)
                elif kind in ("warn", "note", "progress"):
                    getattr(self._notifier, kind)(*content)

    def _lose(self, number: int, why: str) -> None:
        if worker := self.workers.pop(number, None):
            self._link.send("dismiss", number)
            self.last_loss = f"the worker on {worker.name} was lost: {why}"
            worker.lose(self.last_loss)
            self._notifier.warn(f"The worker on {worker.name} was lost: {why}.")
            self._staff(self._nodes)

    def _fail(self, why: str) -> None:
        if self._address == "local":
            self.failure = f"the Ray cluster on this machine failed: {why}"
        elif self.started:
            self.failure = f"the Ray cluster at {self._address} was lost: {why}"
        else:
            self.failure = f"no Ray cluster could be joined at {self._address} ({why}). Check RAY_ADDRESS."
        while self.workers:
            self.workers.popitem()[1].lose(self.failure)

    async def _watch_silence(self) -> None:
        """Counts its own ticks, not the clock's, so that a runner that was suspended blames nobody."""
        for waited in itertools.count(1):
            await asyncio.sleep(1)
            if waited == START_SECONDS and not self.started:
                self._hear("failed", f"it did not answer within {START_SECONDS} s")
            for number, worker in list(self.workers.items()):
                worker.patience -= 1
                if worker.patience < 0:
                    self._hear("lost", number, "it stopped answering")
