"""The documents of a run's cases: their data, and pass rates by their fields."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from niceeval.model import UsageError
from niceeval.results import ResultsError, Run, Side
from niceeval.results.slicing import MAX_SLICES, compare_slices, slices
from niceeval.view.conversation import as_json, as_text
from niceeval.view.documents import Cases, SliceChanges, SliceFields, Slices

MAX_FIELDS = 30


def cases_document(run: Run) -> Cases:
    """Returns each case as text. Raises ResultsError if the file of cases is damaged."""
    return {"cases": {name: case_text(case) for name, case in run.cases.items()}}


def case_text(case: Any) -> str:
    """Formats a case for reading and searching."""
    return as_text(case) or as_json(case)


def fields_document(run: Run) -> SliceFields:
    """Lists what the run can be sliced by: tags, and the fields whose values are few and not all unique."""
    planned = {name for plan in run.info.plan for name in plan.evals}
    tags = {tag for each in run.info.evals if each.id in planned for tag in each.tags}
    values: dict[str, Counter[str]] = {}
    with suppress(ResultsError):  # Asking for the slices then names the damage.
        for case in run.cases.values():
            for field, value in _leaves(case):
                values.setdefault(field, Counter())[str(value)] += 1
    shared = [field for field, seen in values.items() if len(seen) <= min(MAX_SLICES, seen.total() - 1)]
    return {"fields": [*dict.fromkeys([*shared[:MAX_FIELDS], *(["tag"] if tags else [])])]}


def slices_document(run: Run, by: str) -> Slices:
    """Returns the pass rates that `niceeval show --by` prints. Raises ResultsError where that refuses."""
    try:
        return {"slices": slices(run, by)}
    except UsageError as error:
        raise ResultsError(str(error)) from None


def slice_changes_document(a: Side, b: Side, by: str) -> SliceChanges:
    """Returns the changes that `niceeval compare --by` prints. Raises ResultsError where that refuses."""
    try:
        return {"slices": compare_slices(a, b, by)}
    except UsageError as error:
        raise ResultsError(str(error)) from None


def _leaves(case: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each plain value of a case with its dotted path. A list gives one for each item."""
    for name, value in case.items() if isinstance(case, dict) else ():
        yield from _leaves(value, f"{prefix}{name}.")
        for item in value if isinstance(value, list) else [value]:
            if item not in (None, "") and not isinstance(item, dict | list):
                yield f"{prefix}{name}", item
