"""Runs a suite's sandbox evals with the oracle and with an idle agent, to find the broken ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from niceeval.agents.baselines import nop, oracle
from niceeval.library.reporting import Finished
from niceeval.library.runs import run_plan
from niceeval.model import AttemptResult, Settings, UsageError
from niceeval.project import Eval, Experiment, Suite
from niceeval.reporters.queue import Broadcast
from niceeval.runner.loop import Interrupts
from niceeval.runner.plan import Plan, check_refusals, make_plan

ORACLE, NOP = "validate/oracle", "validate/nop"


@dataclass(frozen=True)
class Finding:
    """Something wrong with an eval, and an attempt that shows it."""

    eval: str
    text: str
    attempt: AttemptResult | None = None
    proven: bool = True
    """False if it only kept the eval from being checked."""


def plan_validation(suite: Suite, settings: Settings, like: str | None) -> Plan:
    """Plans both agents' attempts. `like` names an experiment whose sandbox, flags and evals are taken."""
    base = Experiment()
    if like is not None:
        found = suite.experiments([like])
        if len(found) > 1:
            raise UsageError(f"{like} holds several experiments. Name one: {', '.join(found)}.")
        (base,) = found.values()
    fresh = {"model": None, "budget": None, "early_exit": False, "description": ""}
    definitions = {
        ORACLE: base.model_copy(update=fresh | {"agent": oracle(), "pass_rate": 1.0}),
        NOP: base.model_copy(update=fresh | {"agent": nop(), "pass_rate": 0.0}),
    }
    plan = make_plan(suite, settings, definitions)
    evals = [item for item in plan.experiments[0].evals if base.sandbox or _uses_sandbox(item)]
    if not evals:
        raise UsageError(
            "There is nothing to validate: no eval is a task, or has solution=, setup= or sandbox=."
        )
    solved = [item.id for item in evals if item.options.solution]
    plan = plan.narrowed({ORACLE: set(solved), NOP: {item.id for item in evals}})
    check_refusals(plan)
    return plan


def validate(plan: Plan, console: object, interrupts: Interrupts) -> tuple[Finished, list[Finding]]:
    """Makes the run, which is stored as any other. The suite's reporters are not told of it."""
    with Broadcast(console, []) as news:
        finished = run_plan(plan, news, interrupts)
    attempts: dict[tuple[str, str], list[AttemptResult]] = defaultdict(list)
    for result in finished.summary.results:
        attempts[result.experiment, result.id].append(result)
    idle = plan.experiments[-1]
    return finished, [
        finding
        for item in idle.evals
        for finding in _judge(item, attempts[ORACLE, item.id], attempts[NOP, item.id], idle.info.runs)
    ]


def _uses_sandbox(item: Eval) -> bool:
    options = item.options
    return bool(options.solution or options.setup or options.prepare or options.sandbox)


def _judge(
    item: Eval, solved: Sequence[AttemptResult], idle: Sequence[AttemptResult], runs: int
) -> Iterator[Finding]:
    if item.options.solution:
        yield from _judge_agent(item.id, "the solution", solved, runs, wrong="failed", verb="fails")
    else:
        yield Finding(item.id, "it has no solution, so only the idle agent ran", proven=False)
    yield from _judge_agent(item.id, "an idle agent", idle, runs, wrong="passed", verb="passes")


def _judge_agent(
    name: str, who: str, attempts: Sequence[AttemptResult], runs: int, wrong: str, verb: str
) -> Iterator[Finding]:
    graded = [each for each in attempts if each.outcome in ("passed", "failed")]
    errored = [each for each in attempts if each.outcome == "errored"]
    if misjudged := [each for each in graded if each.outcome == wrong]:
        flaky = f"flaky: {who} {verb} in {len(misjudged)} of {len(graded)} attempts"
        yield Finding(name, f"{who} {verb}" if misjudged == graded else flaky, misjudged[0])
    elif len(scores := {each.score for each in graded}) > 1:
        listed = ", ".join(f"{score:g}" for score in sorted(each for each in scores if each is not None))
        yield Finding(name, f"flaky: {who} gets different scores ({listed})", graded[0])
    if errored:
        # A sandbox that does not start may be the machine's fault.
        proven = errored[0].error_kind in ("evidence", "timeout", "eval")
        text = f"{who} gets no verdict in {len(errored)} of {len(attempts)} attempts"
        yield Finding(name, f"flaky: {text}" if graded and proven else text, errored[0], proven)
    if missing := runs - len(graded) - len(errored):
        yield Finding(
            name, f"{missing} of {runs} attempts of {who} were skipped or never began", proven=False
        )
