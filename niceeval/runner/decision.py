"""The two sides of a run with `--until-decided`, and the decision that is stored with it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from niceeval.model import AttemptResult, Settings, Spend, UsageError
from niceeval.model.adapters import NO_AGENT
from niceeval.model.sampling import Decision, Sampling
from niceeval.model.text import count
from niceeval.results import Results, Run, Side, Summary, layout, read_summary
from niceeval.results.compare import MAX_UNPAIRED, judge
from niceeval.results.comparison import Comparison
from niceeval.results.comparison_notes import unequal_terms
from niceeval.results.estimators import mean
from niceeval.results.floors import check_floors
from niceeval.results.measures import known
from niceeval.results.pairing import Pairing
from niceeval.results.regressions import check_regressions
from niceeval.results.sampled import deciding_pairs, only, shares_of
from niceeval.results.sides import find_baseline
from niceeval.results.summary import summarize
from niceeval.runner.plan import Plan
from niceeval.runner.run_writer import RunWriter


@dataclass(frozen=True, slots=True)
class Contest:
    """What a run is to decide: whether the candidate is worse than the baseline."""

    baseline: str
    candidate: str
    sampling: Sampling
    stored: Side | None = None
    """The baseline, if it is a stored run and not an experiment of this one."""

    def own_rates(self, plan: Plan) -> set[str]:
        """The evals that have a pass rate of their own, now or in the baseline."""
        before = self.stored.experiment.eval_pass_rates if self.stored else None
        now = (item for each in plan.experiments for item in each.evals)
        return {item.id for item in now if item.options.pass_rate is not None} | set(before or ())

    def store_baseline(self, writer: RunWriter) -> None:
        """Keeps a copy of a stored baseline, so that the run can be resumed and rescored without it."""
        if self.stored:
            writer.store_file(layout.BASELINE_FILE, self.stored.summary)

    def conclude(self, writer: RunWriter) -> None:
        """Compares the sides on the pairs that decide it, and stores the decision with the run."""
        summary = summarize(writer.info, writer.results.values())
        if len(summary.experiments) < (1 if self.stored else 2):
            writer.problem("One side has no eval left, so there is nothing to decide.")
            return
        b = Side(summary, self.candidate)
        planned = {*shares_of(b), *(b.experiment.left_out or ())}
        a = only(self.stored, planned) if self.stored else Side(summary, self.baseline)
        found = judge(a, b, deciding_pairs(a, b, self.sampling))
        for warning in _warnings(a, b, found):
            writer.warn(warning)
        saved_attempts, saved_usd = _savings(summary)
        writer.info.decision = Decision(
            baseline=self.baseline,
            candidate=self.candidate,
            verdict=found.verdict,
            conclusion=found.conclusion,
            exit_code=found.exit_code,
            pairs=found.pass_rate.evals if found.pass_rate else 0,
            failing=list(dict.fromkeys([*found.broken, *found.collapsed])),
            saved_attempts=saved_attempts,
            saved_usd=saved_usd,
        )


def new_contest(plan: Plan, results: Results) -> tuple[Plan, Contest | None]:
    """The contest that a plan's settings ask for, and the plan with its baseline named for good.

    Raises UsageError or ResultsError, before anything is paid for, if the sides could give no verdict.
    """
    settings = plan.settings
    if not (sampling := settings.sampling):
        return plan, None
    evals = {each.info.id: set(each.info.evals) for each in plan.experiments}
    if settings.against is None:
        if len(settings.experiments) != 2 or len(evals) != 2 or evals.keys() != set(settings.experiments):
            raise UsageError(
                "--until-decided takes two experiments, the baseline first, as in `niceeval exp A,B`. "
                "For one experiment and a stored run, use --against BASELINE."
            )
        a, b = settings.experiments
        _check_lacks_none(b, evals[b], a, evals[a], "Name the evals that both have.")
        return plan, Contest(a, b, sampling)
    if len(evals) != 1:
        raise UsageError(f"--against takes one experiment, and this run has {len(evals)}. Name one.")
    [(b, own)] = evals.items()
    stored = find_baseline(results, settings.against, b)
    _check_baseline(stored, settings, b, own)
    name = f"{stored.summary.run_id}:{stored.experiment.id}"
    pinned = replace(plan, settings=settings.model_copy(update={"against": name}))
    return pinned, Contest(name, b, sampling, stored)


def contest_of(run: Run) -> Contest | None:
    """The contest of a stored run. Raises ResultsError if its copy of the baseline is gone or damaged."""
    settings = run.info.settings
    if not (sampling := settings.sampling):
        return None
    if settings.against is None:
        return Contest(settings.experiments[0], settings.experiments[-1], sampling)
    stored = Side(read_summary(run.folder / layout.BASELINE_FILE), settings.against.partition(":")[2])
    return Contest(settings.against, run.info.plan[0].id, sampling, stored)


def _check_baseline(stored: Side, settings: Settings, candidate: str, evals: set[str]) -> None:
    name, summary = f"The baseline {settings.against}", stored.summary
    shares = {key: bounds for key, bounds in shares_of(stored).items() if bounds}
    if stored.experiment.left_out or stored.experiment.unstarted:
        state = "a sample" if stored.experiment.left_out else "unfinished"
        raise UsageError(f"{name} is {state}. Finish it with `niceeval exp --resume {summary.run_id}`.")
    if (summary.selection or stored.partial) and (lacking := evals - shares_of(stored).keys()):
        raise UsageError(
            f"{name} is no full run, and lacks "
            f"{count(len(lacking), 'eval')} of this one, such as {min(lacking)}. Give a full run."
        )
    if not (shared := evals & shares.keys()):
        raise UsageError(f"{name} has none of this run's evals. Give another.")
    if (errored := sum(shares[key] == (0, 1) for key in shared)) > MAX_UNPAIRED * len(shared):
        raise UsageError(
            f"{name} has only errors for {errored:,} of {count(len(shared), 'eval')}. Give another."
        )
    if not settings.selection:
        advice = "If they are gone for good, name the evals to run, or '*' for all."
        _check_lacks_none(candidate, evals, f"the baseline {settings.against}", set(shares), advice)


def _check_lacks_none(b: str, in_b: set[str], a: str, in_a: set[str], advice: str) -> None:
    if lacking := in_a - in_b:
        raise UsageError(
            f"{b} lacks {count(len(lacking), 'eval')} of {a}, such as {min(lacking)}, "
            f"so there could be no full verdict. {advice}"
        )


def _warnings(a: Side, b: Side, found: Comparison) -> Iterator[str]:
    """What the user should know of a comparison, though it does not change the exit code."""
    yield from (f"A's run: {notice}" for notice in a.notices)
    yield from unequal_terms(a, b)
    evals = Pairing(a, b)
    if fell := [key for key in check_regressions(evals, 0, None).collapsed if key not in found.collapsed]:
        yield (
            f"Over all that ran, {count(len(fell), 'eval')} fell by more than chance explains, such as "
            f"{fell[0]}. The verdict rests on the deciding pairs alone."
        )
    if edited := evals.edited():
        yield f"{count(len(edited), 'eval')} changed since the baseline, such as {edited[0]}."
    if missed := check_floors(a.experiment, evals.in_a, b.experiment, evals.in_b).never_met:
        yield (
            f"B misses the own pass rate of {count(len(missed), 'eval')}, such as {missed[0]}. "
            "A did not meet it either, so that does not make B worse."
        )


def _savings(summary: Summary) -> tuple[int, float | None]:
    """The attempts that were left out, and what they would have cost, if that is known."""
    attempts, costs = 0, []
    for each in summary.experiments:
        if saved := len(each.left_out or ()) * (1 if each.early_exit else each.runs):
            attempts += saved
            usual = _mean_cost(Side(summary, each.id))
            costs.append(None if usual is None else saved * usual)
    return attempts, None if None in costs else sum(known(costs))


def _mean_cost(side: Side) -> float | None:
    """The mean cost of the attempts at drawn evals, errors apart. None unless each one's is complete."""
    always = side.experiment.eval_pass_rates or {}
    drawn = (each for each in side.results if each.id not in always and each.outcome != "errored")
    costs = [_whole_cost(each) for each in drawn]
    return None if None in costs or not costs else mean(known(costs))


def _whole_cost(result: AttemptResult) -> float | None:
    # What a log says that it cost is not spent by a run.
    own = Spend(cost=0) if result.agent == str(NO_AGENT) else result.spend
    complete = own.cost_complete and result.judge_cost_complete and result.user_cost_complete
    if not complete or (own.cost is None and result.outcome != "skipped"):
        return None
    return (own.cost or 0) + (result.judge_cost_usd or 0) + (result.user_cost_usd or 0)
