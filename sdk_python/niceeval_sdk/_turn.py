"""What `send` takes, returns and raises."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._history import HistoryMessage
from ._values import ABSENT
from .events import Event

TurnStatus = Literal["completed", "failed", "waiting"]
"""How a turn ended: the agent answered, did badly, or is waiting for a person."""
Coverage = Literal["unspecified", "complete", "partial"]
"""Whether a turn's events show all that the agent did. `unspecified` makes no claim."""


@dataclass(frozen=True)
class Attachment:
    """A file that the eval sent with a turn: its `name`, its `mime_type` and its `data`."""

    name: str
    mime_type: str
    data: bytes


@dataclass(frozen=True)
class InputResponse:
    """A person's answer to the input request `request_id`: either an `option_id` or free `text`."""

    request_id: str
    option_id: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class TurnInput:
    """What the eval sent for one turn.

    Args:
        text: The prompt. On a turn that answers input requests, the answers as readable text.
        files: The attached files.
        responses: The answers to input requests. Empty for a new prompt.
        history: The messages before `text`, if the eval started the session from some. Only the session's
            first turn has them, and only for an agent defined with `accepts_history=True`. Give them to the
            model, as with `chat_messages`. Do not run their calls, or emit them as events.
    """

    text: str
    files: Sequence[Attachment] = ()
    responses: Sequence[InputResponse] = ()
    history: Sequence[HistoryMessage] = ()


@dataclass(frozen=True, kw_only=True)
class Turn:
    """The result of one turn, which `send` returns.

    Args:
        status: `failed` means that the agent did badly, and `waiting` that it needs a person's answer. If the
            adapter itself fails, raise an exception instead.
        events: Events to add after those that `ctx.emit` sent.
        data: Structured output, up to 64 MiB as JSON. None is JSON's `null`; the default is no data.
        coverage: Whether the events show everything that the agent did.
        coverage_note: What is missing, when coverage is `partial`.
    """

    status: TurnStatus = "completed"
    events: Sequence[Event] = ()
    data: Any = ABSENT
    coverage: Coverage = "unspecified"
    coverage_note: str = ""


class Retryable(Exception):
    """Raise this to have the attempt start over, as after a rate limit. That must be safe to do.

    Args:
        message: What went wrong.
        retry_after: How many seconds to wait first.
    """

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = None if retry_after is None else float(retry_after)
