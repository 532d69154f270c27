"""Plans, runs and reports the experiments of an open suite, or a rescore of a stored run."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from niceeval.client import Adapter
from niceeval.library.options import RunOptions
from niceeval.library.reporting import Finished, broadcast, report_end, report_files
from niceeval.library.verbose import VerboseExecutor
from niceeval.model import AdapterSpec
from niceeval.model.shards import WholePlan
from niceeval.model.text import count
from niceeval.project import Suite
from niceeval.reporters.queue import Broadcast
from niceeval.results import Results, Run
from niceeval.results.layout import RESULTS_DIR
from niceeval.results.secrets import Secrets
from niceeval.runner.cache import Cache
from niceeval.runner.debugger import Debugger
from niceeval.runner.decision import contest_of, new_contest
from niceeval.runner.dry import describe_agents, forecast
from niceeval.runner.executor import Executor, LocalExecutor
from niceeval.runner.fingerprints import Fingerprints, code_digest
from niceeval.runner.journaled import JournaledExecutor
from niceeval.runner.loop import Interrupts, run_work
from niceeval.runner.plan import Plan, check_refusals, known_secrets, make_plan
from niceeval.runner.rescore import Rescore
from niceeval.runner.reuse import only_failures, resumed_plan, run_to_resume
from niceeval.runner.run_writer import RunWriter
from niceeval.runner.schedule import Scheduler
from niceeval.runner.selection import spell_out
from niceeval.runner.shards import describe_whole, share_of
from niceeval.runner.until_decided import UntilDecided
from niceeval.terminal.figures import one_line
from niceeval.terminal.lines import Line
from niceeval.terminal.printer import Terminal


def run_experiments(suite: Suite, options: RunOptions, interrupts: Interrupts) -> Finished | None:
    """Runs what the options choose. A dry run prints its forecast, and returns None."""
    files = report_files(options.json_file, options.junit_file)
    results = Results(suite.root / RESULTS_DIR)
    name = options.resume if isinstance(options.resume, str) else None
    resumed = run_to_resume(results, name, options.settings.experiments) if options.resume else None
    whole = None
    if resumed:
        plan, fingerprints = resumed_plan(suite, resumed, spell_out(suite, options.settings))
        contest = contest_of(resumed)
    else:
        plan = make_plan(suite, spell_out(suite, options.settings))
        plan = only_failures(plan, results) if options.failed else plan
        if plan.settings.shard:
            plan, whole = share_of(plan), describe_whole(plan)
        plan, contest = new_contest(plan, results)
        fingerprints = Fingerprints(plan)
    check_refusals(plan)
    cache = Cache(plan, results, fingerprints) if plan.settings.cached else None
    secrets = known_secrets(suite, plan.experiments)
    executor = _executor(plan, secrets, options)
    if options.dry:
        _print_forecast(plan, executor, cache, resumed)
        return None
    evals = (item for experiment in plan.experiments for item in experiment.evals)
    with broadcast(suite, evals, options.quiet) as news:
        if resumed:
            writer = RunWriter.reopen(suite, resumed, secrets, news)
        else:
            writer = new_run(plan, fingerprints, secrets, news, whole)
        writer.watch(fingerprints.files)
        parts = plan, JournaledExecutor(executor, writer), writer, fingerprints, cache
        work = UntilDecided(*parts, contest) if contest else Scheduler(*parts)
        summary = run_work(work, writer, suite.root, interrupts, debugger_for(options, writer, news))
        return report_end(summary, writer, news, files)


def run_plan(plan: Plan, news: Broadcast, interrupts: Interrupts) -> Finished:
    """Runs a plan on this machine, reusing nothing."""
    fingerprints, secrets = Fingerprints(plan), known_secrets(plan.suite, plan.experiments)
    writer = new_run(plan, fingerprints, secrets, news)
    executor = JournaledExecutor(LocalExecutor(plan, secrets), writer)
    work = Scheduler(plan, executor, writer, fingerprints, None)
    summary = run_work(work, writer, plan.suite.root, interrupts, debugger_for(RunOptions(), writer, news))
    return report_end(summary, writer, news, [])


def rescore(
    suite: Suite, run: str, strict: bool | None, options: RunOptions, interrupts: Interrupts
) -> Finished:
    """Grades a stored run again. Of the options, it takes `quiet` and the report files."""
    files = report_files(options.json_file, options.junit_file)
    results = Results(suite.root / RESULTS_DIR)
    source = results.run(run)
    planned = {name for experiment in source.info.plan for name in experiment.evals}
    with broadcast(
        suite, (item for item in suite.evals.values() if item.id in planned), options.quiet
    ) as news:
        work = Rescore(suite, results, source, strict, news)
        summary = run_work(
            work, work.writer, suite.root, interrupts, debugger_for(options, work.writer, news)
        )
        return report_end(summary, work.writer, news, files)


def new_run(
    plan: Plan, fingerprints: Fingerprints, secrets: Secrets, news: Broadcast, whole: WholePlan | None = None
) -> RunWriter:
    return RunWriter.create(
        plan.suite,
        secrets,
        news,
        settings=plan.settings,
        plan=[experiment.info for experiment in plan.experiments],
        plan_fingerprint=fingerprints.plan,
        code_digest=code_digest(),
        whole=whole,
    )


def debugger_for(options: RunOptions, writer: RunWriter, news: Broadcast) -> Debugger:
    return Debugger(news.holding_console, writer.secrets.clean, options.pdb, writer.info.settings.strict)


def local_executor(
    plan: Plan, secrets: Secrets, options: RunOptions, adapters: Mapping[AdapterSpec, Adapter] | None = None
) -> LocalExecutor:
    return (VerboseExecutor if options.verbose else LocalExecutor)(plan, secrets, adapters)


def _executor(plan: Plan, secrets: Secrets, options: RunOptions) -> Executor:
    if options.executor == "ray":
        from niceeval.cluster import RayExecutor

        return RayExecutor(plan, secrets)
    return local_executor(plan, secrets, options)


def _print_forecast(plan: Plan, executor: Executor, cache: Cache | None, resumed: Run | None) -> None:
    agents = {}
    if cache:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            agents = runner.run(describe_agents(plan, executor))
    usual = "missed last time" if plan.settings.failed else ""
    lines, to_run, kept = [], 0, 0
    for experiment in plan.experiments:
        lines.append(Line(one_line(experiment.info.id), "bold"))
        for job, will_run, why in forecast(experiment, cache, agents.get(experiment), resumed):
            name = one_line(f"{job.eval.id}/a{job.attempt}" if experiment.info.runs > 1 else job.eval.id)
            lines.append(Line(f"  {'run  ' if will_run else 'reuse'} {name}", "", one_line(why or usual)))
            to_run, kept = to_run + will_run, kept + (not will_run)
    total = f"{count(to_run, 'attempt')} would run" + (f", and {kept:,} would not." if kept else ".")
    total += " With --until-decided, that is the most." * plan.settings.until_decided
    Terminal().lines([*lines, Line(total)])
