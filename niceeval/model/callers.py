"""Finds the user's line behind a call into niceeval."""

from __future__ import annotations

import os
import sys
from types import FrameType

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# Validation and `dataclasses` sit between a user's call and our constructors.
_PLUMBING = ("pydantic", "dataclasses", "functools", "contextlib")


def caller() -> tuple[str, int]:
    """The file and line of the nearest frame that is not ours."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] not in ("niceeval", *_PLUMBING):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return "", 0
