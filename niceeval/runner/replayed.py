"""The environment of an attempt that is graded again: all that it asks for comes from the stored run."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from typing import Any

from niceeval.context import Agent, EvalSandbox, Recorder
from niceeval.model import Answer, AttemptError, AttemptResult, Evidence, ModelUsage, Question
from niceeval.results import ResultsError, Run
from niceeval.results.secrets import MASK, Secrets
from niceeval.results.validate import flaw_in_evidence
from niceeval.runner.attempt import Environment
from niceeval.runner.live import Shared
from niceeval.runner.plan import Job
from niceeval.runner.recordings import RecordedAgent, RecordedJudge
from niceeval.runner.redacted_replay import is_edited, withhold_changed
from niceeval.runner.services import Offer
from niceeval.runner.users import RecordedUsers

_UNCHANGED = (
    "agent",
    "agent_version",
    "model",
    "started_at",
    "duration_ms",
    "retried",
    "altered",
    "refused_connections",
)


class ReplayedEnvironment(Environment):
    """Replays one attempt of `runs[0]`. The judges' verdicts of all `runs` are reused."""

    def __init__(
        self, job: Job, stored: AttemptResult, runs: list[Run], source: str, shared: Shared, secrets: Secrets
    ) -> None:
        self._run, self._stored, self._source, self._secrets = runs[0], stored, source, secrets
        self._unreadable: AttemptError | None = None
        try:
            self.evidence = self._run.evidence(stored)
            if flaw := flaw_in_evidence(stored, self.evidence):
                raise ResultsError(
                    f"the attempt has lost evidence: {flaw}. Restore it, or run the eval again."
                )
        except ResultsError as error:
            self.evidence, self._unreadable = Evidence(), AttemptError("replay", str(error))
        calls = list(self.evidence.judge_calls)
        for run in runs[1:]:
            with suppress(ResultsError):
                calls += run.evidence(stored).judge_calls
        judge = RecordedJudge(calls, shared.judges, job.experiment.judge_for(job.eval))
        super().__init__(job, Recorder(shared.root, shared.prices.cost, judge.ask, [*self.evidence.answers]))
        self.recorder.cast_user = RecordedUsers(self.recorder, self.evidence.simulations, secrets).cast
        self.facts = {name: getattr(stored, name) for name in _UNCHANGED} | {"reused_from": self._run.id}
        kept, evidence = self.recorder.transcript.evidence, self.evidence
        kept.manifest, kept.diff, kept.trace = evidence.manifest, evidence.diff, evidence.trace
        kept.logs += (line for line in evidence.logs if line.source == "adapter")

    @asynccontextmanager
    async def fixture(self) -> AsyncIterator[Any]:
        if self._unreadable:
            raise self._unreadable
        answer = self._answer_to(Question.FIXTURE)
        if self.job.eval.options.fixture and answer is None:
            raise AttemptError("replay", "the eval has a fixture, whose value was not recorded")
        kept = self.recorder.transcript.evidence.answers
        kept += [answer] if answer else []
        yield answer and answer.model_copy(deep=True).value
        if fault := self._answer_to(Question.FIXTURE_ERROR):
            self.recorder.eval_error = self.recorder.eval_error or AttemptError("eval", str(fault.value))
            kept.append(fault)

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[EvalSandbox | None]:
        identity, evidence = self._run.info.adapters.get(self._stored.experiment), self.evidence
        if identity and identity.kind == "sandbox":
            diff = [*map(asdict, evidence.diff)]
            last = Answer(question=Question.DIFF, after_turn=len(evidence.turns), value=diff)
            self.recorder.replayed = [*evidence.answers, last]
            yield EvalSandbox(self.recorder, None)
        else:
            yield None

    @asynccontextmanager
    async def agent(self, fixture: Any, offers: list[Offer]) -> AsyncIterator[Agent]:
        recorder = self.recorder
        yield (agent := RecordedAgent(self.evidence, recorder.transcript, self._secrets))
        # The eval paid for its own calls in the run, perhaps inside a `record` that is now only replayed.
        own = self._answer_to(Question.OWN_USAGE)
        recorder.own_usage = [ModelUsage.model_validate(entry) for entry in own.value] if own else []
        unplaced = agent.late.finish()
        if not recorder.has_failed(self.job.experiment.settings.strict):
            recorder.record_error(agent.skipped() or unplaced)

    def review_assertions(self) -> None:
        item, experiment = self.job.eval, self.job.experiment
        if self._stored.altered or MASK in repr(experiment.info.flags):
            then, now = self._run.sources.get(item.file, ""), self._secrets.mask(self._source)
            edited = is_edited(item.definition.function.__name__, then, now)
            strict = experiment.settings.strict
            withhold_changed(self.recorder, self._stored, self._secrets, edited=edited, strict=strict)

    def _answer_to(self, question: Question) -> Answer | None:
        return next((answer for answer in self.evidence.answers if answer.question == question), None)
