"""What the overview needs of a run: its figures, and a line for each eval."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from niceeval.model import Assertion, AttemptResult, Settings
from niceeval.model.text import shorten
from niceeval.results import ExperimentSummary, Run, Side
from niceeval.results.statistics import Tally, tallies

_WHY_LENGTH = 160
UNSTARTED, NOT_NEEDED = "u", " "


class Cell(NamedTuple):
    """One eval in one experiment. A tuple, since a run may have tens of thousands."""

    id: str
    outcomes: str
    """The first letter of each attempt's outcome, by its number."""
    passed: int
    counted: int
    why: str


@dataclass(frozen=True, slots=True)
class Digest:
    head: dict[str, Any]
    cells: list[list[Cell]]
    """For each experiment of the plan."""


def digest(run: Run) -> Digest:
    summary, info = run.summary, run.info
    head = summary.model_dump(mode="json", exclude={"results", "experiments"}) | {
        "id": run.id,
        "notices": [*run.notices, *summary.problems],
        "git": info.git and info.git.model_dump(),
        "rescoredFrom": info.rescored_from,
        "narrowedTo": _narrowed_to(info.settings),
        "experiments": [
            _experiment(each) | {"description": plan.description}
            for each, plan in zip(summary.experiments, info.plan, strict=True)
        ],
    }
    return Digest(head, [_cells(Side(summary, plan.id), plan.evals) for plan in info.plan])


def _experiment(experiment: ExperimentSummary) -> dict[str, Any]:
    figures = experiment.model_dump(
        mode="json", exclude={"unstarted_attempts": True, "statistics": {"flaky"}}
    )
    tokens = experiment.usage and experiment.usage.total_tokens
    return figures | {"finished": experiment.finished, "totalTokens": tokens}


def _narrowed_to(settings: Settings) -> str:
    """A pass rate over a part of the suite must not pass for that of the whole."""
    misses = ["earlier misses"] if settings.failed else []
    return shorten(", ".join([*misses, *settings.evals, *(f"tag {tag}" for tag in settings.tags)]), 60)


def _cells(side: Side, evals: list[str]) -> list[Cell]:
    letters = {eval_id: [NOT_NEEDED] * side.experiment.runs for eval_id in evals}
    whys: dict[str, str] = {}
    for eval_id, number in side.experiment.unstarted_attempts:
        letters[eval_id][number - 1] = UNSTARTED
    for result in side.results:
        letters[result.id][result.attempt - 1] = result.outcome[0]
        if is_miss(result) and result.id not in whys:
            whys[result.id] = shorten(_why(result, side.summary.strict), _WHY_LENGTH)
    by_eval, none = tallies(side.results), Tally()
    return [
        Cell(key, "".join(each), (tally := by_eval.get(key, none)).passed, tally.attempts, whys.get(key, ""))
        for key, each in letters.items()
    ]


def is_miss(result: AttemptResult) -> bool:
    return result.outcome in ("failed", "errored")


def _why(result: AttemptResult, strict: bool) -> str:
    failed = (_missed(each) for each in result.assertions if each.fails_attempt(strict))
    text = next(failed, result.error) if result.outcome == "failed" else result.error
    return (text or "").strip().partition("\n")[0]


def _missed(assertion: Assertion) -> str:
    name = assertion.label or (assertion.name if assertion.detail else assertion.call or assertion.name)
    return f"{name}: {assertion.detail}" if assertion.detail else name
