"""Masks a secret that an agent wrote in pieces, over several messages or tool results."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator

from niceeval.model.events import Event
from niceeval.results.secrets import MASK, Secrets

_FIELDS = {"message": "text", "thinking": "text", "action.result": "output", "subagent.completed": "output"}


class SplitMasker:
    """Joins the texts of like events of one session, and masks the secrets that cross a joint.

    If the events are still `growing`, it remembers how each kind ended, and masks an end that could be the
    start of a secret.
    """

    def __init__(self, secrets: Secrets, *, growing: bool = False) -> None:
        self._secrets, self._growing = secrets, growing
        self._ends: dict[object, str] = {}

    def mask(self, events: list[Event]) -> list[Event]:
        """Returns the same list if nothing had to be masked, and otherwise one with copies."""
        streams: dict[object, dict[int, str]] = defaultdict(dict)
        for at, event in enumerate(events):
            if (field := _FIELDS.get(event.type)) and isinstance(text := getattr(event, field), str):
                streams[event.type, event.session, event.type == "message" and event.role][at] = text
        masked: dict[int, Event] = {}
        for stream, texts in streams.items():
            if len(texts) > 1 or self._growing:
                for at, text in zip(texts, self._mask_stream(stream, [*texts.values()]), strict=True):
                    if text != texts[at]:
                        masked[at] = events[at].model_copy(update={_FIELDS[events[at].type]: text})
        return [masked.get(at, event) for at, event in enumerate(events)] if masked else events

    def _mask_stream(self, stream: object, texts: list[str]) -> list[str]:
        before, reach = self._ends.get(stream, ""), self._secrets.longest
        # Only the ends of a long text can hold a piece, so the quick test leaves out its middle.
        ends = before + "".join(
            text if len(text) <= 2 * reach else f"{text[:reach]}\0{text[-reach:]}" for text in texts
        )
        self._ends[stream] = ends[-reach:]
        if not any(self._secrets.spans(ends, open_ended=self._growing)):
            return texts
        spans = self._secrets.spans(before + "".join(texts), open_ended=self._growing)
        return list(_cut_out(texts, len(before), sorted(spans)))


def _cut_out(texts: list[str], start: int, spans: list[tuple[int, int]]) -> Iterator[str]:
    """Yields the texts, which begin at `start` of the joined text, with their part of each span masked."""
    waiting = deque(spans)
    hidden_to = 0
    for text in texts:
        end, parts = start + len(text), [MASK] if text and hidden_to > start else []
        while waiting and waiting[0][0] < end:
            first, last = waiting.popleft()
            shown_from = max(hidden_to, start)
            if text and last > shown_from and (first >= shown_from or not parts):
                parts += text[shown_from - start : max(first - start, 0)], MASK
            hidden_to = max(hidden_to, last)
        yield "".join(parts) + text[max(hidden_to - start, 0) :]
        start = end
