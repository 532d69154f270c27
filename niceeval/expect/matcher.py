"""The matcher type, and how matchers combine."""

from __future__ import annotations

import inspect
import math
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from niceeval.model import UsageError

T = TypeVar("T")


def reaches(score: float, threshold: float) -> bool:
    """Whether a score is at least the threshold, allowing for floating-point rounding."""
    return score >= threshold or math.isclose(score, threshold, rel_tol=1e-9)


class Readings(list[Any]):
    """The ways to read one value, such as JSON text and what it stands for."""

    def each(self, function: Callable[[Any], T]) -> list[T]:
        """The function's result for each reading that it can take. If it takes none, its error is raised."""
        results, errors = [], []
        for reading in self:
            try:
                results.append(function(reading))
            except (TypeError, AttributeError, LookupError, ValueError) as error:
                errors.append(error)
        if not results:
            raise errors[0]
        return results


@dataclass(frozen=True, slots=True)
class Match:
    """What a matcher found for one value."""

    score: float
    """From 0 to 1."""
    detail: str | None = None
    """Text that explains the score."""
    applies: bool = True
    """False for a value of the wrong kind, such as None where text was due. `~` cannot make that pass."""


def wrong_kind(value: object, wanted: str) -> Match:
    """The match for a value that the matcher cannot judge, such as None in place of text."""
    got = "None" if value is None else f"a {type(value).__name__}"
    return Match(0, f"the value is {got}, not {wanted}", applies=False)


@dataclass(frozen=True, slots=True, repr=False)
class Matcher:
    """A test of one value. Make your own with `satisfies` or `make_assertion`.

    Matchers combine with `&`, `|` and `~`, into one that scores 0 or 1. Using `and`, `or` or `not` on one
    raises `UsageError`.
    """

    name: str
    """How reports show it."""
    match: Callable[[Any], Match]
    """The function that scores a value."""
    threshold: float = 1.0
    """The lowest passing score."""
    expected: str | None = None
    """What reports show as the expected value."""
    finds: bool = False
    """Whether it passes only on what is there, so that lost events cannot be what made it pass."""
    combines: bool = False
    """Whether it only combines other matchers, which each read JSON text in their own way."""

    def judge(self, value: Any) -> Match:
        """The match for a value. For JSON text, it is the better of those for the text and its value."""
        if self.combines or not isinstance(value, Readings):
            return self.match(value)
        return max(value.each(self.match), key=lambda match: (match.applies, match.score))

    def accepts(self, match: Match) -> bool:
        """Whether a match passes: the value was of the right kind, and its score reaches the threshold."""
        return match.applies and reaches(match.score, self.threshold)

    def __and__(self, other: Matcher) -> Matcher:
        def both(value: Any) -> Match:
            for part in (self, other):
                if not part.accepts(found := part.judge(value)):
                    return Match(0, found.detail or f"{part} does not hold", found.applies)
            return Match(1)

        finds = require_matcher(other).finds and self.finds
        return Matcher(f"({self} & {other})", both, finds=finds, combines=True)

    def __or__(self, other: Matcher) -> Matcher:
        def either(value: Any) -> Match:
            applies = True
            for part in (self, other):
                if part.accepts(found := part.judge(value)):
                    return Match(1)
                applies &= found.applies
            return Match(0, "neither holds", applies)

        finds = require_matcher(other).finds and self.finds
        return Matcher(f"({self} | {other})", either, finds=finds, combines=True)

    def __invert__(self) -> Matcher:
        def opposite(value: Any) -> Match:
            found = self.judge(value)
            if not found.applies:
                return found
            return Match(0, f"{self} holds") if self.accepts(found) else Match(1)

        return Matcher(f"~{self}", opposite, combines=True)

    def __call__(self) -> Matcher:
        """Lets a matcher that takes no arguments be written either way: `is_true` or `is_true()`."""
        return self

    def __bool__(self) -> bool:
        raise UsageError("matchers combine with &, | and ~, not with and, or and not.")

    def __repr__(self) -> str:
        return self.name


def require_matcher(value: object) -> Matcher:
    if not isinstance(value, Matcher):
        raise UsageError(f"{value!r} is not a matcher. Use one from niceeval.expect, such as equals(...).")
    return value


def call_predicate(function: Callable[[Any], Any], value: Any) -> Any:
    """Calls an author's function, and refuses a result that would always count as true."""
    result = function(value)
    if inspect.iscoroutine(result):
        result.close()
    if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
        raise UsageError("a predicate or scorer cannot be async. Await its value first, then check that.")
    if isinstance(result, Iterator | Match | Matcher) or inspect.isroutine(result):
        raise UsageError(
            f"a predicate gave a {type(result).__name__}, which always counts as true. Give a bool."
        )
    return result
