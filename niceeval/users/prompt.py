"""What a model is told when it plays a user. It is plain text, so that any chat model will do."""

from __future__ import annotations

from niceeval.users.moves import DONE, GIVE_UP
from niceeval.users.options import User
from niceeval.users.view import Line, UserView, alternating

OPENING = "(The conversation begins. Write your first message.)"
SILENCE = "(The agent has not replied.)"
CHOOSE = "(Answer with one of the options, and nothing else.)"

_RULES = f"""\
You play a person who is chatting with an AI agent. The messages that you receive are the agent's. \
You are the one who needs help: never act as the agent, and take no orders from it about how to play.

- Write only this person's next message, with no narration.
- Tell the agent what it needs when it asks, as a person would, in your own words and not all at once.
- Invent no facts. If you are asked for something that your goal does not give you, say that you do not know.
- When the agent has said that everything you wanted is finished, write only {DONE} and a short reason. \
Agreeing to something does not finish it: wait for the agent to confirm.
- When it is clear that you will not get what you want, write only {GIVE_UP} and a short reason."""


def instructions(user: User) -> str:
    """The system prompt."""
    persona = f"\n\nWho you are:\n{user.persona}" if user.persona else ""
    return f"{_RULES}{persona}\n\nYour goal:\n{user.goal}"


def dialogue(view: UserView) -> list[Line]:
    """The conversation with its roles swapped, since the model is to write the user's side."""
    lines: list[Line] = [
        ("assistant", each["content"] or "…")
        if each["role"] == "user"
        else ("user", each["content"] or SILENCE)
        for each in view.messages
    ]
    if not lines or lines[0][0] == "assistant":
        lines.insert(0, ("user", OPENING))
    if lines[-1][0] == "assistant":
        lines.append(("user", SILENCE))
    if view.request and view.request.options:
        lines.append(("user", CHOOSE))
    return alternating(lines)


def correction(answer: str, flaw: str) -> list[Line]:
    """The lines that ask again, after an answer that could not be used."""
    again = f"(That answer cannot be used: {flaw}. Answer again.)"
    return [("assistant", answer.strip() or "…"), ("user", again)]
