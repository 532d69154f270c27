"""A conversation as the person in it sees it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from niceeval.model import Exchange, InputOption, InputRequest
from niceeval.model.history import HistoryMessage


@dataclass(frozen=True, slots=True)
class UserView:
    """What a simulated user can see. It holds no tool call, thinking, subagent or system message."""

    messages: list[dict[str, str]]
    """The session so far, its history included. Each has a "role", "user" or "assistant", and a "content"."""
    request: InputRequest | None = None
    """The approval or question to answer now, if the agent is waiting on one."""
    turn: int = 0
    """How many turns the agent has taken in this call of `simulate`."""

    @property
    def reply(self) -> str:
        """All that the agent has said since the user last spoke, or ""."""
        last = self.messages[-1] if self.messages else {}
        return last["content"] if last.get("role") == "assistant" else ""


Line = tuple[Literal["user", "assistant"], str]
"""A role, and what it said."""


def lines_of(history: Sequence[HistoryMessage], turns: Sequence[Exchange]) -> Iterator[Line]:
    """What was said in a session. The requests of its last turn are left to be asked one by one."""
    yield from ((each.role, each.text) for each in history if each.role != "system")
    last = next((turn for turn in reversed(turns) if not turn.late), None)
    for turn in turns:
        if not turn.late:
            files = (f"(attached: {file.name})" for file in turn.record.files)
            yield "user", "\n".join([turn.record.text, *files]).strip()
            yield "assistant", ""  # Keeps a turn in which the agent said nothing.
        for event in turn.events:
            if event.type == "message" and event.role == "assistant" and not event.parent_call_id:
                yield "assistant", event.text
            elif event.type == "input.requested" and turn is not last:
                yield "assistant", describe_request(event.request)


def alternating(lines: Sequence[Line]) -> list[Line]:
    """Joins what one side said in a row, since some chat models insist that the roles alternate."""
    groups = groupby(lines, key=lambda line: line[0])
    return [(role, "\n\n".join(text for _, text in group if text.strip())) for role, group in groups]


def describe_request(request: InputRequest) -> str:
    """A request as a dialog would show it: the question, what is to be approved, and the options."""
    arguments = "" if request.input is None else json.dumps(request.input, ensure_ascii=False)
    action = request.action and f"Action: {request.action} {arguments}".strip()
    options = request.options and f"Options: {', '.join(map(name_option, request.options))}"
    parts = dict.fromkeys((request.prompt, request.display, action, options or ""))
    return "\n".join(filter(None, parts)) or "(The agent is waiting for your answer.)"


def name_option(option: InputOption) -> str:
    """An option's id, with its label if that says more."""
    telling = option.label.casefold() not in ("", option.id.casefold())
    return f"{option.id} ({option.label})" if telling else option.id
