"""An eval's reference solution, and the adapter that alone is told of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from niceeval.model.adapters import Launch

SOLUTION_SCRIPT = "solve.sh"


@dataclass(frozen=True, slots=True)
class Solution:
    """What `oracle()` runs."""

    paths: tuple[str, ...]
    """For each turn, a script or a folder with `solve.sh`, on the runner's machine."""
    env: dict[str, str] = field(default_factory=dict)
    """Variables for the scripts. A value may be a reference to one of the runner's."""
    folder: str | None = None
    """Where root puts the files in the sandbox. With None, they go into the user's home."""


@dataclass(frozen=True, slots=True)
class SolutionRunner(Launch):
    """A launched adapter whose `ctx.fixture` is the eval's solution."""

    def fixture_for(self, fixture: Any, solution: Callable[[], Solution | None]) -> Any:
        found = solution()
        return found and {"paths": list(found.paths), "env": found.env, "folder": found.folder}


def script_command(line: str) -> list[str]:
    """The words that run a command line with bash, as tasks expect, or with sh in an image that has none."""
    return ["sh", "-c", 'command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0"', line]
