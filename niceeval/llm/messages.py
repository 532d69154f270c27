"""What is sent to a model and what comes back, in the same form for every provider."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from niceeval.model import Attachment, ModelUsage


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that a model may call, or the form of its answer. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A model's call of a tool. `arguments` is None if they are not valid JSON."""

    id: str
    name: str
    arguments: Any


@dataclass(frozen=True, slots=True)
class Message:
    """One message. A user's may have images and PDFs as `files`. A tool's names the `call` it answers."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    files: tuple[Attachment, ...] = ()
    call: ToolUse | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's whole reply. It can be sent back among the next request's messages."""

    text: str
    calls: list[ToolUse]
    usage: list[ModelUsage]
    """An entry for each request that may have been billed, retries included."""
    native: Any = field(default=None, repr=False)
    """The reply as the client library has it, since some servers want their model's reasoning back."""


@dataclass(slots=True)
class Receipt:
    """What some requests left behind, whether they succeeded, failed or were cancelled."""

    usage: list[ModelUsage] = field(default_factory=list)
    raw: str = ""
    """The body of the last response, with secrets masked."""
