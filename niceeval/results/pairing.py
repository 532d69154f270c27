"""The two sides of a comparison, and their attempts paired by eval."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from niceeval.model import AttemptResult
from niceeval.results.comparison import Change, Flip, SideInfo
from niceeval.results.estimators import Interval, difference_interval, mean, mean_interval
from niceeval.results.measures import Measure, gather, known
from niceeval.results.reader import ResultsError, Run
from niceeval.results.statistics import Tally, tallies
from niceeval.results.summary import Summary

TallyPairs = Mapping[str, tuple[Tally, Tally]]


class Side:
    """One side of a comparison: one experiment of one run.

    Args:
        summary: The run's summary.
        experiment: The experiment's id. It may be left out if the run has only one.
        notices: Warnings about the run, to repeat in the comparison's `notes`.
        partial: The run stands in for a full one. As the baseline, it must then have all of B's evals.
        run: The stored run, for what a summary does not hold, such as the cases. None for a summary file.

    Raises:
        ResultsError: The run has no such experiment, or has several and none is named.
    """

    def __init__(
        self,
        summary: Summary,
        experiment: str | None = None,
        notices: Sequence[str] = (),
        *,
        partial: bool = False,
        run: Run | None = None,
    ) -> None:
        found = [item for item in summary.experiments if experiment in (None, item.id)]
        if len(found) != 1:
            ids = ", ".join(item.id for item in summary.experiments) or "none"
            problem = "needs an experiment's id" if experiment is None else f"has no experiment {experiment}"
            raise ResultsError(f"Run {summary.run_id} {problem}. It has: {ids}.")
        self.summary = summary
        self.notices = notices
        self.partial = partial
        self.run = run
        self.experiment = found[0]
        self.results = [result for result in summary.results if result.experiment == self.experiment.id]


def side_info(side: Side) -> SideInfo:
    return SideInfo(
        run_id=side.summary.run_id,
        experiment=side.experiment.id,
        agent=side.experiment.agent,
        model=side.experiment.model,
        started_at=side.summary.started_at,
        errored=side.experiment.errored,
        timed_out=sum(each.error_kind == "timeout" for each in side.results),
    )


class Pairing:
    """The evals of two sides, matched by id. An attempt that ran out of time counts as failed."""

    interval = staticmethod(mean_interval)
    """The interval of a mean over evals, for figures other than the pass rate."""
    margin: float | None = None
    """The margin of `--until-decided`, if a side is a sample."""
    settled = False
    """The verdict on the pass rate is proven with all missing evidence at its worst."""
    not_needed: Collection[str] = ()
    """The evals without which that proof holds."""

    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b = a, b
        self.results_a, self.results_b = timeouts_as_failures(a.results), timeouts_as_failures(b.results)
        in_a, in_b = tallies(self.results_a), tallies(self.results_b)
        in_a |= {key: Tally() for key, _ in a.experiment.unstarted_attempts if key not in in_a}
        self.in_a, self.in_b = in_a, in_b
        self.only_a = [key for key in in_a if key not in in_b]
        self.only_b = [key for key in in_b if key not in in_a]
        self.shared = [key for key in in_a if key in in_b]
        self.averaged = self.shared
        """The shared evals that means are taken over."""
        judged = {key: (_judged(in_a[key]), _judged(in_b[key])) for key in self.shared}
        self.paired = {key: both for key, both in judged.items() if both[0].attempts and both[1].attempts}
        """The evals that both sides passed or failed at least once, without their errored attempts."""
        self.at_worst = {key: (_at_best(in_a[key]), in_b[key]) for key in self.shared}
        """All shared evals, as if A's errored attempts had passed and B's had failed."""
        left, right = by_eval(filter(is_judged, self.results_a)), by_eval(filter(is_judged, self.results_b))
        self.attempts = [(left[key], right[key]) for key in self.paired]

    def rates(self, pairs: TallyPairs) -> list[tuple[float, float]]:
        """Each eval's share of passes in A and in B."""
        early_a, early_b = self.a.experiment.early_exit, self.b.experiment.early_exit
        return [(left.share(early_a), right.share(early_b)) for left, right in pairs.values()]

    def pass_rate(self) -> Change | None:
        return change_of(self.rates(self.paired), difference_interval)

    def could_have_fallen(self, by: float) -> bool:
        """Whether a fall in pass rate of more than `by` would be proven, with all errors at their worst."""
        changes = [after - before for before, after in self.rates(self.at_worst)]
        return difference_interval(changes).high < -by

    def could_prove_fall(self, evals: int, by: float) -> bool:
        """Whether so many evals, had they all broken, would prove a fall of more than `by`."""
        return difference_interval([-1.0] * evals).high < -by

    def most_regressed(self) -> int:
        """How many evals did worse in B, with all missing evidence at its worst."""
        return sum(after < before for before, after in self.rates(self.at_worst))

    def missing(self) -> list[str]:
        """What became of the attempts that are counted at their worst, such as "errored"."""
        errored = any(each.outcome == "errored" for each in (*self.results_a, *self.results_b))
        unstarted = any(side.experiment.unstarted_attempts for side in (self.a, self.b))
        begun = any(side.experiment.lost or not side.summary.completed_at for side in (self.a, self.b))
        return ["errored"] * errored + ["have no result" if begun else "never started"] * unstarted

    def could_hide(self, what: str) -> str:
        """Says that missing evidence could hide something, and which."""
        return f"the attempts that {' or '.join(self.missing())} could hide {what}"

    def within_margin(self) -> bool:
        """Whether the pass rates are proven to be within the `margin` of each other."""
        return False

    def open_questions(self) -> Iterator[str]:
        """Each reason for no verdict that lies in how the evals were chosen."""
        return iter(())

    def flips(self, pairs: TallyPairs) -> list[Flip]:
        return [
            _flip(key, *both, after - before)
            for (key, both), (before, after) in zip(pairs.items(), self.rates(pairs), strict=True)
            if before != after
        ]

    def measured(self, measure: Measure) -> Change | None:
        """The change in a figure, over the paired evals that have it on both sides."""
        return change_of(self.means(measure), self.interval)

    def means(self, measure: Measure) -> list[tuple[float, float]]:
        """A figure's mean in A and in B, for each paired eval that has it on both sides."""
        values = ((known(map(measure, left)), known(map(measure, right))) for left, right in self.attempts)
        return [(mean(before), mean(after)) for before, after in values if before and after]

    def measured_by_name(
        self, measures: Callable[[AttemptResult], Mapping[str, float | None]]
    ) -> dict[str, Change]:
        values: dict[str, list[tuple[float, float]]] = {}
        for left, right in self.attempts:
            in_a, in_b = gather(map(measures, left)), gather(map(measures, right))
            for name in in_a:
                if (before := known(in_a[name])) and (after := known(in_b.get(name, ()))):
                    values.setdefault(name, []).append((mean(before), mean(after)))
        return {name: change for name, each in values.items() if (change := change_of(each, self.interval))}

    def edited(self) -> list[str]:
        """The evals whose code or case differs between the sides."""
        in_b = digests(self.b)
        return [key for key, digest in digests(self.a).items() if in_b.get(key, digest) != digest]

    def removed(self) -> list[str]:
        """The evals of A that are gone from B's experiment, and not just skipped, unstarted or unselected."""
        b, selection = self.b, self.b.summary.selection
        if selection and (selection != self.a.summary.selection or "--failed" in selection):
            return []
        planned = {each.id for each in b.results} | {key for key, _ in b.experiment.unstarted_attempts}
        return [key for key in self.only_a if key not in planned]


def is_judged(result: AttemptResult) -> bool:
    return result.outcome in ("passed", "failed")


def by_eval(results: Iterable[AttemptResult]) -> dict[str, list[AttemptResult]]:
    found: dict[str, list[AttemptResult]] = {}
    for result in results:
        found.setdefault(result.id, []).append(result)
    return found


def digests(side: Side) -> dict[str, str]:
    return {each.id: each.eval_digest for each in side.results if each.eval_digest}


def change_of(
    values: list[tuple[float, float]], interval: Callable[[list[float]], Interval | None] = mean_interval
) -> Change | None:
    if not values:
        return None
    differences = [after - before for before, after in values]
    a, b = map(mean, zip(*values, strict=True))
    return Change(a=a, b=b, difference=b - a, interval=interval(differences), evals=len(values))


def timeouts_as_failures(results: Iterable[AttemptResult]) -> list[AttemptResult]:
    """Leaving timeouts out would favour an agent that never finishes what it cannot solve."""
    return [
        each.model_copy(update={"outcome": "failed"}) if each.error_kind == "timeout" else each
        for each in results
    ]


def _judged(tally: Tally) -> Tally:
    return Tally(tally.passed, tally.failed)


def _at_best(tally: Tally) -> Tally:
    """The tally as if every attempt that errored or never started had passed."""
    return Tally(tally.passed + tally.errored, tally.failed) if tally.attempts else Tally(passed=1)


def _flip(eval_id: str, a: Tally, b: Tally, difference: float) -> Flip:
    return Flip(
        id=eval_id,
        a_passed=a.passed,
        a_attempts=a.attempts,
        b_passed=b.passed,
        b_attempts=b.attempts,
        difference=difference,
    )
