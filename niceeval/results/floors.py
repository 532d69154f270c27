"""Compares the evals that have a `pass_rate` of their own, where a single failure needs no statistics."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from niceeval.results.statistics import Tally
from niceeval.results.summary import ExperimentSummary

_ROUNDING = 1e-9
_SHORTFALL = re.compile(r"(.+) passed \d+% of its attempts and needs (\d+)%", re.DOTALL)


@dataclass(slots=True)
class Floors:
    """The ids of the evals whose own pass rate B may have missed."""

    broken: list[str] = field(default_factory=list)
    """Met in A and missed in B."""
    unknown: list[str] = field(default_factory=list)
    """Attempts that errored or never started decide whether it was."""
    never_met: list[str] = field(default_factory=list)
    """Missed in B, and either missed in A or absent from it."""


def check_floors(
    a: ExperimentSummary, in_a: Mapping[str, Tally], b: ExperimentSummary, in_b: Mapping[str, Tally]
) -> Floors:
    """Holds both sides to either side's rate, so that deleting a `pass_rate` does not hide a failure."""
    found, rates = Floors(), (_own_rates(a), _own_rates(b))
    unstarted = Counter(key for key, _ in b.unstarted_attempts)
    for key in rates[0] | rates[1]:
        if key not in in_b:
            continue
        before, after = in_a.get(key), in_b[key]
        undecided = after.errored + unstarted[key]
        worst = Tally(after.passed, after.failed + undecided).share(b.early_exit)
        best = Tally(after.passed + undecided, after.failed).share(b.early_exit)
        at_risk = [floor for each in rates if worst < (floor := each.get(key, 0) - _ROUNDING)]
        judged = Tally(before.passed, before.failed) if before else Tally()
        met = [floor for floor in at_risk if judged.attempts and judged.share(a.early_exit) >= floor]
        if any(best < floor for floor in met):
            found.broken.append(key)
        elif met or (at_risk and before and not judged.attempts):
            found.unknown.append(key)
        elif any(best < floor for floor in at_risk):
            found.never_met.append(key)
    return found


def _own_rates(experiment: ExperimentSummary) -> dict[str, float]:
    if experiment.eval_pass_rates:
        return experiment.eval_pass_rates
    # A summary file of the first release names only the rates that were missed, and only in words.
    missed = filter(None, map(_SHORTFALL.fullmatch, experiment.shortfalls))
    return {found[1]: int(found[2]) / 100 for found in missed}
