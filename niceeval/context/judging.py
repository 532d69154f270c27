"""Assertions that a model scores."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterator
from os import PathLike
from typing import Any, Literal

from niceeval.context.handles import Finding, PendingHandle
from niceeval.context.recorder import Recorder
from niceeval.model import Exchange, JudgeQuestion, UsageError
from niceeval.model.text import repair, shorten

PASSES_AT = 0.5
_CONVERSATION: Any = object()


class JudgeScope:
    """The assertions that a model scores, as `t.judge`, `session.judge` or `turn.judge`.

    They need no `await`: what is judged is fixed at the call, and the attempt waits for the score. Each
    passes at a score of 0.5, and is unavailable if the judge cannot be reached or gives no valid answer.

    All of them take `on`, which is text or a JSON value (never a path) to judge in place of the conversation
    and its tool calls, and `model`, which replaces the `Judge`'s model for this call.
    """

    def __init__(self, recorder: Recorder, turns: Callable[[], list[Exchange]]) -> None:
        self._recorder = recorder
        self._turns = turns

    def closed_qa(self, question: str, *, on: Any = _CONVERSATION, model: str | None = None) -> PendingHandle:
        """Asserts that the judge answers yes to this yes-or-no question."""
        return self._ask("closed_qa", question, on, model)

    def factuality(
        self, expected: str, *, on: Any = _CONVERSATION, model: str | None = None
    ) -> PendingHandle:
        """Asserts that the agent's answer agrees with the `expected` one."""
        return self._ask("factuality", expected, on, model)

    def summarizes(self, source: str, *, on: Any = _CONVERSATION, model: str | None = None) -> PendingHandle:
        """Asserts that the agent's answer is a good summary of the text `source`."""
        return self._ask("summarizes", source, on, model)

    def rubric(self, text: str, *, on: Any = _CONVERSATION, model: str | None = None) -> PendingHandle:
        """Scores how well the agent's work meets the rubric `text`, from 0 to 1."""
        return self._ask("rubric", text, on, model)

    def _ask(
        self,
        kind: Literal["closed_qa", "factuality", "summarizes", "rubric"],
        criterion: str,
        on: Any,
        model: str | None,
    ) -> PendingHandle:
        if not isinstance(criterion, str) or not criterion.strip():
            raise UsageError(f"judge.{kind} needs some text to judge by, not {criterion!r}.")
        turns = self._turns()
        if on is _CONVERSATION and not turns:
            raise UsageError(
                f"judge.{kind}() has nothing to judge yet. Await a send() before it, or give on=."
            )
        question = JudgeQuestion(
            kind=kind,
            criterion=repair(criterion),
            prompt="\n\n".join(turn.record.text for turn in turns),
            material=repair(_material(list(_conversation(turns)) if on is _CONVERSATION else on)),
        )
        handle = PendingHandle(self._recorder, f"judge.{kind}({shorten(criterion, 80)})", None, PASSES_AT)
        handle._settle(Finding(None, "the attempt ended before the judge answered"))
        handle._task = asyncio.create_task(self._score(handle, question, model))
        self._recorder.judging.append(handle._task)
        return handle

    async def _score(self, handle: PendingHandle, question: JudgeQuestion, model: str | None) -> None:
        call = await self._recorder.ask_judge(question, model)
        calls = self._recorder.transcript.evidence.judge_calls
        handle._assertion.judge_call = len(calls)
        calls.append(call)
        handle._settle(Finding(call.score, shorten(call.error or call.reasoning, 2000) or None))


def _material(value: Any) -> str:
    if isinstance(value, PathLike):
        raise UsageError("on= takes text or JSON, never a path. Read the file, and pass what it holds.")
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
    except (TypeError, ValueError) as error:
        raise UsageError(f"on= takes text or JSON: {error}.") from None


def _conversation(turns: list[Exchange]) -> Iterator[dict[str, Any]]:
    """The conversation as JSON, so that the agent's words cannot pass for a tool call or the user's."""
    for index, turn in enumerate(turns):
        if index:
            yield {"user": turn.record.text}
        for event in turn.events:
            if event.type == "message" and event.role == "assistant" and not event.parent_call_id:
                yield {"assistant": event.text}
            elif event.type == "action.called":
                yield {"tool_call": event.name, "id": event.call_id, "input": event.input}
            elif event.type == "action.result":
                yield {"tool_result": event.status, "id": event.call_id, "output": event.output}
            elif event.type == "input.requested":
                yield {"asked_for_input": event.request.prompt, "action": event.request.action}
        if turn.record.has_data:
            yield {"structured_output": turn.record.data}
