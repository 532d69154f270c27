"""Words for a run with `--until-decided`: that it is a sample, and what it saved."""

from __future__ import annotations

from niceeval.model.sampling import Decision
from niceeval.model.text import count
from niceeval.results import ExperimentSummary, Summary
from niceeval.terminal.figures import dollars


def sample_of(experiment: ExperimentSummary) -> str | None:
    """How much of its experiment a sample leaves out, or None if it is no sample."""
    return (
        f"--until-decided left out {count(len(experiment.left_out), 'eval')}" if experiment.left_out else None
    )


def savings_text(summary: Summary, decision: Decision) -> str:
    if not decision.saved_attempts:
        return "No eval was left out, so nothing was saved."
    whole = decision.saved_attempts + summary.finished + summary.unstarted
    least = "at least " * any(each.early_exit and each.runs > 1 for each in summary.experiments)
    cost = (
        "Their cost is unknown"
        if decision.saved_usd is None
        else f"That is about {dollars(decision.saved_usd)}"
    )
    return f"Saved {least}{decision.saved_attempts:,} of {count(whole, 'attempt')}. {cost}."
