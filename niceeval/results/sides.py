"""How people name the two sides of a comparison."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from niceeval.results.folder import Results
from niceeval.results.outline import is_plainly_partial, read_outline, was_cut_short, why_not_full
from niceeval.results.pairing import Side
from niceeval.results.reader import ResultsError, Run, read_summary
from niceeval.results.summary import Summary


@dataclass(slots=True)
class _Found:
    summary: Summary
    experiment: str | None
    notices: list[str] = field(default_factory=list)
    partial: bool = False
    run: Run | None = None

    @property
    def choices(self) -> list[str]:
        return (
            [item.id for item in self.summary.experiments] if self.experiment is None else [self.experiment]
        )


def find_sides(results: Results, a: str, b: str) -> tuple[Side, Side]:
    """Finds the two sides of a comparison by name, as `niceeval compare` does.

    A run or file with several experiments takes the one that the other side names.

    Args:
        results: Where to look.
        a: The baseline: an experiment's id, for its newest full run that is not a rescore;
            `RUN[:EXPERIMENT]`; or `FILE[:EXPERIMENT]`, for a summary that `--json` wrote.
        b: The side to judge, named in the same way.

    Raises:
        ResultsError: A name matches nothing or is ambiguous, or a newer run that it may mean is unreadable.
    """
    first, second = _find(results, a), _find(results, b)
    return _side(a, first, second.choices), _side(b, second, first.choices)


def find_baseline(results: Results, name: str, experiment: str) -> Side:
    """Finds a side by name, as `find_sides` does, for an experiment that has yet to run."""
    return _side(name, _find(results, name), [experiment])


def _side(name: str, found: _Found, others: list[str]) -> Side:
    choices = found.choices
    if len(choices) > 1 and len(others) == 1 and others[0] in choices:
        choices = others
    if len(choices) > 1:
        raise ResultsError(
            f"{name} has several experiments: {', '.join(choices)}. Name one, as {name}:{choices[0]}."
        )
    marks = {"It is overridden": found.summary.overrides, "It is partial": found.summary.selection}
    notices = [*found.notices, *(f"{what}: {' '.join(flags)}" for what, flags in marks.items() if flags)]
    return Side(found.summary, choices[0], notices, partial=found.partial, run=found.run)


def _find(results: Results, name: str) -> _Found:
    source, _, experiment = (name, "", "") if os.path.exists(name) else name.partition(":")
    if not (source.endswith(".json") and os.path.isfile(source)) and (found := _newest_full(results, name)):
        return found
    if os.path.isfile(source):
        return _Found(read_summary(source), experiment or None)
    if source.endswith(".json"):
        raise ResultsError(f"There is no file {source}. `niceeval exp --json {source}` writes one.")
    try:
        run = results.run(source)
    except ResultsError as error:
        outlines = (read_outline(results.folder / run_id) for run_id in results.run_ids())
        ids = sorted({plan.id for each in outlines if each for plan in each.plan})
        raise ResultsError(f"{error} Experiments with results: {', '.join(ids) or 'none'}.") from None
    return _Found(run.summary, experiment or None, run.notices, run=run)


def _newest_full(results: Results, experiment: str) -> _Found | None:
    """An experiment's newest full, live run. If it has none, its newest run, marked as partial."""
    unreadable: list[str] = []
    newest: tuple[Run, str] | None = None
    for run_id in results.run_ids():
        if (outline := read_outline(results.folder / run_id)) and not outline.has(experiment):
            continue
        if newest and is_plainly_partial(results.folder / run_id, experiment):
            continue
        try:
            run = Run(results.folder / run_id)
        except ResultsError as error:
            unreadable.append(str(error))
            continue
        if not any(plan.id == experiment for plan in run.info.plan):
            continue
        flaw = why_not_full(run.info, experiment)
        if not flaw and was_cut_short(run.info, Side(run.summary, experiment).experiment):
            flaw = "is unfinished"
        if unreadable and not (flaw and newest):
            # An older run must not stand in for the one that was meant.
            raise ResultsError(
                f"{unreadable[0]} That may be the latest run of {experiment}. "
                f"To use an earlier one, give {run.id}:{experiment}."
            )
        if not flaw:
            skipped = (
                [f"It is the newest full run. A newer one, {newest[0].id}, {newest[1]}."] if newest else []
            )
            return _Found(run.summary, experiment, [*run.notices, *skipped], run=run)
        newest = newest or (run, flaw)
    if newest is None:
        return None
    run, flaw = newest
    notice = f"It {flaw}, and the experiment has no full run."
    return _Found(run.summary, experiment, [*run.notices, notice], partial=True, run=run)
