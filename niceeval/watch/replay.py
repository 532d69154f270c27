"""Grades a recording with edited assertions, and gives up unless that is as good as running the eval."""

from __future__ import annotations

import os
import sys
import traceback
from collections import Counter
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from niceeval.context import Recorder
from niceeval.model import AttemptError, AttemptResult
from niceeval.model.callers import in_suite
from niceeval.results import Run
from niceeval.runner.attempt import run_attempt
from niceeval.runner.replayed import ReplayedEnvironment
from niceeval.watch.code import Code

_REACHING_OUT = frozenset(
    {"open", "os.listdir", "os.scandir", "os.system", "subprocess.Popen", "sqlite3.connect"}
    | {"os.remove", "os.rename", "os.mkdir", "socket.connect", "socket.getaddrinfo", "socket.sendto"}
)


@dataclass(frozen=True, slots=True)
class Recording:
    """An attempt that ran live, with the code as it was then."""

    run: Run
    result: AttemptResult
    code: Code

    @property
    def is_whole(self) -> bool:
        """Whether all that the eval saw was stored as it was."""
        return self.result.error_kind in (None, "eval", "evidence") and not self.result.altered


async def replay(env: ReplayedEnvironment, recording: Recording, code: Code) -> AttemptResult | None:
    """The attempt's new result, or None if only a live attempt can tell."""
    _install_audit_hook()
    recorder = env.recorder
    _replaying.set((recorder, recording.result.inputs or ()))
    result = await run_attempt(env.job, env)
    if recorder.fatal_error and recorder.fatal_error.kind != "eval":
        return None
    if recorder.eval_error and recorder.eval_error.kind == "replay":
        return None
    sent, recorded = (
        Counter((turn.session, turn.text) for turn in turns)
        for turns in (recorder.transcript.evidence.turns, env.evidence.turns)
    )
    # A miss may end the eval early. What it sent until then must be how the recording begins.
    beginning = Counter((turn.session, turn.text) for turn in env.evidence.turns[: sent.total()])
    if sent != (recorded if result.outcome == "passed" else beginning):
        return None
    return None if _contradicts(result, code, recording) else result


def _contradicts(result: AttemptResult, code: Code, recording: Recording) -> bool:
    """Whether an unedited assertion finds something else now, and so rests on more than the recording."""
    then, now = _findings(recording.result, recording.code), _findings(result, code)
    if any(then[key] != now[key] for key in then.keys() & now.keys()):
        return True
    # Only a failed `assert` is stored, so that of an unedited line must not fail in just one.
    failed_then, failed_now = (
        {line for line, _ in found if line.startswith("assert")} for found in (then, now)
    )
    lines_then, lines_now = recording.code.lines(), code.lines()
    if not failed_now and result.outcome == "passed" and failed_then & lines_now:
        return True
    return not failed_then and bool(failed_now & lines_then)


def _findings(result: AttemptResult, code: Code) -> dict[tuple[str, object], set[object]]:
    found: dict[tuple[str, object], set[object]] = {}
    for each in result.assertions:
        if each.judge_call is None and (line := code.line(each.location)):
            found.setdefault((line, (each.call, each.expected)), set()).add(each.score)
    return found


_replaying: ContextVar[tuple[Recorder, Collection[str]] | None] = ContextVar("replaying", default=None)


@cache
def _install_audit_hook() -> None:
    """Stops a replayed eval before it touches a file, a database, a process or the network by itself."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _REACHING_OUT and (replaying := _replaying.get()):
            recorder, inputs = replaying
            if event == "open" and isinstance(path := arguments[0], str | os.PathLike):
                reading = not arguments[2] & (os.O_WRONLY | os.O_RDWR)
                if reading and os.path.relpath(path, recorder.root) in inputs:
                    return
            if _is_the_evals(recorder):
                recorder.stop(AttemptError("replay", f"the eval's own {event} was not recorded"))

    sys.addaudithook(audit)


def _is_the_evals(recorder: Recorder) -> bool:
    """Whether the eval's code, and not ours or an import, led to the present call."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        module = frame.f_globals.get("__name__") or ""
        if module == "asyncio.events":
            break
        if module.partition(".")[0] in ("niceeval", "importlib", "_frozen_importlib_external"):
            return False
        if in_suite(recorder.root, frame.f_code.co_filename):
            return True
    # A library's own task or thread, which may be working for a judge.
    return all(task.done() for task in recorder.judging)
