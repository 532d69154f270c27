"""A request to the model, in the same form for every API."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from niceeval.testing.replies import Call

Api = Literal["anthropic", "responses", "chat", "gemini", "bedrock"]
ToolChoice = Literal["auto", "none", "required", "named"]


@dataclass(frozen=True)
class Result:
    """A tool's result: the `output` of the call whose id is `call_id`."""

    call_id: str
    output: str


@dataclass(frozen=True)
class Message:
    """One message of a conversation. The assistant's may hold `calls`, and the user's their `results`."""

    role: Literal["user", "assistant"]
    text: str = ""
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()


@dataclass(frozen=True)
class Conversation:
    """A request to the model as a script sees it, in the same form for every API.

    In `messages`, user and assistant alternate, and tool results belong to the user's messages.
    """

    api: Api
    model: str
    system: str = ""
    messages: tuple[Message, ...] = ()
    tools: Mapping[str, Any] = field(default_factory=dict)
    """Each tool's JSON Schema, by name."""
    tool_choice: ToolChoice = "auto"
    """Whether the model may call a tool ("auto"), may not, must call one, or must call `named_tool`."""
    named_tool: str = ""
    output_schema: Mapping[str, Any] | None = None
    """The JSON Schema that the reply's text must follow. It is empty if any JSON will do."""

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
        """The number of answers that the model has already given in this turn, so 0 at first."""
        return sum(m.role == "assistant" for m in self.turn)

    @property
    def results(self) -> tuple[Result, ...]:
        """The results of the model's last calls. Empty if its last answer called no tool."""
        return self.messages[-1].results if self.messages else ()

    @property
    def text(self) -> str:
        """The system prompt, every message and every tool result, as one text."""
        parts = [part for m in self.messages for part in (m.text, *(r.output for r in m.results))]
        return "\n".join(filter(None, [self.system, *parts]))


def alternating(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Joins consecutive messages of the same role, because each API splits a message differently."""
    joined: list[Message] = []
    for new in messages:
        if joined and joined[-1].role == new.role:
            old = joined.pop()
            text = "\n".join(filter(None, [old.text, new.text]))
            new = Message(new.role, text, old.calls + new.calls, old.results + new.results)
        joined.append(new)
    return tuple(joined)
