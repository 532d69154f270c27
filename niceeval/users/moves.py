"""Reads a simulated user's plain text as a move."""

from __future__ import annotations

import re

from niceeval.model import InputRequest
from niceeval.model.simulations import UserMove
from niceeval.model.text import repair, shorten, show
from niceeval.users.view import UserView, name_option

DONE = "[DONE]"
GIVE_UP = "[GIVE UP]"
MAX_REASON = 2000

_MARKER = re.compile(r"[*`]{0,3}\[(?:(done)|give[ _-]?up)\][*`]{0,3}", re.IGNORECASE)
_DECORATION = " \t*_`\"'.!“”"


def read_move(answer: str, view: UserView) -> UserMove:
    """The move that an answer stands for. Raises ValueError, which says what is wrong with it.

    Words before an end marker are a last message, and words after it are the reason.
    """
    answer = repair(answer)
    move = UserMove(text=answer.strip())
    if marker := _MARKER.search(answer):
        move.text, move.ending = answer[: marker.start()].strip(), "done" if marker[1] else "gave_up"
        move.reason = shorten(answer[marker.end() :].lstrip(" :-.!,").strip(), MAX_REASON)
    if not move.text and not move.ending:
        raise ValueError("it is empty")
    if not move.text and not view.messages:
        raise ValueError("it ends a conversation that has not begun")
    if move.text and view.request and view.request.options:
        chosen = _option_in(move.text, view.request)
        if chosen is None and move.ending != "gave_up":
            options = ", ".join(map(name_option, view.request.options))
            raise ValueError(f"{show(move.text, 200)} is none of the options: {options}")
        move.text = chosen or ""
    return move


def _option_in(text: str, request: InputRequest) -> str | None:
    """The one option that the first line names. A sentence is no choice: it may say "do not approve"."""
    if any(option.id == text for option in request.options):
        return text
    said = _plain(text.splitlines()[0])
    named = {
        option.id
        for option in request.options
        if said in {_plain(name) for name in (option.id, option.label, name_option(option))} - {""}
    }
    return named.pop() if len(named) == 1 else None


def _plain(text: str) -> str:
    return text.strip(_DECORATION).casefold()
