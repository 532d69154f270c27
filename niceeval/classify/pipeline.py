"""Labels each failed or errored attempt from its stored label, the rules or a model, in that order."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from niceeval.classify.by_model import Unclear, label_by_model
from niceeval.classify.by_rule import MAX_REASON, label_by_rule
from niceeval.judges import Judge
from niceeval.llm import ModelError, Models, Receipt
from niceeval.model import AttemptResult, ModelUsage, UsageError
from niceeval.model.text import shorten
from niceeval.results import ResultsError, Run
from niceeval.results.classification import CATEGORIES, Classification
from niceeval.results.files import read_json
from niceeval.results.layout import CLASSIFICATION_FILE
from niceeval.results.secrets import Secrets, secrets_in
from niceeval.results.store import replace_file

NO_JUDGE = 'No rule settles it, and no judge is set. Add judge=Judge(model="…") to define_config().'


@dataclass(slots=True)
class Miss:
    """An attempt that failed or errored, with its label if it got one."""

    attempt: AttemptResult
    label: Classification | None = None
    why_not: str = ""
    """Why the attempt has no label, or empty if it has one."""
    trouble: str = ""
    """What went wrong in getting or storing its label."""
    usage: list[ModelUsage] = field(default_factory=list)
    """The judge's usage for this attempt, which is empty for a stored label."""


def classify(run: Run, find_judge: Callable[[], Judge | None], *, again: bool = False) -> list[Miss]:
    """Labels the failed and errored attempts of `run`, and stores each new label in its attempt's folder.

    `find_judge` is called only if an attempt needs a model. If it returns None, those attempts get no label.
    `again` ignores the stored labels. Raises UsageError if the run is still going on.
    """
    if run.running:
        raise UsageError(f"Run {run.id} is still going on. Wait for it, or name an earlier one.")
    misses = [Miss(attempt) for attempt in run.attempts if attempt.outcome in ("failed", "errored")]
    unsettled = []
    for miss in misses:
        if miss.attempt.error_kind == "interrupted":
            miss.why_not = "The run was interrupted. `niceeval exp --resume` finishes it."
        elif not again and (cached := _stored_label(run.checked_folder_of(miss.attempt))):
            miss.label = cached
        elif label := label_by_rule(miss.attempt):
            _store_label(run, miss, label)
        else:
            unsettled.append(miss)
    if unsettled and (judge := find_judge()):
        asyncio.run(_ask_judge(run, unsettled, judge))
    else:
        for miss in unsettled:
            miss.why_not = NO_JUDGE
    return misses


async def _ask_judge(run: Run, misses: list[Miss], judge: Judge) -> None:
    models, waiting = Models(), iter(misses)
    secrets = Secrets([*secrets_in(os.environ), *judge.secrets()])

    def safe(text: str) -> str:
        return shorten(secrets.mask(text), MAX_REASON)

    # A few at a time and each to its end, so that an interruption loses little that was paid for.
    async def work() -> None:
        for miss in waiting:
            try:
                folder = run.checked_folder_of(miss.attempt)
                label = await label_by_model(models, judge, miss.attempt, folder, Receipt(miss.usage))
            except Unclear as error:
                miss.why_not = safe(str(error))
            except ModelError as error:
                miss.why_not = miss.trouble = safe(str(error))
            else:
                _store_label(run, miss, label.model_copy(update={"reason": safe(label.reason)}))

    try:
        await asyncio.gather(*(work() for _ in range(judge.max_concurrency)))
    finally:
        await models.close()


def _stored_label(folder: Path) -> Classification | None:
    """Returns the label in an attempt's folder, or None if it is absent, damaged or of an unknown kind."""
    try:
        label = read_json(folder / CLASSIFICATION_FILE, Classification.model_validate)
    except ResultsError:
        return None
    return label if label.category in CATEGORIES and label.by in ("rule", "model") else None


def _store_label(run: Run, miss: Miss, label: Classification) -> None:
    miss.label = label
    try:
        folder = run.checked_folder_of(miss.attempt)
        folder.mkdir(parents=True, exist_ok=True)
        replace_file(folder / CLASSIFICATION_FILE, label.model_dump_json().encode())
    except OSError as error:
        miss.trouble = f"A label could not be stored in {run.folder}: {error.strerror}."
