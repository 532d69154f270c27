"""The document that lists every known eval, with how it last did in each experiment."""

from __future__ import annotations

from niceeval.view.attempt import eval_document
from niceeval.view.cached_run import CachedRun
from niceeval.view.conversation import as_text
from niceeval.view.documents import Catalogue, CatalogueEntry, LastResult
from niceeval.view.overview import NOT_NEEDED, UNSTARTED


def catalogue_document(runs: list[CachedRun]) -> Catalogue:
    """Lists the evals of `runs`, which come newest first. One that the newest lacks is marked removed."""
    evals: dict[str, CatalogueEntry] = {}
    last: dict[str, dict[str, LastResult]] = {}
    for run in runs:
        for info in run.info.evals:
            if info.id not in evals:
                evals[info.id] = {
                    **eval_document(info),
                    "metadata": as_text(info.metadata),
                    "run": run.id,
                    "removed": run is not runs[0],
                    "last": [],
                }
        for plan, cells in zip(run.info.plan, run.overview.cells, strict=True):
            for cell in cells:
                if cell.outcomes.strip(UNSTARTED + NOT_NEEDED):
                    result = LastResult(run=run.id, experiment=plan.id, cell=cell)
                    last.setdefault(cell.id, {}).setdefault(plan.id, result)
    for eval_id, entry in evals.items():
        entry["last"] += last.get(eval_id, {}).values()
    return {"evals": [*evals.values()]}
