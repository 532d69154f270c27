"""Assertions that a model scores."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from niceeval.context import checks
from niceeval.context.handles import Finding, PendingHandle
from niceeval.context.judge_material import answers_of, as_text, prompt_of, work_of
from niceeval.context.late import Sight, watch_judgement
from niceeval.context.recorder import Recorder
from niceeval.expect.matchers import check_share
from niceeval.model import JudgeCall, JudgeQuestion, UsageError
from niceeval.model.evidence import JudgeKind, passing_score
from niceeval.model.text import repair, shorten

MAX_CHOICES = 100
_CONVERSATION: Any = object()


class JudgeScope:
    """The assertions that a model scores, as `t.judge`, `session.judge` or `turn.judge`.

    They need no `await`: what is judged is fixed at the call, and the attempt waits for the score. Each
    passes at a score of 0.5, except `faithfulness`, and is unavailable if the judge cannot be reached or
    gives no valid answer. If a turn may have lost events, any score above 0 is unavailable too.

    They take `on`, which is text or a JSON value (never a path) to judge in place of the conversation and
    its tool calls, and `model`, which replaces the `Judge`'s model for this call.
    """

    def __init__(self, recorder: Recorder, sight: Callable[[], Sight]) -> None:
        self._recorder = recorder
        self._sight = sight

    def closed_qa(self, question: str, *, on: Any = _CONVERSATION, model: str | None = None) -> PendingHandle:
        """Asserts that the judge answers yes to this yes-or-no question. Use it for a rule that must hold."""
        return self._ask("closed_qa", _text("closed_qa", question), on, model)

    def factuality(
        self, expected: str, *, on: Any = _CONVERSATION, model: str | None = None
    ) -> PendingHandle:
        """Asserts that the agent's answer agrees with the `expected` one."""
        return self._ask("factuality", _text("factuality", expected), on, model)

    def summarizes(self, source: str, *, on: Any = _CONVERSATION, model: str | None = None) -> PendingHandle:
        """Asserts that the agent's answer is a good summary of the text `source`."""
        return self._ask("summarizes", _text("summarizes", source), on, model)

    def rubric(self, text: str, *, on: Any = _CONVERSATION, model: str | None = None) -> PendingHandle:
        """Scores how well the agent's work meets the rubric `text`, from 0 to 1. Half of it is a pass."""
        return self._ask("rubric", _text("rubric", text), on, model)

    def classify(
        self, prompt: str, choices: Mapping[str, float], *, on: Any = _CONVERSATION, model: str | None = None
    ) -> PendingHandle:
        """Has the judge answer your own question with one of your labels, and gives that label's score.

        Args:
            prompt: The question, with whatever explains the labels.
            choices: From 2 to 100 labels, each with a score from 0 to 1, which the judge does not see.
            on: What to judge in place of the conversation.
            model: Another model to ask.
        """
        return self._ask("classify", _text("classify", prompt), on, model, _scale(choices))

    def faithfulness(
        self, context: Any, *, on: Any = _CONVERSATION, model: str | None = None
    ) -> PendingHandle:
        """Scores the share of the answer's claims that `context` supports. It passes only if all are.

        It is unavailable if the answer makes no claim.

        Args:
            context: What was retrieved: text, a list of passages or any other JSON.
            on: The answer. By default, each turn's last message and structured output.
            model: Another model to ask.
        """
        return self._ask("faithfulness", _context("faithfulness", context), on, model)

    def answer_relevance(self, *, on: Any = _CONVERSATION, model: str | None = None) -> PendingHandle:
        """Scores the share of the answer's claims that bear on what the agent was asked, true or not.

        An empty answer scores 0. `on` is the answer, by default as for `faithfulness`. Raises `UsageError`
        before the first `send`, since there is no question yet.
        """
        if not self._sight().last:
            raise UsageError("judge.answer_relevance() has no question yet. Await a send() before it.")
        return self._ask("answer_relevance", "", on, model)

    def context_recall(self, expected: str, context: Any, *, model: str | None = None) -> PendingHandle:
        """Scores the share of the claims in `expected` that `context` supports. It grades the retrieval.

        Args:
            expected: The correct answer.
            context: What was retrieved: text, a list of passages or any other JSON. It may be empty.
            model: Another model to ask.
        """
        found = _context("context_recall", context)
        return self._ask("context_recall", _text("context_recall", expected), found, model)

    def _ask(
        self,
        kind: JudgeKind,
        criterion: str,
        on: Any,
        model: str | None,
        choices: dict[str, float] | None = None,
    ) -> PendingHandle:
        sight, gap = self._sight(), None
        if on is not _CONVERSATION:
            material = as_text(on)
        elif not sight.last:
            raise UsageError(
                f"judge.{kind}() has nothing to judge yet. Await a send() before it, or give on=."
            )
        else:
            material = (answers_of if kind in ("faithfulness", "answer_relevance") else work_of)(
                [*sight.seen]
            )
            gap = unseen.detail if (unseen := checks.absence(sight.seen)).score is None else None
        prompt, attachments = prompt_of(sight.turns)
        question = JudgeQuestion(
            kind=kind,
            criterion=criterion,
            prompt=prompt,
            material=material,
            choices=choices,
            attachments=attachments,
        )
        # A context is data, which would make a poor name.
        about = "" if kind in ("faithfulness", "context_recall") else shorten(criterion, 80)
        handle = PendingHandle(self._recorder, f"judge.{kind}({about})", None, passing_score(kind))
        handle._settle(Finding(None, "the attempt ended before the judge answered"))
        if on is _CONVERSATION:
            watch_judgement(self._recorder, sight, handle)
        handle._task = asyncio.create_task(self._score(handle, question, model, gap))
        self._recorder.judging.append(handle._task)
        return handle

    async def _score(
        self, handle: PendingHandle, question: JudgeQuestion, model: str | None, gap: str | None
    ) -> None:
        call = await self._recorder.ask_judge(question, model)
        calls = self._recorder.transcript.evidence.judge_calls
        handle._assertion.judge_call = len(calls)
        calls.append(call)
        handle._settle(_finding(call, gap))


def _finding(call: JudgeCall, gap: str | None) -> Finding:
    if call.score is None:
        return Finding(None, shorten(call.error or "", 2000) or None)
    if gap and call.score > 0:
        return Finding(
            None,
            f"the judge gave {call.score:g}, but {gap.rstrip('.')}. Pass on= to judge a part",
        )
    notes = [
        f"Chose {call.choice!r}." if call.question.kind == "classify" else "",
        shorten(call.reasoning, 2000),
        f"(The judge could not see {shorten(', '.join(call.unseen), 500)}.)" if call.unseen else "",
    ]
    return Finding(call.score, " ".join(filter(None, notes)) or None)


def _text(kind: JudgeKind, criterion: Any) -> str:
    if not isinstance(criterion, str) or not criterion.strip():
        raise UsageError(f"judge.{kind} needs some text to judge by, not {criterion!r}.")
    return repair(criterion)


def _context(kind: JudgeKind, context: Any) -> str:
    if context is None:
        raise UsageError(
            f"judge.{kind} needs the context that was retrieved, not None. If nothing was, pass []."
        )
    return as_text(context, f"judge.{kind}'s context")


def _scale(choices: Any) -> dict[str, float]:
    labels = (
        {repair(str(label)): score for label, score in choices.items()}
        if isinstance(choices, Mapping)
        else {}
    )
    if not 2 <= len(labels) <= MAX_CHOICES or len(labels) != len(choices) or not all(map(str.strip, labels)):
        raise UsageError(
            f"judge.classify needs from 2 to {MAX_CHOICES} distinct labels with their scores, "
            'as in choices={"polite": 1, "curt": 0.5, "rude": 0}.'
        )
    return {label: check_share(score, f"the score of {label!r}") for label, score in labels.items()}
