"""The counts of outcomes and the spend of some attempts, and how they add up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from niceeval.model import AttemptResult, Record, Usage
from niceeval.model.outcomes import rare
from niceeval.model.runs import LostSpend
from niceeval.model.usage import add_costs, add_usage
from niceeval.results.journal import is_settled


class Totals(Record):
    """The counts of outcomes, and the spend, of some attempts."""

    passed: int = 0
    failed: int = 0
    errored: int = 0
    skipped: int = 0
    unstarted: int = 0
    """Planned attempts that have no result. Some of them may have begun, and be `lost` or in flight."""
    lost: int = 0
    """Attempts that began and were never stored, as at a kill. With any, each total is a lower bound."""
    cut_off: int = rare(0)
    """How many of the errored attempts were stopped with the run, so that `--resume` repeats them."""
    usage: Usage | None = None
    estimated_cost_usd: float | None = None
    usage_covers: int = 0
    """How many attempts have all their tokens in `usage`. If that is not all of them, it is a lower bound."""
    cost_covers: int = 0
    """How many attempts have their whole cost in `estimated_cost_usd`."""
    judge_usage: Usage | None = None
    judge_cost_usd: float | None = None
    judge_cost_complete: bool = True
    user_usage: Usage | None = None
    """What simulated users used. Like the judges', it is no part of `usage`."""
    user_cost_usd: float | None = None
    user_cost_complete: bool = True

    @property
    def finished(self) -> int:
        """The number of attempts that have an outcome, skipped ones included."""
        return self.passed + self.failed + self.errored + self.skipped


def name_unstarted(totals: Totals) -> str:
    """The words for the count of `unstarted` attempts, which must not deny that the lost ones began."""
    return "with no result" if totals.lost else "never started"


def totals_of(results: Sequence[AttemptResult], unstarted: int) -> Totals:
    outcomes = Counter(result.outcome for result in results)
    return Totals(
        passed=outcomes["passed"],
        failed=outcomes["failed"],
        errored=outcomes["errored"],
        skipped=outcomes["skipped"],
        unstarted=unstarted,
        cut_off=sum(not is_settled(result) for result in results),
        usage_covers=sum(result.usage_complete for result in results),
        cost_covers=sum(result.cost_complete for result in results),
        judge_cost_complete=all(result.judge_cost_complete for result in results),
        user_cost_complete=all(result.user_cost_complete for result in results),
        **add_spend(results),
    )


def add_totals(parts: Sequence[Totals], lost: int, lost_spend: LostSpend | None = None) -> Totals:
    """The sum of the parts, beside which `lost` attempts were never stored."""
    counts = ("passed", "failed", "errored", "skipped", "unstarted", "cut_off", "usage_covers", "cost_covers")
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in counts}
    return Totals(
        **sums,
        **add_spend([*parts, lost_spend] if lost_spend else parts),
        lost=lost,
        judge_cost_complete=not lost and all(part.judge_cost_complete for part in parts),
        user_cost_complete=not lost and all(part.user_cost_complete for part in parts),
    )


def add_spend(parts: Sequence[AttemptResult | Totals | LostSpend]) -> dict[str, Any]:
    """The sum of each kind of usage and cost, by field."""
    return {
        "usage": add_usage(part.usage for part in parts),
        "estimated_cost_usd": add_costs(part.estimated_cost_usd for part in parts),
        "judge_usage": add_usage(part.judge_usage for part in parts),
        "judge_cost_usd": add_costs(part.judge_cost_usd for part in parts),
        "user_usage": add_usage(part.user_usage for part in parts),
        "user_cost_usd": add_costs(part.user_cost_usd for part in parts),
    }
