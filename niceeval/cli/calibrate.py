"""`niceeval calibrate`"""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Annotated

import typer

from niceeval.calibration.asking import Asker
from niceeval.calibration.report import Calibration, Finding
from niceeval.calibration.samples import Group, Sample, group_of_file, groups_of_run
from niceeval.calibration.text import lines_of
from niceeval.calibration.trials import findings_of_file, findings_of_run
from niceeval.judges import Judge
from niceeval.model import Spend, UsageError
from niceeval.model.text import count, printable
from niceeval.project import Config, Suite
from niceeval.project.discovery import find_root
from niceeval.results import Labels, Run, open_results
from niceeval.results.cost import PriceList
from niceeval.results.labels import secrets_beside
from niceeval.runner.plan import known_secrets


def command(
    run: Annotated[
        str | None,
        typer.Argument(metavar="[RUN]", help="A run's id, or its start or end. By default the latest."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="Use this labelled file instead of a run.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OURS=THEIRS", help="The file's name for a column, as in output=answer. May be repeated."
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="X", help="The lowest passing score of the file's rows."),
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Try this model on the same material.")
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Try this question or rubric on the same material.")
    ] = None,
    only: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only the judges whose name holds this.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Ask again what an earlier calibration asked.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Hold judges against labels: agreement, kappa, the disagreements, and a corrected pass rate.

    No agent is called. Asking a judge costs tokens. Exits 3 if a judge gave no verdict.
    """
    if file and (run or only):
        raise UsageError("--file takes the place of a run, so leave out RUN and --only.")
    if not file and (column or threshold is not None):
        raise UsageError(
            "--column and --threshold are for --file. A run's judges have the eval's thresholds."
        )
    if any(text is not None and not text.strip() for text in (judge, prompt)):
        raise UsageError("--judge and --prompt cannot be empty.")
    panel, trial = _Panel(judge, again=again, by_eval=not file), bool(judge or prompt)
    if file:
        group = group_of_file(file, _columns(column or []), prompt, threshold)
        group = group.masked(secrets_beside(open_results().folder))
        calibration = panel.report(None, [*findings_of_file(group, panel.ask, prompt, trial=trial)])
    else:
        stored = open_results().run(run or "latest")
        findings = findings_of_run(_groups(stored, only), panel.ask if trial else None, prompt)
        calibration = panel.report(stored.id, [*findings])
    print(calibration.model_dump_json(indent=2) if json else "\n".join(lines_of(calibration)))
    raise typer.Exit(3 if any(each.unanswered for each in calibration.findings) else 0)


def _columns(given: list[str]) -> dict[str, str]:
    if wrong := next((each for each in given if "=" not in each), None):
        raise UsageError(f"--column takes OURS=THEIRS, as in output=answer, not {wrong!r}.")
    return dict(each.split("=", 1) for each in given)


def _groups(run: Run, only: str | None) -> list[Group]:
    labels = Labels(run)
    notices = [*run.notices, *(f"{each.id}: {gap}." for each in run.summary.experiments for gap in each.gaps)]
    if left := labels.left_behind():
        notices.append(
            f"It does not use the labels of {count(left, 'verdict')} in other runs of its attempts: "
            "the judge's question, material (on=) or threshold differs here, or that judge is gone."
        )
    for notice in (*notices, *labels.notices):
        typer.echo(printable(f"Run {run.id}: {notice}"), err=True)
    if not (groups := groups_of_run(run, labels)):
        raise UsageError(
            f"Run {run.id} has no labels{' that apply' if left else ''}. "
            "Add some under Review in `niceeval view`, or give --file."
        )
    if not (chosen := [each for each in groups if (only or "").lower() in each.name.lower()]):
        names = "; ".join(dict.fromkeys(each.name for each in groups))
        raise UsageError(f"No labelled judge has {only!r} in its name. There are: {names}")
    return chosen


class _Panel:
    """The suite's judges. The suite is loaded only if one has to be asked, and there need not be one."""

    def __init__(self, model: str | None, *, again: bool, by_eval: bool) -> None:
        self._model, self._again, self._by_eval = model, again, by_eval
        self._asker: Asker | None = None

    def ask(self, samples: list[Sample]) -> list[Sample]:
        self._asker = self._asker or Asker(
            open_results().folder,
            self._judge_for,
            known_secrets(self._suite) if self._suite else secrets_beside(open_results().folder),
            model=self._model,
            again=self._again,
            concurrency=self._config.max_concurrency,
        )
        return self._asker.ask(samples)

    def report(self, run_id: str | None, findings: list[Finding]) -> Calibration:
        calls = self._asker.usage if self._asker else []
        prices = PriceList(self._config.pricing if calls else None)
        spend = Spend.total([Spend.of(usage, prices.cost) for usage in calls])
        return Calibration(
            run_id=run_id,
            findings=findings,
            judge_usage=spend.usage,
            judge_cost_usd=spend.cost,
            judge_cost_complete=spend.cost_complete,
        )

    def _judge_for(self, sample: Sample) -> Judge | None:
        item = self._suite.evals.get(sample.case) if self._suite and self._by_eval else None
        return (item.options.judge if item else None) or self._config.judge

    @cached_property
    def _config(self) -> Config:
        return self._suite.config if self._suite else Config()

    @cached_property
    def _suite(self) -> Suite | None:
        try:
            find_root(Path.cwd())
        except UsageError:
            return None
        return Suite()
