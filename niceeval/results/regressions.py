"""Judges evals one by one, so that a few broken ones are not lost in a large suite's mean."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from math import exp, fsum

from niceeval.model.text import count
from niceeval.results.estimators import log_choose
from niceeval.results.pairing import Pairing, TallyPairs
from niceeval.results.statistics import Tally

FALSE_ALARMS = 0.02
"""How often equal agents may have any eval flagged. With the pass rate's 2.5%, the sum stays under 5%."""

_ROUNDING = 1e-9

_Margins = tuple[int, int, int]
"""An eval's attempts in A, its attempts in B, and its passes in both."""


@dataclass(slots=True)
class Regressions:
    """What single evals add to a comparison."""

    could_fail: bool = False
    """The comparison would fail, had every eval broken."""
    collapsed: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_regressions(evals: Pairing, max_drop: float, max_regressed: int | None) -> Regressions:
    """Counts the evals that did worse, if there is a limit on them. Otherwise tests each one's repeats."""
    if max_regressed is not None:
        return _counted(evals, max_regressed)
    # Attempts that stop at the first pass are no sample of a fixed size.
    if evals.a.experiment.early_exit or evals.b.experiment.early_exit:
        return Regressions()
    broken = {key: (Tally(a.attempts), Tally(failed=b.attempts)) for key, (a, b) in evals.paired.items()}
    found = Regressions(bool(collapsed(broken, max_drop)), collapsed(evals.paired, max_drop))
    unproven = [
        key
        for key, (a, b) in evals.paired.items()
        if a.passed > 1 and b.failed > 1 and not a.failed + b.passed
    ]
    if found.collapsed:
        found.failures.append(
            f"In B, {count(len(found.collapsed), 'eval')} fell by more than chance explains."
        )
    elif hidden := collapsed(evals.at_worst, max_drop):
        found.gaps.append(f"errors could hide that {count(len(hidden), 'eval')} broke")
    elif unproven and max_drop < 1:
        found.notes.append(
            f"{count(len(unproven), 'eval')} went from always passing to always failing, in too few attempts "
            "to rule out chance for each. Use more --runs, or --max-regressed."
        )
    return found


def _counted(evals: Pairing, most: int) -> Regressions:
    worse = sum(after < before for before, after in evals.rates(evals.paired))
    found = Regressions(could_fail=len(evals.paired) > most)
    if worse > most:
        found.failures.append(f"In B, {count(worse, 'eval')} regressed, and --max-regressed allows {most:,}.")
    elif evals.most_regressed() > most:
        found.gaps.append(evals.could_hide(f"that more than {count(most, 'eval')} regressed"))
    return found


def collapsed(pairs: TallyPairs, max_drop: float = 0) -> list[str]:
    """The evals whose share of passes fell by over `max_drop`, and by more than chance explains.

    Each gets Fisher's exact test, one-sided. The correction is Bonferroni's for discrete tests: it adds up
    each eval's chance of a result as extreme, so one that always passed, or always failed, adds nothing.
    """
    margins = {key: (a.attempts, b.attempts, a.passed + b.passed) for key, (a, b) in pairs.items()}
    alike = Counter(margins.values())
    tails = {each: _tail(each) for each in alike}

    def too_likely(chance: float) -> bool:
        def as_extreme(tail: list[float]) -> float:
            reached = bisect_left(tail, chance * (1 + _ROUNDING))
            return tail[reached - 1] if reached else 0

        return fsum(evals * as_extreme(tails[each]) for each, evals in alike.items()) > FALSE_ALARMS

    chances = {
        key: tails[margins[key]][min(b.passed, a.failed)]
        for key, (a, b) in pairs.items()
        if a.passed / a.attempts - b.passed / b.attempts > max_drop + _ROUNDING
    }
    ordered = sorted(set(chances.values()))
    rare = set(ordered[: bisect_left(ordered, True, key=too_likely)])
    return [key for key, chance in chances.items() if chance in rare]


def _tail(margins: _Margins) -> list[float]:
    """For each number of passes that B could have, from the fewest up, the chance of at most that many."""
    in_a, in_b, passes = margins
    ways = log_choose(in_a + in_b, passes)
    possible = range(max(0, passes - in_a), min(in_b, passes) + 1)
    return list(accumulate(exp(log_choose(in_b, n) + log_choose(in_a, passes - n) - ways) for n in possible))
