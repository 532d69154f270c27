"""A conversation from a log, and its turns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from niceeval.model.base import UsageError
from niceeval.model.events import AgentError, AgentEvent, Message
from niceeval.model.messages import Item, SystemMessage, UnreadPart, read_each
from niceeval.model.text import count

# The parent of what a model did beside the conversation, such as a guardrail or a subagent.
_SIDE_CALL = "side-call"
_CUT_SHORT = ("length", "max_tokens", "content_filter", "model_context_window_exceeded")
_FOR_A_CALL = ("tool_calls", "tool_use", "function_call")


@dataclass(slots=True)
class LoggedTurn:
    """What the user said in a log, and all that the agent did until the user spoke again."""

    text: str = ""
    """The user's words. They are empty if the agent spoke first."""
    start: int = 0
    """The index of its first message."""
    events: list[AgentEvent] = field(default_factory=list)
    requests: list[dict[str, Any]] = field(default_factory=list)
    """The messages that a model wrote, which may carry `model` and `usage`."""
    missing: str = ""
    """What the log is known to lack, if anything."""
    failed: bool = False
    """Whether it ended in an error."""

    def _add(self, message: dict[str, Any], items: list[Item]) -> None:
        for item in items:
            if isinstance(item, UnreadPart):
                self._lacks(f"the log holds a part of type {item.kind}" if item.role == "assistant" else "")
            elif not isinstance(item, SystemMessage) and not _from_user(item):
                self.events.append(item)
        if _from_model(message):
            self.requests.append(message)
            self.failed = bool(message.get("error"))
            self.events += [AgentError(message=str(message["error"]))] if self.failed else []
        if (reason := _stop_reason(message)) in _CUT_SHORT:
            self._lacks(f"a reply was cut short ({reason})")
        self._lacks(str(message.get("missing") or ""))
        if side_calls := message.get("side_calls"):
            side = LoggedTurn()
            for each in read_each(side_calls):
                side._add(*each)
            self.events += (_as_side_call(event) for event in side.events)
            self.requests += side.requests
            self._lacks(side.missing)

    def _note_removed_content(self) -> None:
        """Loggers that keep no personal data leave a message in place, and empty it."""
        if any(_stop_reason(each) in _FOR_A_CALL for each in self.requests):
            if not any(event.type == "action.called" for event in self.events):
                self._lacks("a reply stopped for a tool call that the log does not have")
        elif not self.events and any(
            each.get("content") is None and not _stop_reason(each) for each in self.requests
        ):
            self._lacks("the log has a reply without its content")

    def _lacks(self, note: str) -> None:
        self.missing = self.missing or note


class LoggedConversation(dict[str, Any]):
    """A case from `load_conversations`: a dict of the log's own fields, and its `messages`."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The messages, as the log has them. Those read from spans are in OpenAI's form."""
        return list(self["messages"])

    @property
    def turns(self) -> list[LoggedTurn]:
        """The turns. A last message of the user's that got no answer is not one."""
        return logged_turns(self)

    def history(self, turns: int | None = None) -> list[dict[str, Any]]:
        """The messages of the first `turns` turns, for `t.new_session(history=)`.

        What the user said next is `case.turns[turns].text`. A negative number counts from the end, and
        None takes all. Raises UsageError if the conversation has fewer turns.
        """
        found = _turns(self)
        answered = len(self.turns)
        if turns is not None and abs(turns) > answered:
            raise UsageError(f"history({turns}): the conversation has {count(answered, 'turn')}.")
        end = answered if turns is None else turns + answered if turns < 0 else turns
        return self.messages[: found[end].start if end < len(found) else None]


def logged_turns(messages: object) -> list[LoggedTurn]:
    """The answered turns of a message list or a logged conversation. Raises UsageError."""
    return [turn for turn in _turns(messages) if turn.events or turn.requests]


def _turns(messages: object) -> list[LoggedTurn]:
    turns: list[LoggedTurn] = []
    waiting: dict[str, LoggedTurn] = {}
    for index, (message, items) in enumerate(read_each(messages)):
        if not turns and message.get("role") in ("system", "developer"):
            continue
        turns = turns or [LoggedTurn(start=index)]
        # Anthropic's user messages hold the results of the turn that they close.
        turns[-1]._add(message, items)
        for event in _events(items):
            if event.type == "action.called":
                waiting[event.call_id] = turns[-1]
            elif event.type == "action.result" and waiting.pop(event.call_id, None) is None:
                turns[-1]._lacks("the log has a tool's result without its call")
        if said := [item for item in items if _from_user(item)]:
            if turns[-1].events or turns[-1].requests:
                turns.append(LoggedTurn(start=index))
            texts = (item.text for item in said if isinstance(item, Message))
            turns[-1].text = "\n".join(filter(None, (turns[-1].text, *texts)))
    for turn in waiting.values():
        turn._lacks("the log has a tool call without its result")
    for turn in turns:
        turn._note_removed_content()
    return turns


def _stop_reason(message: dict[str, Any]) -> object:
    return message.get("finish_reason") or message.get("stop_reason")


def _events(items: list[Item]) -> Iterator[AgentEvent]:
    return (item for item in items if not isinstance(item, SystemMessage | UnreadPart))


def _from_user(item: Item) -> bool:
    return isinstance(item, Message | UnreadPart) and item.role == "user"


def _from_model(message: dict[str, Any]) -> bool:
    if "role" in message:
        return str(message["role"]).lower() in ("assistant", "ai", "model")
    return message.get("type") in ("function_call", "custom_tool_call")


def _as_side_call(event: AgentEvent) -> AgentEvent:
    own_id = {"call_id": f"{_SIDE_CALL}-{event.call_id}"} if hasattr(event, "call_id") else {}
    return event.model_copy(update={"parent_call_id": _SIDE_CALL, **own_id})
