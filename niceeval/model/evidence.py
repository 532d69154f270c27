"""All that an attempt leaves in its folder."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from niceeval.model.base import Record
from niceeval.model.events import Event, now
from niceeval.model.outcomes import rare
from niceeval.model.simulations import Simulation
from niceeval.model.turns import Attachment, TurnRecord
from niceeval.model.usage import ModelUsage


@dataclass(frozen=True, slots=True)
class FileChange:
    """A file that the agent added, modified or deleted, with its unified diff."""

    path: str
    change: Literal["added", "modified", "deleted"]
    patch: str


class Span(Record):
    """One OpenTelemetry span of the agent's, with times in milliseconds."""

    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str
    kind: Literal["model", "tool", "agent", "turn", "other"] = "other"
    start_ms: float
    end_ms: float
    turn: int | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)


class LogLine(Record):
    """A line that the eval or the adapter logged."""

    source: Literal["eval", "adapter"]
    text: str
    time: datetime = Field(default_factory=now)


class Question(StrEnum):
    """The keys of the answers that the runner itself records. They are stored, so they never change."""

    FIXTURE = "the fixture"
    FIXTURE_ERROR = "what went wrong on leaving the fixture"
    DIFF = "the diff"
    OWN_USAGE = "the eval's own usage"
    LATE = "what arrived outside a turn"


class Answer(Record):
    """Something that the eval learnt from outside the conversation, kept so that it can be replayed."""

    question: str
    after_turn: int = 0
    """How many turns had been sent when it was asked."""
    state: str = ""
    """A digest of what the eval had done to the sandbox by then."""
    value: Any = None


JudgeKind = Literal[
    "closed_qa",
    "factuality",
    "summarizes",
    "rubric",
    "classify",
    "faithfulness",
    "answer_relevance",
    "context_recall",
]


PASSES_AT = 0.5


def passing_score(kind: JudgeKind, threshold: float | None = None) -> float:
    """The lowest score with which a judge passes: the threshold if one is set, or else that of its kind."""
    return (1.0 if kind == "faithfulness" else PASSES_AT) if threshold is None else threshold


class JudgeQuestion(Record):
    """What a judge is asked."""

    kind: JudgeKind
    criterion: str
    """The question, the expected answer, the source text, the rubric or the context to be faithful to."""
    prompt: str
    """What the agent was asked."""
    material: str
    """What is judged."""
    choices: dict[str, float] | None = rare()
    """The labels and scores of a `classify`."""
    attachments: list[Attachment] = Field(default_factory=list, exclude=True, repr=False)
    """The attached files that `prompt` names and does not quote. They are not stored."""


class Claim(Record):
    """One statement that a judge checked."""

    text: str
    holds: bool
    """Whether it is supported by the context or, for `answer_relevance`, relevant."""
    reason: str = ""


class JudgeCall(Record):
    """One question to a judge, with its verdict and what it used."""

    question: JudgeQuestion
    model: str | None = None
    settings: str = rare("")
    """A digest of the judge's options that can change a verdict, or empty if none was set."""
    score: float | None = None
    """None when there is no valid verdict, and then `error` says why."""
    choice: str | None = rare()
    """The label that the judge chose."""
    claims: tuple[Claim, ...] = rare(())
    unseen: tuple[str, ...] = rare(())
    """The names of the attached files that the judge was told it could not see."""
    reasoning: str = ""
    raw: str = ""
    error: str | None = None
    usage: list[ModelUsage] = Field(default_factory=list)
    reused: bool = False
    """Taken from an earlier run, so nothing was spent on it in this one."""


@dataclass(slots=True)
class Evidence:
    """All that was recorded of one attempt: its events, turns, logs, judge calls, diff, trace and files."""

    events: list[Event] = field(default_factory=list)
    turns: list[TurnRecord] = field(default_factory=list)
    logs: list[LogLine] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    judge_calls: list[JudgeCall] = field(default_factory=list)
    diff: list[FileChange] = field(default_factory=list)
    trace: list[Span] = field(default_factory=list)
    o11y: dict[str, Any] | None = None
    manifest: Any = None
    artifacts: dict[str, bytearray] = field(default_factory=dict)
    simulations: list[Simulation] = field(default_factory=list)
