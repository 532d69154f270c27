"""Asks a judge about samples. Each verdict is stored as it comes, so that none is paid for twice."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from niceeval.calibration.samples import Sample
from niceeval.expect.matcher import reaches
from niceeval.judges import Judge, Judges
from niceeval.judges.panel import NO_JUDGE
from niceeval.model import JudgeQuestion, ModelUsage, Record, UsageError
from niceeval.results import layout
from niceeval.results.label_targets import question_digest
from niceeval.results.labels import append_line, read_lines
from niceeval.results.secrets import Secrets
from niceeval.results.store import make_results_folder

_UNSTORED_FILE = ", sha256 "


class _Stored(Record):
    key: tuple[str, str, str]
    """The digest of the question, the model, and the digest of its settings."""
    score: float
    reasoning: str


class Asker:
    """Asks `judge_for(sample)`, as `model` if that is given. With `again`, no stored verdict is used."""

    def __init__(
        self,
        results: Path,
        judge_for: Callable[[Sample], Judge | None],
        secrets: Secrets,
        *,
        model: str | None,
        again: bool,
        concurrency: int,
    ) -> None:
        self.usage: list[list[ModelUsage]] = []
        """What each call that was made has used."""
        self._path = results / layout.CALIBRATION_FILE
        self._judge_for, self._secrets, self._model, self._concurrency = (
            judge_for,
            secrets,
            model,
            concurrency,
        )
        self._stored: dict[tuple[str, str, str], _Stored] = {}
        for line in () if again else read_lines(self._path):
            with suppress(ValueError):
                stored = _Stored.model_validate_json(line)
                self._stored[stored.key] = stored

    def ask(self, samples: list[Sample]) -> list[Sample]:
        """Returns the samples with the judge's verdicts. Raises UsageError if there is no judge."""
        if not all(self._model or self._judge_for(each) or each.model for each in samples):
            raise UsageError(f"{NO_JUDGE} Or give --judge MODEL.")
        try:
            make_results_folder(self._path.parent)
            self._path.touch()
        except OSError as error:
            raise UsageError(
                f"{self._path} cannot be written: {error.strerror}. Nothing was asked."
            ) from None
        return asyncio.run(self._ask_all(samples))

    async def _ask_all(self, samples: list[Sample]) -> list[Sample]:
        judges, answered = Judges(), [*samples]

        async def work(queue: Iterator[tuple[int, Sample]]) -> None:
            for at, sample in queue:
                answered[at] = await self._answer(judges, sample)

        try:
            queue = enumerate(samples)
            await asyncio.gather(*(work(queue) for _ in range(self._concurrency)))
        finally:
            await judges.close()
        return answered

    async def _answer(self, judges: Judges, sample: Sample) -> Sample:
        question, judge = sample.question, self._judge_for(sample)
        override = self._model or sample.model
        override = None if judge and override == judge.model else override
        model = judges.model_for(judge, override) or ""
        if question is None or _lacks_files(question):
            why = (
                "it has no output or criterion" if question is None else "its attached files were not stored"
            )
            return replace(sample, judged=None, model=model, reason=f"It cannot be asked again: {why}.")
        key = (question_digest(question), model, judge.settings_digest() if judge else "")
        if not (stored := self._stored.get(key)):
            call = await judges.ask(judge, question, override)
            self.usage.append(call.usage)
            if call.score is None:
                return replace(sample, judged=None, model=model, reason=self._secrets.clean(call.error or ""))
            stored = _Stored(key=key, score=call.score, reasoning=self._secrets.clean(call.reasoning))
            self._stored[key] = stored
            append_line(self._path, stored)
        return replace(
            sample, judged=reaches(stored.score, sample.threshold), model=model, reason=stored.reasoning
        )


def _lacks_files(question: JudgeQuestion) -> bool:
    lines = question.prompt.splitlines()
    return any(line.startswith("[Attached file ") and _UNSTORED_FILE in line for line in lines)
