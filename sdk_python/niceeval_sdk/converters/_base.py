"""What all converters share."""

import abc
import contextlib
import json
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from typing import Any

from .. import _wire, events
from .._context import AgentContext
from .._proto import pb
from .._session import Session
from .._turn import Turn, TurnStatus
from .._values import ABSENT, dumps
from ..events import Event

APPROVAL = {"approve": "Approve", "deny": "Deny"}
UNMETERED = "(unmetered)"
"""A model's name for requests without tokens, where those with tokens may have no name either."""
_MAX_GAPS = 10
_LAST_MODEL = f"{__name__}.last_model"
_MALFORMED_ITEM = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError)


class Converter(abc.ABC):
    """The base class of converters, which turn one turn of a framework's output into events and usage.

    Coverage is complete unless an item could not be read. `usage` lists what was counted, as arguments for
    `ctx.report_usage`.

    Args:
        ctx: If given, events and usage are reported at once. If not, the events are in the `Turn` that `end`
            returns.
    """

    def __init__(self, ctx: AgentContext | None = None) -> None:
        self.usage: list[dict[str, Any]] = []
        self._ctx = ctx
        self._session = ctx.session if ctx else Session()
        self._events: list[Event] = []
        self._gaps: dict[str, None] = {}
        self._status: TurnStatus = "completed"
        self._data: Any = ABSENT

    def feed(self, item: Any) -> None:
        """Reads one `item`: the library's object, or the same as parsed JSON.

        An item that cannot be read does not raise. It makes coverage partial.
        """
        with self._reading():
            self._reduce(item)

    def end(self) -> Turn:
        """Finishes the turn and returns it.

        Raises:
            ConnectionError: The stream stopped before its end marker.
        """
        with self._reading():
            self._flush()
        self._check_ended()
        return Turn(
            status=self._status,
            events=self._events,
            data=self._data,
            coverage="partial" if self._gaps else "complete",
            coverage_note="; ".join(self._gaps),
        )

    async def read(self, stream: AsyncIterable[Any]) -> Turn:
        """Feeds each item of `stream`, and returns `end()`.

        If the stream fails or is cancelled, what has arrived is still reported.
        """
        try:
            async for item in stream:
                self.feed(item)
        finally:
            with self._reading():
                self._flush()
        return self.end()

    @abc.abstractmethod
    def _reduce(self, item: Any) -> None: ...

    def _flush(self) -> None:  # noqa: B027
        """Reports what is still held back."""

    def _check_ended(self) -> None:  # noqa: B027
        """Raises if the format has an end marker and it never came."""

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _MALFORMED_ITEM as error:
            self._lose(f"an item could not be read ({type(error).__name__}: {error})")

    def _lose(self, what: str) -> None:
        if len(self._gaps) < _MAX_GAPS:
            self._gaps[what[:200]] = None

    def _emit(self, event: Event) -> None:
        if self._ctx:
            self._ctx.emit(event)
        else:
            _wire.EncodedEvent(event)  # refuses what ctx.emit would
            self._events.append(event)

    def _fail(self, error: Any) -> None:
        self._status = "failed"
        self._emit(events.error(str(get(error, "message") or error)))

    def _count(self, model: Any, counts: Mapping[str, Any]) -> None:
        """A request without tokens is kept off its model's total, which would otherwise look whole."""
        _wire.add_usage(pb.Usage(), counts)
        known = "input_tokens" in counts
        usage = (
            {"model": model, **counts}
            if model is UNMETERED or (known and isinstance(model, str))
            else {**counts}
        )
        if known:
            self._session.state[_LAST_MODEL] = usage.get("model")
        self.usage.append(usage)
        if self._ctx:
            self._ctx.report_usage(**usage)

    def _count_nothing(self) -> None:
        """A turn that made no request, as between two approvals, has a known usage of zero."""
        if not self.usage and _LAST_MODEL in self._session.state:
            self._count(
                self._session.state[_LAST_MODEL], {"input_tokens": 0, "output_tokens": 0, "requests": 0}
            )


def get(item: Any, *path: str) -> Any:
    """Returns the field at `path` in nested objects or dicts, or None."""
    for name in path:
        item = item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
    return item


def listed(value: Any) -> Iterable[Any]:
    if not isinstance(value, list | tuple | None):
        raise TypeError(f"expected a list, got {type(value).__name__}")
    return value or ()


def plain(value: Any) -> Any:
    """Returns a value as plain JSON data. An object that JSON cannot hold becomes its text."""
    try:
        return value if isinstance(value, str) else json.loads(dumps(value))
    except (TypeError, ValueError):
        return str(value)


def arguments(text: Any) -> Any:
    """A call's input. Arguments that are not JSON stay as the text that the model wrote."""
    if not isinstance(text, str):
        return ABSENT if text is None else plain(text)
    try:
        return json.loads(text or "{}")
    except ValueError:
        return text


def result(output: Any) -> Any:
    """A tool's output. Frameworks turn an object or a list into JSON text, which this undoes."""
    if isinstance(output, str) and output.startswith(("{", "[")):
        return arguments(output)
    return plain(output)


def disjoint(input: Any, output: Any, cache_read: Any, cache_write: Any) -> dict[str, Any]:
    """Splits the cached tokens out of an input count. No request is free, so zeros mean unknown."""
    if input is None or output is None or not (input or output):
        return {}
    counts = {"input_tokens": max(input - (cache_read or 0) - (cache_write or 0), 0), "output_tokens": output}
    cache = {"cache_read_tokens": cache_read, "cache_write_tokens": cache_write}
    return counts | {name: count for name, count in cache.items() if count is not None}
