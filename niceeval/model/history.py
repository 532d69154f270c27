"""The earlier messages that a session can start from."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from niceeval.model.base import Record
from niceeval.model.events import CallStatus


class HistoryCall(Record):
    """An earlier tool call, together with its result."""

    call_id: str = ""
    """An empty or repeated id is replaced on its way to the adapter, since models refuse those."""
    name: str
    input: Any = None
    output: Any = None
    status: CallStatus = "completed"


class HistoryMessage(Record):
    """An earlier message, which the agent is given and did not write."""

    role: Literal["system", "user", "assistant"]
    text: str = ""
    tool_calls: list[HistoryCall] = Field(default_factory=list)
    """The calls that the assistant made after `text`."""
