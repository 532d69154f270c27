"""The documents of a run's attempts: each one's verdict with its evidence, and its artifacts."""

from __future__ import annotations

import base64
import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from niceeval.model import AttemptResult, EvalInfo
from niceeval.results import ResultsError, Run, layout
from niceeval.results.classification import Classification
from niceeval.results.files import FolderReader
from niceeval.results.journal import is_settled
from niceeval.view import documents
from niceeval.view.cases import case_text
from niceeval.view.overview import failed_or_errored
from niceeval.view.review import LabelRequest, Reviews
from niceeval.view.tries import artifact_files, attempt_name, earlier_tries, last_try

MAX_ARTIFACT_BYTES = 20 << 20


def eval_document(info: EvalInfo) -> documents.EvalInfo:
    """Describes an eval, without its metadata."""
    found = documents.EvalInfo(
        id=info.id, description=info.description, tags=info.tags, file=info.file, line=info.line
    )
    return found if info.pass_rate is None else {**found, "passRate": info.pass_rate}


class Attempts:
    """Makes the documents of one run's attempts, which are named `EXPERIMENT/EVAL/aN`."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.reviews = Reviews(run)

    def document_names(self) -> Iterator[str]:
        """Yields the full name of every attempt's and artifact's document, for an export."""
        for result in self.run.attempts:
            yield f"attempt/{self.run.id}/{attempt_name(result)}"
            for name in artifact_files(self.run, result):
                yield f"artifact/{self.run.id}/{name}"

    def document(self, name: str) -> documents.Attempt:
        """Returns the document of the attempt `name`. Raises ResultsError if there is no such attempt."""
        run, at = self.run, self._index_of(name)
        result = run.attempts[at]
        plan = next(each for each in run.info.plan if each.id == result.experiment)
        path, reader = run.folder_of(result), FolderReader(run.folder.parent, damage=[])
        classification = reader.read(path / layout.CLASSIFICATION_FILE, Classification.model_validate)
        siblings = [each for each in self._by_eval[result.id] if each.experiment == result.experiment]
        info = self._evals.get(result.id)
        reviews = []
        with suppress(ResultsError):  # The review queue names the damage.
            reviews = self.reviews.of(result)
        return {
            **last_try(run, result, reader),
            "case": case_text(self._cases[result.id]) if result.id in self._cases else None,
            "eval": eval_document(info) if info else None,
            "plan": {
                "adapter": plan.adapter,
                "reasoningEffort": plan.reasoning_effort,
                "flags": json.dumps(plan.flags, ensure_ascii=False) if plan.flags else None,
            },
            "siblings": [(each.attempt, each.outcome) for each in siblings],
            "rivals": self._rivals(result),
            "previousMiss": self._failure_name(bisect_left(self._failure_indices, at) - 1),
            "nextMiss": self._failure_name(bisect_right(self._failure_indices, at)),
            "classification": classification,
            "reviews": reviews,
            "tries": earlier_tries(run, result),
            "settled": is_settled(result),
        }

    def artifact(self, name: str, file_name: str) -> documents.Artifact:
        """Returns an artifact of the attempt `name`. Raises ResultsError if it is absent or too large."""
        files = artifact_files(self.run, self.run.attempts[self._index_of(name)])
        if (file := files.get(f"{file_name}/{name}")) is None:
            raise ResultsError(f"Attempt {name} has no artifact {file_name}.")
        try:
            if file.stat().st_size > MAX_ARTIFACT_BYTES:
                raise ResultsError(
                    f"{file} is over {MAX_ARTIFACT_BYTES >> 20} MiB. Open it in the results folder."
                )
            return {"base64": base64.b64encode(file.read_bytes()).decode()}
        except OSError as error:
            raise ResultsError(f"{file} cannot be read: {error.strerror}.") from None

    def result(self, name: str) -> AttemptResult | None:
        """Returns the stored result of the attempt `name`, if it has one."""
        return self.run.attempts[self._indices[name]] if name in self._indices else None

    def label(self, request: LabelRequest, by: str | None) -> documents.Review:
        """Stores a label, and returns the verdict with it. Raises UsageError."""
        result, assertion = self.run.attempts[self._index_of(request.attempt)], request.assertion
        self.reviews.labels.add(result, assertion, right=request.right, note=request.note, by=by)
        return next(each for each in self.reviews.of(result) if each["assertion"] == assertion)

    def _index_of(self, name: str) -> int:
        if name not in self._indices:
            raise ResultsError(f"Run {self.run.id} has no attempt {name}.")
        return self._indices[name]

    def _rivals(self, result: AttemptResult) -> list[str]:
        others = [each for each in self._by_eval[result.id] if each.experiment != result.experiment]
        return [
            *{each.experiment: None for each in sorted(others, key=lambda each: each.outcome != "passed")}
        ]

    def _failure_name(self, index: int) -> str | None:
        return (
            attempt_name(self.run.attempts[self._failure_indices[index]])
            if 0 <= index < len(self._failure_indices)
            else None
        )

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {attempt_name(result): at for at, result in enumerate(self.run.attempts)}

    @cached_property
    def _by_eval(self) -> dict[str, list[AttemptResult]]:
        found: dict[str, list[AttemptResult]] = {}
        for result in self.run.attempts:
            found.setdefault(result.id, []).append(result)
        return found

    @cached_property
    def _failure_indices(self) -> list[int]:
        return [at for at, result in enumerate(self.run.attempts) if failed_or_errored(result)]

    @cached_property
    def _cases(self) -> dict[str, object]:
        with suppress(ResultsError):  # The eval's page and the search name the damage.
            return self.run.cases
        return {}

    @cached_property
    def _evals(self) -> dict[str, EvalInfo]:
        return {info.id: info for info in self.run.info.evals}
