"""Matchers for `t.check`, and for the `input`, `target` and `output` of a tool call.

They combine with `&`, `|` and `~`.
"""

from niceeval.expect.matcher import Match, Matcher
from niceeval.expect.matchers import (
    command_succeeded,
    conforms,
    equals,
    excludes,
    includes,
    is_defined,
    is_false,
    is_true,
    make_assertion,
    matches,
    satisfies,
    similarity,
)

__all__ = [
    "Match",
    "Matcher",
    "command_succeeded",
    "conforms",
    "equals",
    "excludes",
    "includes",
    "is_defined",
    "is_false",
    "is_true",
    "make_assertion",
    "matches",
    "satisfies",
    "similarity",
]
