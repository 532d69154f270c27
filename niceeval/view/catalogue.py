"""The document that lists every known eval, with how it last did in each experiment."""

from __future__ import annotations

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
    digests: dict[str, str] = {}
    for run in runs:
        digests = run.overview.digests | digests
        with_cases = {name for plan in run.info.plan for name in plan.evals} if run.has_cases else set()
        for info in run.info.evals:
            if info.id not in evals:
                evals[info.id] = {
                    **eval_document(info),
                    "metadata": as_text(info.metadata),
                    "run": run.id,
                    "caseRun": None,
                    "removed": run is not runs[0],
                    "last": [],
                }
            if info.id in with_cases:
                evals[info.id]["caseRun"] = evals[info.id]["caseRun"] or run.id
    by_id = {run.id: run for run in runs}
    for run, experiment, cell in _last_results(runs):
        if entry := evals.get(cell.id):
            differs = run.overview.digests.get(cell.id) not in (None, digests.get(cell.id))
            edited = differs or _code_differs(entry, run, by_id[entry["run"]])
            entry["last"].append(LastResult(run=run.id, experiment=experiment, cell=cell, edited=edited))
    return {"evals": [*evals.values()]}


def _last_results(runs: list[CachedRun]) -> Iterator[tuple[CachedRun, str, Cell]]:
    """Yields each eval's last result in each experiment. A rescore is as old as the run that it replays."""
    age = {run.id: at for at, run in enumerate(runs)}
    seen = set()
    for run in sorted(runs, key=lambda run: age.get(run.info.rescored_from or run.id, len(runs))):
        for plan, cells in zip(run.info.plan, run.overview.cells, strict=True):
            for cell in cells:
                if cell.outcomes.strip(UNSTARTED + NOT_NEEDED) and (cell.id, plan.id) not in seen:
                    seen.add((cell.id, plan.id))
                    yield run, plan.id, cell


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
