"""What `send` takes, returns and raises."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._values import ABSENT
from .events import Event

TurnStatus = Literal["completed", "failed", "waiting"]
Coverage = Literal["unspecified", "complete", "partial"]


@dataclass(frozen=True)
class Attachment:
    name: str
    mime_type: str
    data: bytes


@dataclass(frozen=True)
class InputResponse:
    """A person's answer to an input request: one of `option_id` and `text`."""

    request_id: str
    option_id: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class TurnInput:
    """On a turn that answers input requests, `responses` holds the answers and `text` spells them out."""

    text: str
    files: Sequence[Attachment] = ()
    responses: Sequence[InputResponse] = ()


@dataclass(frozen=True, kw_only=True)
class Turn:
    """How a turn ended. Its `events` follow those already emitted.

    `failed` is for an agent that did badly; an adapter that broke raises instead.
    `coverage` says whether the events are all that the agent did, and `coverage_note` what was lost.
    """

    status: TurnStatus = "completed"
    events: Sequence[Event] = ()
    data: Any = ABSENT
    coverage: Coverage = "unspecified"
    coverage_note: str = ""


class Retryable(Exception):
    """Asks for a fresh attempt, which must be safe to run. `retry_after` is in seconds."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = None if retry_after is None else float(retry_after)
