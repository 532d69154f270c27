"""A request to the model, in terms that hold for every API."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from niceeval.testing.replies import Call

Api = Literal["anthropic", "responses", "chat", "gemini"]


@dataclass(frozen=True)
class Result:
    """What a tool gave back."""

    call_id: str
    output: str


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    text: str = ""
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()


@dataclass(frozen=True)
class Conversation:
    """All that a script may go by. Roles alternate, and tool results are the user's."""

    api: Api
    model: str
    system: str = ""
    messages: tuple[Message, ...] = ()
    tools: Mapping[str, Any] = field(default_factory=dict)
    """Each tool's JSON Schema, by name."""

    @property
    def turn(self) -> tuple[Message, ...]:
        """The messages since the model last answered without calling a tool."""
        ends = [n for n, m in enumerate(self.messages, 1) if m.role == "assistant" and not m.calls]
        return self.messages[max(ends, default=0) :]

    @property
    def prompt(self) -> str:
        """The user's text in this turn, with whatever the agent put around it."""
        return "\n".join(m.text for m in self.turn if m.role == "user" and m.text)

    @property
    def step(self) -> int:
        """How often the model has already answered in this turn."""
        return sum(m.role == "assistant" for m in self.turn)

    @property
    def results(self) -> tuple[Result, ...]:
        """The results of the model's last calls."""
        return self.messages[-1].results if self.messages else ()

    @property
    def text(self) -> str:
        """Everything that the model was shown, tools aside."""
        parts = [part for m in self.messages for part in (m.text, *(r.output for r in m.results))]
        return "\n".join(filter(None, [self.system, *parts]))


def alternating(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Joins neighbours of one role, since the APIs split a message differently."""
    joined: list[Message] = []
    for new in messages:
        if joined and joined[-1].role == new.role:
            old = joined.pop()
            text = "\n".join(filter(None, [old.text, new.text]))
            new = Message(new.role, text, old.calls + new.calls, old.results + new.results)
        joined.append(new)
    return tuple(joined)
