"""`niceeval validate`"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import typer

from niceeval.cli import running
from niceeval.library.options import check_options
from niceeval.library.reporting import Finished
from niceeval.library.validation import Finding, plan_validation, validate
from niceeval.model import AttemptResult
from niceeval.model.text import count
from niceeval.project import Suite
from niceeval.results import Summary
from niceeval.runner.loop import Interrupts
from niceeval.terminal.console import ConsoleReporter
from niceeval.terminal.figures import one_line
from niceeval.terminal.lines import Line, indented, reasons
from niceeval.terminal.printer import Terminal


def command(
    evals: Annotated[
        list[str] | None,
        typer.Argument(metavar="[EVAL_PREFIX]...", help="Check only evals whose ids start so."),
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Check only evals with this tag.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="Attempts of each agent at each eval.")] = 3,
    max_concurrency: Annotated[int | None, typer.Option(min=1, help="Attempts in flight at once.")] = None,
    experiment: Annotated[
        str | None, typer.Option(metavar="ID", help="Take the sandbox, flags and evals of this experiment.")
    ] = None,
) -> None:
    """Name each sandbox eval that its solution fails, that an idle agent passes, or that is flaky.

    Exits 0 if all are sound, 1 if any is broken, 2 if nothing ran, and 3 if some could not be checked.
    """
    settings = check_options(evals=evals, tag=tag, runs=runs, max_concurrency=max_concurrency).settings

    def run(suite: Suite, interrupts: Interrupts) -> Finished:
        plan = plan_validation(suite, settings, experiment)
        finished, findings = validate(plan, _Progress(), interrupts)
        summary = finished.summary
        Terminal().lines(_report(summary, findings, len(plan.experiments[-1].evals)))
        code = 1 if any(each.proven for each in findings) else 3 if findings or summary.problems else 0
        exit_code = 130 if summary.exit_code == 130 else code
        return replace(finished, summary=summary.model_copy(update={"exit_code": exit_code}))

    running.run_and_exit(run)


class _Progress(ConsoleReporter):
    """Shows progress alone, since an idle agent's failures are no news."""

    def on_attempt_complete(self, result: AttemptResult) -> None:
        self._outcomes[result.outcome] += 1

    def on_run_complete(self, summary: Summary) -> None:
        if self._live:
            self._live.stop()


def _report(summary: Summary, findings: list[Finding], evals: int) -> Iterator[Line]:
    for finding in findings:
        mark, style = ("✗", "red") if finding.proven else ("?", "yellow")
        yield Line(f"{mark} {one_line(finding.eval)}: {finding.text}", style)
        if attempt := finding.attempt:
            yield from reasons(attempt, summary.strict)
            name = f"{summary.run_id}/{attempt.experiment}/{attempt.id}/a{attempt.attempt}"
            yield from indented(f"niceeval show {one_line(name)}", style="dim")
    yield from (Line(one_line(problem), "yellow") for problem in summary.problems)
    broken = {finding.eval for finding in findings if finding.proven}
    unchecked = {finding.eval for finding in findings} - broken
    totals = f"{evals - len(broken) - len(unchecked):,} sound, {len(broken):,} broken"
    totals += f", {len(unchecked):,} not fully checked" if unchecked else ""
    yield Line(f"{count(evals, 'eval')}: {totals}.", "bold")
