"""`niceeval show`"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from typing import Annotated, Any

import typer
from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from niceeval.model import AttemptResult, UsageError
from niceeval.model.text import count
from niceeval.results import Run, open_results
from niceeval.results.journal import Key
from niceeval.results.slicing import slices
from niceeval.terminal.figures import one_line
from niceeval.terminal.lines import Line, headline, indented, name_of, reasons
from niceeval.terminal.printer import Terminal, marks_of
from niceeval.terminal.slices import slice_table, table_lines
from niceeval.terminal.transcript import attempt_lines, diff_lines
from niceeval.terminal.waterfall import waterfall

MAX_LISTED = 100


def command(
    name: Annotated[
        str,
        typer.Argument(metavar="[RUN_OR_ATTEMPT]", help="A run's id, or [RUN/][EXPERIMENT/]EVAL[/aN]."),
    ] = "latest",
    full: Annotated[bool, typer.Option("--full", help="Leave nothing out.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show the attempt's changes to its sandbox.")] = False,
    trace: Annotated[bool, typer.Option("--trace", help="Show the attempt's spans as a waterfall.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Give the pass rate for each value of a case's field or tag."),
    ] = None,
) -> None:
    """Show a stored run, or one attempt's assertions and transcript."""
    run, attempts = open_results().find(name)
    if by is not None:
        if attempts is not None or diff or trace:
            raise UsageError(f"--by slices a whole run. Name one, as in: niceeval show {run.id} --by FIELD")
        _show_slices(run, by, json)
        return
    if attempts is None and (diff or trace):
        attempts = run.attempts
        if len(attempts) != 1:
            raise UsageError(f"--diff and --trace need an attempt. `niceeval show {run.id}` lists them.")
    terminal = Terminal()
    if json:
        found = _run_as_json(run) if attempts is None else [_as_json(run, each) for each in attempts]
        one = found[0] if isinstance(found, list) and len(found) == 1 else found
        print(to_json(one, by_alias=True, indent=2, inf_nan_mode="null", ensure_ascii=True).decode())
    elif attempts is None and run.running:
        terminal.lines([*_run_lines(run, full), *_progress_lines(run, full)])
    elif attempts is None:
        terminal.lines(_run_lines(run, full))
        terminal.summary(run.summary)
    else:
        for index, attempt in enumerate(attempts):
            terminal.lines([Line()] * bool(index))
            _show_attempt(terminal, run, attempt, full, diff, trace)


def _show_slices(run: Run, by: str, json: bool) -> None:
    found = slices(run, by)
    if json:
        print(to_json({"runId": run.id, "by": by, "slices": found}, indent=2, ensure_ascii=True).decode())
        return
    notices = [line for text in (*run.notices, *run.summary.problems) for line in indented(text, 0, "yellow")]
    Terminal().lines([Line(f"Run {run.id}", "bold"), *notices, *table_lines(slice_table(by, found), 2)])


def _run_lines(run: Run, full: bool) -> Iterator[Line]:
    info = run.info
    origin = f"  rescored from {info.rescored_from}" if info.rescored_from else ""
    origin += f"  merged from {count(len(info.merged_from), 'shard')}" if info.merged_from else ""
    yield Line(
        f"Run {run.id}", "bold", one_line(f"{info.suite}  {info.started_at:%Y-%m-%d %H:%M} UTC{origin}")
    )
    for notice in run.notices:
        yield from indented(notice, 0, "yellow")
    listed = run.attempts
    if not full and len(listed) > MAX_LISTED:
        listed = [each for each in listed if each.outcome in ("failed", "errored")][:MAX_LISTED]
    for attempt in listed:
        yield headline(attempt, info)
        if attempt.outcome in ("failed", "errored"):
            yield from reasons(attempt, info.settings.strict)
    if hidden := len(run.attempts) - len(listed):
        yield Line(f"… {count(hidden, 'more attempt')}; --full lists them", "dim")


def _progress_lines(run: Run, full: bool) -> Iterator[Line]:
    """For a run that goes on, its running attempts and its counts. It has no verdict yet."""
    running, summary = _in_flight(run), run.summary
    for experiment, name, attempt in running if full else running[:MAX_LISTED]:
        blank = AttemptResult(
            experiment=experiment, id=name, attempt=attempt, outcome="skipped", artifacts_dir=""
        )
        yield Line(f"… {name_of(blank, run.info)}", "cyan", "running")
    counts = {outcome: getattr(summary, outcome) for outcome in ("passed", "failed", "errored", "skipped")}
    counts |= {"running": len(running), "not started": summary.unstarted - len(running)}
    yield from (Line(), Line(", ".join(f"{n:,} {what}" for what, n in counts.items() if n), "bold"))
    yield from marks_of(summary)
    yield Line("No verdict yet", "bold yellow", f"run {run.id}")


def _in_flight(run: Run) -> list[Key]:
    unstored = {(each.id, *rest) for each in run.summary.experiments for rest in each.unstarted_attempts}
    return [key for key in run.in_flight if key in unstored]


def _run_as_json(run: Run) -> object:
    return {**run.summary.model_dump(), "runningAttempts": _in_flight(run)} if run.running else run.summary


def _show_attempt(
    terminal: Terminal, run: Run, attempt: AttemptResult, full: bool, diff: bool, trace: bool
) -> None:
    evidence = run.evidence(attempt)
    terminal.lines([headline(attempt, run.info)])
    name = name_of(attempt, run.info)
    if diff:
        terminal.lines(diff_lines(evidence.diff) if evidence.diff else [Line(f"{name} changed no file.")])
    if trace:
        terminal.lines([] if evidence.trace else [Line(f"{name} has no trace.")])
        for row in waterfall(evidence.trace, terminal.width) if evidence.trace else ():
            terminal.print(row)
    if not (diff or trace):
        terminal.lines(attempt_lines(attempt, evidence, full=full, case=run.cases.get(attempt.id)))
        terminal.lines([Line(), Line(one_line(f"Stored in {run.folder_of(attempt)}"), "dim")])


def _as_json(run: Run, attempt: AttemptResult) -> dict[str, Any]:
    evidence = run.evidence(attempt)
    parts = {
        "o11y" if f.name == "o11y" else to_camel(f.name): getattr(evidence, f.name) for f in fields(evidence)
    }
    artifacts = [path.name for path in run.artifacts(attempt)]
    return {
        "runId": run.id,
        **attempt.model_dump(),
        **parts,
        "artifacts": artifacts,
        "case": run.cases.get(attempt.id),
    }
