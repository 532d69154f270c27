"""What an assertion returns, to say how much it counts."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Self

from niceeval.context.recorder import Recorder
from niceeval.expect.matcher import reaches
from niceeval.expect.matchers import check_share
from niceeval.model import Assertion, UsageError


@dataclass(frozen=True, slots=True)
class Finding:
    """What a check found: its score, and the text that explains it."""

    score: float | None
    """From 0 to 1, or None where the evidence cannot tell."""
    detail: str | None = None
    expected: str | None = None
    actual: str | None = None
    unverified: bool = False


HOLDS = Finding(1)


class Handle:
    """An assertion's result, with chainable methods that say how much it counts.

    An assertion is a gate by default: if it fails, the attempt fails. A handle is true if its assertion
    passed.
    """

    def __init__(self, recorder: Recorder, name: str, call: str | None = None, passes_at: float = 1) -> None:
        self._recorder = recorder
        self._passes_at = passes_at
        self._consulted = False
        self._assertion = recorder.add(Assertion(name=name, call=call, outcome="unavailable"))

    def gate(self, threshold: float | None = None) -> Self:
        """Makes the assertion a gate: if it fails, the attempt fails.

        Args:
            threshold: The lowest passing score, from 0 to 1. By default it stays as it is: 1 for most
                assertions, 0.5 for a judge, or a matcher's own.
        """
        self._assertion.severity = "gate"
        return self._apply_threshold(threshold)

    def soft(self, threshold: float | None = None) -> Self:
        """Makes the assertion soft: its score is reported, and it does not fail the attempt.

        If it is unavailable it still errors the attempt, unless it is also `optional()`.

        Args:
            threshold: A score from 0 to 1. Under `--strict`, a lower score does fail the attempt.
        """
        self._assertion.severity = "soft"
        return self._apply_threshold(threshold)

    def points(self, n: float) -> Self:
        """Makes the assertion soft, and adds its score times `n` (above 0) to the attempt's score."""
        if not math.isfinite(n) or n <= 0:
            raise UsageError(f"points must be above 0, not {n!r}.")
        self._assertion.points = n
        return self.soft()

    def optional(self) -> Self:
        """Keeps the assertion from erroring the attempt if it is unavailable. A failure still counts."""
        self._assertion.optional = True
        return self

    def label(self, text: str) -> Self:
        """Names the assertion in reports. Soft scores with the same label are averaged together."""
        self._assertion.label = str(text)
        return self

    def require(self) -> Self:
        """Makes the assertion a gate, and stops the eval here if it did not pass.

        An unavailable assertion stops the eval too, unless `optional()` was called first.
        """
        self.gate()
        tolerated = self._assertion.optional and self.score is None
        if self._assertion.outcome != "passed" and not tolerated:
            self._recorder.stop()
        return self

    @property
    def score(self) -> float | None:
        """The assertion's score from 0 to 1, or None if it is unavailable."""
        self._consulted = True
        return self._assertion.score

    def __bool__(self) -> bool:
        """Whether it passed, so that `assert t.called_tool(...)` means what it says."""
        return self.score is not None and self._assertion.outcome == "passed"

    def _settle(self, finding: Finding) -> Self:
        # One update, since pydantic takes longer over six assignments than most checks take.
        vars(self._assertion).update(
            outcome="unavailable",
            score=None if finding.score is None else float(finding.score),
            detail=finding.detail,
            unverified=finding.unverified,
            expected=finding.expected,
            actual=finding.actual,
        )
        return self._apply_threshold(None)

    def _apply_threshold(self, threshold: float | None) -> Self:
        assertion = self._assertion
        if threshold is not None:
            self._passes_at = assertion.threshold = check_share(threshold, "a threshold")
        if assertion.score is not None:
            passed = reaches(assertion.score, self._passes_at)
            implied = not passed and assertion.threshold is None and self._passes_at != 1
            vars(assertion).update(
                outcome="passed" if passed else "failed",
                default_threshold=self._passes_at if implied else None,
            )
        return self


def record(
    recorder: Recorder, name: str, finding: Finding, call: str | None = None, passes_at: float = 1
) -> Handle:
    """Adds an assertion with this finding to the attempt, and returns its handle."""
    return Handle(recorder, name, call, passes_at)._settle(finding)


class PendingHandle(Handle):
    """A judge's result, which comes later. Await it before `require()`, `score` or a truth test."""

    _task: asyncio.Task[None]
    _awaited = False

    def __await__(self) -> Generator[Any, None, Self]:
        yield from asyncio.shield(self._task).__await__()
        self._awaited = True
        return self

    def require(self) -> Self:
        """As `Handle.require`. Raises `UsageError` unless the handle has been awaited."""
        self._check_awaited("require()")
        return super().require()

    @property
    def score(self) -> float | None:
        """As `Handle.score`. Raises `UsageError` unless the handle has been awaited."""
        self._check_awaited("score")
        return super().score

    def _check_awaited(self, what: str) -> None:
        if not self._awaited:
            raise UsageError(f"a judge's score comes later. Write (await t.judge...).{what}")
