"""Picks the lines of a failed command's output that say why it failed."""

from __future__ import annotations

import re
from itertools import pairwise

from niceeval.model.text import count, shorten

MAX_LINES = 23
_LAST_LINES = 3
_AFTER = 4

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Test runners and compilers set these apart. In lower case, most are as likely to be in a test's name.
_FAILURE = re.compile(
    r"\b(FAIL|FAILED|FAILURES?|ERRORS?|Traceback|panicked)\b|\b\w*(Error|Exception)( \[\w+\])?(:|$)"
    r"|\b(error|panic|fatal)(\[\w+\]| TS\d+)?:|^\s*(not ok |[✖✕✗●] )|^(E|>)   "
)
_NO_FAILURE = re.compile(r"\b(PASS|PASSED|XFAIL|WARN|WARNING)\b|[wW]arning:|^\s*(ok |[✓✔] )| \.\.\. ok$")


def telling_lines(output: str) -> list[str]:
    """The output's lines. Of a long one: its failures, their context and its end, with each cut marked."""
    lines = [shorten(line, 300) for line in _COLOUR.sub("", output).strip().splitlines()]
    if len(lines) <= MAX_LINES:
        return lines
    failures = [at for at, line in enumerate(lines) if _FAILURE.search(line) and not _NO_FAILURE.search(line)]
    del failures[MAX_LINES:]
    following = [at + step for step in range(1, _AFTER + 1) for at in failures]
    before = [at - step for step in (1, 2) for at in failures]
    near = [at for at in following + before if 0 <= at < len(lines) and not _NO_FAILURE.search(lines[at])]
    end = range(len(lines) - 1, len(lines) - 1 - (_LAST_LINES if failures else MAX_LINES), -1)
    kept: set[int] = set()
    for at in (*end, *failures, *near):
        if len(_with_cuts(lines, kept | {at})) <= MAX_LINES:
            kept.add(at)
    return _with_cuts(lines, kept)


def _with_cuts(lines: list[str], kept: set[int]) -> list[str]:
    shown = []
    for last, at in pairwise([-1, *sorted(kept)]):
        if (skipped := at - last - 1) > 1:
            shown.append(f"… {count(skipped, 'line')} left out")
        shown += lines[at - (skipped == 1) : at + 1]
    return shown
