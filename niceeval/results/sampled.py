"""Pairs two sides of which one was run with `--until-decided`, in the order that it drew its evals."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile

from niceeval.model import AttemptResult
from niceeval.model.sampling import Sampling, drawn_order
from niceeval.model.text import count
from niceeval.results.anytime import Bounds, Changes, Finding, anytime_mean_interval
from niceeval.results.comparison import Change
from niceeval.results.pairing import Pairing, Side, change_of, timeouts_as_failures
from niceeval.results.statistics import Tally, tallies


def share_bounds(results: Iterable[AttemptResult], unstarted: int, early_exit: bool) -> Bounds | None:
    """The least and the most that one eval's share of passes can be. None if it was skipped or is absent."""
    tally = next(iter(tallies(timeouts_as_failures(results)).values()), Tally())
    unknown = tally.errored + unstarted
    if not tally.attempts + unstarted:
        return None
    least, most = Tally(tally.passed, tally.failed + unknown), Tally(tally.passed + unknown, tally.failed)
    return least.share(early_exit), most.share(early_exit)


def change_bounds(a: Bounds | None, b: Bounds | None) -> Bounds | None:
    """The least and the most that an eval changed by. None if A lacks it. If B does, B's share is open."""
    if a is None:
        return None
    least, most = b or (0, 1)
    return least - a[1], most - a[0]


def shares_of(side: Side) -> dict[str, Bounds | None]:
    """The `share_bounds` of each eval that a side ran or was to run."""
    unstarted = Counter(key for key, _ in side.experiment.unstarted_attempts)
    found: dict[str, list[AttemptResult]] = {key: [] for key in unstarted}
    for result in side.results:
        found.setdefault(result.id, []).append(result)
    return {key: share_bounds(own, unstarted[key], side.experiment.early_exit) for key, own in found.items()}


def only(side: Side, evals: Collection[str]) -> Side:
    """The side with the attempts of these evals alone. Its totals stay those of the whole."""
    part = copy.copy(side)
    part.results = [result for result in side.results if result.id in evals]
    unstarted = [each for each in side.experiment.unstarted_attempts if each[0] in evals]
    part.experiment = side.experiment.model_copy(update={"unstarted_attempts": unstarted})
    return part


def pair_up(a: Side, b: Side, max_drop: float) -> Pairing:
    """The pairing that suits the sides. A baseline that ran every eval is a full run, however it was made."""
    sampling = (
        b.summary.sampling if b.experiment.left_out or not a.experiment.left_out else a.summary.sampling
    )
    return SampledPairing(a, b, sampling, max_drop) if sampling else Pairing(a, b)


class SampledPairing(Pairing):
    """A pairing whose intervals are anytime-valid.

    Means are over the drawn order up to the first eval that was left out. Evals beyond that ran for a
    reason, such as their own pass rate, so they count only one by one.
    """

    interval = staticmethod(anytime_mean_interval)
    margin: float

    def __init__(self, a: Side, b: Side, sampling: Sampling, max_drop: float) -> None:
        shares_a, shares_b = shares_of(a), shares_of(b)
        out_a, out_b = set(a.experiment.left_out or ()), set(b.experiment.left_out or ())
        all_a, all_b = shares_a.keys() | out_a, shares_b.keys() | out_b
        self._left_out = (out_a & all_b) | (out_b & all_a)
        super().__init__(only(a, all_a - self._left_out), only(b, all_b - self._left_out))
        self.only_a += sorted(out_a - all_b)
        self.margin, self._max_drop = sampling.margin, max_drop
        self._unchecked = self._left_out & {
            key for side in (a, b) for key in side.experiment.eval_pass_rates or ()
        }
        order = takewhile(lambda key: key not in self._left_out, drawn_order(all_a & all_b, sampling.seed))
        self._changes = {key: both for key in order if (both := change_bounds(shares_a[key], shares_b[key]))}
        self.averaged = [key for key in self.shared if key in self._changes]
        pairs = zip(self.paired, self.attempts, strict=True)
        self.attempts = [both for key, both in pairs if key in self._changes]
        self._finding: Finding | None
        self._finding, self._change = self._follow(self._changes.items())

    def pass_rate(self) -> Change | None:
        return self._change

    def could_have_fallen(self, by: float) -> bool:
        return self._follow((key, (least, least)) for key, (least, _) in self._changes.items())[0] == "worse"

    def could_prove_fall(self, evals: int, by: float) -> bool:
        broken = Changes()
        for _ in range(evals):
            broken.add((-1, -1))
        return broken.interval().high < -by

    def within_margin(self) -> bool:
        return self._finding == "within_margin"

    def open_questions(self) -> Iterator[str]:
        if self._unchecked:
            yield f"the sample leaves out {count(len(self._unchecked), 'eval')} with a pass rate of its own"
        interval = self._change and self._change.interval
        if self._left_out and not self._finding and not (interval and interval.low >= -self._max_drop):
            yield "the sample is too small to settle this comparison. `niceeval exp --resume` runs the rest"

    def _follow(self, changes: Iterable[tuple[str, Bounds]]) -> tuple[Finding | None, Change | None]:
        """Counts pairs until something is proven, as the run did. Returns that, and the change by then."""
        seen, counted, finding = Changes(), [], None
        for key, change in changes:
            seen.add(change)
            counted.append(key)
            if finding := seen.finding(self.margin, self._max_drop):
                break
        judged = {key: self.paired[key] for key in counted if key in self.paired}
        return finding, change_of(self.rates(judged), lambda _: seen.interval())
