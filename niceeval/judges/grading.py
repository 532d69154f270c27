"""Puts a question to a model, and reads the verdict."""

from __future__ import annotations

from typing import Any

from niceeval.judges.prompts import Form, form_of
from niceeval.llm import Model, ModelError, Models, Receipt, Reply
from niceeval.model import JudgeCall


async def grade(models: Models, judge: Model, name: str | None, call: JudgeCall, receipt: Receipt) -> None:
    """Fills in the call's score and reasoning. Raises ModelError."""
    form = form_of(call.question)
    reply = await models.complete(judge, form.messages, answer=form.answer, name=name, receipt=receipt)
    match _verdict(reply, form):
        case {"choice": str(choice), **rest} if choice in form.scores:
            call.score, call.reasoning = form.scores[choice], str(rest.get("reasons") or "")
        case _:
            raise no_verdict("it made none of the choices offered")


def no_verdict(why: str) -> ModelError:
    return ModelError("bad_reply", f"The judge's reply has no verdict: {why}.")


def _verdict(reply: Reply, form: Form) -> Any:
    # A verdict in the reply's text could be an echo of the material, so only the call counts.
    if len(reply.calls) > 1:
        raise ModelError("bad_reply", f"The judge's reply has {len(reply.calls)} verdicts instead of one.")
    if not reply.calls or reply.calls[0].name != form.answer.name:
        raise no_verdict("it did not call the tool that it was given")
    return reply.calls[0].arguments
