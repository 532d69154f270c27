"""The scheduler on an executor whose tries the test decides. test_schedule.py has it in whole runs."""

import asyncio
from collections import Counter
from unittest.mock import Mock

import pytest

from niceeval import project
from niceeval.client import AdapterDown, Busy
from niceeval.model import AttemptResult, Identity, Settings
from niceeval.results.layout import attempt_dir
from niceeval.results.secrets import Secrets
from niceeval.runner import schedule
from niceeval.runner.executor import Try
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.plan import make_plan
from niceeval.runner.run_writer import RunWriter


class Executor:
    """Each try takes the next of its eval's `answers`: an outcome, "retry" or an exception."""

    def __init__(self, limit=0, **answers):
        self.answers, self.limit = {f"a/e/{name}": list(each) for name, each in answers.items()}, limit
        self.started, self.in_flight, self.most = [], Counter(), Counter()
        self.open, self.close, self.interrupt = self._nothing, self._nothing, Mock()

    async def _nothing(self, *_):
        return {}

    async def describe(self, experiment):
        return Identity(name="agent", version="1", max_concurrency=self.limit)

    async def run(self, job):
        experiment, name, attempt = job.key
        self.started.append(f"{name[-1]}{attempt}")
        self.in_flight.update([experiment, "all"])
        self.most |= self.in_flight
        for _ in range(20):
            await asyncio.sleep(0)
        self.in_flight.subtract([experiment, "all"])
        answer = (self.answers.get(name) or ["passed"]).pop(0)
        if callable(answer):
            answer = answer() or "passed"
        if isinstance(answer, Exception):
            raise answer
        ending = {"outcome": "errored", "error": "flaky"} if answer == "retry" else {"outcome": answer}
        where = {
            "experiment": experiment,
            "id": name,
            "attempt": attempt,
            "artifacts_dir": attempt_dir(*job.key),
        }
        result = AttemptResult(**where, **ending, duration_ms=1, estimated_cost_usd=1)
        return Try(result, {}, 0 if answer == "retry" else None)


@pytest.fixture
def run(suite, monkeypatch):
    monkeypatch.setattr(schedule, "FIRST_BACKOFF", 0)
    suite.evals("@define_eval(cases=[{'id': name} for name in 'xyz'])\nasync def e(t, case): ...")

    async def run(executor, options="", **settings):
        with project.Suite(suite.experiment(options).root) as opened:
            plan = make_plan(opened, Settings(**settings))
            infos = [each.info for each in plan.experiments]
            writer = RunWriter.create(opened, Secrets(), Mock(), settings=plan.settings, plan=infos)
            executor.scheduler = schedule.Scheduler(plan, executor, writer, Fingerprints(plan), None)
            await executor.scheduler.run()
            return writer.finish()

    return run


async def test_every_eval_gets_its_first_attempt_before_any_gets_its_second(run):
    await run(executor := Executor(), runs=2, max_concurrency=1)
    assert executor.started == ["x1", "y1", "z1", "x2", "y2", "z2"]


async def test_early_exit_stops_an_eval_at_its_first_pass(run):
    await run(
        executor := Executor(x=["failed"], z=["failed"] * 3), runs=3, early_exit=True, max_concurrency=1
    )
    assert executor.started == ["x1", "x2", "y1", "z1", "z2", "z3"]


@pytest.mark.parametrize(("adapter", "whole", "most"), [(0, 5, 5), (3, 5, 3), (0, 100, 14)])
async def test_concurrency_keeps_to_the_run_the_adapter_and_the_experiment(run, suite, adapter, whole, most):
    suite.experiment(name="other")
    await run(executor := Executor(adapter), "max_concurrency=2", runs=4, max_concurrency=whole)
    assert executor.most["all"] == most and executor.most["local"] <= 2


async def test_a_retry_adds_its_spend_and_a_busy_adapter_uses_up_none(run):
    executor = Executor(x=["retry", Busy(0), Busy(0), "passed"], y=["retry"] * 3)
    x, y, z = (await run(executor, "retries=1")).results
    assert [(each.outcome, len(each.retried), each.estimated_cost_usd) for each in (x, y, z)] == [
        ("passed", 1, 2),
        ("errored", 1, 2),
        ("passed", 0, 1),
    ]


async def test_an_adapter_that_goes_down_leaves_the_rest_unstarted(run):
    summary = await run(Executor(y=[AdapterDown("it is gone")]), max_concurrency=1)
    assert ([each.id for each in summary.results], summary.exit_code) == (["a/e/x"], 3)
    assert summary.problems == ["experiments/local.py: it is gone"]


async def test_a_spent_budget_starts_no_more(run):
    summary = await run(executor := Executor(), runs=4, budget=5)
    assert (len(executor.started), summary.exit_code) == (5, 3)


async def test_an_interrupt_keeps_what_is_in_flight_and_starts_no_more(run):
    executor = Executor(y=[lambda: executor.scheduler.interrupt()])
    summary = await run(executor, max_concurrency=1)
    assert [each.id for each in summary.results] == ["a/e/x", "a/e/y"]
    executor.interrupt.assert_called_once()
