"""Encodes a run's large documents a piece at a time, so that none is ever in memory whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from niceeval.model import EvalInfo, Record, RunInfo
from niceeval.model.base import stored_json
from niceeval.results.cases import masked_cases
from niceeval.results.kept import json_of
from niceeval.results.redact import redact
from niceeval.results.secrets import Secrets
from niceeval.results.summary import Summary

T = TypeVar("T")

_BATCH = 500


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := [*islice(rest, _BATCH)]:
        yield batch


class _Evals(Record):
    evals: list[EvalInfo]


class PackedEvals:
    """Stands for the `evals` of a run that is being written. They are masked, and held as JSON."""

    def __init__(self, evals: Iterable[EvalInfo], secrets: Secrets) -> None:
        self.pieces = [_items(redact(_Evals(evals=each), secrets).evals) for each in batches(evals)]

    def __iter__(self) -> Iterator[EvalInfo]:
        for piece in self.pieces:
            yield from _Evals.model_validate_json(b'{"evals":[%b]}' % piece).evals

    def __deepcopy__(self, memo: object) -> list[EvalInfo]:
        """An ordinary list, since copies are what a user's reporter gets."""
        return [*self]


def run_json(info: RunInfo) -> Iterator[bytes]:
    evals: Iterable[EvalInfo] = info.evals
    pieces = evals.pieces if isinstance(evals, PackedEvals) else map(_items, batches(evals))
    return _with_list(info, "evals", pieces)


def summary_json(summary: Summary) -> Iterator[bytes]:
    return _with_list(summary, "results", map(b",".join, batches(json_of(summary.results))))


def indented_summary_json(summary: Summary) -> Iterator[bytes]:
    lists = (stored_json(batch, indent=2)[1:-2].replace(b"\n", b"\n  ") for batch in batches(summary.results))
    return _with_list(summary, "results", lists, indent=2)


def pack_cases(cases: Iterable[tuple[str, Any]]) -> list[bytes]:
    """Storable cases, each after its eval's id, in the compact form that `cases_json` takes."""
    return [to_json(dict(batch)) for batch in batches(cases)]


def cases_json(packed: Iterable[bytes], secrets: Secrets) -> Iterator[bytes]:
    yield b"{"
    yield from _joined(_items(masked_cases(from_json(each), secrets)) for each in packed)
    yield b"}"


def _with_list(
    record: BaseModel, field: str, items: Iterable[bytes], indent: int | None = None
) -> Iterator[bytes]:
    """The record's JSON with these items in its last list called `field`."""
    key = b'"%b":%b[' % (field.encode(), b" " if indent else b"")
    head, _, tail = stored_json(record.model_copy(update={field: []}), indent=indent).rpartition(key)
    yield head + key
    yield from _joined(items)
    yield b"\n  " + tail if indent and getattr(record, field) else tail


def _joined(items: Iterable[bytes]) -> Iterator[bytes]:
    for at, item in enumerate(items):
        yield b"," + item if at else item


def _items(batch: object) -> bytes:
    """The JSON of a list or dict, without its brackets."""
    return stored_json(batch)[1:-1]
