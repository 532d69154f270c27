"""The arithmetic of agreement between a judge and labels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from math import hypot
from typing import NamedTuple

from niceeval.model import Record
from niceeval.results.estimators import Interval, mean, rate_interval, share_interval


class Pair(NamedTuple):
    """Whether the judge passed something, and whether its label does. Pairs of one `case` may be alike."""

    case: Hashable
    judged: bool
    labelled: bool | None


class Rate(Record):
    value: float
    interval: Interval


class Matrix(Record):
    """The confusion matrix. A false pass is one that the judge gave and the label did not."""

    true_pass: int
    false_pass: int
    false_fail: int
    true_fail: int

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> Matrix:
        counts = Counter((pair.judged, pair.labelled) for pair in pairs)
        return cls(
            true_pass=counts[True, True],
            false_pass=counts[True, False],
            false_fail=counts[False, True],
            true_fail=counts[False, False],
        )

    def kappa(self) -> float | None:
        """Cohen's kappa. None if judge and labels all say the same one thing, which chance would do too."""
        passes, fails = self.true_pass + self.false_pass, self.false_fail + self.true_fail
        by_chance = passes * (self.false_pass + self.true_fail) + fails * (self.true_pass + self.false_fail)
        beyond = self.true_pass * self.true_fail - self.false_pass * self.false_fail
        return 2 * beyond / by_chance if by_chance else None


def agreement(pairs: Sequence[Pair]) -> Rate | None:
    """The share of the labelled pairs that agree. None if none is labelled."""
    return _share([(pair.case, pair.judged == pair.labelled) for pair in pairs if pair.labelled is not None])


def judged_rate(pairs: Sequence[Pair]) -> Rate:
    """The judge's own pass rate, in which each case counts once, as each eval does in a run's."""
    by_case: dict[Hashable, list[bool]] = defaultdict(list)
    for pair in pairs:
        by_case[pair.case].append(pair.judged)
    shares = [mean(each) for each in by_case.values()]
    return Rate(value=mean(shares), interval=rate_interval(shares))


def corrected_rate(pairs: Sequence[Pair], errored: Sequence[Hashable] = ()) -> Rate | None:
    """The pass rate that labelling everything would give. None if a verdict that occurs has no label.

    The judge's passes and its failures are two strata, each with the share of its labels that pass. So the
    labels must be a random draw within each, but one may have many more than the other. The interval joins
    those of the three rates by the method of variance estimates recovery (Zou and Donner, 2008).

    `errored` has the case of each attempt that errored. Those have not passed, whatever the labels say.
    """
    errors = [Pair(case, False, None) for case in errored]
    judged = judged_rate([*pairs, *errors])
    rest = 1 - judged.value
    failed = _failed_share(pairs, errors, rest)
    strata: list[tuple[float, Rate]] = []
    for verdict, weight in ((True, judged.value), (False, rest * failed.value)):
        own = [(pair.case, pair.labelled) for pair in pairs if pair.judged == verdict]
        share = _share([(case, labelled) for case, labelled in own if labelled is not None])
        if own and not share:
            return None
        strata.append((weight, share or Rate(value=verdict, interval=Interval(low=0, high=1))))
    value = sum(weight * share.value for weight, share in strata)
    slope = strata[0][1].value - failed.value * strata[1][1].value
    less, more = sorted(slope * (end - judged.value) for end in (judged.interval.low, judged.interval.high))
    terms = [*strata, (rest * strata[1][1].value, failed)]
    down = hypot(less, *(weight * (share.value - share.interval.low) for weight, share in terms))
    up = hypot(more, *(weight * (share.interval.high - share.value) for weight, share in terms))
    return Rate(value=value, interval=Interval(low=max(0.0, value - down), high=min(1.0, value + up)))


def _failed_share(pairs: Sequence[Pair], errors: Sequence[Pair], not_passed: float) -> Rate:
    """Of what did not pass, the share that failed and did not error."""
    if not errors:
        return Rate(value=1, interval=Interval(low=1, high=1))
    failed = judged_rate([*(pair._replace(judged=not pair.judged) for pair in pairs), *errors]).value
    value = failed / not_passed
    cases = {pair.case for pair in (*pairs, *errors) if not pair.judged}
    return Rate(value=value, interval=share_interval(value, len(cases)))


def _share(draws: Sequence[tuple[Hashable, bool]]) -> Rate | None:
    """A share with Agresti and Coull's interval. The draws of one case are worth one."""
    if not draws:
        return None
    value, cases = mean([hit for _, hit in draws]), len({case for case, _ in draws})
    return Rate(value=value, interval=share_interval(value, cases))
