"""Lines and Ctrl-C from the person.

Line editing and signals both need the main thread, so the conversation runs on another.
"""

import asyncio
import contextlib
import queue
import signal
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from niceeval.model.text import printable, repair

INTERRUPTED = 130


class Interrupted(Exception):
    """Ctrl-C at a prompt."""


class Keyboard:
    def __init__(self) -> None:
        self.is_terminal = sys.stdin.isatty()
        self.on_interrupt: Callable[[], object] | None = None
        """What the next Ctrl-C does in place of leaving."""
        self._prompts: queue.SimpleQueue[tuple[str, Future[str]] | None] = queue.SimpleQueue()
        self._reading = False

    async def read(self, prompt: str) -> str:
        """Raises EOFError or Interrupted."""
        line: Future[str] = Future()
        self._prompts.put((prompt, line))
        return await asyncio.wrap_future(line)

    def run(self, conversation: Coroutine[Any, Any, int]) -> int:
        """Serves the conversation until it gives an exit code."""
        if self.is_terminal:
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401 - gives input() its editing and history
        with contextlib.closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
            task = loop.create_task(conversation)

            def stop(number: int) -> None:
                action, self.on_interrupt = self.on_interrupt, None
                if action and number == signal.SIGINT and self.is_terminal:
                    action()
                else:
                    task.cancel()

            def on_signal(number: int, _: object) -> None:
                reading, self._reading = self._reading, False
                if not (task.done() or (reading and number == signal.SIGINT)):
                    loop.call_soon_threadsafe(stop, number)
                if reading:
                    raise Interrupted

            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, on_signal)
            done = thread.submit(loop.run_until_complete, task)
            done.add_done_callback(lambda _: self._prompts.put(None))
            while asked := self._next_prompt():
                self._answer(*asked)
            return INTERRUPTED if task.cancelled() else done.result()

    def _next_prompt(self) -> tuple[str, Future[str]] | None:
        """Wakes often, since signal handlers wait for this thread and a signal does not always wake it."""
        while True:
            with contextlib.suppress(queue.Empty):
                return self._prompts.get(timeout=0.2)

    def _answer(self, prompt: str, line: Future[str]) -> None:
        if not line.set_running_or_notify_cancel():
            return
        try:
            self._reading = True
            text = repair(input(prompt)).removeprefix("\ufeff")
            self._reading = False
            if not self.is_terminal:
                print(printable(text), flush=True)  # as a terminal would
        except Exception as error:
            self._reading = False
            line.set_exception(error)
        else:
            line.set_result(text)
