"""Names the line of an eval that blocks the event loop, and breaks in once the eval's time is up."""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from niceeval.model.callers import suite_frames
from niceeval.runner.deadline import interrupted
from niceeval.runner.executor import Voice
from niceeval.runner.unawaited import watching

BEAT_SECONDS = 0.25
STALL_BEATS = 6
# Nothing else uses it, and it is harmless where nobody handles it.
NUDGE = signal.SIGURG


@contextmanager
def watch_stalls(
    loop: asyncio.AbstractEventLoop, voice: Voice, root: Path, stopping: Callable[[], bool]
) -> Iterator[None]:
    """It counts missed beats, not seconds, so a process that was frozen as a whole blames no eval."""
    main, done, answered = threading.get_ident(), threading.Event(), threading.Event()

    def break_in(_: int, frame: FrameType | None) -> None:
        # A handler runs inside the blocked code, and so in its attempt's context.
        if (own := watching.get()) and (frames := suite_frames(root, traceback.extract_stack(frame))):
            if stopping():
                own.recorder.stop(interrupted())
            if own.guard.overdue:
                own.recorder.stop(own.guard.timed_out(f"in the eval, blocked at {frames[-1][0]}"))

    def watch() -> None:
        missed = 0
        answered.set()
        while not done.wait(BEAT_SECONDS):
            missed = 0 if answered.is_set() else missed + 1
            answered.clear()
            loop.call_soon_threadsafe(answered.set)
            stack = traceback.extract_stack(sys._current_frames()[main]) if missed >= STALL_BEATS else None
            if stack and (frames := suite_frames(root, stack)):
                if missed == STALL_BEATS:
                    tell(frames[0][0], frames[-1][1])
                signal.pthread_kill(main, NUDGE)

    def tell(place: str, source: str) -> None:
        text = (
            f"{place} blocked the event loop for over a second, which holds up every attempt. "
            f"Await the call `{source}`, or wrap it in asyncio.to_thread."
        )
        voice.note(text)
        loop.call_soon_threadsafe(voice.warn, text)

    signal.signal(NUDGE, break_in)
    thread = threading.Thread(target=watch, name="niceeval-stalls", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
