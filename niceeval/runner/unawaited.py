"""Catches an eval's code that never ran, or that failed where nobody was looking."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from niceeval.context import Recorder
from niceeval.model import AttemptError
from niceeval.model.callers import in_suite
from niceeval.runner.deadline import Deadline
from niceeval.runner.pending_checks import WRAPPERS, is_authors, may_check


@dataclass(slots=True)
class RunningEval:
    """The unawaited coroutines and background tasks of one running eval."""

    recorder: Recorder
    deadline: Deadline
    forgotten: AttemptError | None = None
    """The error for the first coroutine that was dropped without being awaited."""
    abandoned: AttemptError | None = None
    """The error for the first task that was left pending, and that might still have checked something."""
    tasks: list[asyncio.Task[Any]] = field(default_factory=list)
    callbacks: list[tuple[Callable[..., Any], Callable[[], bool]]] = field(default_factory=list)
    """What it gave to a timer or an executor, each with a test of whether it is still to finish."""

    def note_pending(self) -> None:
        """Looks at the tasks that are still pending as the eval returns. One that it cancelled is fine."""
        tasks = [task.get_coro() for task in self.tasks if not task.done() and not task.cancelling()]
        callbacks, self.callbacks = [call for call, is_pending in self.callbacks if is_pending()], []
        for work in (*tasks, *callbacks):
            if code := may_check(work, self.recorder.root):
                file = in_suite(self.recorder.root, code.co_filename) or Path(code.co_filename).name
                place = f"{file}:{code.co_firstlineno}"
                message = (
                    f"{place}: the eval returned while a task was still running {code.co_name}(), whose "
                    "checks may not have run. Await the task or its gather(), or cancel it."
                )
                self.abandoned = AttemptError("eval", message)
                return

    def task_errors(self) -> list[BaseException]:
        """What its tasks raised that nothing has taken from them."""
        failed = (task for task in self.tasks if task.done() and getattr(task, "_log_traceback", False))
        return [error for task in failed if (error := task.exception())]


running_eval: ContextVar[RunningEval | None] = ContextVar("running_eval", default=None)


@contextmanager
def watch_for_unawaited(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Tells each running eval of its dropped coroutines and of the tasks that it starts."""
    show_as_usual = warnings.showwarning
    # Python blames the frame that dropped the coroutine, which is ours if a variable held it to the end.
    ours = str(Path(__file__).with_name("evaluate.py"))

    def show(message: Warning | str, category: type[Warning], filename: str, lineno: int, *rest: Any) -> None:
        running = running_eval.get()
        if running and str(message).endswith("was never awaited"):
            file = in_suite(running.recorder.root, filename)
            if file or filename == ours:
                text = f"{f'{file}:{lineno}: ' if file else ''}{message}. Put `await` before it."
                running.forgotten = running.forgotten or AttemptError("eval", text)
                return
        show_as_usual(message, category, filename, lineno, *rest)

    def make_task(_: object, coroutine: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        running, code = running_eval.get(), getattr(coroutine, "cr_code", None)
        if running and code:
            root = running.recorder.root
            if is_authors(code, root) or (code in WRAPPERS and may_check(coroutine, root)):
                running.tasks.append(task)
        return task

    _watch_callbacks(loop)
    loop.set_task_factory(make_task)  # type: ignore[arg-type]
    with warnings.catch_warnings():
        warnings.filterwarnings("always", "coroutine .* was never awaited", RuntimeWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _watch_callbacks(loop: asyncio.AbstractEventLoop) -> None:
    """Tells each running eval of its timers and its work in executors. asyncio has no hook for these."""
    if "call_at" in vars(loop):
        return
    # The class's own, since a watch uses one loop for many runs.
    call_at, run_in_executor = partial(type(loop).call_at, loop), partial(type(loop).run_in_executor, loop)

    def timer(when: float, callback: Callable[..., Any], *args: Any, **options: Any) -> asyncio.TimerHandle:
        handle = call_at(when, callback, *args, **options)
        is_sleep = bool(args) and isinstance(args[0], asyncio.Future)
        is_timeout = isinstance(getattr(callback, "__self__", None), asyncio.Timeout)
        if (running := running_eval.get()) and not (is_sleep or is_timeout):
            call = partial(callback, *args)
            running.callbacks.append((call, lambda: not handle.cancelled() and when > loop.time()))
        return handle

    def submit(executor: Any, function: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:
        future = run_in_executor(executor, function, *args)
        # That of `to_thread` is watched as a task, which may be in the middle of its cancellation.
        is_to_thread = isinstance(getattr(getattr(function, "func", None), "__self__", None), Context)
        if (running := running_eval.get()) and not is_to_thread:
            running.callbacks.append((partial(function, *args), lambda: not future.done()))
        return future

    vars(loop).update(call_at=timer, run_in_executor=submit)
