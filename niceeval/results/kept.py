"""The results of a run that is being written. A large run keeps only their figures in memory."""

from __future__ import annotations

import copy
import errno
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, cast

from niceeval.model import AttemptResult, RunInfo, Usage
from niceeval.model.base import stored_json
from niceeval.results.journal import Key
from niceeval.results.measures import bears_on_scores
from niceeval.results.summary import Summary, summarize

MAX_WHOLE = 2000
"""How many results stay in memory whole. Later ones are read from `attempts.jsonl` when they are needed."""

_FIGURES = (
    *("id", "experiment", "attempt", "outcome", "duration_ms", "score", "max_score", "metric_units"),
    *("error_kind", "retry_due"),
    *("estimated_cost_usd", "usage_complete", "cost_complete", "retried", "reused_from"),
    *("judge_cost_usd", "judge_cost_complete", "user_cost_usd", "user_cost_complete"),
)
_USAGES = ("usage", "judge_usage", "user_usage")
_NO_METRICS: dict[str, float] = {}


class _File:
    """A file that stays readable while anything refers to it, even once its run is deleted."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def line(self, start: int, size: int) -> bytes:
        line = os.pread(self._file, size, start)
        if len(line) < size or not line.endswith(b"}\n"):
            raise OSError(errno.EIO, "something else has changed its attempts.jsonl")
        return line[:-1]


@dataclass(frozen=True, slots=True)
class _Counts:
    """A `Usage` in a quarter of the memory."""

    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    requests: int | None
    total_tokens = Usage.total_tokens


class _Scored(NamedTuple):
    """What a summary reads of an assertion."""

    name: str
    label: str | None
    location: str | None
    call: str | None
    severity: str
    judge_call: int | None
    outcome: str
    score: float | None
    unverified: bool


_counts_of, _scored_of = attrgetter(*_Counts.__match_args__), attrgetter(*_Scored._fields)


@lru_cache(maxsize=4096)
def _shared(*fields: Any) -> _Scored:
    return _Scored(*fields)


class _Brief:
    """Stands for a stored result. It holds what a summary reads, and fetches any other field from disk."""

    __slots__ = (*_FIGURES, *_USAGES, "metrics", "assertions", "_file", "_start", "_size")
    key = AttemptResult.key

    def __init__(self, result: AttemptResult, file: _File, start: int, size: int) -> None:
        self._file, self._start, self._size = file, start, size
        for name in _FIGURES:
            setattr(self, name, getattr(result, name))
        for name in _USAGES:
            usage = getattr(result, name)
            setattr(self, name, usage and _Counts(*_counts_of(usage)))
        self.metrics = result.metrics or _NO_METRICS
        kept = (each for each in result.assertions if each.unverified or bears_on_scores(each))
        self.assertions = tuple(_shared(*_scored_of(each)) for each in kept)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.whole(), name)

    def line(self) -> bytes:
        return self._file.line(self._start, self._size)

    def whole(self) -> AttemptResult:
        result = AttemptResult.model_validate_json(self.line())
        result.compact()
        return result


def _whole(result: AttemptResult | _Brief) -> AttemptResult:
    return result.whole() if isinstance(result, _Brief) else result


class KeptResults(Mapping[Key, AttemptResult]):
    """The latest result of each attempt, of the run whose lines are being appended to `path`."""

    def __init__(self, path: Path, earlier: Iterable[AttemptResult]) -> None:
        self._results: dict[Key, AttemptResult | _Brief] = {result.key: result for result in earlier}
        self._path = path
        self._file: _File | None = None

    def __getitem__(self, key: Key) -> AttemptResult:
        return _whole(self._results[key])

    def __contains__(self, key: object) -> bool:
        return key in self._results

    def __iter__(self) -> Iterator[Key]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def add(self, result: AttemptResult) -> None:
        self._results[result.key] = result

    def stored(self, result: AttemptResult, start: int, end: int) -> None:
        """Notes where the result's line is. Until then it stays whole, as on a full disk."""
        if len(self._results) > MAX_WHOLE and self._results[result.key] is result:
            with suppress(OSError):
                self._file = self._file or _File(self._path)
                self._results[result.key] = _Brief(result, self._file, start, end - start)

    def summary(self, info: RunInfo) -> Summary:
        """As `summarize`, but the results that are on disk stay there. Only a deep copy can be dumped."""
        summary = summarize(info, cast(Iterable[AttemptResult], self._results.values()))
        return summary.model_copy(update={"results": _StoredList(summary.results)}) if self._file else summary


class _StoredList(Sequence[AttemptResult]):
    """Results that are read from disk each time they are asked for."""

    def __init__(self, items: list[AttemptResult]) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, at: Any) -> Any:
        return [*map(_whole, self.items[at])] if isinstance(at, slice) else _whole(self.items[at])

    def __deepcopy__(self, memo: dict[int, Any]) -> list[AttemptResult]:
        """An ordinary list, since copies are what a user's reporter gets."""
        return [it.whole() if isinstance(it, _Brief) else copy.deepcopy(it, memo) for it in self.items]


def figures_of(results: Sequence[AttemptResult]) -> Sequence[AttemptResult]:
    """The results, with none read from disk. Of their assertions, only soft and unverified ones are sure."""
    return results.items if isinstance(results, _StoredList) else results


def json_of(results: Sequence[AttemptResult]) -> Iterator[bytes]:
    """The compact JSON of each result."""
    for each in cast(Iterable[AttemptResult | _Brief], figures_of(results)):
        yield each.line() if isinstance(each, _Brief) else stored_json(each)
