"""Whether one experiment did worse than another, eval by eval."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from niceeval.model import UsageError
from niceeval.model.shards import MISSING_SHARDS
from niceeval.model.text import count
from niceeval.results.comparison import Change, Comparison, GateResult, Verdict
from niceeval.results.comparison_notes import notes_on
from niceeval.results.floors import Floors, check_floors
from niceeval.results.gate_checks import check_gate
from niceeval.results.gates import parse_gates
from niceeval.results.measures import cost_of, duration_of, score_of, soft_scores_among, tokens_of
from niceeval.results.pairing import Pairing, Side, side_info
from niceeval.results.regressions import check_regressions
from niceeval.results.sampled import pair_up

MAX_UNPAIRED = 0.2
"""The share of evals that errors may take out of a comparison."""

_ANYTIME = "The intervals are anytime-valid, and so wider, since --until-decided chose when to stop."


def compare(
    a: Side,
    b: Side,
    max_drop: float = 0.0,
    *,
    gates: str | Sequence[str] = (),
    max_regressed: int | None = None,
    allow_removed: bool = False,
) -> Comparison:
    """Compares B with the baseline A, on the evals that both passed or failed at least once.

    The verdict is "incomplete" if B lacks some of A's evals, if errors take out over a fifth of the shared
    ones, or if errored attempts could hide a drop. An attempt that ran out of time counts as failed.
    B is "worse", whatever the other evals did, if it misses an eval's own `pass_rate` that A met, or if one
    eval's repeats fell by more than chance explains. If `--until-decided` left evals out of a side, the
    intervals are anytime-valid, and the verdict is "incomplete" unless the sample settles it.

    Args:
        a: The baseline.
        b: The side to judge.
        max_drop: The fall in pass rate to accept, from 0 to 1.
        gates: Bounds on the change in other figures, such as "cost<=+20%". The config's are not read here.
        max_regressed: The most evals that may do worse in B. It replaces the test of each eval's repeats.
        allow_removed: Accepts that B no longer has some of A's evals.

    Raises:
        UsageError: A number is out of range, or a gate is malformed or names nothing that either side has.
    """
    if not 0 <= max_drop <= 1:
        raise UsageError(
            f"--max-drop is a share from 0 to 1, not {max_drop:g}. To allow 5 points, give 0.05."
        )
    if max_regressed is not None and max_regressed < 0:
        raise UsageError(f"--max-regressed is a number of evals, from 0, not {max_regressed}.")
    evals = pair_up(a, b, max_drop)
    return judge(a, b, evals, max_drop, gates, max_regressed, allow_removed)


def judge(
    a: Side,
    b: Side,
    evals: Pairing,
    max_drop: float = 0.0,
    gates: str | Sequence[str] = (),
    max_regressed: int | None = None,
    allow_removed: bool = False,
) -> Comparison:
    """The comparison of two sides whose evals are paired already."""
    checked = [check_gate(gate, evals) for gate in parse_gates(gates)]
    pass_rate, flips, edited = evals.pass_rate(), evals.flips(evals.paired), evals.edited()
    floors = check_floors(a.experiment, evals.in_a, b.experiment, evals.in_b)
    regressions = check_regressions(evals, max_drop, max_regressed)
    removed = dict.fromkeys(evals.removed() if allow_removed else ())
    lacking = [key for key in evals.only_a if key not in removed]
    # A proof about the pass rate says nothing of a gate's figure.
    needed = [key for key in lacking if checked or key not in evals.not_needed]

    gaps = list(_gaps(evals, needed, floors, pass_rate, max_drop))
    failures = [*_failures(floors, checked), *regressions.failures]
    fell = not gaps and _fell(pass_rate, max_drop)
    if not fell:  # An open question elsewhere does not undo a drop that is proven.
        gaps += [*regressions.gaps, *evals.open_questions()]
        gaps += (
            f"too little evidence for the gate {each.gate}" for each in checked if each.outcome == "undecided"
        )
    verdict, conclusion = _conclude(evals, pass_rate, max_drop, gaps, regressions.could_fail)
    if failures:
        conclusion = " ".join([*failures, conclusion] if gaps or verdict == "worse" else failures)
        verdict = "worse"
    if edited:
        conclusion += f" With {count(len(edited), 'eval')} edited, a change may not be the agent's."

    compared = (each for both in evals.attempts for side in both for each in side)
    return Comparison(
        a=side_info(a),
        b=side_info(b),
        max_drop=max_drop,
        max_regressed=max_regressed,
        margin=evals.margin,
        verdict=verdict,
        conclusion=conclusion,
        exit_code=1 if failures or fell else 3 if gaps else 0,
        pairs=len(evals.paired),
        pass_rate=pass_rate,
        regressed=sorted((flip for flip in flips if flip.difference < 0), key=lambda flip: flip.difference),
        improved=sorted((flip for flip in flips if flip.difference > 0), key=lambda flip: -flip.difference),
        broken=floors.broken,
        collapsed=regressions.collapsed,
        gates=checked,
        edited=edited,
        duration_ms=evals.measured(duration_of),
        tokens=evals.measured(tokens_of),
        cost_usd=evals.measured(cost_of),
        user_cost_usd=evals.measured(lambda each: each.user_cost_usd if each.user_cost_complete else None),
        score=evals.measured(score_of),
        metrics=evals.measured_by_name(lambda result: result.metrics),
        metric_units=a.experiment.statistics.metric_units | b.experiment.statistics.metric_units,
        soft_scores=evals.measured_by_name(soft_scores_among(compared)),
        only_a=lacking,
        removed=list(removed),
        only_b=evals.only_b,
        unpaired=[key for key in evals.shared if key not in evals.paired],
        gaps=gaps,
        notes=[*notes_on(a, b, floors), *regressions.notes, *[_ANYTIME] * (evals.margin is not None)],
    )


def _gaps(
    evals: Pairing, lacking: list[str], floors: Floors, pass_rate: Change | None, max_drop: float
) -> Iterator[str]:
    """Each way in which missing results leave the pass rates without a verdict."""
    shared, paired = len(evals.shared), len(evals.paired)
    if lacking:
        yield f"B lacks {len(lacking):,} of A's {count(len(evals.in_a), 'eval')}"
    if (evals.a.partial or evals.a.summary.shard not in (None, evals.b.summary.shard)) and evals.only_b:
        yield f"A is no full run, and lacks {len(evals.only_b):,} of B's {count(len(evals.in_b), 'eval')}"
    for name, side in (("A", evals.a), ("B", evals.b)):
        if any(problem.startswith(MISSING_SHARDS) for problem in side.summary.problems):
            yield f"{name} was merged without all its shards"
    if not shared:
        yield "the two sides have no eval in common"
    elif not evals.settled and shared - paired > MAX_UNPAIRED * shared:
        yield f"errors or missing results leave {paired:,} of {count(shared, 'eval')} to compare"
    elif not _fell(pass_rate, max_drop) and evals.could_have_fallen(max_drop):
        yield evals.could_hide("a drop")
    if floors.unknown:
        yield f"errors could hide that B misses the own pass rate of {count(len(floors.unknown), 'eval')}"


def _failures(floors: Floors, gates: list[GateResult]) -> Iterator[str]:
    if floors.broken:
        yield f"B misses the own pass rate of {count(len(floors.broken), 'eval')}, which A met."
    yield from (f"B fails the gate {each.gate}." for each in gates if each.outcome == "failed")


def _fell(pass_rate: Change | None, by: float) -> bool:
    """Whether the pass rate's whole interval shows a fall of more than `by`."""
    return bool(pass_rate and pass_rate.interval and pass_rate.interval.high < -by)


def _conclude(
    evals: Pairing, pass_rate: Change | None, max_drop: float, gaps: list[str], by_eval: bool
) -> tuple[Verdict, str]:
    """The verdict on the pass rate. `by_eval` says that single evals could have failed the comparison."""
    if gaps or not pass_rate or not pass_rate.interval:
        worse = " On the evals that can be compared, B is worse." if _fell(pass_rate, 0) else ""
        return "incomplete", f"No full verdict: {'; '.join(gaps)}.{worse}"
    low, high = pass_rate.interval.low, pass_rate.interval.high
    by = f"by {_points(abs(pass_rate.difference))}"
    if high < 0:
        clearly = "clearly" if high < -max_drop else "but not clearly"
        allowance = f", {clearly} more than the {_points(max_drop)} allowed" if max_drop else ""
        return "worse", f"B is worse than A, {by}{allowance}."
    if low > 0:
        return "better", f"B is better than A, {by}."
    if evals.margin and evals.within_margin():
        return "within_margin", f"B is within {_points(evals.margin)} of A."
    if not by_eval and not evals.could_prove_fall(pass_rate.evals, max_drop):
        return "too_little_data", (
            f"Too little data to tell: with {count(pass_rate.evals, 'eval')}, "
            "not even a fall from 100% to 0% would fail this comparison. Add evals."
        )
    return "no_clear_difference", (
        f"No clear difference. With {count(pass_rate.evals, 'eval')} there is too little data to rule out "
        f"that B is up to {_points(-low)} worse or {_points(high)} better."
    )


def _points(share: float) -> str:
    points = f"{share * 100:.3g}"
    return "1 point" if points == "1" else f"{points} points"
