"""The document that lists every known eval, with how it last did in each experiment."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from niceeval.project.edits import function_name, own_code
from niceeval.view.attempt import eval_document
from niceeval.view.cached_run import CachedRun
from niceeval.view.conversation import as_text
from niceeval.view.documents import Catalogue, CatalogueEntry, Cell, LastResult
from niceeval.view.overview import NOT_NEEDED, UNSTARTED

_own_code = lru_cache(maxsize=1024)(own_code)


def catalogue_document(runs: list[CachedRun]) -> Catalogue:
    """Lists the evals of `runs`, which come newest first. One that the newest lacks is marked removed."""
    evals: dict[str, CatalogueEntry] = {}
    by_id = {run.id: run for run in runs}
    for run in runs:
        for info in () if evals.keys() >= run.listed else run.attempts.run.info.evals:
            if info.id not in evals:
                evals[info.id] = {
                    **eval_document(info),
                    "metadata": as_text(info.metadata),
                    "run": run.id,
                    "caseRun": None,
                    "removed": run is not runs[0],
                    "last": [],
                }
        for name in run.listed & _planned(run) if run.has_cases else ():
            evals[name]["caseRun"] = evals[name]["caseRun"] or run.id
    last = [each for each in _last_results(runs) if each[2].id in evals]
    digests = _newest_digests(runs, {cell.id for _, _, cell, digest in last if digest})
    for run, experiment, cell, digest in last:
        entry = evals[cell.id]
        edited = digest not in (None, digests.get(cell.id)) or _code_differs(entry, run, by_id[entry["run"]])
        entry["last"].append(LastResult(run=run.id, experiment=experiment, cell=cell, edited=edited))
    return {"evals": [*evals.values()]}


def _planned(run: CachedRun) -> frozenset[str]:
    return frozenset().union(*run.planned.values())


def _newest_digests(runs: list[CachedRun], wanted: set[str]) -> dict[str, str]:
    """The newest digest of each wanted eval. Only runs that may have one are read."""
    found: dict[str, str] = {}
    for run in runs:
        if not wanted.isdisjoint(_planned(run)):
            found = run.overview.digests | found
            wanted = wanted - found.keys()
    return found


def _last_results(runs: list[CachedRun]) -> Iterator[tuple[CachedRun, str, Cell, str | None]]:
    """Yields each eval's last result in each experiment, and its digest then.

    A rescore is as old as the run that it replays. Only runs that may have such a result are read.
    """
    age = {run.id: at for at, run in enumerate(runs)}
    seen: dict[str, set[str]] = defaultdict(set)
    for run in sorted(runs, key=lambda run: age.get(run.info.rescored_from or run.id, len(runs))):
        if all(ids <= seen[experiment] for experiment, ids in run.planned.items()):
            continue
        overview = run.overview
        for plan, cells in zip(run.info.plan, overview.cells, strict=True):
            for cell in cells:
                if cell.outcomes.strip(UNSTARTED + NOT_NEEDED) and cell.id not in seen[plan.id]:
                    seen[plan.id].add(cell.id)
                    yield run, plan.id, cell, overview.digests.get(cell.id)


def _code_differs(entry: CatalogueEntry, then: CachedRun, now: CachedRun) -> bool:
    """Compares the stored sources, since a run that left the eval out has no digest of it."""
    if then is now:
        return False
    file = entry["file"]
    old, new = then.sources.get(file), now.sources.get(file)
    if not old or not new or old == new:
        return False
    function = function_name(entry["id"], file)
    return _own_code(old, function) != _own_code(new, function)
