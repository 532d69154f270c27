"""Catches an eval's code that never ran, or that failed where nobody was looking."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from niceeval.context import Recorder
from niceeval.model import AttemptError
from niceeval.model.callers import in_suite
from niceeval.runner.deadline import Guard


@dataclass(slots=True)
class Strays:
    """Of one eval, while it is `watching`."""

    recorder: Recorder
    guard: Guard
    forgotten: AttemptError | None = None
    """For the first coroutine that was dropped without being awaited."""
    tasks: list[asyncio.Task[Any]] = field(default_factory=list)

    def unheard(self) -> list[BaseException]:
        """What its tasks raised that nothing has taken from them."""
        failed = (task for task in self.tasks if task.done() and getattr(task, "_log_traceback", False))
        return [error for task in failed if (error := task.exception())]


watching: ContextVar[Strays | None] = ContextVar("watching", default=None)


def look_for_strays(loop: asyncio.AbstractEventLoop) -> None:
    show_as_usual = warnings.showwarning
    # Python blames the frame that dropped the coroutine, which is ours if a variable held it to the end.
    ours = str(Path(__file__).with_name("evaluate.py"))

    def show(message: Warning | str, category: type[Warning], filename: str, lineno: int, *rest: Any) -> None:
        strays = watching.get()
        if strays and str(message).endswith("was never awaited"):
            file = in_suite(strays.recorder.root, filename)
            if file or filename == ours:
                text = f"{f'{file}:{lineno}: ' if file else ''}{message}. Put `await` before it."
                strays.forgotten = strays.forgotten or AttemptError("eval", text)
                return
        show_as_usual(message, category, filename, lineno, *rest)

    def make_task(_: object, coroutine: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        strays, code = watching.get(), getattr(coroutine, "cr_code", None)
        if strays and code and in_suite(strays.recorder.root, code.co_filename):
            strays.tasks.append(task)
        return task

    warnings.filterwarnings("always", "coroutine .* was never awaited", RuntimeWarning)
    warnings.showwarning = show  # type: ignore[assignment]
    loop.set_task_factory(make_task)  # type: ignore[arg-type]
