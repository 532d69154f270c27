"""A run's results in batches of neighbouring evals, so that a new result has only its batch summed again."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence

from niceeval.model import AttemptResult, ExperimentInfo
from niceeval.results.journal import Key
from niceeval.results.statistics import Measured
from niceeval.results.totals import totals_of

BATCH_ATTEMPTS = 128


class Batch:
    """Some evals of one experiment, with the latest result of each attempt, in the plan's order."""

    def __init__(
        self, plan: ExperimentInfo, evals: list[str], attempts: Iterable[AttemptResult], version: int
    ) -> None:
        self.evals = evals
        self.version = version
        """How many attempts the whole run had when this batch last changed."""
        self.results: list[AttemptResult] = []
        self.unstarted: list[tuple[str, int]] = []
        latest = {(attempt.id, attempt.attempt): attempt for attempt in attempts}
        for eval_id in evals:
            found = {n: latest.get((eval_id, n)) for n in range(1, plan.runs + 1)}
            self.results += (result for result in found.values() if result)
            if not (plan.early_exit and any(each and each.outcome == "passed" for each in found.values())):
                self.unstarted += ((eval_id, n) for n, result in found.items() if result is None)
        self.totals = totals_of(self.results, len(self.unstarted))
        self.measured = Measured(self.results)


class Batches:
    """The batches of a whole run. It never changes, so threads may share it."""

    def __init__(self, plan: Sequence[ExperimentInfo]) -> None:
        self._plans = {each.id: each for each in plan}
        self._places: dict[str, dict[str, int]] = {}
        self.of: dict[str, list[Batch]] = {}
        """Each experiment's batches."""
        self.version = 0
        """How many attempts have been added."""
        self.unlisted: frozenset[Key] = frozenset()
        """Those that the plan has no place for."""
        for each in plan:
            size = max(1, BATCH_ATTEMPTS // each.runs)
            groups = [each.evals[at : at + size] for at in range(0, len(each.evals), size)]
            self._places[each.id] = {name: at for at, group in enumerate(groups) for name in group}
            self.of[each.id] = [Batch(each, group, (), 0) for group in groups]

    def extended(self, attempts: Iterable[AttemptResult]) -> Batches:
        """Adds attempts. Of two results for one attempt the later counts, since `--resume` repeats some."""
        later, unlisted = copy.copy(self), set()
        added: dict[tuple[str, int], list[AttemptResult]] = defaultdict(list)
        for attempt in attempts:
            later.version += 1
            place = self._places.get(attempt.experiment, {}).get(attempt.id)
            if place is not None and 1 <= attempt.attempt <= self._plans[attempt.experiment].runs:
                added[attempt.experiment, place].append(attempt)
            else:
                unlisted.add(attempt.key)
        later.unlisted = self.unlisted | unlisted
        later.of = {name: [*batches] for name, batches in self.of.items()}
        for (name, place), new in added.items():
            old = self.of[name][place]
            later.of[name][place] = Batch(self._plans[name], old.evals, [*old.results, *new], later.version)
        return later
