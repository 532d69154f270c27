"""95% intervals that hold at every size of a growing sample at once, so that it may stop at any of them.

For a change in pass rate, it is the hedged betting interval of Waudby-Smith and Ramdas, with their
diversified Kelly bets. Ten gamblers stake fixed shares of their wealth against a supposed mean. If that
mean is true, their average wealth ever reaches 40 times its start with a chance of at most 1 in 40.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from math import exp, log, sqrt
from typing import Literal

from niceeval.results.estimators import Z95, Interval, mean, mean_interval

Finding = Literal["worse", "better", "within_margin"]
Bounds = tuple[float, float]
"""The least and the most that one eval's share of passes changed by. They differ if evidence is missing."""

_ALPHA = 0.05
_STAKES = tuple(n / 11 for n in range(1, 11))
_ENOUGH = 2 / _ALPHA * len(_STAKES)
# The interval of an unbounded figure is at its tightest near 100 evals.
_TUNING = 0.08


class Changes:
    """The changes in pass rate seen so far, one for each eval, and what they prove about the mean change.

    A rise must be proven with each change at its least, and a fall with each at its most.
    """

    def __init__(self) -> None:
        self._least: Counter[float] = Counter()
        self._most_negated: Counter[float] = Counter()

    def add(self, change: Bounds) -> None:
        self._least[change[0]] += 1
        self._most_negated[-change[1]] += 1

    def finding(self, margin: float, max_drop: float = 0) -> Finding | None:
        """What is proven now, if anything. To be worse, B must have fallen by more than `max_drop`."""
        if _proves_above(self._most_negated, max_drop):
            return "worse"
        if not _proves_above(self._least, -margin):
            return None
        if _proves_above(self._least, 0):
            return "better"
        return "within_margin" if _proves_above(self._most_negated, -margin) else None

    def interval(self) -> Interval:
        return Interval(low=_lower_bound(self._least), high=-_lower_bound(self._most_negated))


def _proves_above(values: Mapping[float, int], supposed: float) -> bool:
    """Whether values from -1 to 1 prove that their mean is above `supposed`. Their order does not matter."""
    if supposed <= -1:
        return False
    returns = [((value - supposed) / (1 + supposed), times) for value, times in values.items()]
    if sum(gain * times for gain, times in returns) <= 0:
        return False
    logs = (sum(times * log(1 + stake * gain) for gain, times in returns) for stake in _STAKES)
    return sum(exp(min(each, 100)) for each in logs) >= _ENOUGH


def _lower_bound(values: Mapping[float, int]) -> float:
    low, high = -1.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _proves_above(values, middle) else (low, middle)
    return (low + high) / 2 if low > -1 else low


def anytime_mean_interval(values: Collection[float]) -> Interval | None:
    """Student's interval, widened to Robbins' normal mixture bound, for a figure that has no limits.

    Like Student's, it needs two values, and is approximate unless they are normal.
    """
    if (fixed := mean_interval(values)) is None:
        return None
    centre, weight = mean(values), len(values) * _TUNING
    widening = sqrt((1 + 1 / weight) * log((weight + 1) / _ALPHA**2)) / Z95
    margin = (fixed.high - centre) * widening
    return Interval(low=centre - margin, high=centre + margin)
