"""What an experiment's attempts say about its agent."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from niceeval.model import AttemptResult, Record


class Statistics(Record):
    pass_rate: float | None = None
    """The mean over evals of each one's share of passes. None if every attempt was skipped."""


def shares(results: Sequence[AttemptResult], *, early_exit: bool) -> dict[str, float]:
    """Each eval's share of passes. An errored attempt has not passed; a skipped one does not count."""
    passes: dict[str, list[bool]] = {}
    for result in results:
        if result.outcome != "skipped":
            passes.setdefault(result.id, []).append(result.outcome == "passed")
    return {key: float(any(each)) if early_exit else sum(each) / len(each) for key, each in passes.items()}


def describe(results: Sequence[AttemptResult], *, early_exit: bool) -> Statistics:
    by_eval = shares(results, early_exit=early_exit)
    return Statistics(pass_rate=fmean(by_eval.values()) if by_eval else None)
