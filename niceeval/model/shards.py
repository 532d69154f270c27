"""How a run is split into shards, and what a shard records of the whole."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple, Self

from niceeval.model.base import Record, UsageError
from niceeval.model.text import show

MAX_SHARDS = 1000
MISSING_SHARDS = "Missing shards:"
"""How the entry of a merged run's `problems` that lists them begins."""


class Shard(NamedTuple):
    """Share `number` of `total`, counted from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads text such as "2/8". Raises UsageError."""
        found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"--shard takes a share such as 2/8, from 1/8 to 8/8, not {show(text, 40)}.")
        if int(found[2]) > MAX_SHARDS:
            raise UsageError(f"--shard splits a run into at most {MAX_SHARDS:,} shards, not {found[2]}.")
        return cls(int(found[1]), int(found[2]))

    def holds(self, eval_id: str) -> bool:
        """Whether an eval is in this shard. Only its id decides, so adding an eval moves no other."""
        digest = hashlib.sha256(eval_id.encode(errors="replace")).digest()
        return int.from_bytes(digest[:8]) % self.total == self.number - 1

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


class WholePlan(Record):
    """The run that a shard is a part of."""

    evals: dict[str, list[str]]
    """The evals of all shards together, by experiment id."""
    digest: str
    """A hash of those evals' code and cases, which is the same in any folder."""
    flags_digest: str
    """A hash of the experiments' flags, likewise."""
    plan_fingerprint: str
