"""Takes each miss through the cache, the rules and the model, in that order."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from niceeval.classify import labels
from niceeval.classify.inquiry import Unclear, by_model
from niceeval.classify.labels import Classification
from niceeval.classify.rules import MAX_REASON, by_rule
from niceeval.judges import Judge, Judges
from niceeval.judges.options import JudgeError
from niceeval.model import AttemptResult, ModelUsage, UsageError
from niceeval.model.text import shorten
from niceeval.results import Run
from niceeval.results.secrets import Secrets, secrets_in

NO_JUDGE = 'No rule settles it, and no judge is set. Add judge=Judge(model="…") to define_config().'


@dataclass(slots=True)
class Miss:
    attempt: AttemptResult
    label: Classification | None = None
    why_not: str = ""
    """Why it has no label."""
    trouble: str = ""
    """What went wrong in getting or storing its label."""
    usage: list[ModelUsage] = field(default_factory=list)
    """What was spent on it this time."""


def classify(run: Run, find_judge: Callable[[], Judge | None], *, again: bool = False) -> list[Miss]:
    """The attempts that failed or errored. `find_judge` is called only if one of them needs a model."""
    if run.running:
        raise UsageError(f"Run {run.id} is still going on. Wait for it, or name an earlier one.")
    misses = [Miss(attempt) for attempt in run.attempts if attempt.outcome in ("failed", "errored")]
    unsettled = []
    for miss in misses:
        if miss.attempt.error_kind == "interrupted":
            miss.why_not = "The run was interrupted. `niceeval exp --resume` finishes it."
        elif not again and (cached := labels.load(run.checked_folder_of(miss.attempt))):
            miss.label = cached
        elif label := by_rule(miss.attempt):
            _settle(run, miss, label)
        else:
            unsettled.append(miss)
    if unsettled and (judge := find_judge()):
        asyncio.run(_ask(run, unsettled, judge))
    else:
        for miss in unsettled:
            miss.why_not = NO_JUDGE
    return misses


async def _ask(run: Run, misses: list[Miss], judge: Judge) -> None:
    from niceeval.judges.chat import Receipt

    judges, waiting = Judges(), iter(misses)
    secrets = Secrets(secrets_in(os.environ))

    def safe(text: str) -> str:
        return shorten(secrets.mask(text), MAX_REASON)

    # A few at a time and each to its end, so that an interruption loses little that was paid for.
    async def work() -> None:
        for miss in waiting:
            try:
                chat, folder = await judges.chat(judge), run.checked_folder_of(miss.attempt)
                label = await by_model(chat, judge.model, miss.attempt, folder, Receipt(miss.usage))
            except Unclear as error:
                miss.why_not = safe(str(error))
            except JudgeError as error:
                miss.why_not = miss.trouble = safe(str(error))
            else:
                _settle(run, miss, label.model_copy(update={"reason": safe(label.reason)}))

    try:
        await asyncio.gather(*(work() for _ in range(judge.max_concurrency)))
    finally:
        await judges.close()


def _settle(run: Run, miss: Miss, label: Classification) -> None:
    miss.label = label
    try:
        labels.store(run.checked_folder_of(miss.attempt), label)
    except OSError as error:
        miss.trouble = f"A label could not be stored in {run.folder}: {error.strerror}."
