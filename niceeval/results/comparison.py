"""What `compare` returns, as `--json` prints it."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import Field

from niceeval.model import Record
from niceeval.model.outcomes import rare
from niceeval.results.estimators import Interval

Verdict = Literal["better", "worse", "within_margin", "no_clear_difference", "too_little_data", "incomplete"]


class SideInfo(Record):
    run_id: str
    experiment: str
    agent: str | None = None
    model: str | None = None
    started_at: datetime
    errored: int = 0
    timed_out: int = 0
    """The errored attempts that ran out of time, which the comparison counts as failed."""


class Change(Record):
    """How a figure differs between the sides, as its mean over the evals that have it on both."""

    a: float
    b: float
    difference: float
    """B minus A."""
    interval: Interval | None
    """The interval of the difference. Except for the pass rate, it needs two evals."""
    evals: int


class Flip(Record):
    """An eval whose share of passes changed. Errored attempts are not counted, except timeouts."""

    id: str
    a_passed: int
    a_attempts: int
    b_passed: int
    b_attempts: int
    difference: float


class GateResult(Record):
    """How one gate on a score, a metric, time, tokens or cost came out."""

    gate: str
    """The gate, such as "cost<=+20%"."""
    outcome: Literal["passed", "failed", "undecided"]
    """"passed", "failed", or "undecided" if there is too little evidence."""
    reason: str
    change: Change | None = None
    """Over the attempts that have the figure. Time is in seconds, and cost in dollars."""


class Comparison(Record):
    """The result of `compare`: how experiment B did against the baseline A, eval by eval."""

    format: str = "niceeval.comparison"
    format_version: int = 1
    a: SideInfo
    b: SideInfo
    max_drop: float
    max_regressed: int | None = None
    margin: float | None = rare()
    """A sample's margin, or `max_drop` if that is less. If there is one, intervals are anytime-valid."""
    verdict: Verdict
    """"better", "worse", "within_margin", "no_clear_difference", "too_little_data" or "incomplete"."""
    conclusion: str
    """The verdict and its reason, in words."""
    exit_code: int
    """1 if any eval is `broken` or `collapsed`, too many regressed, or a gate failed; else 3 if there are
    `gaps`; else 1 if B is clearly worse by more than `max_drop`; else 3 if a gate is undecided; else 0."""
    pairs: int
    """The evals that both sides passed or failed at least once. Every figure is over these."""
    pass_rate: Change | None = None
    regressed: list[Flip] = Field(default_factory=list)
    """The evals that did worse in B, with the largest change first."""
    improved: list[Flip] = Field(default_factory=list)
    broken: list[str] = Field(default_factory=list)
    """Evals with a `pass_rate` of their own, which A met and B missed."""
    collapsed: list[str] = Field(default_factory=list)
    """Evals whose own repeats fell by more than chance explains, allowing for the number of evals."""
    gates: list[GateResult] = Field(default_factory=list)
    edited: list[str] = Field(default_factory=list)
    """Evals whose code or case differs between the sides. They still count in every figure."""
    duration_ms: Change | None = None
    tokens: Change | None = None
    cost_usd: Change | None = None
    user_cost_usd: Change | None = None
    """What the simulated user cost."""
    score: Change | None = None
    metrics: dict[str, Change] = Field(default_factory=dict)
    metric_units: dict[str, str] = Field(default_factory=dict)
    soft_scores: dict[str, Change] = Field(default_factory=dict)
    only_a: list[str] = Field(default_factory=list)
    """Evals of A that B left out, skipped or never started."""
    removed: list[str] = Field(default_factory=list)
    """Evals of A that B no longer has, which `allow_removed` accepts. They are not in `only_a`."""
    only_b: list[str] = Field(default_factory=list)
    unpaired: list[str] = Field(default_factory=list)
    """Evals of both for which one side has only errors, or which A never started."""
    gaps: list[str] = Field(default_factory=list)
    """Each reason why there is no full verdict."""
    notes: list[str] = Field(default_factory=list)
