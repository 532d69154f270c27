"""What a reader of a comparison should know about its sides. None of it changes the verdict."""

from __future__ import annotations

from niceeval.model.text import count
from niceeval.results.floors import Floors
from niceeval.results.pairing import Side, digests, side_info


def _user_models(side: Side) -> str:
    return ", ".join(sorted({each.user_model for each in side.results if each.user_model})) or "no model"


def notes_on(a: Side, b: Side, floors: Floors) -> list[str]:
    notes = []
    if side_info(a) == side_info(b):
        notes.append("A and B are the same results. To compare two runs, name one as RUN:EXPERIMENT.")
    for name, side in (("A", a), ("B", b)):
        notes += (f"{name}'s run: {notice}" for notice in side.notices)
        if left_out := side.experiment.left_out:
            notes.append(f"{name} is a sample: --until-decided left out {count(len(left_out), 'eval')}.")
        if side.summary.shard:
            notes.append(f"{name} is only shard {side.summary.shard}.")
        if timed_out := side_info(side).timed_out:
            notes.append(f"Counted as failed in {name}: {count(timed_out, 'attempt')} that ran out of time.")
        if errored := side.experiment.errored - timed_out:
            notes.append(f"Left out of {name}: {count(errored, 'attempt')} that errored.")
        if unstarted := side.experiment.unstarted:
            begun = side.experiment.lost or not side.summary.completed_at
            state = "has no result for" if begun else "never started"
            notes.append(f"{name} {state} {count(unstarted, 'attempt')}.")
        if reused := side.experiment.statistics.reused:
            notes.append(f"{name} reuses {count(reused, 'attempt')} from an earlier run.")
    notes += unequal_terms(a, b)
    if missed := len(floors.never_met):
        notes.append(f"B misses the own pass rate of {count(missed, 'eval')}, which A lacks or misses too.")
    return notes


def unequal_terms(a: Side, b: Side) -> list[str]:
    """The ways in which the sides were not judged alike."""
    notes = []
    for name, side, other in (("A", a, b), ("B", b, a)):
        if side.experiment.early_exit and (runs := side.experiment.runs) > (
            other.experiment.runs if other.experiment.early_exit else 1
        ):
            notes.append(f"Early exit favours {name}: one pass in {runs:,} attempts settles an eval.")
        if side.summary.strict and not other.summary.strict:
            notes.append(f"Only {name} ran with --strict.")
        if side.results and not digests(side) and digests(other):
            notes.append(f"{name} is from an earlier niceeval, so changes to the evals cannot be seen.")
    if (user_a := _user_models(a)) != (user_b := _user_models(b)):
        notes.append(
            f"The simulated user was {user_a} in A and {user_b} in B, which may explain a difference."
        )
    return notes
