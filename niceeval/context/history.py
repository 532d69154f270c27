"""Reads the earlier messages that a session is to start from."""

from __future__ import annotations

from pydantic_core import to_json

from niceeval.model import UsageError
from niceeval.model.history import HistoryCall, HistoryMessage
from niceeval.model.messages import Item, SystemMessage, UnreadPart, read_each

MAX_HISTORY_BYTES = 30 << 20


def read_history(messages: object) -> list[HistoryMessage]:
    """A message list as a history, with each result beside its call. Thinking is left out.

    Raises UsageError for what an agent cannot be given: an image, or a call or a result on its own.
    """
    history: list[HistoryMessage] = []
    waiting: dict[str, tuple[int, HistoryCall]] = {}
    try:
        for number, (_, items) in enumerate(read_each(messages), 1):
            for item in items:
                _add(item, number, history, waiting)
        for number, call in waiting.values():
            raise UsageError(
                f"message {number} calls {call.name}, and no result follows. "
                "Cut the history before the call or after its result."
            )
    except UsageError as error:
        raise UsageError(f"history: {error}") from None
    if len(to_json(history)) > MAX_HISTORY_BYTES:
        raise UsageError(f"a history may take {MAX_HISTORY_BYTES >> 20} MiB at most. Leave out its start.")
    return history


def _add(
    item: Item, number: int, history: list[HistoryMessage], waiting: dict[str, tuple[int, HistoryCall]]
) -> None:
    if isinstance(item, UnreadPart):
        raise UsageError(
            f"message {number} has a part of type {item.kind}, and a history holds only text and tool calls. "
            "Remove the part, or put text in its place."
        )
    if isinstance(item, SystemMessage):
        history.append(HistoryMessage(role="system", text=item.text))
    elif item.type == "message":
        history.append(HistoryMessage(role=item.role, text=item.text))
    elif item.type == "action.called":
        # A call that follows a result is a new step of the model's, and those before it are parallel.
        last = history[-1] if history else None
        if not last or last.role != "assistant" or any(c.call_id not in waiting for c in last.tool_calls):
            history.append(HistoryMessage(role="assistant"))
        call = HistoryCall(call_id=item.call_id, name=item.name, input=item.input)
        history[-1].tool_calls.append(call)
        waiting[item.call_id] = number, call
    elif item.type == "action.result":
        if item.call_id not in waiting:
            raise UsageError(
                f"message {number} is the result of a call that is not there. Add the call, or remove it."
            )
        call = waiting.pop(item.call_id)[1]
        call.output, call.status = item.output, item.status
