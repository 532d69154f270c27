"""Names the line of an eval that blocks the event loop, and breaks in once the eval's time is up."""

from __future__ import annotations

import asyncio
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise, takewhile
from pathlib import Path
from types import FrameType

from niceeval.model.callers import in_suite, suite_frames
from niceeval.runner.deadline import interrupted
from niceeval.runner.notifier import Notifier
from niceeval.runner.signals import handling
from niceeval.runner.unawaited import running_eval

BEAT_SECONDS = 0.25
BLOCKED_BEATS = 6
# Nothing else uses it, and it is harmless where nobody handles it.
NUDGE = signal.SIGURG

_OURS = f"{Path(__file__).parents[1]}/"


@contextmanager
def watch_for_blocking(
    loop: asyncio.AbstractEventLoop, notifier: Notifier, root: Path, stopping: Callable[[], bool]
) -> Iterator[None]:
    """Watches the loop of this thread from another. Only on the main thread can it break in.

    It counts missed beats, not seconds, so a process that was frozen as a whole blames no eval.
    """
    can_break_in = threading.current_thread() is threading.main_thread()
    main, done, answered = threading.get_ident(), threading.Event(), threading.Event()

    def break_in(_: int, frame: FrameType | None) -> None:
        # A handler runs inside the blocked code, and so in its attempt's context.
        if (own := running_eval.get()) and (frames := suite_frames(root, traceback.extract_stack(frame))):
            if stopping():
                own.recorder.stop(interrupted())
            if own.deadline.overdue:
                own.recorder.stop(own.deadline.timed_out(f"in the eval, blocked at {frames[-1][0]}"))

    def watch() -> None:
        missed = 0
        answered.set()
        while not done.wait(BEAT_SECONDS):
            missed = 0 if answered.is_set() else missed + 1
            answered.clear()
            loop.call_soon_threadsafe(answered.set)
            stack = traceback.extract_stack(sys._current_frames()[main]) if missed >= BLOCKED_BEATS else None
            if stack and not _in_debugger(stack) and (frames := suite_frames(root, stack)):
                if missed == BLOCKED_BEATS and not _in_our_import(root, stack):
                    tell(frames[0][0], _advice(frames[-1], stack[-1]))
                if can_break_in:
                    signal.pthread_kill(main, NUDGE)

    def tell(place: str, advice: str) -> None:
        text = f"{place} blocked the event loop for over a second, which holds up every attempt. {advice}"
        notifier.note(text)
        loop.call_soon_threadsafe(notifier.warn, text)

    thread = threading.Thread(target=watch, name="niceeval-blocked-loop", daemon=True)
    with handling([NUDGE] if can_break_in else [], break_in):
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def _advice(own: tuple[str, str], innermost: traceback.FrameSummary) -> str:
    """What to do about the suite's innermost line, which has its place and its source in `own`."""
    source = own[1]
    if re.search(r"\b(await|async)\b", source):
        where = f"{Path(innermost.filename).name}:{innermost.lineno}, in {innermost.name}"
        return f"Something inside `{source}` does not yield ({where}). Move that work to asyncio.to_thread."
    return f"`{source}` does not yield. Use an async form of it, or run it with asyncio.to_thread."


def _in_debugger(stack: traceback.StackSummary) -> bool:
    return any(Path(frame.filename).name in ("pdb.py", "bdb.py") for frame in stack)


def _in_our_import(root: Path, stack: traceback.StackSummary) -> bool:
    """Whether niceeval is importing a library at its first use, which no eval's author can help."""
    files = (frame.filename for frame in reversed(stack))
    below_the_eval = takewhile(lambda file: not in_suite(root, file), files)
    return any(
        inner.startswith("<frozen importlib") and outer.startswith(_OURS)
        for inner, outer in pairwise(below_the_eval)
    )
