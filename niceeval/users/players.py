"""Gets a simulated user's next move from a model or from a function."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable

from niceeval.llm import Message, Model, ModelError, Models, Receipt
from niceeval.model import AttemptError, ModelUsage, UsageError
from niceeval.model.simulations import UserMove
from niceeval.model.text import show
from niceeval.users.moves import read_move
from niceeval.users.options import User, UserFunction
from niceeval.users.prompt import correction, dialogue, instructions
from niceeval.users.view import UserView

MAX_ASKS = 3
"""How often a model is asked for one move, if its answers cannot be used."""

Player = Callable[[UserView], Awaitable[UserMove]]


async def ask_model(
    models: Models, model: Model, user: User, usage: list[ModelUsage], view: UserView
) -> UserMove:
    """The model's move. What it used is added to `usage`, whatever happens. Raises AttemptError."""
    lines, flaw = dialogue(view), ""
    for _ in range(MAX_ASKS):
        messages = [Message("system", instructions(user)), *(Message(role, text) for role, text in lines)]
        # An attempt that is interrupted now must not show its cost as complete.
        usage.append(unknown := ModelUsage(model=model.model))
        try:
            reply = await models.complete(model, messages, receipt=Receipt(usage))
        except ModelError as error:
            raise AttemptError("user", f"the simulated user could not answer. {error}") from None
        finally:
            usage.remove(unknown)
        try:
            return read_move(reply.text, view)
        except ValueError as error:
            flaw = str(error)
            lines += correction(reply.text, flaw)
    raise AttemptError(
        "user",
        f"the simulated user gave no usable answer in {MAX_ASKS} tries: {flaw}. "
        f"Try a stronger model than {model.model}.",
    )


async def ask_function(function: UserFunction, view: UserView) -> UserMove:
    """The function's move. Raises UsageError if it returns something that cannot be sent."""
    answer = function(view)
    answer = await answer if inspect.isawaitable(answer) else answer
    if answer is None:
        return UserMove(ending="done")
    if not isinstance(answer, str):
        raise UsageError(f"a user function returns text, or None when it is done, not {show(answer, 80)}.")
    try:
        return read_move(answer, view)
    except ValueError as error:
        advice = "Check view.request, and return an option's id." if view.request else "Return a message."
        raise UsageError(f"the user function's answer cannot be used: {error}. {advice}") from None
