"""Helpers for an agent that streams: server-sent events, token deltas, and pausing for a person."""

import codecs
import inspect
import json
import re
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._context import AgentContext
from ._turn import Turn, TurnInput
from .events import Event

__all__ = ["Deltas", "Frame", "SseParser", "drive", "sse", "sse_sync"]

T = TypeVar("T")
Step = Event | Iterable[Event] | Turn | None

MAX_FRAME = 64 << 20
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Frame:
    """One server-sent event.

    Args:
        data: Its data lines, joined with newlines.
        event: Its type.
        id: The latest id that the stream gave, in this frame or an earlier one.
    """

    data: str
    event: str = "message"
    id: str = ""

    def json(self) -> Any:
        """Parses `data` as JSON. Raises ValueError if it is not JSON."""
        try:
            return json.loads(self.data)
        except ValueError as error:
            raise ValueError(f"an SSE frame is not JSON ({error}): {self.data!r:.200}") from None


class SseParser:
    """An incremental parser for `text/event-stream`. An unfinished last frame is dropped."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._line: list[str] = []
        self._data: list[str] = []
        self._event = self._id = ""
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes | str) -> list[Frame]:
        """Takes the next `chunk`, which may be split anywhere, and returns the frames that it completes.

        Raises:
            ValueError: A frame is over 64 MiB.
        """
        text = self._decoder.decode(chunk.encode(errors="replace") if isinstance(chunk, str) else chunk)
        if not text:
            return []
        *ended, rest = _LINE_END.split(text.removeprefix("\n") if self._after_cr else text)
        self._after_cr = text.endswith("\r")
        frames = []
        for piece in ended:
            self._keep(piece)
            line, self._line = "".join(self._line), []
            if line:
                self._field(line)
                continue
            if self._data:
                frames.append(Frame("\n".join(self._data), self._event or "message", self._id))
            self._data, self._event, self._size = [], "", 0
        self._keep(rest)
        return frames

    def _keep(self, piece: str) -> None:
        self._line.append(piece)
        self._size += len(piece)
        if self._size > MAX_FRAME:
            raise ValueError("an SSE frame is over the limit of 64 MiB: is this really an event stream?")

    def _field(self, line: str) -> None:
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if name == "data":
            self._data.append(value)
        elif name == "event":
            self._event = value
        elif name == "id" and "\0" not in value:
            self._id = value


async def sse(chunks: AsyncIterable[bytes | str]) -> AsyncIterator[Frame]:
    """Yields the server-sent events in `chunks`, a response body from any async HTTP client.

    An unfinished last frame is dropped. A frame over 64 MiB raises ValueError.
    """
    parser = SseParser()
    async for chunk in chunks:
        for frame in parser.feed(chunk):
            yield frame


def sse_sync(chunks: Iterable[bytes | str]) -> Iterator[Frame]:
    """Yields the server-sent events in `chunks` like `sse`, but from a blocking HTTP client."""
    parser = SseParser()
    for chunk in chunks:
        yield from parser.feed(chunk)


class Deltas:
    """A buffer that joins token deltas into the whole texts that events need."""

    def __init__(self) -> None:
        self._pieces: dict[object, list[str]] = {}

    def add(self, piece: str | None, key: object = None) -> None:
        """Appends `piece` to the text under `key`. Use keys to keep interleaved texts apart.

        None and empty pieces are ignored. Any other value that is not text raises TypeError.
        """
        if piece is not None and not isinstance(piece, str):
            raise TypeError(f"a delta must be text, not {piece!r:.80}")
        if piece:
            self._pieces.setdefault(key, []).append(piece)

    def take(self, key: object = None) -> str:
        """Removes and returns the text under `key`. It is empty if nothing was added."""
        return "".join(self._pieces.pop(key, ()))


class _OpenStream(Generic[T]):
    def __init__(self, source: AsyncIterable[T]) -> None:
        self.items = aiter(source)

    async def aclose(self) -> None:
        if close := getattr(self.items, "aclose", None):
            await close()


async def drive(
    input: TurnInput,
    ctx: AgentContext,
    start: Callable[[], AsyncIterable[T] | Awaitable[AsyncIterable[T]]],
    step: Callable[[T], Step],
) -> Turn:
    """Reads an agent's stream for one turn, and keeps it open while the agent waits for a person.

    After a `waiting` turn, the turn that brings the answers continues the same stream, so pass the answers to
    the agent before you call this. Any other turn starts a new stream.

    Args:
        input: The turn's input.
        ctx: The turn's context. `drive` uses `ctx.session.hold`, so do not use that yourself.
        start: Opens a new stream.
        step: Called with each item. It returns an event or events to emit, None, or a `Turn` to end the turn.

    Raises:
        ConnectionError: The stream ended before `step` returned a `Turn`.
    """
    stream = ctx.session.take()
    if stream is not None and not isinstance(stream, _OpenStream):
        raise TypeError(
            "drive needs ctx.session.hold for its stream: keep your own value in ctx.session.state"
        )
    if stream and not input.responses:
        await stream.aclose()
        stream = None
    if stream is None:
        source = start()
        stream = _OpenStream(await source if inspect.isawaitable(source) else source)
    waiting = False
    try:
        async for item in stream.items:
            made = step(item)
            if isinstance(made, Turn):
                waiting = made.status == "waiting"
                return made
            ctx.emit(*([dict(made)] if isinstance(made, Mapping) else made or ()))
        raise ConnectionError("the agent's stream ended before its turn did")
    finally:
        if waiting:
            ctx.session.hold(stream)
        else:
            await stream.aclose()
