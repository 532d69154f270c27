"""What `simulations.json` holds of each conversation with a simulated user."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from niceeval.model.base import Record
from niceeval.model.outcomes import rare
from niceeval.model.usage import ModelUsage

Ending = Literal["done", "gave_up", "max_turns", "until", "agent_failed"]

_ENDINGS: dict[Ending | None, str] = {
    "done": "the user is done",
    "gave_up": "the user gave up",
    "max_turns": "max_turns was reached",
    "until": "the until condition was met",
    "agent_failed": "the agent's turn failed",
    None: "it was cut short",
}


class UserMove(Record):
    """One answer of a simulated user: something to say, a wish to end, or both."""

    text: str = ""
    """The message, or the id of the option that was chosen."""
    ending: Literal["done", "gave_up"] | None = rare()
    reason: str = rare("")
    position: int = 0
    """How many turns had begun, turns had ended and moves had been made. A replay keeps that order."""


class Simulation(Record):
    """One call of `simulate`: who the user was, what they answered, and how it ended."""

    session: str
    goal: str = ""
    persona: str = ""
    model: str | None = None
    """The model that played the user, or None if a function did."""
    function: str | None = rare()
    """The name of the function that played the user."""
    turns: list[int] = Field(default_factory=list)
    """The numbers of the agent's turns."""
    moves: list[UserMove] = Field(default_factory=list)
    usage: list[ModelUsage] = Field(default_factory=list)
    ending: Ending | None = None
    """None if an error, a limit or the eval cut it short."""
    reason: str = ""
    """The user's own words on why they ended it."""

    def explain_ending(self) -> str:
        """How it ended, as a phrase for people."""
        return _ENDINGS[self.ending] + (f": {self.reason}" if self.reason else "")
