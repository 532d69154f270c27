"""Runs pdb inside an eval: at `breakpoint()`, and with `--pdb` at an attempt's first miss."""

from __future__ import annotations

import ast
import asyncio
import linecache
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from traceback import walk_stack
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from niceeval.context import Recorder, StopEval
from niceeval.model import AttemptError
from niceeval.model.callers import in_suite
from niceeval.runner.deadline import interrupted
from niceeval.runner.unawaited import running_eval

if TYPE_CHECKING:
    from niceeval.runner.pdb_session import Session


@dataclass(slots=True)
class Debugger:
    """What a debugging session needs of its run."""

    hold_console: Callable[[], AbstractContextManager[object]]
    """Keeps the run from printing for the length of a block."""
    mask: Callable[[str], str]
    at_misses: bool
    strict: bool
    _loop: asyncio.AbstractEventLoop = field(init=False)
    _stop_run: Callable[[], None] = field(init=False)

    @contextmanager
    def installed(self, loop: asyncio.AbstractEventLoop, stop_run: Callable[[], None]) -> Iterator[None]:
        """Takes over `breakpoint()`, unless another debugger has, or stdin is not the process's own."""
        self._loop, self._stop_run = loop, stop_run
        before, token = sys.breakpointhook, _debugger.set(self)
        if before is sys.__breakpointhook__ and sys.stdin is sys.__stdin__:
            sys.breakpointhook = self._breakpoint
        try:
            yield
        finally:
            sys.breakpointhook = before
            if self.at_misses:
                sys.settrace(None)
            _debugger.reset(token)

    def open_at(self, traceback: TracebackType, why: str) -> bool:
        """Lets the user look at the frames of a traceback. Returns whether they quit, which stops the run."""
        quits: list[bool] = []
        session = self._session(quits.append)
        session.reset()
        with self._paused():
            print(f"\n{self.mask(why)}\nc goes on, and q stops the run.", flush=True)
        session.interaction(None, traceback)
        sys.settrace(_trace)  # Leaving pdb removed it, and other attempts may be in flight.
        return any(quits)

    def _breakpoint(self, *arguments: Any, **options: Any) -> None:
        if os.environ.get("PYTHONBREAKPOINT", "") not in ("", "pdb.set_trace"):
            sys.__breakpointhook__(*arguments, **options)
            return
        running = running_eval.get()

        def leave(has_user: bool) -> None:
            nobody = AttemptError("eval", "breakpoint() found no input. Run it in a terminal, or remove it.")
            if running:
                running.recorder.stop(interrupted() if has_user else nobody)

        self._session(leave).set_trace(sys._getframe(1))

    def _session(self, leave: Callable[[bool], None]) -> Session:
        from niceeval.runner.pdb_session import Session

        def on_quit(has_user: bool) -> None:
            if has_user:
                self._stop_run()
            leave(has_user)

        # Until the progress display is gone, it stands in for stdout.
        with self._paused():
            return Session(self._paused, on_quit)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Stops the loop's clock, so that no timeout of any attempt runs out at the prompt."""
        stopped_at = self._loop.time()
        vars(self._loop)["time"] = lambda: stopped_at
        try:
            with self.hold_console():
                yield
        finally:
            behind = time.monotonic() - stopped_at
            vars(self._loop)["time"] = lambda: time.monotonic() - behind


_debugger: ContextVar[Debugger | None] = ContextVar("debugger", default=None)


def stopping_at_miss(
    function: Callable[[], Awaitable[object]], recorder: Recorder
) -> Callable[[], Awaitable[object]]:
    """Under `--pdb`, wraps an eval's function so that its first miss opens the debugger."""
    debugger = _debugger.get()
    return _MissFinder(debugger, recorder, function).run if debugger and debugger.at_misses else function


_finder: ContextVar[_MissFinder | None] = ContextVar("miss_finder", default=None)


class _MissFinder:
    """Follows an eval line by line. A miss counts once its statement has ended, as `.soft()` may follow."""

    def __init__(self, debugger: Debugger, recorder: Recorder, function: Callable[[], Awaitable[object]]):
        self._debugger, self._recorder, self._function = debugger, recorder, function
        self._found = False
        self._places: dict[str | None, tuple[FrameType, int]] = {}
        """The frame that last ran each `file:line`, and the line's number."""

    async def run(self) -> object:
        _finder.set(self)
        sys.settrace(_trace)
        try:
            result = await self._function()
        except (Exception, StopEval) as error:
            cause = self._recorder.fatal_error if isinstance(error, StopEval) else error
            self._stop_if_missed(None)
            if cause and not self._found and getattr(cause, "kind", "") != "interrupted":
                notes = getattr(cause, "__notes__", ())
                self._open(self._in_suite(error.__traceback__), [f"{type(cause).__name__}: {cause}", *notes])
            raise
        self._stop_if_missed(None)
        if not self._found and (judging := [task for task in self._recorder.judging if not task.done()]):
            running = running_eval.get()
            assert running
            with running.deadline.paused():
                await asyncio.wait(judging)
        self._stop_if_missed(None)
        return result

    def on_line(self, frame: FrameType, event: str) -> None:
        if event == "line":
            self._stop_if_missed(frame)
            place = f"{in_suite(self._recorder.root, frame.f_code.co_filename)}:{frame.f_lineno}"
            self._places[place] = frame, frame.f_lineno

    def follows(self, frame: FrameType) -> bool:
        code = frame.f_code
        # A lambda or a comprehension shares its line with the function that holds it.
        is_function = not code.co_name.startswith("<")
        return not self._found and is_function and bool(in_suite(self._recorder.root, code.co_filename))

    def _stop_if_missed(self, now: FrameType | None) -> None:
        for missed in () if self._found else self._recorder.assertions:
            if missed.fails_attempt(self._debugger.strict) and missed.location in self._places:
                frame, line = self._places[missed.location]
                if now and _is_within_statement(now, frame, line):
                    return
                title = f"{missed.location}: {missed.label or missed.call or missed.name} failed"
                found = {"": missed.detail, "expected: ": missed.expected, "actual:   ": missed.actual}
                lines = [title, *(label + text for label, text in found.items() if text)]
                if self._open(_traceback_to(frame, line, self._recorder.root), lines) and now:
                    self._recorder.stop()
                return

    def _open(self, traceback: TracebackType | None, lines: list[str]) -> bool:
        """Returns whether the user quit. The miss is then still stored as the attempt's outcome."""
        self._found = True
        has_quit = bool(traceback and self._debugger.open_at(traceback, "\n".join(lines)))
        if running := running_eval.get():
            running.deadline.spared = has_quit
        return has_quit

    def _in_suite(self, traceback: TracebackType | None) -> TracebackType | None:
        """The traceback with only the suite's frames."""
        if traceback is None:
            return None
        rest, frame = self._in_suite(traceback.tb_next), traceback.tb_frame
        if not in_suite(self._recorder.root, frame.f_code.co_filename):
            return rest
        return TracebackType(rest, frame, traceback.tb_lasti, traceback.tb_lineno)


def _trace(frame: FrameType, event: str, _: object) -> Any:
    finder = _finder.get()
    if not (finder and finder.follows(frame)):
        return None
    finder.on_line(frame, event)
    return _trace


def _is_within_statement(now: FrameType, frame: FrameType, line: int) -> bool:
    """Whether `frame` still runs the simple statement of this line, as `now` begins a line."""
    if not any(each is frame for each, _ in walk_stack(now)):
        return False
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))):
            if isinstance(node, ast.stmt) and not hasattr(node, "body"):
                lines = set(range(node.lineno, (node.end_lineno or node.lineno) + 1))
                if line in lines:
                    return frame.f_lineno in lines and (now is not frame or len(lines) > 1)
    return False


def _traceback_to(frame: FrameType, line: int, root: Path) -> TracebackType:
    """A traceback of the suite's frames, which ends at this line."""
    traceback = TracebackType(None, frame, -1, line)
    while (caller := frame.f_back) and in_suite(root, caller.f_code.co_filename):
        frame, traceback = caller, TracebackType(traceback, caller, caller.f_lasti, caller.f_lineno)
    return traceback
