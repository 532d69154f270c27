"""Reads one reply's usage as its bytes pass, in memory that does not grow with the reply."""

import json
from typing import Any

from niceeval.gateway.routes import Format
from niceeval.llm.usage import usage_of
from niceeval.model import ModelUsage

MAX_EVENT = 16 << 20

_EVENT_ENDS = (b"\n\n", b"\r\n\r\n", b"\r\r")
# Most events are a few letters of text, which are not worth parsing.
_TELLING = (b"usage", b"finish", b"message_stop", b"[DONE]", b"complete", b"response.failed")


class Meter:
    """The usage of one request. Until the reply has given its last word on that, it is a lower bound."""

    def __init__(self, format: Format, model: str | None) -> None:
        self.over = False
        """No more is to be learnt: the reply has said that it ended, or has stopped."""
        self.unreadable = False
        """The reply may hold usage that the client can read and this cannot."""
        self._format, self._model = format, model
        self._buffer = bytearray()
        self._is_stream: bool | None = None
        self._finished = self._final = self._understood = False
        self._counts: dict[str, Any] = {}

    @property
    def usage(self) -> ModelUsage:
        counts = _from_gemini(self._counts) if self._format == "gemini" else self._counts
        usage = usage_of({"usage": counts}, self._model or "")
        unsettled = {} if self._final else {"output_tokens": None, "cost_usd": None}
        return usage.model_copy(update={"model": self._model, **unsettled})

    def feed(self, data: bytes) -> None:
        if self.over or (self.unreadable and not self._is_stream):
            return
        buffer, searched = self._buffer, max(len(self._buffer) - 3, 0)
        buffer += data
        # By content, since servers mislabel streams.
        if self._is_stream is None and (first := buffer.lstrip()[:1]):
            self._is_stream = first not in b"{["
        if self._is_stream:
            ends = [at + len(end) for end in _EVENT_ENDS if (at := buffer.rfind(end, searched)) >= 0]
            if ends:
                self._take_events(buffer[: max(ends)])
                del buffer[: max(ends)]
        if len(buffer) > MAX_EVENT:
            self.unreadable = True
            del buffer[:-3]

    def end(self, *, whole: bool) -> None:
        """Notes that the reply has stopped: at its proper end if `whole`, and otherwise cut off."""
        if not self.over:
            if self._is_stream:
                self._take_events(self._buffer)
            elif whole and not self.unreadable:
                self._finished = True
                reply = _parse(self._buffer)
                for each in reply if isinstance(reply, list) else [reply]:
                    self._take(each)
            self.unreadable = whole and (self.unreadable or not self._understood)
        self.over, self._buffer = True, bytearray()

    def _take_events(self, block: bytearray) -> None:
        # The rest of an event that was too large is no JSON, so it is passed over too.
        if self._may_tell(block):
            for event in filter(self._may_tell, b"\n".join(block.splitlines()).split(b"\n\n")):
                data = b"\n".join(
                    line[5:] for line in event.split(b"\n") if line.startswith(b"data:")
                ).strip()
                self.over |= data == b"[DONE]"
                self._take(_parse(data))

    def _may_tell(self, text: bytes | bytearray) -> bool:
        return not self._understood or any(word in text for word in _TELLING)

    def _take(self, event: Any) -> None:
        if not isinstance(event, dict):
            return
        kind, counts = str(event.get("type")), event.get("usage")
        if self._format == "anthropic":
            self._understood |= kind.startswith("message")
            self._finished |= kind == "message_delta"
            self.over |= kind == "message_stop"
            counts = counts or _inner(event, "message").get("usage")
        elif self._format == "responses":
            self._understood |= kind.startswith("response.") or "output" in event
            self.over |= kind in ("response.completed", "response.incomplete", "response.failed")
            self._finished |= self.over
            counts = counts or _inner(event, "response").get("usage")
        elif self._format == "chat":
            self._understood |= "choices" in event
            self._finished |= _any_has(event.get("choices"), "finish_reason")
            self._finished |= bool(counts) and not event.get("choices")
        else:
            self._understood |= "candidates" in event or "promptFeedback" in event
            self._finished |= _any_has(event.get("candidates"), "finishReason")
            self._finished |= "blockReason" in _inner(event, "promptFeedback")
            counts = event.get("usageMetadata")
        if isinstance(counts, dict):
            # Counts are running totals. Anthropic's last one may leave out, or zero, what has not changed.
            kept = self._counts if self._format == "anthropic" else {}
            self._counts = kept | {name: value for name, value in counts.items() if value or name not in kept}
            self._final = self._finished


def _parse(data: bytes | bytearray) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _inner(event: dict[str, Any], name: str) -> dict[str, Any]:
    return inner if isinstance(inner := event.get(name), dict) else {}


def _any_has(items: Any, name: str) -> bool:
    return isinstance(items, list) and any(isinstance(item, dict) and item.get(name) for item in items)


def _from_gemini(counts: dict[str, Any]) -> dict[str, Any]:
    """Gemini's counts in the form of Chat Completions. It leaves out a count that is zero."""

    def total(*names: str) -> int | None:
        parts = [counts.get(name, 0) for name in names]
        return sum(parts) if all(type(part) is int for part in parts) else None

    return {
        "prompt_tokens": total("promptTokenCount", "toolUsePromptTokenCount"),
        "completion_tokens": total("candidatesTokenCount", "thoughtsTokenCount"),
        "cached_tokens": total("cachedContentTokenCount"),
    }
