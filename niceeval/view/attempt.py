"""The documents of a run's attempts: each one's verdict with its evidence, and its artifacts."""

from __future__ import annotations

import base64
import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from niceeval.model import AttemptResult, EvalInfo, Span
from niceeval.results import ResultsError, Run, layout
from niceeval.results.classification import Classification
from niceeval.results.files import FolderReader, relative_message
from niceeval.view import documents
from niceeval.view.conversation import as_text, conversation
from niceeval.view.overview import failed_or_errored

MAX_ARTIFACT_BYTES = 20 << 20


def _name(result: AttemptResult) -> str:
    return f"{result.experiment}/{result.id}/a{result.attempt}"


def eval_document(info: EvalInfo) -> documents.EvalInfo:
    """Describes an eval, without its metadata."""
    found = documents.EvalInfo(
        id=info.id, description=info.description, tags=info.tags, file=info.file, line=info.line
    )
    return found if info.pass_rate is None else {**found, "passRate": info.pass_rate}


def _evidence(reader: FolderReader, folder: Path) -> documents.Evidence:
    """Reads a try's evidence. A damaged file costs only its own part of the page, and leaves a notice."""
    evidence = reader.evidence(folder)
    return {
        "notices": [relative_message(error, reader.root) for error in reader.damage or ()],
        "conversation": conversation(evidence),
        "judges": evidence.judge_calls,
        "diff": evidence.diff,
        "trace": [_span(span) for span in evidence.trace],
        "logs": evidence.logs,
        "behaviour": as_text(evidence.o11y),
        "manifest": as_text(evidence.manifest),
    }


def _span(span: Span) -> documents.Span:
    attributes = [(key, as_text(value)) for key, value in span.attributes.items()]
    return documents.Span(**dict(span) | {"attributes": attributes})


class Attempts:
    """Makes the documents of one run's attempts, which are named `EXPERIMENT/EVAL/aN`."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def document_names(self) -> Iterator[str]:
        """Yields the full name of every attempt's and artifact's document, for an export."""
        for result in self.run.attempts:
            yield f"attempt/{self.run.id}/{_name(result)}"
            for file in self.run.artifacts(result):
                yield f"artifact/{self.run.id}/{file.name}/{_name(result)}"

    def document(self, name: str) -> documents.Attempt:
        """Returns the document of the attempt `name`. Raises ResultsError if there is no such attempt."""
        run, at = self.run, self._index_of(name)
        result = run.attempts[at]
        plan = next(each for each in run.info.plan if each.id == result.experiment)
        path, results = run.folder_of(result), run.folder.parent
        reader = FolderReader(results, damage=[])
        classification = reader.read(path / layout.CLASSIFICATION_FILE, Classification.model_validate)
        siblings = [each for each in self._by_eval[result.id] if each.experiment == result.experiment]
        strict = run.info.settings.strict
        info = self._evals.get(result.id)
        return {
            "result": result,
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
            "tokens": result.usage.total_tokens if result.usage else None,
            "decisive": [index for index, each in enumerate(result.assertions) if each.fails_attempt(strict)],
            "classification": classification,
            "artifacts": [
                {"name": file.name, "bytes": file.stat().st_size} for file in run.artifacts(result)
            ],
            "tries": [
                {**_evidence(FolderReader(results, damage=[]), path / f"try{number}"), "reason": reason}
                for number, reason in enumerate(result.retried, 1)
            ],
            **_evidence(reader, path),
        }

    def artifact(self, name: str, file_name: str) -> documents.Artifact:
        """Returns an artifact of the attempt `name`. Raises ResultsError if it is absent or too large."""
        files = {file.name: file for file in self.run.artifacts(self.run.attempts[self._index_of(name)])}
        if (file := files.get(file_name)) is None:
            raise ResultsError(f"Attempt {name} has no artifact {file_name}.")
        try:
            if file.stat().st_size > MAX_ARTIFACT_BYTES:
                raise ResultsError(
                    f"{file} is over {MAX_ARTIFACT_BYTES >> 20} MiB. Open it in the results folder."
                )
            return {"base64": base64.b64encode(file.read_bytes()).decode()}
        except OSError as error:
            raise ResultsError(f"{file} cannot be read: {error.strerror}.") from None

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
            _name(self.run.attempts[self._failure_indices[index]])
            if 0 <= index < len(self._failure_indices)
            else None
        )

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {_name(result): at for at, result in enumerate(self.run.attempts)}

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
    def _evals(self) -> dict[str, EvalInfo]:
        return {info.id: info for info in self.run.info.evals}
