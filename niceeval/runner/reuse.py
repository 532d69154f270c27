"""Not paying twice: `--cached`, `--failed` and `--resume`."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from niceeval.model import AttemptResult, Identity, Settings, UsageError
from niceeval.model.file_digests import file_digest
from niceeval.project import Suite
from niceeval.results import Results, ResultsError, Run
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.plan import Job, Plan, PlannedExperiment, make_plan


def is_settled(result: AttemptResult | None) -> bool:
    """Whether `--resume` leaves an attempt alone."""
    return result is not None and result.error_kind != "interrupted" and not result.retry_due


class Cache:
    """Passes and failures of earlier runs. The newest that fits is taken, whatever its verdict."""

    def __init__(self, plan: Plan, results: Results, fingerprints: Fingerprints) -> None:
        self._root = plan.suite.root
        self._run_ids = results.run_ids()
        self._folder = results.folder
        self._fingerprints = fingerprints

    def find(
        self, experiment: PlannedExperiment, agent: Identity
    ) -> tuple[dict[Job, tuple[Run, AttemptResult]], dict[Job, str]]:
        """The attempts that can be reused, and why each of the others cannot."""
        found: dict[Job, tuple[Run, AttemptResult]] = {}
        wanted = {job.key: job for chain in experiment.chains() for job in chain}
        if not agent.version:
            return found, dict.fromkeys(wanted.values(), "the adapter gives no version")
        reasons: dict[Job, str] = {}
        for run_id in self._run_ids:
            if not wanted:
                break
            try:
                run = Run(self._folder / run_id)
            except ResultsError:
                continue
            for result in run.attempts if experiment.info.id in run.info.adapters else ():
                if job := wanted.get(result.key):
                    if reason := self._objection(job, agent, run, result):
                        reasons.setdefault(job, reason)
                    else:
                        found[wanted.pop(result.key)] = run, result
        return found, {job: reasons.get(job, "it has not run before") for job in wanted.values()}

    def _objection(self, job: Job, agent: Identity, run: Run, result: AttemptResult) -> str | None:
        if result.outcome not in ("passed", "failed"):
            return f"it was {result.outcome} last time"
        if result.agent_version != agent.version:
            return f"the adapter's version was {result.agent_version}, and is {agent.version}"
        fingerprint = self._fingerprints.of(job.experiment, job.eval, agent.name, agent.version)
        if fingerprint is None:
            return "its case has no stable form"
        if fingerprint != result.fingerprint:
            return "the eval, a helper, its case or the experiment has changed"
        for path, digest in (result.inputs or {}).items():
            if file_digest(self._root / path) != digest:
                return f"{path} has changed"
        if result.usage and not run.folder_of(result).is_dir():
            return "its evidence is gone"
        return None


def only_failures(plan: Plan, results: Results) -> Plan:
    """The evals that failed, errored or never started: in the latest run, or each named experiment's."""
    runs = list(results) if plan.settings.experiments else [results.run()]
    missed: dict[str, set[str]] = defaultdict(set)
    strict = plan.settings.strict
    for name in (experiment.info.id for experiment in plan.experiments):
        if run := next((run for run in runs if any(each.id == name for each in run.info.plan)), None):
            missed[name] = _failures(run, name)
            strict |= run.info.settings.strict
    narrowed = plan.narrowed(missed)
    if not narrowed.experiments:
        raise UsageError("--failed has nothing to repeat: the latest run missed none of these evals.")
    # Under a softer rule, the same miss would come back as a pass.
    settings = plan.settings.model_copy(update={"strict": strict})
    return Plan(plan.suite, settings, [replace(each, settings=settings) for each in narrowed.experiments])


def _failures(run: Run, name: str) -> set[str]:
    summary = next(each for each in run.summary.experiments if each.id == name)
    own = [result for result in run.attempts if result.experiment == name]
    missed = {result.id for result in own if result.outcome in ("failed", "errored")}
    missed |= {eval_id for eval_id, _ in summary.unstarted_attempts}
    return missed - {result.id for result in own if summary.early_exit and result.outcome == "passed"}


def latest_paid(results: Results) -> Run:
    """The latest run that is not a rescore."""
    for run_id in results.run_ids() or ["latest"]:
        if not (run := results.run(run_id)).info.rescored_from:
            return run
    raise UsageError("There is no run to resume, only rescores.")


def resumed_plan(suite: Suite, run: Run, given: Settings) -> tuple[Plan, Fingerprints]:
    """The plan of a run that is to go on, under its own flags and any that are given now."""
    if run.running:
        raise UsageError(f"Run {run.id} is still going on. Wait for it, or stop it first.")
    changes = {name: value for name, value in given if value != getattr(Settings(), name)}
    plan = make_plan(suite, run.info.settings.model_copy(update=changes))
    planned = {each.id: set(each.evals) for each in run.info.plan}
    if plan.settings.failed:
        plan = plan.narrowed(planned)
    fingerprints = Fingerprints(plan)
    if fingerprints.plan != run.info.plan_fingerprint:
        same_ids = planned == {
            experiment.info.id: set(experiment.info.evals) for experiment in plan.experiments
        }
        what = "an eval, a helper, a case or an experiment" if same_ids else "its experiments or evals"
        raise UsageError(
            f"Run {run.id} cannot be resumed, since its plan has changed ({what}). "
            "Start a new run; with --cached it reuses the results that still hold."
        )
    run.info.settings = plan.settings
    for stored, experiment in zip(run.info.plan, plan.experiments, strict=True):
        stored.budget = experiment.info.budget
    return plan, fingerprints
