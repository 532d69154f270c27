"""Parts for an adapter whose agent streams: SSE frames, deltas, and pausing for a person."""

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
    """A server-sent event. `id` is the last that the stream gave, in this frame or before."""

    data: str
    event: str = "message"
    id: str = ""

    def json(self) -> Any:
        try:
            return json.loads(self.data)
        except ValueError as error:
            raise ValueError(f"an SSE frame is not JSON ({error}): {self.data!r:.200}") from None


class SseParser:
    """Reads `text/event-stream`, split anywhere. A frame that the stream leaves unfinished is dropped."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._line: list[str] = []
        self._data: list[str] = []
        self._event = self._id = ""
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes | str) -> list[Frame]:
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
    """The frames in a response's body, from any HTTP client."""
    parser = SseParser()
    async for chunk in chunks:
        for frame in parser.feed(chunk):
            yield frame


def sse_sync(chunks: Iterable[bytes | str]) -> Iterator[Frame]:
    """As `sse`, for a plain `def`."""
    parser = SseParser()
    for chunk in chunks:
        yield from parser.feed(chunk)


class Deltas:
    """Joins pieces of text, since events hold whole ones. Keys keep interleaved texts apart."""

    def __init__(self) -> None:
        self._pieces: dict[object, list[str]] = {}

    def add(self, piece: str | None, key: object = None) -> None:
        if piece is not None and not isinstance(piece, str):
            raise TypeError(f"a delta must be text, not {piece!r:.80}")
        if piece:
            self._pieces.setdefault(key, []).append(piece)

    def take(self, key: object = None) -> str:
        """The text so far, which is then forgotten."""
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
    """Reads a stream until `step` returns a Turn, emitting the events that it returns until then.

    A `waiting` turn holds the stream in the session, and the turn that brings the answers reads on from
    it; pass them to the agent first. Any other turn calls `start` for a new stream.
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
