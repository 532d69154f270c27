"""OpenAI's Chat Completions, and the servers that copy it."""

from dataclasses import dataclass, field
from typing import Any

from .. import events
from .._context import AgentContext
from ..streams import Deltas
from ._base import Converter, arguments, disjoint, get, listed, result

_FIELDS = {"role", "content", "refusal", "tool_calls", "reasoning", "reasoning_content"}
_REMARKS = {"name", "annotations", "reasoning_details", "provider_specific_fields", "extra_content"}
_CUT_SHORT = {"length": "it reached the token limit", "content_filter": "a content filter stopped it"}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    custom: bool = False
    text: Deltas = field(default_factory=Deltas)


@dataclass
class _Request:
    id: Any
    model: Any = None
    usage: Any = None
    finished: bool = False
    text: Deltas = field(default_factory=Deltas)
    calls: list[_Call] = field(default_factory=list)
    by_index: dict[Any, _Call] = field(default_factory=dict)


class ChatCompletions(Converter):
    """Converts OpenAI Chat Completions: completions, their chunks, and `tool` messages.

    Make one for each turn. Afterwards `messages` holds the turn's assistant and tool messages, for
    `ctx.session.history.commit`. See `Converter` for `ctx` and the methods.
    """

    def __init__(self, ctx: AgentContext | None = None) -> None:
        super().__init__(ctx)
        self.messages: list[dict[str, Any]] = []
        self._request: _Request | None = None
        self._ended = False

    def _reduce(self, item: Any) -> None:
        if get(item, "role") == "tool":
            self._flush()
            call_id, content = get(item, "tool_call_id"), get(item, "content")
            self._emit(events.action_result(call_id, result(content)))
            self.messages.append({"role": "tool", "tool_call_id": call_id, "content": content})
        elif error := get(item, "error"):
            self._flush()
            self._fail(error)
            self._ended = True
        elif get(item, "choices") is None and get(item, "usage") is None:
            self._lose(f"unknown item {get(item, 'object') or type(item).__name__}")
        else:
            self._completion(item)

    def _completion(self, item: Any) -> None:
        choices = listed(get(item, "choices"))
        whole = any(get(choice, "message") is not None for choice in choices)
        begins = any(get(choice, "delta", name) for choice in choices for name in _FIELDS - {"role"})
        last = self._request
        if (
            last
            and last.finished
            and choices
            and (whole or begins or get(item, "id") not in (last.id, None, ""))
        ):
            self._flush()
        request = self._request = self._request or _Request(get(item, "id"))
        request.model = get(item, "model") or request.model
        request.usage = get(item, "usage") or request.usage  # some servers send a running total
        for choice in choices:
            if get(choice, "index"):
                self._lose("only the first of several choices was read")
                continue
            self._ended = request.finished
            with self._reading():
                self._add(request, get(choice, "message" if whole else "delta") or {}, whole)
            if (reason := get(choice, "finish_reason")) or whole:
                self._finish(request, reason)
        if whole or (request.finished and request.usage and not choices):
            self._flush()

    def _add(self, request: _Request, part: Any, whole: bool) -> None:
        for name, value in dict(part).items():
            if value and name not in _FIELDS | _REMARKS:
                self._lose(f"unknown message field {name}")
        request.text.add(get(part, "reasoning_content") or get(part, "reasoning"), "thinking")
        request.text.add(get(part, "refusal"))
        content = get(part, "content")
        for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            if get(block, "type") == "text":
                request.text.add(get(block, "text"))
            else:
                self._lose(f"unknown content {get(block, 'type')}")
        for piece in listed(get(part, "tool_calls")):
            self._add_call(request, piece, whole)

    def _add_call(self, request: _Request, piece: Any, whole: bool) -> None:
        if get(piece, "type") not in (None, "", "function", "custom"):
            self._lose(f"unknown tool call {get(piece, 'type')}")
            return
        index, id = get(piece, "index"), get(piece, "id")
        call = request.by_index.get(index)
        # Some servers give every call the same index, or none.
        if whole or call is None or (id and call.id and id != call.id):
            call = request.by_index[index] = _Call()
            request.calls.append(call)
        body = get(piece, "function") or get(piece, "custom")
        call.id = call.id or id or ""
        call.name = call.name or get(body, "name") or ""
        call.custom |= bool(get(piece, "custom"))
        call.text.add(get(body, "input" if call.custom else "arguments"))

    def _finish(self, request: _Request, reason: Any) -> None:
        self._ended = request.finished = True
        self._say(request)
        if reason in _CUT_SHORT:
            self._fail(f"the model's reply is incomplete: {_CUT_SHORT[reason]}")
        elif reason == "error":
            self._fail("the model's reply ended in an error")
        elif reason not in (None, "stop", "tool_calls"):
            self._lose(f"unknown finish reason {reason}")

    def _say(self, request: _Request) -> None:
        calls, request.calls, request.by_index = request.calls, [], {}
        if thought := request.text.take("thinking"):
            self._emit(events.thinking(thought))
        if text := request.text.take():
            self._emit(events.message(text))
        made = []
        for call in calls:
            given = call.text.take()
            if not call.name:
                self._lose("a tool call has no name")
            self._emit(events.action_called(call.id, call.name, given if call.custom else arguments(given)))
            kind, key = ("custom", "input") if call.custom else ("function", "arguments")
            made.append({"id": call.id, "type": kind, kind: {"name": call.name, key: given}})
        if text or made:
            self.messages.append(
                {"role": "assistant", "content": text or None} | ({"tool_calls": made} if made else {})
            )

    def _flush(self) -> None:
        request, self._request = self._request, None
        if request:
            with self._reading():
                self._say(request)
            self._count(request.model, {**_counts(request.usage), "requests": 1})

    def _check_ended(self) -> None:
        if not self._ended:
            raise ConnectionError("the Chat Completions stream ended without a finish_reason")


def _counts(usage: Any) -> dict[str, Any]:
    input, output = get(usage, "prompt_tokens"), get(usage, "completion_tokens")
    if input is not None and output is not None:
        # Some servers count reasoning only in the total.
        output = max(output, (get(usage, "total_tokens") or 0) - input)
    details = get(usage, "prompt_tokens_details")
    counts = disjoint(input, output, get(details, "cached_tokens"), get(details, "cache_write_tokens"))
    cost = get(usage, "cost")
    return counts | {"cost_usd": cost} if isinstance(cost, float) and cost > 0 else counts
