"""Pairs two sides of which one was run with `--until-decided`, in the order that it drew its evals."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import takewhile

from niceeval.model import AttemptResult
from niceeval.model.sampling import Sampling, drawn_order
from niceeval.model.text import count
from niceeval.results.anytime import Bounds, Changes, Finding, anytime_mean_interval
from niceeval.results.comparison import Change
from niceeval.results.pairing import Pairing, Side, change_of, timeouts_as_failures
from niceeval.results.statistics import Tally, tallies

_RESUME = "`niceeval exp --resume` runs the rest, unless the suite has changed since"
_RUN_AGAIN = "Start a new run"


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
    """The pairing that suits the sides. Where nothing was left out, they are full runs, however made."""
    cut = b.experiment.left_out and not shares_of(a).keys().isdisjoint(b.experiment.left_out)
    sampling = b.summary.sampling if cut else a.summary.sampling if a.experiment.left_out else None
    if not sampling:
        return Pairing(a, b)
    # The run's margin accepts no drop that this comparison does not.
    return SampledPairing(a, b, sampling.seed, min(sampling.margin, max_drop), max_drop)


def deciding_pairs(a: Side, b: Side, sampling: Sampling) -> Pairing:
    """The pairing that a run's own verdict rests on.

    How far a run got beyond its proof depends on timing, so only evals with their own pass rate count there.
    """
    pair = partial(SampledPairing, seed=sampling.seed, margin=sampling.margin, max_drop=0, advice=_RUN_AGAIN)
    if not (evals := pair(a, b)).settled:
        return evals
    needed = {*evals.counted, *_own_rates(a, b)}
    return pair(_sample(a, needed), _sample(b, needed))


def _sample(side: Side, evals: Collection[str]) -> Side:
    """The side as if it had left out all but these evals."""
    part = only(side, evals)
    part.experiment.left_out = [
        *(side.experiment.left_out or ()),
        *(key for key in shares_of(side) if key not in evals),
    ]
    return part


def _own_rates(*sides: Side) -> set[str]:
    return {key for side in sides for key in side.experiment.eval_pass_rates or ()}


class SampledPairing(Pairing):
    """A pairing whose intervals are anytime-valid.

    Means are over the drawn order up to the first eval that was left out or not finished. Evals beyond
    that ran for a reason, such as their own pass rate, so they count only one by one.
    """

    interval = staticmethod(anytime_mean_interval)
    margin: float

    def __init__(
        self, a: Side, b: Side, seed: int, margin: float, max_drop: float, advice: str = _RESUME
    ) -> None:
        shares_a, shares_b = shares_of(a), shares_of(b)
        out_a, out_b = set(a.experiment.left_out or ()), set(b.experiment.left_out or ())
        all_a, all_b = shares_a.keys() | out_a, shares_b.keys() | out_b
        left_out = (out_a & all_b) | (out_b & all_a)
        super().__init__(only(a, all_a - left_out), only(b, all_b - left_out))
        self.only_a += sorted(out_a - all_b)
        self.margin, self._max_drop, self._advice = margin, max_drop, advice
        self._is_sample, self._unchecked = bool(out_a or out_b), left_out & _own_rates(a, b)
        self._unfinished = {key for side in (a, b) for key, _ in side.experiment.unstarted_attempts}
        self._bounds = {
            key: change_bounds(shares_a.get(key, (0, 1)), shares_b.get(key))
            for key in drawn_order(all_a & all_b, seed)
        }
        order = list(takewhile(lambda key: key not in left_out and key not in self._unfinished, self._bounds))
        self._changes = {key: both for key in order if (both := self._bounds[key])}
        self.averaged = [key for key in self.shared if key in self._changes]
        pairs = zip(self.paired, self.attempts, strict=True)
        self.attempts = [both for key, both in pairs if key in self._changes]
        self._finding, seen, keys = self._follow(self._changes.items())
        self.counted = order[: order.index(keys[-1]) + 1] if keys else []
        """The drawn order, as far as the verdict on the pass rate needs it."""
        judged = {key: self.paired[key] for key in keys if key in self.paired}
        self._change = change_of(self.rates(judged), lambda _: seen.interval())
        self.settled = bool(judged and (self._finding or seen.interval().low >= -max_drop))
        if self.settled:
            self.not_needed = self._bounds.keys() - _own_rates(a, b)

    def pass_rate(self) -> Change | None:
        return self._change

    def could_have_fallen(self, by: float) -> bool:
        return self._follow((key, (least, least)) for key, (least, _) in self._changes.items())[0] == "worse"

    def could_prove_fall(self, evals: int, by: float) -> bool:
        broken = Changes()
        for _ in range(evals):
            broken.add((-1, -1))
        return broken.interval().high < -by

    def most_regressed(self) -> int:
        return sum(both[0] < 0 for both in self._bounds.values() if both)

    def missing(self) -> list[str]:
        skipped = any(each.outcome == "skipped" for each in self.results_b)
        return super().missing() + ["were skipped"] * skipped + ["were left out"] * self._is_sample

    def within_margin(self) -> bool:
        return self._finding == "within_margin"

    def open_questions(self) -> Iterator[str]:
        if self._unchecked:
            yield f"the sample leaves out {count(len(self._unchecked), 'eval')} with a pass rate of its own"
        if self.settled:
            return
        if self._is_sample:
            interval = self._change and self._change.interval
            drop = f", and allows a drop of up to {-interval.low * 100:.3g} points" if interval else ""
            yield f"the sample is too small to settle this comparison{drop}. {self._advice}"
        elif self._unfinished:
            yield "the run stopped before anything was proven"

    def _follow(self, changes: Iterable[tuple[str, Bounds]]) -> tuple[Finding | None, Changes, list[str]]:
        """Counts pairs until something is proven. Returns that, with the changes and the evals by then."""
        seen, counted, finding = Changes(), [], None
        for key, change in changes:
            seen.add(change)
            counted.append(key)
            if finding := seen.finding(self.margin, self._max_drop):
                break
        return finding, seen, counted
