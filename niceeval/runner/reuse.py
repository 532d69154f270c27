"""What `--failed` repeats, and which run `--resume` finishes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from niceeval.model import AttemptResult, Settings, UsageError
from niceeval.model.text import shorten
from niceeval.project import Suite
from niceeval.project.discovery import under
from niceeval.project.walking import IGNORE_FILE
from niceeval.results import Results, ResultsError, Run, layout
from niceeval.results.journal import is_settled
from niceeval.results.outline import read_outline
from niceeval.results.reader import RunWithoutEvals
from niceeval.results.redact import redact
from niceeval.runner.fingerprints import Fingerprints, code_digest
from niceeval.runner.plan import Plan, known_secrets, make_plan
from niceeval.runner.shards import share_of

_START_AGAIN = "Start a new run; with --cached it reuses the results that still hold."


@dataclass(frozen=True, slots=True)
class _Last:
    """How an eval did in one run."""

    time: datetime
    missed: bool
    strict: bool
    skipped: bool
    digest: str | None


def only_failures(plan: Plan, results: Results) -> Plan:
    """The evals whose newest result, in any run, is that they failed, errored or never started."""
    if not plan.settings.experiments:
        results.run()  # Says so if there is no run, or if the latest cannot be read.
    missed: dict[str, set[str]] = defaultdict(set)
    strict = plan.settings.strict
    for (experiment, name), last in _newest_results(plan, results).items():
        if last.missed:
            missed[experiment].add(name)
            strict |= last.strict
    narrowed = plan.narrowed(missed)
    if not narrowed.experiments:
        raise UsageError("--failed has nothing to repeat: none of these evals missed when it last ran.")
    # Under a softer rule, the same miss would come back as a pass.
    settings = plan.settings.model_copy(update={"strict": strict})
    return Plan(plan.suite, settings, [replace(each, settings=settings) for each in narrowed.experiments])


def _newest_results(plan: Plan, results: Results) -> dict[tuple[str, str], _Last]:
    """Opens only the runs that may hold an eval's newest result."""
    wanted = {(each.info.id, name) for each in plan.experiments for name in each.info.evals}
    newest: dict[tuple[str, str], _Last] = {}
    skips: dict[tuple[str, str], _Last] = {}
    overrides = _overrides(redact(plan.settings, known_secrets(plan.suite, plan.experiments)))
    for folder in (results.folder / run_id for run_id in results.run_ids()):
        # How another model did says nothing of this one.
        if not (outline := read_outline(folder)) or _overrides(outline.settings) != overrides:
            continue
        try:
            # A resumed run may hold newer results than a run that began after it.
            stored = (folder / layout.ATTEMPTS_FILE).stat
            ended = outline.completed_at or datetime.fromtimestamp(stored().st_mtime, UTC)
            keys = wanted.intersection((each.id, name) for each in outline.plan for name in each.evals)
            if all(key in newest and newest[key].time >= ended for key in keys):
                continue
            run = RunWithoutEvals(folder)
        except (ResultsError, OSError):
            continue
        # A rescore is as old as the run that it grades, and comes before that run.
        source = outline.rescored_from and read_outline(results.folder / outline.rescored_from)
        for key, last in _results_by_eval(run, (source or outline).started_at):
            kept = skips if last.skipped else newest
            if key in wanted and (key not in kept or last.time > kept[key].time):
                kept[key] = last
    # A skip does not show that a failure is fixed. It ends one only if the eval was edited to skip.
    for key, skip in skips.items():
        if (old := newest.get(key)) and skip.time > old.time and old.digest not in (None, skip.digest):
            newest[key] = skip
    return newest


def _overrides(settings: Settings) -> object:
    return settings.model, settings.flags


def _results_by_eval(run: Run, began: datetime) -> Iterator[tuple[tuple[str, str], _Last]]:
    grouped: dict[tuple[str, str], list[AttemptResult]] = defaultdict(list)
    for result in run.attempts:
        grouped[result.experiment, result.id].append(result)
    for plan, summary in zip(run.info.plan, run.summary.experiments, strict=True):
        unstarted = {name for name, _ in summary.unstarted_attempts}
        for name in plan.evals:
            own = grouped[plan.id, name]
            outcomes = {result.outcome for result in own}
            missed = name in unstarted or not outcomes.isdisjoint(("failed", "errored"))
            missed = missed and not (plan.early_exit and "passed" in outcomes)
            time = max([began, *(result.started_at for result in own if result.started_at)])
            skipped = not missed and outcomes == {"skipped"}
            digest = own[0].eval_digest if own else None
            yield (plan.id, name), _Last(time, missed, run.info.settings.strict, skipped, digest)


def run_to_resume(results: Results, name: str | None, experiments: list[str]) -> Run:
    """The run of that name, else the newest unfinished one of these experiments, else the newest of all.

    A sample counts as unfinished only while it is the newest, so that an old one is not paid for by surprise.
    """
    if name is not None:
        if (run := results.run(name)).info.rescored_from:
            raise UsageError(f"Run {run.id} is a rescore, which cannot be resumed. Run `niceeval rescore`.")
        return run
    finished: list[tuple[bool, str]] = []
    for run_id in results.run_ids() or ["latest"]:
        if not (outline := read_outline(results.folder / run_id)):
            if finished:
                continue
            return results.run(run_id)  # Says why it cannot be read.
        if not outline.rescored_from:
            fits = not experiments or any(under(one, each.id) for one in experiments for each in outline.plan)
            sample = any(each.left_out for each in outline.plan) and not any(fit for fit, _ in finished)
            if fits and (outline.unfinished or sample):
                return results.run(run_id)
            finished.append((fits, run_id))
    if not finished:
        raise UsageError("There is no run to resume, only rescores.")
    return results.run(max(finished, key=lambda each: each[0])[1])


def resumed_plan(suite: Suite, run: Run, given: Settings) -> tuple[Plan, Fingerprints]:
    """The plan of a run that is to go on, under its own flags and any that are given now."""
    if run.running:
        raise UsageError(f"Run {run.id} is still going on. Wait for it, or stop it first.")
    refusal = f"Run {run.id} cannot be resumed, since"
    if run.info.code_digest != code_digest():
        raise UsageError(f"{refusal} niceeval itself has changed. Start a new run, or install the old one.")
    changes = {name: value for name, value in given if value != getattr(Settings(), name)}
    changes |= _changes_to_sampling(run, changes)
    planned = {each.id: {*each.evals, *(each.left_out or ())} for each in run.info.plan}
    if all(any(under(one, name) for name in planned) for one in given.experiments):
        changes.pop("experiments", None)  # They only chose the run.
    plan = make_plan(suite, run.info.settings.model_copy(update=changes))
    if plan.settings.shard:
        plan = share_of(plan)
    elif plan.settings.failed or changes.keys().isdisjoint(("experiments", "evals", "tags", "limit", "seed")):
        plan = plan.narrowed(planned)  # What the suite has gained since is no part of this run.
    fingerprints = Fingerprints(plan)
    if fingerprints.plan != run.info.plan_fingerprint:
        same_ids = planned == {
            experiment.info.id: set(experiment.info.evals) for experiment in plan.experiments
        }
        what = "an eval, a helper, a case, an experiment or .env" if same_ids else "its experiments or evals"
        raise UsageError(f"{refusal} its plan has changed ({what}). {_START_AGAIN}")
    killed, kept = run.info.completed_at is None, filter(is_settled, run.attempts)
    if edited := fingerprints.files.edited_since(run.folder, killed, kept):
        raise UsageError(
            f"{refusal} files that its adapter or evals use have changed: {shorten(', '.join(edited), 300)}. "
            f"{_START_AGAIN} If such a file bears on no result, name it in {IGNORE_FILE}."
        )
    run.info.settings, run.info.decision = plan.settings, None
    for stored, experiment in zip(run.info.plan, plan.experiments, strict=True):
        stored.budget = experiment.info.budget
        if stored.left_out:
            stored.evals, stored.left_out = experiment.info.evals, None
    return plan, fingerprints


def _changes_to_sampling(run: Run, changes: dict[str, object]) -> dict[str, object]:
    """A run that stopped short of its decision goes on to that. One that reached it goes on to the end."""
    info = run.info
    if not info.settings.until_decided:
        if "until_decided" in changes:
            raise UsageError(f"Run {run.id} was not made with --until-decided. Resume it without that.")
        return {}
    if changes.get("seed", info.settings.seed) != info.settings.seed:
        raise UsageError(f"Run {run.id} drew its evals with --seed {info.settings.seed}. Leave out --seed.")
    if "until_decided" in changes or not info.decision or info.interrupted or info.problems:
        if not info.settings.against and changes.get("experiments") == info.settings.experiments[::-1]:
            a, b = info.settings.experiments
            raise UsageError(f"Run {run.id} has {a} as its baseline. Give {a},{b}, or start a new run.")
        return {}
    return {"until_decided": False, "margin": None, "against": None}
