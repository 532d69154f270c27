"""Finds the page's documents by name. A name is only ever looked up, never joined to a path."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain, product
from pathlib import Path
from typing import Any

from niceeval.model.base import stored_json
from niceeval.results import Results, ResultsError, Side, compare
from niceeval.results.files import relative_message
from niceeval.view.adapter_logs import adapters_document
from niceeval.view.attempt import Attempts
from niceeval.view.cached_run import CachedRun, OpenRuns, change_stamp
from niceeval.view.cases import cases_document, fields_document, slice_changes_document, slices_document
from niceeval.view.catalogue import catalogue_document
from niceeval.view.documents import Index, RunHistory, SideName
from niceeval.view.flights import Flights
from niceeval.view.live import Pulses
from niceeval.view.review import LabelRequest
from niceeval.view.sources import sources_document

MAX_EXPORTED_SIDES = 32
MAX_COMPARED_ATTEMPTS = 500_000
"""An export holds a comparison for every pair of sides, so their number and their size both have a limit."""
MAX_SLICED_ATTEMPTS = 100_000
_LEAST_SLICED = 1000


class Site:
    """The viewer's documents for the results folder `results`."""

    def __init__(self, results: Path, only: Collection[str] | None = None) -> None:
        """Shows the runs whose ids are in `only`, or all if it is None."""
        self._results = results
        self._only = only
        self._pulses = Pulses(results, only)
        self._flights = Flights()
        self._open_runs = OpenRuns()
        self._known: dict[str, CachedRun] = {}
        self._last: _Snapshot | None = None

    def document(self, name: str) -> bytes:
        """Returns the document `name` as JSON, or `{"unavailable": reason}` if there is none.

        `pulse` tells of changes on disk. `index`, which begins a page load, takes them in for all the others.
        """
        if name == "pulse":
            return stored_json(self._pulses.document())
        if name == "index" or self._last is None:
            self._last = self._snapshot()
        return self._last.document(name)

    def label(self, request: LabelRequest, by: str | None = None) -> bytes:
        """Stores a label from the reviewer `by`, and returns its verdict's document. Raises UsageError."""
        self._last = self._last or self._snapshot()
        return stored_json(self._last.attempts(request.run).label(request, by))

    def documents(self) -> Iterator[tuple[str, bytes]]:
        """Yields the name and JSON of every document of an export, the overview's first."""
        return self._snapshot().documents()

    def _snapshot(self) -> _Snapshot:
        runs, unreadable = {}, {}
        ids = Results(self._results).run_ids()
        for run_id in ids:
            if self._only is None or run_id in self._only:
                folder, known = self._results / run_id, self._known.get(run_id)
                try:
                    runs[run_id] = (
                        known
                        if known and known.change_stamp == change_stamp(folder)
                        else CachedRun(folder, self._open_runs, known)
                    )
                except ResultsError as error:
                    unreadable[run_id] = relative_message(error, self._results)
        self._known = runs
        return _Snapshot(
            self._results, runs, unreadable, self._flights, selection=len(runs) + len(unreadable) < len(ids)
        )


class _Snapshot:
    """The runs as they were at one page load."""

    def __init__(
        self,
        results: Path,
        runs: dict[str, CachedRun],
        unreadable: dict[str, str],
        flights: Flights,
        *,
        selection: bool,
    ) -> None:
        self._results = results
        self._runs = runs
        self._unreadable = unreadable
        self._flights = flights
        self._selection = selection

    def document(self, name: str) -> bytes:
        try:
            return stored_json(self._find(name))
        except ResultsError as error:
            return stored_json({"unavailable": relative_message(error, self._results)})

    def documents(self) -> Iterator[tuple[str, bytes]]:
        latest = self._latest()
        comparable = self._comparable(latest)
        yield "index", stored_json(self._index() | {"comparable": comparable})
        shown_first = dict.fromkeys([*(run_id for run_id, _ in latest), *self._runs])
        for name in (*(f"run/{run_id}" for run_id in shown_first), "history", "catalogue"):
            yield name, self.document(name)
        fields = {}
        for run in self._runs.values():
            fields[run.id] = fields_document(run.attempts.run)["fields"]
            whole = (f"{kind}/{run.id}" for kind in ("sources", "adapters", "cases", "fields", "queue"))
            sliced = (f"slices/{run.id}/{by}" for by in fields[run.id])
            for name in (*whole, *sliced, *run.attempts.document_names()):
                yield name, self.document(name)
        sides = {name: self._side(*name) for name in comparable}
        for a, b in product(sides, repeat=2):
            yield "/".join(map(str, ("compare", *a, *b))), stored_json(compare(sides[a], sides[b]))
        room = MAX_SLICED_ATTEMPTS
        # The latest sides first, and a side against itself last.
        order = {(a, b): (a == b, max(map(comparable.index, (a, b)))) for a, b in product(sides, repeat=2)}
        for a, b in sorted(order, key=order.__getitem__):
            for by in dict.fromkeys([*fields[a[0]], *fields[b[0]]]):
                if (room := room - max(self._finished(a) + self._finished(b), _LEAST_SLICED)) < 0:
                    return
                name = "/".join(map(str, ("compareSlices", *a, *b, by)))
                yield name, self.document(name)

    def attempts(self, run_id: str) -> Attempts:
        return self._run(run_id).attempts

    def _find(self, name: str, since: str = "") -> Any:
        match name.split("/"):
            case ["since", version, *rest] if version and not since:
                return self._find("/".join(rest), version)
            case ["index"]:
                return self._index()
            case ["history"]:
                return RunHistory(runs=[run.head for run in self._runs.values()])
            case ["catalogue"]:
                return catalogue_document([*self._runs.values()])
            case ["run", run_id]:
                return self._run(run_id).content(since)
            case ["cases", run_id]:
                return cases_document(self._run(run_id).attempts.run)
            case ["fields", run_id]:
                return fields_document(self._run(run_id).attempts.run)
            case ["slices", run_id, *by]:
                return slices_document(self._run(run_id).attempts.run, "/".join(by))
            case ["sources", run_id]:
                return sources_document(self._run(run_id).attempts.run)
            case ["adapters", run_id]:
                return adapters_document(self._run(run_id).folder)
            case ["attempt", run_id, *attempt]:
                return self._run(run_id).attempts.document("/".join(attempt))
            case ["queue", run_id]:
                return self.attempts(run_id).reviews.queue()
            case ["flight", run_id, *attempt]:
                return self._flights.document(self.attempts(run_id), "/".join(attempt), since)
            case ["artifact", run_id, file, *attempt]:
                return self._run(run_id).attempts.artifact("/".join(attempt), file)
            case ["compare", run_a, a, run_b, b] if sides := self._pair((run_a, a), (run_b, b)):
                return compare(*sides)
            case ["compareSlices", run_a, a, run_b, b, *by] if sides := self._pair((run_a, a), (run_b, b)):
                return slice_changes_document(*sides, "/".join(by))
        raise ResultsError("There is no such document.")

    def _pair(self, a: tuple[str, str], b: tuple[str, str]) -> tuple[Side, Side] | None:
        known = {(run_id, str(place)): (run_id, place) for run_id, place in self._sides()}
        return (self._side(*known[a]), self._side(*known[b])) if a in known and b in known else None

    def _index(self) -> Index:
        runs = self._runs.values()
        return {
            "suite": next((run.info.suite for run in runs), ""),
            "runs": [
                {
                    "id": run.id,
                    "startedAt": run.info.started_at,
                    "experiments": [plan.id for plan in run.info.plan],
                    "marks": [self._mark(run, place) for place in range(len(run.info.plan))],
                }
                for run in runs
            ],
            "latest": self._latest(),
            "unreadable": [{"id": run_id, "reason": reason} for run_id, reason in self._unreadable.items()],
            "selection": self._selection,
        }

    def _mark(self, run: CachedRun, place: int) -> str | None:
        """Marks a side, reading its attempts only if the run did not end well."""
        if run.info.completed_at is None or run.info.interrupted or run.info.problems:
            return run.head.experiments[place].mark
        return run.marks[place]

    def _sides(self) -> list[SideName]:
        return [(run.id, place) for run in self._runs.values() for place in range(len(run.info.plan))]

    def _latest(self) -> list[SideName]:
        """Finds each experiment's newest full, live run. Failing that, its newest that stored an attempt."""
        sides: dict[str, list[SideName]] = {}
        for run_id, place in self._sides():
            sides.setdefault(self._runs[run_id].info.plan[place].id, []).append((run_id, place))
        return [
            next(chain(filter(self._is_full, own), filter(self._finished, own), own))
            for _, own in sorted(sides.items())
        ]

    def _is_full(self, side: SideName) -> bool:
        run, place = self._runs[side[0]], side[1]
        return not (self._mark(run, place) or run.head.experiments[place].mark)

    def _comparable(self, latest: list[SideName]) -> list[SideName]:
        sides = [*dict.fromkeys([*latest, *self._sides()])][:MAX_EXPORTED_SIDES]
        while len(sides) > 2 and len(sides) * sum(map(self._finished, sides)) > MAX_COMPARED_ATTEMPTS:
            sides.pop()
        return sides

    def _finished(self, side: SideName) -> int:
        run_id, place = side
        return self._runs[run_id].head.experiments[place].finished

    def _run(self, run_id: str) -> CachedRun:
        if run_id not in self._runs:
            raise ResultsError(self._unreadable.get(run_id, f"There is no run {run_id}."))
        return self._runs[run_id]

    def _side(self, run_id: str, place: int) -> Side:
        run = self._runs[run_id].attempts.run
        stands_in = not self._is_full((run_id, place)) and (run_id, place) in self._latest()
        return Side(run.summary, run.info.plan[place].id, run.notices, partial=stands_in, run=run)
