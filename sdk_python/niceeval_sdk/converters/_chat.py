"""OpenAI's Chat Completions, and the servers that copy it."""

from dataclasses import dataclass, field
from typing import Any

from .. import events
from .._context import AgentContext
from .._history import chat_messages
from .._turn import TurnInput
from ..streams import Deltas
from ._base import Converter
from ._errors import REFUSED, cut_short
from ._usage import request_usage
from ._values import arguments, get, listed, result, split_thinking

_FIELDS = {"role", "content", "refusal", "tool_calls", "reasoning", "reasoning_content"}
_REMARKS = {"name", "annotations", "reasoning_details", "provider_specific_fields", "extra_content"}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    custom: bool = False
    pieces: list[str] = field(default_factory=list)
    named_again: bool = False

    def ends_before(self, id: Any, name: Any, text: str) -> bool:
        """Whether a delta begins another call. Some servers give every call one index, and one id or none."""
        if id and self.id and id != self.id:
            return True
        if name and self.name and name != self.name:
            return not (self.id and id is None and not self.pieces)  # or else it is the rest of the name
        # Others repeat the name in each delta, so only a second JSON object shows a second call.
        if not ((name or self.named_again) and self.pieces and text.lstrip().startswith("{")):
            return False
        return self.pieces[-1].rstrip()[-1:] in "}" and isinstance(arguments("".join(self.pieces)), dict)


@dataclass
class _Request:
    id: Any
    model: Any = None
    usage: Any = None
    finished: bool = False
    refused: bool = False
    called: bool = False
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

    @staticmethod
    def history(input: TurnInput) -> list[dict[str, Any]]:
        """Converts `input.history` to messages, for `ctx.session.history.commit`. Empty if there is none."""
        return chat_messages(input.history)

    def _reduce(self, item: Any) -> None:
        if get(item, "role") == "tool":
            self._flush()
            call_id, content = get(item, "tool_call_id"), get(item, "content")
            self._emit(events.action_result(call_id or "", result(content)), name=get(item, "name"))
            self.messages.append({"role": "tool", "tool_call_id": call_id, "content": content})
        elif error := get(item, "error"):
            if self._request or get(item, "usage"):
                self._request = self._request or _Request(get(item, "id"), get(item, "model"))
                self._request.usage = get(item, "usage") or self._request.usage
            self._flush()
            self._error_in_response(error)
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
            if error := get(choice, "error"):
                self._error_in_response(error)
                self._finish(request, None)
            elif (reason := get(choice, "finish_reason")) or whole:
                self._finish(request, reason)
        if whole or (request.finished and request.usage and not choices):
            self._flush()

    def _add(self, request: _Request, part: Any, whole: bool) -> None:
        for name, value in dict(part).items():
            if value and name not in _FIELDS | _REMARKS:
                self._lose(f"unknown message field {name}")
        if any(get(each, "type") == "url_citation" for each in listed(get(part, "annotations"))):
            self._lose("the reply cites a web search that the provider ran, which is not among the calls")
        request.text.add(get(part, "reasoning_content") or get(part, "reasoning"), "thinking")
        request.text.add(get(part, "refusal"))
        request.refused |= bool(get(part, "refusal"))
        content = get(part, "content")
        for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            if get(block, "type") == "text":
                request.text.add(get(block, "text"))
            else:
                self._lose(f"unknown content {get(block, 'type')}")
        for piece in listed(get(part, "tool_calls")):
            request.called = True
            self._add_call(request, piece, whole)

    def _add_call(self, request: _Request, piece: Any, whole: bool) -> None:
        if get(piece, "type") not in (None, "", "function", "custom"):
            self._lose(f"unknown tool call {get(piece, 'type')}")
            return
        index, id, custom = get(piece, "index"), get(piece, "id"), get(piece, "custom")
        body = get(piece, "function") or custom
        name, text = get(body, "name") or "", get(body, "input" if custom else "arguments") or ""
        if not isinstance(text, str):
            raise TypeError("a call's arguments are not text")
        call = request.by_index.get(index)
        if whole or call is None or call.ends_before(id, name, text):
            repeated = (
                _Call(call.id, call.name)
                if call and call.named_again and name in ("", call.name)
                else _Call()
            )
            call = request.by_index[index] = repeated
            request.calls.append(call)
        call.named_again = not text and (call.named_again or (bool(name) and name == call.name))
        call.id = id or call.id
        call.name += name if name != call.name else ""
        call.custom |= bool(custom)
        call.pieces += [text] if text else []

    def _finish(self, request: _Request, reason: Any) -> None:
        self._ended = request.finished = True
        self._say(request)
        if request.refused:
            request.refused = False
            self._emit(events.error(REFUSED))
        if why := cut_short(reason):
            self._fail(why)
        elif reason == "error":
            self._fail("the model's reply ended in an error")
        elif reason == "tool_calls" and not request.called:
            self._lose("the reply ended for tool calls, and has none")
        elif reason not in (None, "stop", "tool_calls"):
            self._lose(f"unknown finish reason {reason}")

    def _say(self, request: _Request) -> None:
        calls, request.calls, request.by_index = request.calls, [], {}
        if thought := request.text.take("thinking"):
            self._emit(events.thinking(thought))
        if text := request.text.take():
            self._emit(events.message(text))
        text, made = split_thinking(text)[1], []
        self._calls.round += 1
        for call in calls:
            given = "".join(call.pieces)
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
            self._count(request.model, {**request_usage(request.usage), "requests": 1})

    def _check_ended(self) -> None:
        if not self._ended:
            raise ConnectionError("the Chat Completions stream ended without a finish_reason")
