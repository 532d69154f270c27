"""Every eval that the results know of, with how it last did in each experiment."""

from __future__ import annotations

from typing import Any

from niceeval.model import EvalInfo
from niceeval.view.conversation import as_text
from niceeval.view.digest import NOT_NEEDED, UNSTARTED
from niceeval.view.stored import StoredRun


def catalogue_document(runs: list[StoredRun]) -> dict[str, Any]:
    """`runs` is newest first, and the newest says what the suite holds now."""
    evals: dict[str, dict[str, Any]] = {}
    last: dict[str, dict[str, dict[str, Any]]] = {}
    for run in runs:
        for info in run.info.evals:
            if info.id not in evals:
                evals[info.id] = _entry(info) | {"run": run.id, "removed": run is not runs[0]}
        for plan, cells in zip(run.info.plan, run.digest.cells, strict=True):
            for cell in cells:
                if cell.outcomes.strip(UNSTARTED + NOT_NEEDED):
                    result = {"run": run.id, "experiment": plan.id, "cell": cell}
                    last.setdefault(cell.id, {}).setdefault(plan.id, result)
    return {"evals": [entry | {"last": [*last.get(key, {}).values()]} for key, entry in evals.items()]}


def _entry(info: EvalInfo) -> dict[str, Any]:
    return info.model_dump(exclude={"metadata"}) | {"metadata": as_text(info.metadata)}
