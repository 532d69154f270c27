"""Names the line of an eval that blocks the event loop, and breaks in once the eval's time is up."""

from __future__ import annotations

import asyncio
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
            if stack and (frames := suite_frames(root, stack)):
                if missed == BLOCKED_BEATS and not _in_our_import(root, stack):
                    tell(frames[0][0], frames[-1][1])
                if can_break_in:
                    signal.pthread_kill(main, NUDGE)

    def tell(place: str, source: str) -> None:
        text = (
            f"{place} blocked the event loop for over a second, which holds up every attempt. "
            f"Await the call `{source}`, or wrap it in asyncio.to_thread."
        )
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


def _in_our_import(root: Path, stack: traceback.StackSummary) -> bool:
    """Whether niceeval is importing a library at its first use, which no eval's author can help."""
    files = (frame.filename for frame in reversed(stack))
    below_the_eval = takewhile(lambda file: not in_suite(root, file), files)
    return any(
        inner.startswith("<frozen importlib") and outer.startswith(_OURS)
        for inner, outer in pairwise(below_the_eval)
    )
