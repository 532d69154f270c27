"""`niceeval.run` and `niceeval.run_async`: a run inside another program."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import Literal, Unpack, overload

from niceeval.library.options import RunKeywords, RunOptions, check_options
from niceeval.library.runs import run_experiments
from niceeval.model import UsageError
from niceeval.project import Suite
from niceeval.results import Run
from niceeval.runner.signals import handling

Root = str | PathLike[str]
Selection = str | Sequence[str] | None

# The environment and the imported modules belong to the whole process, so runs take turns.
_turn = threading.Lock()
_inside_a_run: ContextVar[bool] = ContextVar("inside_a_run", default=False)


@overload
def run(
    root: Root = ".",
    experiments: Selection = None,
    evals: Selection = None,
    *,
    dry: Literal[False] = False,
    **options: Unpack[RunKeywords],
) -> Run: ...
@overload
def run(
    root: Root = ".",
    experiments: Selection = None,
    evals: Selection = None,
    *,
    dry: Literal[True],
    **options: Unpack[RunKeywords],
) -> None: ...
def run(
    root: Root = ".",
    experiments: Selection = None,
    evals: Selection = None,
    *,
    dry: bool = False,
    **options: Unpack[RunKeywords],
) -> Run | None:
    """Runs experiments as `niceeval exp` does, stores the run, and returns it as `open_results` would.

    Failed evals raise nothing: read `run.summary.exit_code`. Ctrl-C stores the attempts in flight and
    then raises KeyboardInterrupt. Runs in one process take turns, and each leaves it as it was.

    Args:
        root: The suite's folder, or a folder inside it.
        experiments: Ids or folders of experiments. All by default.
        evals: Starts of eval ids. All by default.
        dry: Prints what would run and why, runs nothing, and returns None.
        options: The other flags of `niceeval exp`, such as `runs=3`, `tags=["smoke"]` or `cached=True`.
            `resume` takes True, for the newest unfinished run, or a run's name.

    Raises:
        UsageError: An option or the suite is wrong, and nothing ran.
        OSError: The results folder or a report file cannot be written.
    """
    call = _Call(root, _options(experiments=experiments, evals=evals, dry=dry, **options))
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return call.wait_for_thread()
    return call.run()


@overload
async def run_async(
    root: Root = ".",
    experiments: Selection = None,
    evals: Selection = None,
    *,
    dry: Literal[False] = False,
    **options: Unpack[RunKeywords],
) -> Run: ...
@overload
async def run_async(
    root: Root = ".",
    experiments: Selection = None,
    evals: Selection = None,
    *,
    dry: Literal[True],
    **options: Unpack[RunKeywords],
) -> None: ...
async def run_async(
    root: Root = ".",
    experiments: Selection = None,
    evals: Selection = None,
    *,
    dry: bool = False,
    **options: Unpack[RunKeywords],
) -> Run | None:
    """Does what `run` does, with the same arguments, while the caller's event loop goes on.

    The evals run on a loop and a thread of their own. Cancelling the call interrupts the run, and
    raises CancelledError once the attempts in flight are stored.
    """
    call = _Call(root, _options(experiments=experiments, evals=evals, dry=dry, **options))
    done = asyncio.wrap_future(call.start_thread())
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        if call.interrupt():
            await asyncio.wait([done])
        raise


def _options(**given: object) -> RunOptions:
    for name in ("experiments", "evals", "tags", "tag"):
        # A list that was computed, such as yesterday's failures, must not turn into the whole suite.
        if given.get(name) in ([], ()):
            raise UsageError(f"{name} is empty, so there is nothing to run. For all of them, give None.")
    return check_options(**given)


class _Call:
    """One call of `run`, which any thread may interrupt."""

    def __init__(self, root: Root, options: RunOptions) -> None:
        if _inside_a_run.get():
            raise UsageError("A suite's own code cannot start a run, since runs in one process take turns.")
        if not Path(root).is_dir():
            raise UsageError(f"{root} is not a folder. Give the folder of a suite as root.")
        self._root, self._options = Path(root).absolute(), options
        self._started = self._interrupted = self._ctrl_c = False
        self._stop: Callable[[str], None] | None = None
        self._lock = threading.RLock()

    def run(self) -> Run | None:
        """Makes the run on this thread, which must have no running event loop."""
        with _turn:
            with self._lock:
                if self._interrupted:
                    return None
                self._started = True
            token = _inside_a_run.set(True)
            try:
                with Suite(self._root) as suite:
                    finished = run_experiments(suite, self._options, self._interrupts)
            finally:
                _inside_a_run.reset(token)
        if self._ctrl_c:
            raise KeyboardInterrupt
        if finished and finished.unwritten:
            raise OSError(f"{' '.join(finished.unwritten)} The run is stored in {finished.folder}.")
        return Run(finished.folder) if finished else None

    def start_thread(self) -> Future[Run | None]:
        def work() -> None:
            try:
                done.set_result(self.run())
            except BaseException as error:
                done.set_exception(error)

        done: Future[Run | None] = Future()
        done.set_running_or_notify_cancel()
        threading.Thread(target=work, name="niceeval-run").start()
        return done

    def wait_for_thread(self) -> Run | None:
        done = self.start_thread()
        try:
            # Wakes often, since a signal that another thread catches does not wake this one.
            while not wait([done], timeout=0.2).done:
                pass
        except BaseException:
            if self.interrupt():
                wait([done])
            raise
        return done.result()

    def interrupt(self) -> bool:
        """Stops the run, now or as soon as it begins. Returns whether there is a run to wait for."""
        with self._lock:
            if self._stop and not self._interrupted:
                self._stop("")
            self._interrupted = True
            return self._started

    @contextmanager
    def _interrupts(self, stop: Callable[[str], None]) -> Iterator[None]:
        def on_ctrl_c(*_: object) -> None:
            self._ctrl_c = True
            self.interrupt()

        on_main = threading.current_thread() is threading.main_thread()
        # A program that handles or ignores Ctrl-C itself goes on doing so.
        ours = on_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        with self._lock:
            self._stop = stop
            if self._interrupted:
                stop("")
        try:
            with handling([signal.SIGINT] if ours else [], on_ctrl_c):
                yield
        finally:
            with self._lock:
                self._stop = None
