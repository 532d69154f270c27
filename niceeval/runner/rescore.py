"""Grades a stored run with today's evals, as a new run. No adapter, fixture or sandbox is started."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

from niceeval.context import EvalContext, EvalSandbox, Recorder
from niceeval.context.sandbox import DIFF
from niceeval.judges import Judges
from niceeval.model import (
    Answer,
    AttemptError,
    AttemptResult,
    Evidence,
    ExperimentInfo,
    ModelUsage,
    Settings,
    UsageError,
)
from niceeval.model.text import count
from niceeval.project import Eval, Suite
from niceeval.results import Results, ResultsError, Run
from niceeval.results.cost import PriceList
from niceeval.results.layout import ARTIFACTS_DIR
from niceeval.results.redact import redact_attempt
from niceeval.runner.attempt import FIXTURE, FIXTURE_FAULT, set_up
from niceeval.runner.deadline import Guard, interrupted
from niceeval.runner.evaluate import await_judges, run_eval
from niceeval.runner.executor import warn_of_unpriced
from niceeval.runner.plan import Arm, known_secrets, make_plan
from niceeval.runner.redacted_replay import is_edited, withhold
from niceeval.runner.replay import RecordedAgent, RecordedJudge
from niceeval.runner.run_writer import Ledger, Listener
from niceeval.runner.verdict import OWN_USAGE, add_closing_gates, conclude

_NOT_THE_EVALS = ("adapter", "sandbox", "timeout", "interrupted")
_SPEND = ("usage", "estimated_cost_usd", "usage_complete", "cost_complete")


class Rescore:
    def __init__(self, suite: Suite, results: Results, run: Run, strict: bool | None, listener: Listener):
        self._suite = suite
        self._named, self._source = run, _recording(results, run)
        arms = list(_arms(suite, self._source))
        self._secrets = known_secrets(suite, arms)
        self._prices, self._judges = PriceList(suite.config.pricing), Judges()
        self._guards: set[Guard] = set()
        info = self._source.info
        gone = {name for each in info.plan for name in each.evals if name not in suite.evals}
        plan = [
            each.model_copy(update={"evals": [n for n in each.evals if n not in gone]}) for each in info.plan
        ]
        self._plan = {each.id: each for each in plan if each.evals}
        for today in (arm.info for arm in arms if arm.info.id in self._plan):
            then = self._plan[today.id]
            then.pass_rate, then.max_error_rate = today.pass_rate, today.max_error_rate
        if not self._plan:
            raise UsageError(f"None of the evals of run {run.id} is in the suite any more.")
        self._strict = run.info.settings.strict if strict is None else strict
        self.ledger = Ledger.create(
            suite,
            self._secrets,
            listener,
            rescored_from=self._source.id,
            settings=info.settings.model_copy(update={"strict": self._strict}),
            adapters=info.adapters,
            plan=list(self._plan.values()),
        )
        self._tell_of_changes(gone, suite.evals.keys() - {each.id for each in info.evals})

    def _tell_of_changes(self, gone: set[str], new: set[str]) -> None:
        def some(names: set[str]) -> str:
            return f"{count(len(names), 'eval')}, such as {min(names)}"

        if gone and new:
            # What is left could be just the passes.
            self.ledger.problem(
                f"The suite has lost {some(gone)}, and gained {some(new)}, which this run cannot grade. "
                "If you edited cases, give them an `id`, so that each keeps its recording."
            )
        elif gone:
            self.ledger.warn(f"Left out, as no longer in the suite: {some(gone)}.")
        elif new:
            self.ledger.warn(f"Not graded, as new since the run: {some(new)}.")

    async def run(self) -> None:
        attempts = (stored for stored in self._source.attempts if stored.id in self._suite.evals)
        try:
            await asyncio.gather(*(self._work(attempts) for _ in range(self._suite.config.max_concurrency)))
        finally:
            await self._judges.close()
        warn_of_unpriced(self._prices, self.ledger.warn)

    def interrupt(self) -> None:
        for guard in self._guards:
            guard.abort(interrupted())

    async def _work(self, attempts: Iterator[AttemptResult]) -> None:
        for stored in attempts:
            if self.ledger.info.interrupted or self.ledger.broken:
                return
            if stored.error_kind in _NOT_THE_EVALS:
                self.ledger.adopt(stored.model_copy(update={"fingerprint": None}), self._source)
            else:
                await asyncio.create_task(self._grade(stored, self._suite.evals[stored.id]))

    async def _grade(self, stored: AttemptResult, item: Eval) -> None:
        config, unreadable = self._suite.config, None
        try:
            evidence = self._source.evidence(stored)
        except ResultsError as error:
            evidence, unreadable = Evidence(), AttemptError("replay", str(error))
        calls = list(evidence.judge_calls)
        if self._named is not self._source:
            with suppress(ResultsError):
                calls += self._named.evidence(stored).judge_calls
        judge = RecordedJudge(calls, self._judges, item.options.judge or config.judge)
        recorder = Recorder(
            self._suite.root, self._prices.cost, judge.ask, [*evidence.answers], fatal_error=unreadable
        )
        self._guards.add(guard := Guard(item.options.timeout or config.timeout))
        try:
            if not unreadable:
                await self._replay(item, self._plan[stored.experiment], evidence, recorder, guard)
        except AttemptError as error:
            recorder.fatal_error = recorder.fatal_error or error
        await await_judges(recorder, guard)
        self._guards.remove(guard)
        if stored.altered:
            then, now = self._source.sources.get(item.file, ""), self._suite.sources[item.file]
            edited = is_edited(item.definition.function.__name__, then, self._secrets.mask(now))
            withhold(recorder, stored.assertions, edited=edited)
        add_closing_gates(item.options, recorder)
        self._store(stored, evidence, recorder)

    async def _replay(
        self, item: Eval, experiment: ExperimentInfo, evidence: Evidence, recorder: Recorder, guard: Guard
    ) -> None:
        answers, kept = recorder.replayed or [], recorder.transcript.evidence
        kept.manifest, kept.diff, kept.trace = evidence.manifest, evidence.diff, evidence.trace
        kept.logs += (line for line in evidence.logs if line.source == "adapter")
        fixture = next((answer for answer in answers if answer.question == FIXTURE), None)
        if item.options.fixture and fixture is None:
            raise AttemptError("replay", "the eval has a fixture, whose value was not recorded")
        kept.answers += [fixture] if fixture else []
        sandbox = None
        if (identity := self._source.info.adapters.get(experiment.id)) and identity.kind == "sandbox":
            last = Answer(question=DIFF, after_turn=len(evidence.turns), value=[*map(asdict, evidence.diff)])
            recorder.replayed = [*answers, last]
            sandbox = EvalSandbox(recorder, None)
        await set_up(item.options.setup, sandbox, recorder, guard)
        agent = RecordedAgent(evidence, recorder.transcript, self._secrets)
        value = fixture.model_copy(deep=True).value if fixture else None
        t = EvalContext(recorder, agent, experiment, item.options.limits, value, sandbox)
        await run_eval(item.bound_to(t), recorder, guard)
        # The eval paid for its own calls in the run, perhaps inside a `record` that is now only replayed.
        recorder.own_usage = []
        for answer in evidence.answers:
            if answer.question == OWN_USAGE:
                recorder.own_usage = [ModelUsage.model_validate(entry) for entry in answer.value]
            elif answer.question == FIXTURE_FAULT:
                recorder.eval_error = recorder.eval_error or AttemptError("eval", str(answer.value))
                kept.answers.append(answer)
        if not any(assertion.fails_attempt(self._strict) for assertion in recorder.assertions):
            recorder.fatal_error = recorder.fatal_error or agent.skipped()

    def _store(self, stored: AttemptResult, evidence: Evidence, recorder: Recorder) -> None:
        same = ("agent", "agent_version", "model", "started_at", "duration_ms", "retried", "altered")
        facts = {name: getattr(stored, name) for name in same}
        result = conclude(stored.key, recorder, self._strict, reused_from=self._source.id, **facts)
        # Today's prices apply only if all that was paid for has been replayed.
        if stored.retried or recorder.fatal_error or len(recorder.transcript.turns) != len(evidence.turns):
            result = result.model_copy(update={name: getattr(stored, name) for name in _SPEND})
        result, files = redact_attempt(result, recorder.transcript.evidence, self._secrets)
        files |= {
            f"{ARTIFACTS_DIR}/{path.name}": path.read_bytes() for path in self._source.artifacts(stored)
        }
        self.ledger.keep(result, files)
        self.ledger.record(result)


def _recording(results: Results, run: Run) -> Run:
    """A rescore holds only the turns that it asked for, so the run that it came from is the better source."""
    if run.info.rescored_from in results.run_ids():
        with suppress(ResultsError):
            return results.run(str(run.info.rescored_from))
    return run


def _arms(suite: Suite, run: Run) -> Iterator[Arm]:
    """Today's experiments set the bar, and name secrets. One that no longer loads is done without."""
    for experiment in run.info.plan:
        with suppress(UsageError):
            yield from make_plan(suite, Settings(experiments=[experiment.id])).arms
