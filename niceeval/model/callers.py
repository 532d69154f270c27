"""Finds the user's lines among the frames of a stack."""

from __future__ import annotations

import sys
from functools import cache
from pathlib import Path
from traceback import StackSummary
from types import FrameType

# These sit between a user's line and our code.
_NOT_THE_USER = frozenset({"niceeval", "pydantic", "dataclasses", "functools", "contextlib", "asyncio"})


def caller() -> tuple[str, int]:
    """The file and line of the nearest frame that is not ours."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if _may_be_users(frame.f_globals.get("__name__")):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return "", 0


@cache
def _may_be_users(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _NOT_THE_USER


@cache
def in_suite(root: Path, file: str) -> str | None:
    """The file's path from the suite's root, unless it is outside or belongs to an installed package."""
    path = Path(file)
    if path.is_relative_to(root) and "site-packages" not in path.relative_to(root).parts:
        return path.relative_to(root).as_posix()
    return None


def outermost_caller(root: Path) -> str | None:
    """The `file:line` of the running task's outermost frame in the suite, which is the eval's own."""
    frame: FrameType | None = sys._getframe(1)
    found = None
    while frame is not None and (module := frame.f_globals.get("__name__")) != "asyncio.events":
        if _may_be_users(module) and (file := in_suite(root, frame.f_code.co_filename)):
            found = f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return found


def suite_frames(root: Path, stack: StackSummary) -> list[tuple[str, str]]:
    """The `file:line` and the source of each frame in the suite's own files, outermost first."""
    return [
        (f"{file}:{frame.lineno}", frame.line or "")
        for frame in stack
        if (file := in_suite(root, frame.filename))
    ]
