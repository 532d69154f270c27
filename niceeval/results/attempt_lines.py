"""Reads a run's `attempts.jsonl`, or only what has been added to it since the last reading."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from niceeval.model import AttemptResult
from niceeval.results.validate import is_plausible


@dataclass(frozen=True, slots=True)
class AttemptLines:
    """The results in the first `size` bytes of the file, and how many of those lines cannot be read."""

    attempts: list[AttemptResult] = field(default_factory=list)
    unreadable: int = 0
    size: int = 0
    growing: bool = False
    """Whether they were read from a file that was being written."""

    def extended(self, path: Path, *, growing: bool) -> AttemptLines:
        """Adds the file's later lines, but not the half-written last of a `growing` one. Raises OSError."""
        attempts, unreadable, size = [*self.attempts], self.unreadable, self.size
        with path.open("rb") as lines:
            lines.seek(size)
            for line in lines:
                if growing and not line.endswith(b"\n"):
                    break
                size += len(line)
                if attempt := _parse(line):
                    attempts.append(attempt)
                elif line.strip():
                    unreadable += 1
        return AttemptLines(attempts, unreadable, size, growing)


def _parse(line: bytes) -> AttemptResult | None:
    try:
        attempt = AttemptResult.model_validate_json(line)
    except ValidationError:
        return None
    attempt.compact()
    return attempt if is_plausible(attempt) else None
