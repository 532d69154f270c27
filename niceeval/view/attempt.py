"""The documents of a run's attempts: each one's verdict with its evidence, and its artifacts."""

from __future__ import annotations

import base64
import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from niceeval.model import AttemptResult, EvalInfo
from niceeval.results import ResultsError, Run
from niceeval.view.digest import is_miss
from niceeval.view.evidence import AttemptFolder

MAX_ARTIFACT_BYTES = 20 << 20


def _name(result: AttemptResult) -> str:
    return f"{result.experiment}/{result.id}/a{result.attempt}"


class Attempts:
    def __init__(self, run: Run) -> None:
        self.run = run

    def document_names(self) -> Iterator[str]:
        for result in self.run.attempts:
            yield f"attempt/{self.run.id}/{_name(result)}"
            for file in self.run.artifacts(result):
                yield f"artifact/{self.run.id}/{file.name}/{_name(result)}"

    def document(self, name: str) -> dict[str, Any]:
        run, place = self.run, self._place(name)
        result = run.attempts[place]
        plan = next(each for each in run.info.plan if each.id == result.experiment)
        path, results = run.folder_of(result), run.folder.parent
        folder = AttemptFolder(path, results)
        siblings = [each for each in self._by_eval[result.id] if each.experiment == result.experiment]
        strict = run.info.settings.strict
        info = self._evals.get(result.id)
        return {
            "result": result,
            "eval": info and info.model_dump(exclude={"metadata"}),
            "plan": {
                "adapter": plan.adapter,
                "reasoningEffort": plan.reasoning_effort,
                "flags": json.dumps(plan.flags, ensure_ascii=False) if plan.flags else None,
            },
            "siblings": [(each.attempt, each.outcome) for each in siblings],
            "rivals": self._rivals(result),
            "previousMiss": self._miss(bisect_left(self._misses, place) - 1),
            "nextMiss": self._miss(bisect_right(self._misses, place)),
            "tokens": result.usage and result.usage.total_tokens,
            "decisive": [index for index, each in enumerate(result.assertions) if each.fails_attempt(strict)],
            "classification": folder.classification(),
            "artifacts": [
                {"name": file.name, "bytes": file.stat().st_size} for file in run.artifacts(result)
            ],
            "tries": [
                AttemptFolder(path / f"try{number}", results).evidence() | {"reason": reason}
                for number, reason in enumerate(result.retried, 1)
            ],
            **folder.evidence(),
        }

    def artifact(self, name: str, file_name: str) -> dict[str, str]:
        files = {file.name: file for file in self.run.artifacts(self.run.attempts[self._place(name)])}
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

    def _place(self, name: str) -> int:
        if name not in self._places:
            raise ResultsError(f"Run {self.run.id} has no attempt {name}.")
        return self._places[name]

    def _rivals(self, result: AttemptResult) -> list[str]:
        others = [each for each in self._by_eval[result.id] if each.experiment != result.experiment]
        return [
            *{each.experiment: None for each in sorted(others, key=lambda each: each.outcome != "passed")}
        ]

    def _miss(self, index: int) -> str | None:
        return _name(self.run.attempts[self._misses[index]]) if 0 <= index < len(self._misses) else None

    @cached_property
    def _places(self) -> dict[str, int]:
        return {_name(result): place for place, result in enumerate(self.run.attempts)}

    @cached_property
    def _by_eval(self) -> dict[str, list[AttemptResult]]:
        found: dict[str, list[AttemptResult]] = {}
        for result in self.run.attempts:
            found.setdefault(result.id, []).append(result)
        return found

    @cached_property
    def _misses(self) -> list[int]:
        return [place for place, result in enumerate(self.run.attempts) if is_miss(result)]

    @cached_property
    def _evals(self) -> dict[str, EvalInfo]:
        return {info.id: info for info in self.run.info.evals}
