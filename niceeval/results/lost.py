"""Recovers what is known of the tries that a run began and never stored."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from niceeval.model import AttemptResult, ExperimentInfo, Spend
from niceeval.model.runs import LostSpend
from niceeval.model.usage import add_costs, add_usage
from niceeval.results import layout
from niceeval.results.flights import Flight, read_flight
from niceeval.results.journal import Key, tries_of
from niceeval.results.totals import add_spend
from niceeval.results.validate import is_plausible

INCOMPLETE = dict.fromkeys(
    ("usage_complete", "cost_complete", "judge_cost_complete", "user_cost_complete"), False
) | {"cost_ceiling_usd": None}
"""The fields that make each total with a lost try in it a lower bound."""


def lost_try(key: Key, **known: object) -> AttemptResult:
    """The result of a try that was never stored, with the fields that are `known` of it."""
    blank = AttemptResult(
        id=key[1],
        experiment=key[0],
        attempt=key[2],
        outcome="errored",
        error="the run stopped before it could store this try, so what it spent is not known in full",
        error_kind="interrupted",
        artifacts_dir=layout.attempt_dir(*key),
    )
    return blank.model_copy(update=known | INCOMPLETE)


def awaiting_retry(folder: Path, key: Key) -> AttemptResult | None:
    """The result of an attempt that was between two tries, and so has no line in the run yet."""
    with suppress(OSError, ValueError):
        file = folder / layout.attempt_dir(*key) / layout.TRY_FILE
        result = AttemptResult.model_validate_json(file.read_bytes())
        return result if result.key == key and is_plausible(result) else None
    return None


def unstored_flight(folder: Path, key: Key, earlier: AttemptResult | None) -> Flight | None:
    """The attempt's record, unless `earlier` already holds the spend of that try."""
    flight = read_flight(folder, key)
    return flight if flight and flight.tries > tries_of(earlier) else None


def plan_with_lost(
    plan: Sequence[ExperimentInfo], folder: Path, lost: list[Key], results: Sequence[AttemptResult]
) -> list[ExperimentInfo]:
    """A copy of a run's plan that counts its lost attempts, with what they are known to have spent."""
    stored = {result.key: result for result in results} if lost else {}
    found = []
    for each in plan:
        own = [key for key in lost if key[0] == each.id]
        tries = list(_unstored_tries(folder, own, stored))
        spend = each.lost_spend or (LostSpend(**add_spend(tries)) if tries else None)
        found.append(each.model_copy(update={"lost": max(each.lost, len(own)), "lost_spend": spend}))
    return found


def _unstored_tries(
    folder: Path, lost: list[Key], stored: Mapping[Key, AttemptResult]
) -> Iterator[AttemptResult]:
    for key in lost:
        if not (earlier := stored.get(key)) and (earlier := awaiting_retry(folder, key)):
            yield earlier
        if flight := unstored_flight(folder, key, earlier):
            yield flight.result


def with_earlier_spend(earlier: AttemptResult | None, result: AttemptResult) -> AttemptResult:
    """The result, with what the tries before it spent."""
    if earlier is None:
        return result
    spend = Spend.total([earlier.spend, result.spend])
    users = Spend.total([earlier.user_spend, result.user_spend])
    return result.model_copy(
        update={
            "retried": (*earlier.retried, earlier.error or ""),
            "usage": spend.usage,
            "estimated_cost_usd": spend.cost,
            "usage_complete": spend.usage_complete,
            "cost_complete": spend.cost_complete,
            "cost_ceiling_usd": spend.cost_ceiling,
            "judge_usage": add_usage([earlier.judge_usage, result.judge_usage]),
            "judge_cost_usd": add_costs([earlier.judge_cost_usd, result.judge_cost_usd]),
            "judge_cost_complete": earlier.judge_cost_complete and result.judge_cost_complete,
            "user_usage": users.usage,
            "user_cost_usd": users.cost,
            "user_cost_complete": users.cost_complete,
        }
    )
