"""Verdicts on assertions and attempts."""

from __future__ import annotations

import operator
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, Literal

from pydantic import Field

from niceeval.model.base import Record
from niceeval.model.connections import RefusedConnection
from niceeval.model.usage import Spend, Usage

Outcome = Literal["passed", "failed", "errored", "skipped"]
ErrorKind = Literal["adapter", "sandbox", "timeout", "interrupted", "eval", "evidence", "replay", "user"]
"""`eval`: the eval's own code went wrong. `evidence`: an assertion was unavailable.
`user`: a simulated user gave no usable answer."""

_shared_set = lru_cache(maxsize=1024)(set[str])


def rare(default: Any = None) -> Any:
    """A field that is stored only when it holds something, which keeps a line of results short."""
    return Field(default=default, exclude_if=partial(operator.eq, default))


def compact(*records: Record | None) -> None:
    """Makes records share pydantic's note of which fields were given, which can outweigh the fields."""
    for record in records:
        if record is not None:
            given = _shared_set(frozenset(record.__pydantic_fields_set__))
            object.__setattr__(record, "__pydantic_fields_set__", given)


class Assertion(Record):
    """The stored result of one assertion."""

    name: str
    severity: Literal["gate", "soft"] = "gate"
    outcome: Literal["passed", "failed", "unavailable"]
    score: float | None = None
    """From 0 to 1, or None if it is unavailable."""
    location: str | None = rare()
    """`file:line`, from the suite's root."""
    called_from: str | None = rare()
    """The eval's own `file:line`, if a helper made the assertion."""
    call: str | None = rare()
    """The assertion with its arguments."""
    label: str | None = rare()
    group: str | None = rare()
    detail: str | None = rare()
    """What happened instead, why it is unavailable, or a judge's reasoning."""
    expected: str | None = rare()
    actual: str | None = rare()
    threshold: float | None = rare()
    """The threshold that the eval set. A soft assertion without one never fails an attempt."""
    default_threshold: float | None = rare()
    """The matcher's or the judge's own threshold, if that is what the assertion missed and it is not 1."""
    points: float | None = rare()
    optional: bool = rare(False)
    unverified: bool = rare(False)
    """It passed because something was absent, and nobody vouched that the events are all there."""
    judge_call: int | None = rare()
    """An index into the attempt's judge calls."""

    @property
    def needed_score(self) -> float | None:
        """The lowest passing score, if the eval set it or a graded assertion missed it. Otherwise None."""
        graded_miss = self.outcome == "failed" and self.score not in (0, 1, None)
        return (
            self.default_threshold or (1 if graded_miss else None)
            if self.threshold is None
            else self.threshold
        )

    def fails_attempt(self, strict: bool) -> bool:
        """Whether this fails its attempt: a failed gate or, if `strict`, a soft one below its threshold."""
        counts = self.severity == "gate" or (strict and self.threshold is not None)
        return self.outcome == "failed" and counts


class AttemptResult(Record):
    """The stored result of one attempt at one eval. A figure that is unknown is None, never 0."""

    id: str
    """The eval's id."""
    experiment: str
    agent: str | None = None
    model: str | None = None
    attempt: int
    """The attempt's number, from 1."""
    outcome: Outcome
    """"passed", "failed", "errored" or "skipped"."""
    error: str | None = None
    duration_ms: int = 0
    usage: Usage | None = None
    estimated_cost_usd: float | None = None
    score: float | None = None
    """The points earned. None if no assertion has points, or they could not all be scored."""
    max_score: float | None = None
    metrics: dict[str, float] = Field(default_factory=dict)
    artifacts_dir: str
    """The folder of its evidence, relative to the run's."""
    assertions: list[Assertion] = Field(default_factory=list)
    started_at: datetime | None = None
    agent_version: str | None = rare()
    usage_complete: bool = rare(True)
    """False when some of the work has no token counts, so that `usage` is a lower bound or null."""
    cost_complete: bool = rare(True)
    """False when some of the work has no known cost, so that the cost is a lower bound or None."""
    cost_ceiling_usd: float | None = rare()
    """The most that an incomplete cost can be. It is known when only the price tier is in doubt."""
    error_kind: ErrorKind | None = rare()
    error_locations: tuple[str, ...] = rare(())
    """The eval's `file:line` at the error, and then that of the helper that it was in, if any."""
    stack: str | None = rare()
    skip_reason: str | None = rare()
    metric_units: dict[str, str] | None = rare()
    warnings: tuple[str, ...] = rare(())
    refused_connections: tuple[RefusedConnection, ...] = rare(())
    """What a sandbox with a limited network tried to reach, and was refused."""
    retried: tuple[str, ...] = rare(())
    """Why each earlier try was given up. Their evidence is in `try<n>/`, and their spend is counted here."""
    retry_due: bool = rare(False)
    """It had a try left when the run stopped, so `--resume` takes it up."""
    judge_usage: Usage | None = rare()
    judge_cost_usd: float | None = rare()
    judge_cost_complete: bool = rare(True)
    user_model: str | None = rare()
    """The model that played the simulated user. Several are separated by commas."""
    user_usage: Usage | None = rare()
    user_cost_usd: float | None = rare()
    user_cost_complete: bool = rare(True)
    altered: bool = rare(False)
    """The stored evidence has a masked or cut value, so it differs from what the assertions saw."""
    evidence_counts: dict[str, int] | None = rare()
    """How many entries each file of its evidence was stored with, so that a loss is noticed."""
    eval_digest: str | None = rare()
    """A hash of the eval's code and case, by which `compare` tells that it was edited."""
    fingerprint: str | None = rare()
    inputs: dict[str, str] | None = rare()
    """The suite's files that the attempt read, with their hashes."""
    reused_from: str | None = rare()
    """The run that paid for this result."""

    def compact(self) -> None:
        """Halves the result's memory, by sharing pydantic's record of which fields were given."""
        compact(self, self.usage, *self.assertions)

    @property
    def key(self) -> tuple[str, str, int]:
        """The experiment, eval id and attempt number, which identify the attempt within a run."""
        return self.experiment, self.id, self.attempt

    @property
    def spend(self) -> Spend:
        """The attempt's `usage` and `cost`, with whether each is complete. Judges and users are apart."""
        return Spend(
            self.usage,
            self.estimated_cost_usd,
            self.usage_complete,
            self.cost_complete,
            self.cost_ceiling_usd,
        )

    @property
    def user_spend(self) -> Spend:
        """What the attempt's simulated users used and cost. With no such user, it is empty and complete."""
        return Spend(self.user_usage, self.user_cost_usd, cost_complete=self.user_cost_complete)
