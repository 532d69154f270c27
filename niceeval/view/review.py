"""The documents of a review: each attempt's verdicts with their labels, and the queue of a run's."""

from __future__ import annotations

import hashlib
from contextlib import suppress

from pydantic import Field

from niceeval.model import AttemptResult, Options
from niceeval.results import Labels, Run, layout
from niceeval.view import documents
from niceeval.view.tries import attempt_name


class LabelRequest(Options):
    """What the page sends to label a verdict."""

    run: str
    attempt: str
    assertion: int | None = Field(strict=True)
    right: bool | None = Field(strict=True)
    note: str = ""


class Reviews:
    """Makes one run's review documents. It reads the labels again only when their file has changed."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._labels = Labels(run)
        self._size: int | None = None

    @property
    def labels(self) -> Labels:
        size = None
        with suppress(OSError):
            size = (self._run.folder.parent / layout.LABELS_FILE).stat().st_size
        if size != self._size:
            self._labels, self._size = Labels(self._run), size
        return self._labels

    def of(self, result: AttemptResult) -> list[documents.Review]:
        return [
            {"assertion": each.assertion, "outcome": each.outcome, "right": each.right, "labels": each.labels}
            for each in self.labels.verdicts(result)
        ]

    def queue(self) -> documents.Queue:
        """Every verdict, shuffled by name, so that a review that stops early is a fair sample."""
        labels = self.labels
        items = [
            documents.Queued(attempt_name(each.attempt), each.assertion, each.outcome, each.right)
            for each in labels.verdicts()
        ]
        items.sort(key=lambda item: hashlib.sha256(item.attempt.encode(errors="replace")).digest())
        going = ["This run is still going on, so its queue will grow."] * self._run.running
        return {"items": items, "notices": [*going, *labels.notices]}
