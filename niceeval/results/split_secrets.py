"""Masks a secret that an agent wrote in pieces, over several messages or tool results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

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
        before = self._ends.get(stream, "")
        joined = before + "".join(texts)
        self._ends[stream] = joined[-self._secrets.longest :]
        if not (spans := list(self._secrets.spans(joined, open_ended=self._growing))):
            return texts
        return list(_cut_out(texts, len(before), spans))


def _cut_out(texts: Sequence[str], start: int, spans: list[tuple[int, int]]) -> Iterable[str]:
    """Yields the texts, which begin at `start` of the joined text, with their part of each span masked."""
    hidden = {at for first, last in spans for at in range(first, last)}
    for text in texts:
        runs = groupby(enumerate(text, start), lambda pair: pair[0] in hidden)
        yield "".join(MASK if secret else "".join(each for _, each in run) for secret, run in runs)
        start += len(text)
