"""What an eval says about a simulated user."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from pydantic import Field

from niceeval.llm import Model
from niceeval.model import Options
from niceeval.users.view import UserView

MAX_DESCRIPTION = 100_000

UserFunction = Callable[[UserView], str | Awaitable[str | None] | None]
"""Plays a user: it returns the next message, or None when it is done."""


class User(Options):
    """A person with a goal, whom a model plays in `t.simulate`. All arguments are keywords."""

    goal: str = Field(pattern=r"\S", max_length=MAX_DESCRIPTION)
    """What the user wants, with the facts that they know, such as an order number. No agent sees it."""
    persona: str = Field(default="", max_length=MAX_DESCRIPTION)
    """How the user writes and behaves, such as "Terse and impatient"."""
    model: Model | None = None
    """The model that plays the user. By default the experiment's `user_model`, or else the config's."""
