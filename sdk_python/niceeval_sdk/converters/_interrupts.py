"""LangGraph's interrupts as questions, and answers as the values that resume them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .. import events
from .._turn import InputResponse
from .._values import ABSENT
from ..events import Event
from ._base import APPROVAL
from ._values import get, plain


@dataclass
class Question:
    id: str
    prompt: str
    action: str
    input: Any
    options: Mapping[str, str]
    call_id: str | None = None
    response: InputResponse | None = None

    def event(self) -> Event:
        return events.input_requested(
            self.id, self.prompt, action=self.action, input=self.input, options=self.options
        )


class Interrupt:
    """One call of `interrupt()`. LangChain's approval middleware may ask about several calls in one."""

    def __init__(self, id: str, value: Any) -> None:
        self.id = id
        value = plain(value)
        batch = get(value, "action_requests")
        self._batched = bool(batch)
        self._middleware = self._batched or get(value, "type") == "tool_approval"
        if batch:
            self.questions = [_question(f"{id}:{n}", request) for n, request in enumerate(batch)]
        else:
            self.questions = [_question(id, value)]

    def resume_value(self, answer: Callable[[InputResponse], Any] | None) -> Any:
        """Returns the value that resumes the interrupt, or ABSENT until every question is answered."""
        responses = [question.response for question in self.questions if question.response]
        if len(responses) < len(self.questions):
            return ABSENT
        if self._batched:
            return {"decisions": [_decision(response) for response in responses]}
        [response] = responses
        if self._middleware:
            return _decision(response)
        if answer:
            return answer(response)
        if response.option_id is None:
            return response.text
        # Not the word "deny", which `if interrupt(...)` would take for a yes.
        return (
            response.option_id == "approve" if self.questions[0].options is APPROVAL else response.option_id
        )

    def denies(self, response: InputResponse) -> bool:
        if self._middleware:
            return response.option_id != "approve"
        return response.option_id in ("deny", "reject", "no")


def _question(id: str, value: Any) -> Question:
    if not isinstance(value, dict):
        return Question(id, value if isinstance(value, str) else "", "", ABSENT, APPROVAL)
    offered = value.get("options")
    own = isinstance(offered, list) and offered and all(isinstance(option, str) for option in offered)
    return Question(
        id,
        prompt=_first_text(value, "question", "prompt", "message", "description"),
        action=_first_text(value, "action", "tool", "name"),
        input=next((value[key] for key in ("args", "input", "arguments") if key in value), value),
        options=dict.fromkeys(offered or (), "") if own else APPROVAL,
        call_id=_first_text(value, "tool_call_id") or None,
    )


def _first_text(value: dict[str, Any], *keys: str) -> str:
    return next((value[key] for key in keys if isinstance(value.get(key), str)), "")


def _decision(response: InputResponse) -> dict[str, str]:
    if response.option_id == "approve":
        return {"type": "approve"}
    return {"type": "reject", "message": response.text} if response.text else {"type": "reject"}
