"""Grades a stored run with today's evals, as a new run. No adapter, fixture or sandbox is started."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from niceeval.model import AttemptResult, Settings, UsageError
from niceeval.model.text import count
from niceeval.project import Experiment, Suite
from niceeval.results import Results, ResultsError, Run
from niceeval.results.cost import PriceList
from niceeval.results.layout import ARTIFACTS_DIR
from niceeval.results.lost import plan_with_lost
from niceeval.results.redact import redact, redact_attempt
from niceeval.runner.attempt import run_attempt
from niceeval.runner.deadline import Deadline, interrupted
from niceeval.runner.decision import contest_of
from niceeval.runner.live import Shared
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job, PlannedExperiment, known_secrets, make_plan
from niceeval.runner.replayed import ReplayedEnvironment
from niceeval.runner.run_writer import Listener, RunWriter

_NOT_THE_EVALS = ("adapter", "sandbox", "timeout", "interrupted", "user")
_SPEND = ("usage", "estimated_cost_usd", "usage_complete", "cost_complete", "cost_ceiling_usd")
_USER_SPEND = ("user_model", "user_usage", "user_cost_usd", "user_cost_complete")


class Rescore:
    """The work of `niceeval rescore`. Making one starts the new run."""

    def __init__(self, suite: Suite, results: Results, run: Run, strict: bool | None, listener: Listener):
        self._suite = suite
        self._source = _recording(results, run)
        self._runs = [run] if self._source is run else [self._source, run]
        self._contest = contest_of(self._source)
        today = list(_todays_experiments(suite, self._source))
        self._secrets = known_secrets(suite, today)
        self._deadlines: set[Deadline] = set()
        info = self._source.info
        gone = {name for each in info.plan for name in each.evals if name not in suite.evals}
        plan = plan_with_lost(info.plan, self._source.folder, self._source.lost, self._source.attempts)
        for each in plan:
            each.evals = [name for name in each.evals if name not in gone]
        kept = {each.id: each for each in plan if each.evals}
        for now in (each.info for each in today if each.info.id in kept):
            kept[now.id].pass_rate, kept[now.id].max_error_rate = now.pass_rate, now.max_error_rate
            if redact(now, self._secrets).flags == kept[now.id].flags:
                # The same flags, with their secrets unmasked.
                kept[now.id].flags = now.flags
        if not kept:
            raise UsageError(f"None of the evals of run {run.id} is in the suite any more.")
        settings = Settings(strict=run.info.settings.strict if strict is None else strict)
        replay = Experiment()
        self._experiments = {
            name: PlannedExperiment(each, replay, replay.agent, [], suite.config, settings)
            for name, each in kept.items()
        }
        self.writer = RunWriter.create(
            suite,
            self._secrets,
            listener,
            rescored_from=self._source.id,
            settings=info.settings.model_copy(update={"strict": settings.strict}),
            adapters=info.adapters,
            plan=list(kept.values()),
        )
        self._shared = Shared(suite.root, PriceList(suite.config.pricing), Notifier(self.writer.warn))
        self._tell_of_changes(gone, suite.evals.keys() - {each.id for each in info.evals})

    def _tell_of_changes(self, gone: set[str], new: set[str]) -> None:
        def some(names: set[str]) -> str:
            return f"{count(len(names), 'eval')}, such as {min(names)}"

        if gone and new:
            # What is left could be just the passes.
            self.writer.problem(
                f"The suite has lost {some(gone)}, and gained {some(new)}, which this run cannot grade. "
                "If you edited cases, give them an `id`, so that each keeps its recording."
            )
        elif gone:
            self.writer.warn(f"Left out, as no longer in the suite: {some(gone)}.")
        elif new:
            self.writer.warn(f"Not graded, as new since the run: {some(new)}.")

    async def run(self) -> None:
        attempts = (stored for stored in self._source.attempts if stored.id in self._suite.evals)
        try:
            await asyncio.gather(*(self._work(attempts) for _ in range(self._suite.config.max_concurrency)))
        finally:
            await self._shared.close()
        if self._contest:
            self._contest.store_baseline(self.writer)
            self._contest.conclude(self.writer)

    def interrupt(self) -> None:
        for deadline in self._deadlines:
            deadline.abort(interrupted())

    async def _work(self, attempts: Iterator[AttemptResult]) -> None:
        for stored in attempts:
            if self.writer.info.interrupted or self.writer.broken:
                return
            if stored.error_kind in _NOT_THE_EVALS:
                self.writer.adopt(stored.model_copy(update={"fingerprint": None}), self._source)
            else:
                await asyncio.create_task(self._grade(stored))

    async def _grade(self, stored: AttemptResult) -> None:
        job = Job(self._experiments[stored.experiment], self._suite.evals[stored.id], stored.attempt)
        source = self._suite.sources[job.eval.file]
        env = ReplayedEnvironment(job, stored, self._runs, source, self._shared, self._secrets)
        self._deadlines.add(env.deadline)
        result = await run_attempt(job, env)
        self._deadlines.remove(env.deadline)
        store_replayed(self.writer, env, result, stored, self._source)


def store_replayed(
    writer: RunWriter, env: ReplayedEnvironment, result: AttemptResult, stored: AttemptResult, source: Run
) -> None:
    """Stores the result of replaying `stored`, with what that attempt left in the run `source`."""
    transcript = env.recorder.transcript
    # Today's prices apply only if all that was paid for has been replayed.
    if stored.retried or env.recorder.fatal_error or len(transcript.turns) != len(env.evidence.turns):
        result = result.model_copy(update={name: getattr(stored, name) for name in _SPEND + _USER_SPEND})
    result, files = redact_attempt(result, transcript.evidence, writer.secrets)
    files |= {f"{ARTIFACTS_DIR}/{path.name}": path.read_bytes() for path in source.artifacts(stored)}
    writer.store_evidence(result, files)
    writer.adopt_tries(stored, source)
    writer.record(result)


def _recording(results: Results, run: Run) -> Run:
    """The run to replay. A rescore holds only the turns that it asked for, so its own source is better."""
    if run.info.rescored_from in results.run_ids():
        with suppress(ResultsError):
            return results.run(str(run.info.rescored_from))
    return run


def _todays_experiments(suite: Suite, run: Run) -> Iterator[PlannedExperiment]:
    """The run's experiments as they are today, for their pass rates and secrets, if they still load."""
    for experiment in run.info.plan:
        with suppress(UsageError):
            yield from make_plan(suite, Settings(experiments=[experiment.id])).experiments
