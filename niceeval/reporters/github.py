"""Under GitHub Actions, prints a run's misses as annotations on their lines."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from niceeval.model import AttemptResult, RunInfo
from niceeval.model.text import count, printable, shorten
from niceeval.results import Summary
from niceeval.terminal.lines import findings, misses_of, name_of, title_of
from niceeval.terminal.printer import on_github_actions

MAX_ANNOTATIONS = 10
"""GitHub shows this many errors for a step, and as many warnings."""
# GitHub cuts a message at 4,096 UTF-16 units, and a character may take two.
MAX_MESSAGE = 2000
MAX_TITLE = 120
MAX_NAMED = 10


class _Miss(NamedTuple):
    location: str
    attempt: str
    text: str


def annotate(summary: Summary, info: RunInfo, root: Path) -> None:
    """Prints the annotations of a run of the suite at `root`, unless NICEEVAL_ANNOTATIONS is 0."""
    if on_github_actions() and os.environ.get("NICEEVAL_ANNOTATIONS") != "0":
        with suppress(BrokenPipeError):
            sys.stdout.write(
                "".join(f"{line}\n" for line in workflow_commands(summary, info, _in_repository(root)))
            )
            sys.stdout.flush()


def workflow_commands(summary: Summary, info: RunInfo, folder: str) -> Iterator[str]:
    """Yields a workflow command for each line with a miss: an error if it failed, a warning if it errored.

    `folder` is the suite's path within the repository.
    """
    definitions = {item.id: f"{item.file}:{item.line}" for item in info.evals}
    for outcome, level in (("failed", "error"), ("errored", "warning")):
        by_line: dict[str, list[_Miss]] = {}
        for result in summary.results if getattr(summary, outcome) else ():
            for miss in _misses(result, info, definitions) if result.outcome == outcome else ():
                by_line.setdefault(miss.location, []).append(miss)
        groups = sorted(by_line.values(), key=len, reverse=True)
        yield from (_annotation(level, outcome, misses, folder) for misses in groups[:MAX_ANNOTATIONS])
        if more := len(groups[MAX_ANNOTATIONS:]):
            text = f"Attempts {outcome} on {count(more, 'more line')}. `niceeval show` lists them."
            yield _command("notice", {"title": "niceeval"}, text)


def _misses(result: AttemptResult, info: RunInfo, definitions: dict[str, str]) -> Iterator[_Miss]:
    name, definition = name_of(result, info), definitions.get(result.id, "")
    if result.outcome == "errored" and result.error_kind != "evidence":
        yield _Miss(next(iter(result.error_locations), definition), name, result.error or "")
        return
    for each in misses_of(result, info.settings.strict):
        text = "\n".join([title_of(each), *map(str, findings(each, 0))])
        yield _Miss(each.called_from or each.location or definition, name, text)


def _annotation(level: str, outcome: str, misses: list[_Miss], folder: str) -> str:
    first, (_, *others) = misses[0], dict.fromkeys(miss.attempt for miss in misses)
    title = shorten(first.attempt, MAX_TITLE) + (f" and {len(others):,} more" if others else "")
    also = f"\n\nAlso: {', '.join(others[:MAX_NAMED])}{', …' * (len(others) > MAX_NAMED)}" if others else ""
    file, _, line = first.location.rpartition(":")
    place = {"file": os.path.normpath(os.path.join(folder, file)), "line": line} if file else {}
    return _command(level, place | {"title": f"{title} {outcome}"}, first.text + also)


def _command(level: str, properties: dict[str, str], message: str) -> str:
    pairs = (
        f"{key}={_escape(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{level} {','.join(pairs)}::{_escape(shorten(printable(message), MAX_MESSAGE))}"


def _escape(text: str) -> str:
    # `printable` has already spelt out any carriage return.
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _in_repository(root: Path) -> str:
    """The suite's path from the top of its checkout, which need not be the top of the workspace."""
    checkouts = (folder for folder in (root, *root.parents) if os.path.exists(folder / ".git"))
    return os.path.relpath(
        root, next(checkouts, os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or root))
    )
