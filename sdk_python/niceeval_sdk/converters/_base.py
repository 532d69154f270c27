"""What all converters share."""

import abc
import contextlib
from collections.abc import AsyncIterable, Awaitable, Iterator, Mapping
from typing import Any, ClassVar

from .. import _wire, events
from .._context import AgentContext
from .._proto import pb
from .._session import Session
from .._turn import Retryable, Turn, TurnStatus
from .._values import ABSENT
from ..events import Event
from ._calls import Call, Calls
from ._errors import ApiFailure
from ._values import get, split_thinking

APPROVAL = {"approve": "Approve", "deny": "Deny"}
UNMETERED = "(unmetered)"
"""A model's name for requests without tokens, where those with tokens may have no name either."""
_MAX_GAPS = 10
_LAST_MODEL = f"{__name__}.last_model"
_CALLS = f"{__name__}.calls"
_ACTED = f"{__name__}.acted"
_MALFORMED_ITEM = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError)


class Converter(abc.ABC):
    """The base class of converters, which turn one turn of a framework's output into events and usage.

    Coverage is complete unless an item could not be read. `usage` lists what was counted, as arguments for
    `ctx.report_usage`.

    Args:
        ctx: If given, events and usage are reported at once. If not, the events are in the `Turn` that `end`
            returns.
    """

    _results_in_order: ClassVar[bool] = True
    """Whether the results of parallel calls come in the order of the calls."""

    def __init__(self, ctx: AgentContext | None = None) -> None:
        self.usage: list[dict[str, Any]] = []
        self._ctx = ctx
        self._session = ctx.session if ctx else Session()
        self._events: list[Event] = []
        self._gaps: dict[str, None] = {}
        self._status: TurnStatus = "completed"
        self._data: Any = ABSENT
        self._fatal_error: Exception | None = None
        self._mid_thought = False
        self._calls: Calls = self._session.state.setdefault(_CALLS, Calls())
        self._calls.round += 1

    def feed(self, item: Any) -> None:
        """Reads one `item`: the library's object, or the same as parsed JSON.

        An item that cannot be read does not raise. It makes coverage partial.
        """
        with self._reading():
            self._reduce(item)

    def end(self) -> Turn:
        """Finishes the turn and returns it.

        Raises:
            Retryable: A response held a rate limit or an outage, and no tool has been called.
            ConnectionError: It held another HTTP error, or the stream stopped before its end marker.
        """
        with self._reading():
            self._flush()
        if self._fatal_error:
            raise self._fatal_error
        self._check_ended()
        return Turn(
            status=self._status,
            events=self._events,
            data=self._data,
            coverage="partial" if self._gaps else "complete",
            coverage_note="; ".join(self._gaps),
        )

    async def read(self, stream: AsyncIterable[Any] | Awaitable[Any]) -> Turn:
        """Feeds each item of `stream`, and returns `end()`.

        If the stream fails or is cancelled, what has arrived is still reported. Errors go through `retrying`.

        Args:
            stream: The items. Or a request that is not yet awaited, whose result is a stream or one item.
        """
        try:
            with self.retrying():
                source = stream if isinstance(stream, AsyncIterable) else await stream
                if isinstance(source, AsyncIterable):
                    async for item in source:
                        self.feed(item)
                else:
                    self.feed(source)
        finally:
            with self._reading():
                self._flush()
        return self.end()

    @contextlib.contextmanager
    def retrying(self) -> Iterator[None]:
        """Turns a rate limit or an outage in its `with` block into `Retryable`, with the provider's delay.

        A spent quota is raised as it is. So is any error once a tool has been called in the attempt, because
        the tool would run again.
        """
        try:
            yield
        except Retryable:
            raise
        except Exception as error:
            if retryable := self._retryable(str(error), ApiFailure.of(error)):
                raise retryable from error
            raise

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

    def _emit(self, event: Event, *, name: Any = None, input: Any = None) -> None:
        """Reports an event. For a result, its call's `name` and `input` tell apart calls that share an id."""
        answered = None
        if event["type"] == "message":
            thought, text = self._split(event["text"])
            if thought:
                self._emit(events.thinking(thought, parent_call_id=event.get("parentCallId", "")))
            if not text:
                return
            event = event | {"text": text}
        elif event["type"] == "action.result":
            answered = self._answered_by(event["callId"], event.get("parentCallId", ""), name, input)
        elif event["type"] == "action.called":
            self._acted()
        event = self._calls.renamed(event, answered)
        if self._ctx:
            self._ctx.emit(event)
        else:
            _wire.EncodedEvent(event)  # refuses what ctx.emit would
            self._events.append(event)

    def _acted(self) -> None:
        """Records that a tool may have run, so that the attempt is not started over."""
        if self._ctx:
            self._ctx.state[_ACTED] = True

    def _split(self, text: str) -> tuple[str, str]:
        """Splits off leading thoughts. A block may begin in one part of a reply and end in the next."""
        if not isinstance(text, str):
            raise TypeError("a message is not text")
        if self._mid_thought and "</think>" in text and "<think>" not in text:
            text = f"<think>{text}"
        thought, reply = split_thinking(text)
        self._mid_thought = not reply and "</think>" not in text
        return thought, reply

    def _answered_by(self, id: Any, parent: str = "", name: Any = None, input: Any = None) -> Call | None:
        calls = self._calls.candidates(id, parent, name, input)
        differ = any((call.name, call.input) != (calls[0].name, calls[0].input) for call in calls[1:])
        if differ and not self._results_in_order:
            self._lose("parallel calls share an id, so their results may be swapped")
        return calls[0] if calls else None

    def _fail(self, error: Any) -> None:
        self._status = "failed"
        self._emit(events.error(str(get(error, "message") or error)))

    def _error_in_response(self, error: Any) -> None:
        """An `error` object in a response of status 200. One that stands for an HTTP error is no verdict."""
        failure = ApiFailure.of(error)
        if failure.status is None:
            self._fail(error)
            return
        message = f"the model's response holds error {failure.status}: {get(error, 'message') or error}"
        self._fatal_error = self._retryable(message, failure) or ConnectionError(message)

    def _retryable(self, message: str, failure: ApiFailure) -> Retryable | None:
        if failure.transient and not (self._ctx and self._ctx.state.get(_ACTED)):
            return Retryable(message, retry_after=failure.retry_after)
        return None

    def _count(self, model: Any, counts: Mapping[str, Any]) -> None:
        """Reports one request's usage. Without tokens or a cost, it is kept off its model's total."""
        _wire.add_usage(pb.Usage(), counts)
        known = bool(counts.keys() & {"input_tokens", "output_tokens", "cost_usd"})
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
