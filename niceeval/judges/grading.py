"""Puts a question to a model, and reads the verdict."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from niceeval.judges.prompts import CANNOT_TELL, Form, form_of
from niceeval.llm import Model, ModelError, Models, Receipt, Reply
from niceeval.llm.arguments import parse_arguments
from niceeval.model import Attachment, Claim, JudgeCall
from niceeval.model.text import count, show

# What the large providers all take in one request.
MAX_FILES = 20
MAX_FILE_BYTES = 3_750_000
MAX_TOTAL_BYTES = 14_000_000
VIEWABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")

_ABOUT_FILES = re.compile(r"image|vision|multi.?modal|pdf|content.{0,20}type", re.IGNORECASE)
_HOLDS = {
    "faithfulness": "supported by the context",
    "answer_relevance": "relevant to the question",
    "context_recall": "found in the context",
}


async def grade(models: Models, judge: Model, name: str | None, call: JudgeCall, receipt: Receipt) -> None:
    """Fills in the call's verdict. Raises ModelError if there is none."""
    # Given no answer, a model may list the claims of the question or the context instead.
    if call.question.kind in ("faithfulness", "answer_relevance") and not call.question.material.strip():
        if call.question.kind == "faithfulness":
            raise ModelError("setup", "The answer is empty, so it has no claim to check.")
        call.score, call.reasoning = 0.0, "The answer is empty."
        return
    files = call.question.attachments

    async def ask(shown: list[Attachment]) -> tuple[Form, Reply]:
        call.unseen = tuple(file.name for file in files if file not in shown)
        form = form_of(call.question, shown, call.unseen)
        return form, await models.complete(
            judge, form.messages, answer=form.answer, name=name, receipt=receipt
        )

    try:
        form, reply = await ask(shown := _viewable(files))
    except ModelError as error:
        # A model that takes only text is told what it cannot see.
        if not (shown and (error.cause in ("rejected", "setup") or _ABOUT_FILES.search(error.text))):
            raise
        form, reply = await ask([])

    verdict = _verdict(reply, form)
    if call.unseen and verdict.get(CANNOT_TELL) is True:
        raise no_verdict(f"that depends on {', '.join(call.unseen)}, which it cannot see")
    if form.scores:
        _read_choice(verdict, form.scores, call)
    else:
        _read_claims(verdict, call)


def no_verdict(why: str) -> ModelError:
    return ModelError("bad_reply", f"The judge's reply has no verdict: {why}.")


def _viewable(files: Sequence[Attachment]) -> list[Attachment]:
    shown: list[Attachment] = []
    for file in files:
        room = min(MAX_FILE_BYTES, MAX_TOTAL_BYTES - sum(len(each.data) for each in shown))
        if file.mime_type in VIEWABLE and len(file.data) <= room and len(shown) < MAX_FILES:
            shown.append(file)
    return shown


def _verdict(reply: Reply, form: Form) -> dict[str, Any]:
    # A verdict in the reply's text could be an echo of the material, so only the call counts.
    if len(reply.calls) > 1:
        raise ModelError("bad_reply", f"The judge's reply has {len(reply.calls)} verdicts instead of one.")
    if not reply.calls or reply.calls[0].name != form.answer.name:
        raise no_verdict("it did not call the tool that it was given")
    return arguments if isinstance(arguments := reply.calls[0].arguments, dict) else {}


def _read_choice(verdict: dict[str, Any], scores: dict[str, float], call: JudgeCall) -> None:
    choice = verdict.get("choice")
    # On a scale of "1" to "5", a model may leave out the quotes.
    label = str(choice) if type(choice) in (str, int) else None
    if label is not None and label not in scores:
        # The prompt lists each as "(Y)".
        alike = [
            each for each in scores if label.strip().casefold() in (each.casefold(), f"({each})".casefold())
        ]
        label = alike[0] if len(alike) == 1 else label.strip()
    if label is None or label not in scores:
        raise no_verdict("it made none of the choices offered")
    call.choice, call.score, call.reasoning = label, scores[label], str(verdict.get("reasons") or "")


def _read_claims(verdict: dict[str, Any], call: JudgeCall) -> None:
    question, listed = call.question, verdict.get("claims")
    if isinstance(listed, str):  # Some models write a nested list as JSON text.
        with suppress(ValueError):
            listed = parse_arguments(listed)
    if not isinstance(listed, list):
        raise no_verdict("it gave no list of claims")
    # A claim that is repeated counts once, and holds only if it did each time.
    claims: dict[str, Claim] = {}
    for claim in map(_claim, listed):
        if claim.text not in claims or not claim.holds:
            claims[claim.text] = claim
    if not claims:
        raise no_verdict("it found no claim to check")
    failed = [claim.text for claim in claims.values() if not claim.holds]
    held = len(claims) - len(failed)
    call.claims, call.score = tuple(claims.values()), held / len(claims)
    call.reasoning = f"{held} of {count(len(claims), 'claim')} {_HOLDS[question.kind]}."
    if failed:
        call.reasoning += f" Not: {', '.join(show(text, 200) for text in failed)}"


def _claim(item: Any) -> Claim:
    match item:
        case {"claim": str(text), "holds": bool(holds)} if text.strip():
            return Claim(text=text.strip(), holds=holds, reason=str(item.get("reason") or ""))
    raise no_verdict("one of its claims lacks the text or the finding")
