"""Works out what the overview shows of a run: its figures, and a cell for each eval."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from niceeval.model import Assertion, AttemptResult, ExperimentInfo, RunInfo
from niceeval.model.text import count, shorten
from niceeval.results import ExperimentSummary, Run, Summary
from niceeval.results.batches import Batch
from niceeval.results.outline import was_cut_short
from niceeval.results.reader import batches_of
from niceeval.results.statistics import Tally, tallies
from niceeval.view.documents import BriefStatistics, Cell, Experiment, RunHead
from niceeval.view.marks import mark_of

_REASON_LENGTH = 160
UNSTARTED, NOT_NEEDED = "u", " "


class Overview:
    """A run's figures and cells, from all its results but no evidence."""

    def __init__(self, run: Run) -> None:
        self._run, self._batches = run, batches_of(run)
        self.head = _head(run)
        self.version = self._batches.version
        """How many results the run has stored."""

    @cached_property
    def cells(self) -> list[list[Cell]]:
        """A list of cells for each experiment of the plan."""
        return self.cells_since(-1)

    def cells_since(self, version: int) -> list[list[Cell]]:
        """As `cells`, but only those that may have changed since that `version`."""
        info, batches = self._run.info, self._batches.of
        return [
            [
                cell
                for batch in batches[plan.id]
                if batch.version > version
                for cell in _cells(batch, plan.runs, info.settings.strict)
            ]
            for plan in info.plan
        ]

    @cached_property
    def digests(self) -> dict[str, str]:
        """The digest of each eval's code and case, where one was stored."""
        return {each.id: each.eval_digest for each in self._run.attempts if each.eval_digest}


def _head(run: Run) -> RunHead:
    summary, info = run.summary, run.info
    figures: dict[str, Any] = dict(summary) | {"results": []}
    figures["experiments"] = [
        _experiment(each, plan, info) for each, plan in zip(summary.experiments, info.plan, strict=True)
    ]
    return RunHead.model_construct(
        **figures,
        id=run.id,
        notices=[*run.notices, *summary.problems, *_decision(summary)],
        git=info.git,
        rescored_from=info.rescored_from,
    )


def _decision(summary: Summary) -> list[str]:
    if not (decision := summary.decision):
        return []
    return [f"{decision.text} --until-decided saved {count(decision.saved_attempts, 'attempt')}."]


def _experiment(summary: ExperimentSummary, plan: ExperimentInfo, info: RunInfo) -> Experiment:
    figures: dict[str, Any] = dict(summary) | {
        "statistics": BriefStatistics.model_construct(**dict(summary.statistics))
    }
    tokens = summary.usage.total_tokens if summary.usage else None
    mark = mark_of(info, plan.id, cut_short=was_cut_short(info, summary))
    return Experiment.model_construct(**figures, description=plan.description, total_tokens=tokens, mark=mark)


def _cells(batch: Batch, runs: int, strict: bool) -> list[Cell]:
    letters = {eval_id: [NOT_NEEDED] * runs for eval_id in batch.evals}
    reasons: dict[str, str] = {}
    for eval_id, number in batch.unstarted:
        letters[eval_id][number - 1] = UNSTARTED
    for result in batch.results:
        letters[result.id][result.attempt - 1] = result.outcome[0]
        if failed_or_errored(result) and result.id not in reasons:
            reasons[result.id] = shorten(_first_reason(result, strict), _REASON_LENGTH)
    by_eval, none = tallies(batch.results), Tally()
    return [
        Cell(
            key, "".join(each), (tally := by_eval.get(key, none)).passed, tally.attempts, reasons.get(key, "")
        )
        for key, each in letters.items()
    ]


def failed_or_errored(result: AttemptResult) -> bool:
    """Whether the attempt failed or errored. A skipped one did neither."""
    return result.outcome in ("failed", "errored")


def _first_reason(result: AttemptResult, strict: bool) -> str:
    failed = (_assertion_summary(each) for each in result.assertions if each.fails_attempt(strict))
    text = next(failed, result.error) if result.outcome == "failed" else result.error
    return (text or "").strip().partition("\n")[0]


def _assertion_summary(assertion: Assertion) -> str:
    name = assertion.label or (assertion.name if assertion.detail else assertion.call or assertion.name)
    detail, needed = assertion.detail, assertion.needed_score
    if not detail and needed is not None and assertion.score is not None:
        detail = f"score {assertion.score:.10g}, needs {needed:.10g}"
    return f"{name}: {detail}" if detail else name
