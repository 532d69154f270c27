"""Turns an attempt's assertions and errors into its result."""

from __future__ import annotations

from math import fsum
from typing import Any

from niceeval.context import Recorder
from niceeval.context.handles import Finding, record
from niceeval.context.late import timeline
from niceeval.context.limits import record_limits
from niceeval.expect.matcher import reaches
from niceeval.model import Answer, AttemptError, AttemptResult, Outcome, Question, Spend
from niceeval.project.definitions import EvalOptions
from niceeval.results.layout import attempt_dir
from niceeval.results.o11y import behaviour
from niceeval.runner.plan import Key


def add_closing_gates(options: EvalOptions, recorder: Recorder) -> None:
    """Adds the gates on the attempt as a whole: its limits and its `min_score`."""
    record_limits(options.limits, recorder)
    cut_short = recorder.fatal_error or recorder.eval_error or recorder.skip_reason is not None
    if options.min_score is not None and not cut_short:
        record(recorder, f"min_score({options.min_score:g})", _reaches(options.min_score, recorder))


def outcome(recorder: Recorder, strict: bool) -> tuple[Outcome, AttemptError | None]:
    """The attempt's outcome, and the error behind it if it is errored."""
    if recorder.fatal_error:
        return "errored", recorder.fatal_error
    if recorder.has_failed(strict):
        return "failed", None
    if recorder.eval_error:
        return "errored", recorder.eval_error
    for assertion in recorder.assertions:
        if assertion.outcome == "unavailable" and not assertion.optional:
            return "errored", AttemptError("evidence", f"{assertion.name} is unavailable: {assertion.detail}")
    if recorder.skip_reason is not None:
        return "skipped", None
    turns = recorder.transcript.turns
    if not recorder.assertions and all(turn.record.status in ("cancelled", "lost") for turn in turns):
        sent = "finished no turn" if turns else "sent nothing"
        return "errored", AttemptError("eval", f"the eval {sent} and checked nothing")
    return "passed", None


def conclude(key: Key, recorder: Recorder, strict: bool, **facts: Any) -> AttemptResult:
    """The attempt's result, with `facts` as further fields. Its evidence is made ready to store."""
    transcript, evidence = recorder.transcript, recorder.transcript.evidence
    verdict, error = outcome(recorder, strict)
    if recorder.eval_error and verdict == "failed":
        transcript.warn(f"The eval also raised: {recorder.eval_error}")
    spend = recorder.spend()
    earned, unknown, possible = _points(recorder)
    if transcript.turns:
        evidence.o11y = behaviour(timeline(transcript), spend)
    # diff.json holds the last one.
    last_diff = (Question.DIFF, len(transcript.turns))
    evidence.answers = [each for each in evidence.answers if (each.question, each.after_turn) != last_diff]
    if recorder.own_usage:
        evidence.answers.append(
            Answer(question=Question.OWN_USAGE, value=[e.model_dump() for e in recorder.own_usage])
        )
    return AttemptResult(
        id=key[1],
        experiment=key[0],
        attempt=key[2],
        outcome=verdict,
        error=str(error) if error else None,
        error_kind=error.kind if error else None,
        stack=(error.stack or None) if error else None,
        error_locations=recorder.error_locations.get(error, ()) if error else (),
        skip_reason=recorder.skip_reason,
        score=earned if possible and not (unknown or recorder.fatal_error or recorder.eval_error) else None,
        max_score=possible or None,
        metrics=recorder.metrics,
        metric_units=recorder.metric_units or None,
        artifacts_dir=attempt_dir(*key),
        assertions=recorder.assertions,
        warnings=tuple(transcript.warnings),
        **spend_of(recorder, spend),
        **facts,
    )


def spend_of(recorder: Recorder, spend: Spend) -> dict[str, Any]:
    """The fields of a result that say what the agent (`spend`), the judges and the simulated users used."""
    evidence = recorder.transcript.evidence
    judged = [Spend.of(call.usage, recorder.price) for call in evidence.judge_calls if not call.reused]
    judging = Spend.total(judged) if judged else Spend()
    users = Spend.total([Spend.of(each.usage, recorder.price) for each in evidence.simulations if each.usage])
    return {
        "usage": spend.usage,
        "estimated_cost_usd": spend.cost,
        "usage_complete": spend.usage_complete,
        "cost_complete": spend.cost_complete,
        "cost_ceiling_usd": spend.cost_ceiling,
        "judge_usage": judging.usage,
        "judge_cost_usd": judging.cost,
        "judge_cost_complete": judging.cost_complete,
        "user_model": ", ".join(sorted({each.model for each in evidence.simulations if each.model})) or None,
        "user_usage": users.usage,
        "user_cost_usd": users.cost,
        "user_cost_complete": users.cost_complete,
    }


def _points(recorder: Recorder) -> tuple[float, float, float]:
    """The points earned, those that could not be scored, and all that there were."""
    scored = [(each.points, each.score) for each in recorder.assertions if each.points]
    return (
        round(fsum(points * score for points, score in scored if score is not None), 9),
        fsum(points for points, score in scored if score is None),
        fsum(points for points, _ in scored),
    )


def _reaches(least: float, recorder: Recorder) -> Finding:
    earned, unknown, possible = _points(recorder)
    if not possible:
        return Finding(None, "no assertion has .points(n)")
    least = round(least, 9)
    if not reaches(earned, least) and reaches(earned + unknown, least):
        return Finding(None, f"it scored {earned:g}, and {unknown:g} more points could not be judged")
    needs = "" if reaches(earned, least) else f", and needs {least:.10g}"
    return Finding(not needs, f"it scored {earned:.10g} of {possible:g}{needs}")
