"""The order in which a run draws its evals, and what `--until-decided` concludes from them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from pydantic import Field

from niceeval.model.base import Record
from niceeval.model.text import count, shorten

DEFAULT_MARGIN = 0.05


def drawn_order(ids: Iterable[str], seed: int) -> list[str]:
    """Eval ids in a random order. The seed and two ids alone decide which of the two comes first."""
    return sorted(ids, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())


class Sampling(Record):
    """How a run with `--until-decided` draws its evals, and when it stops."""

    seed: int = 0
    margin: float = DEFAULT_MARGIN
    """The run stops once the change in pass rate is proven to be smaller than this."""


class Decision(Record):
    """What a run with `--until-decided` concluded, and what it saved by stopping."""

    baseline: str
    """A: an experiment of this run, or `RUN:EXPERIMENT`."""
    candidate: str
    """B: the experiment that was judged."""
    verdict: str
    """"worse", "better", "within_margin", "no_clear_difference", "too_little_data" or "incomplete"."""
    conclusion: str
    """The verdict and its reason, in words."""
    exit_code: int
    """What `compare` exits with for A and B."""
    pairs: int
    """The pairs that the verdict on the pass rate rests on."""
    failing: list[str] = Field(default_factory=list)
    """The evals that make B worse by themselves, such as by missing their own pass rate."""
    saved_attempts: int = 0
    """The attempts that were left out. With early exit, only the first of each eval is counted."""
    saved_usd: float | None = None
    """An estimate of what those would have cost, with judges and simulated users. None if it is unknown."""

    @property
    def text(self) -> str:
        """The sides and the conclusion, in words."""
        failing = f" See {shorten(', '.join(self.failing), 300)}." if self.failing else ""
        sides = f"A is {self.baseline} and B is {self.candidate}"
        return f"{sides}, over {count(self.pairs, 'pair')}. {self.conclusion}{failing}"
