"""An attempt's life, from its fixture to its result. A run, a rescore and a chat all go through it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from niceeval.client import AdapterDown, Busy
from niceeval.context import Agent, EvalContext, EvalSandbox, Recorder
from niceeval.model import AttemptResult
from niceeval.runner.deadline import Deadline
from niceeval.runner.evaluate import error_in_suite, recheck, run_eval, run_setup, wait_for_judges
from niceeval.runner.plan import Job
from niceeval.runner.services import Offer
from niceeval.runner.verdict import add_closing_gates, conclude


class Environment(ABC):
    """Where one try gets its fixture, sandbox and agent: live, or from a stored run."""

    def __init__(self, job: Job, recorder: Recorder) -> None:
        self.job = job
        self.recorder = recorder
        self.deadline = Deadline(job.experiment.timeout_for(job.eval))
        self.facts: dict[str, Any] = {}
        """The fields of the result that only the environment knows, such as the agent's version."""

    @abstractmethod
    def fixture(self) -> AbstractAsyncContextManager[Any]: ...

    @abstractmethod
    def sandbox(self) -> AbstractAsyncContextManager[EvalSandbox | None]: ...

    def services(self) -> AbstractAsyncContextManager[list[Offer]]:
        return nullcontext([])

    @abstractmethod
    def agent(self, fixture: Any, offers: list[Offer]) -> AbstractAsyncContextManager[Agent]: ...

    def review_assertions(self) -> None:  # noqa: B027 - live evidence needs no review
        """Withdraws the findings that this environment's evidence cannot support."""


async def run_attempt(job: Job, env: Environment) -> AttemptResult:
    """Makes one try. Raises Busy or AdapterDown if the adapter would not take it, and nothing else."""
    item, info, recorder, deadline = job.eval, job.experiment.info, env.recorder, env.deadline
    try:
        with recorder.recording_errors():
            async with env.fixture() as fixture, env.sandbox() as sandbox:
                with recorder.recording_errors():
                    await run_setup(item, sandbox, recorder, deadline)
                    async with env.services() as offers, env.agent(fixture, offers) as agent:
                        t = EvalContext(
                            recorder, agent, info, item.options.limits, fixture, sandbox, job.attempt
                        )
                        await run_eval(item, t, recorder, deadline)
                await wait_for_judges(recorder, deadline)
                recheck(recorder)
                env.review_assertions()
                add_closing_gates(item.options, recorder)
    except (Busy, AdapterDown):
        raise
    except Exception as error:
        recorder.record_error(error_in_suite(recorder.root, error, "the runner failed: "))
    facts = {"model": info.model, "duration_ms": round(deadline.used * 1000)} | env.facts
    return conclude(job.key, recorder, job.experiment.settings.strict, **facts)
