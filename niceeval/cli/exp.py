"""`niceeval exp`"""

from __future__ import annotations

import asyncio
import math
from typing import Annotated, Literal

import typer

from niceeval.cli import running
from niceeval.model import Settings, UsageError
from niceeval.model.text import count
from niceeval.project import Suite
from niceeval.results import Results, Run
from niceeval.results.layout import RESULTS_DIR
from niceeval.results.secrets import Secrets
from niceeval.runner.dry import forecast, meet_agents
from niceeval.runner.executor import Executor, LocalExecutor
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.plan import Plan, known_secrets, make_plan
from niceeval.runner.reuse import Cache, latest_paid, only_misses, resumed_plan
from niceeval.runner.run_writer import Ledger
from niceeval.runner.schedule import Scheduler
from niceeval.terminal.figures import one_line
from niceeval.terminal.lines import Line
from niceeval.terminal.printer import Terminal


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be above 0.")
    return value


def command(
    experiments: Annotated[
        str,
        typer.Argument(help="Ids or folders, with commas between them. All by default.", show_default=False),
    ] = "",
    evals: Annotated[
        list[str] | None,
        typer.Argument(metavar="[EVAL_PREFIX]...", help="Run only evals whose ids start so."),
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(help="Run only evals with this tag. May be repeated.")
    ] = None,
    runs: Annotated[int | None, typer.Option(min=1, help="Attempts at each eval.")] = None,
    max_concurrency: Annotated[int | None, typer.Option(min=1, help="Attempts in flight at once.")] = None,
    timeout: Annotated[float | None, typer.Option(callback=_positive, help="Seconds for an attempt.")] = None,
    budget: Annotated[float | None, typer.Option(callback=_positive, help="Dollars for the run.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a missed soft threshold.")] = False,
    early_exit: Annotated[bool | None, typer.Option(help="Let one pass settle an eval.")] = None,
    endpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="Use the adapter that runs there. Repeat it for replicas."),
    ] = None,
    dry: Annotated[bool, typer.Option("--dry", help="Say what would run and why, and run nothing.")] = False,
    quiet: running.QuietOption = False,
    json: running.JsonOption = None,
    junit: running.JUnitOption = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the latest run.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Run only the latest run's misses.")] = False,
    cached: Annotated[bool, typer.Option("--cached", help="Reuse results that nothing has changed.")] = False,
    keep_sandbox: Annotated[
        bool, typer.Option("--keep-sandbox", help="Keep the sandbox of an attempt that does not pass.")
    ] = False,
    executor: Annotated[Literal["local", "ray"], typer.Option(help="Where attempts run.")] = "local",
) -> None:
    """Run experiments.

    Exits 0 if each reached its pass rate, 1 if not, 2 if nothing ran, and 3 if there is no full verdict.
    """
    if failed and (resume or cached):
        raise UsageError("--failed repeats misses, which --resume and --cached would keep. Give it alone.")
    settings = Settings(
        experiments=_split([experiments] if experiments else None),
        evals=evals or [],
        tags=_split(tag),
        runs=runs,
        max_concurrency=max_concurrency,
        timeout=timeout,
        budget=budget,
        strict=strict,
        early_exit=early_exit,
        endpoint=_split(endpoint),
        keep_sandbox=keep_sandbox,
        failed=failed,
        cached=cached,
    )
    files = running.report_files(json, junit)
    suite = Suite()
    results = Results(suite.root / RESULTS_DIR)
    resumed = latest_paid(results) if resume else None
    if resumed:
        plan, fingerprints = resumed_plan(suite, resumed, settings)
    else:
        plan = make_plan(suite, settings)
        plan = only_misses(plan, results) if failed else plan
        fingerprints = Fingerprints(plan)
    cache = Cache(plan, results, fingerprints) if plan.settings.cached else None
    secrets = known_secrets(suite, plan.arms)
    chosen = _executor(executor, plan, secrets)
    if dry:
        _print_forecast(plan, chosen, cache, resumed)
        return
    news = running.broadcast(suite, (item for arm in plan.arms for item in arm.evals), quiet)
    with running.opening_store():
        if resumed:
            ledger = Ledger.reopen(resumed, secrets, news)
        else:
            infos = [arm.info for arm in plan.arms]
            ledger = Ledger.create(
                suite, secrets, news, settings=plan.settings, plan=infos, plan_fingerprint=fingerprints.plan
            )
    running.see_through(Scheduler(plan, chosen, ledger, fingerprints, cache), ledger, suite, news, files)


def _split(values: list[str] | None) -> list[str]:
    parts = [part.strip() for value in values or () for part in value.split(",")]
    if "" in parts:
        raise UsageError(
            "An experiment, a tag or an address is empty. Is a variable unset, or a comma astray?"
        )
    return parts


def _executor(name: str, plan: Plan, secrets: Secrets) -> Executor:
    if name == "ray":
        from niceeval.cluster import RayExecutor

        return RayExecutor(plan, secrets)
    return LocalExecutor(plan, secrets)


def _print_forecast(plan: Plan, executor: Executor, cache: Cache | None, resumed: Run | None) -> None:
    agents = asyncio.run(meet_agents(plan, executor)) if cache else {}
    usual = "missed last time" if plan.settings.failed else ""
    lines, to_run, kept = [], 0, 0
    for arm in plan.arms:
        lines.append(Line(one_line(arm.info.id), "bold"))
        for job, will_run, why in forecast(arm, cache, agents.get(arm), resumed):
            name = one_line(f"{job.eval.id}/a{job.attempt}" if arm.info.runs > 1 else job.eval.id)
            lines.append(Line(f"  {'run  ' if will_run else 'reuse'} {name}", "", one_line(why or usual)))
            to_run, kept = to_run + will_run, kept + (not will_run)
    total = f"{count(to_run, 'attempt')} would run" + (f", and {kept:,} would not." if kept else ".")
    Terminal().lines([*lines, Line(total)])
