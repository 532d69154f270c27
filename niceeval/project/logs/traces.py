"""Puts conversations together from OpenTelemetry spans.

A model's span holds all that it was sent, so each adds only what follows the last answer. Spans that continue
one another form a thread. In each trace one thread is the conversation, and the others are side calls.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from niceeval.model import Span, UsageError, events
from niceeval.model.messages import read_messages
from niceeval.project.datasets.rows import DatasetError, Row
from niceeval.project.logs.span_messages import (
    Message,
    first_of,
    input_messages,
    output_messages,
    request_facts,
    tool_call,
    tool_result,
)
from niceeval.telemetry.conventions import OPERATION, apply_conventions
from niceeval.telemetry.otlp import DROPPED_ATTRIBUTES, decode


@dataclass(slots=True)
class _Thread:
    """Model calls of one trace that continue one another."""

    messages: list[Message] = field(default_factory=list)
    calls: int = 0
    in_tool: bool = False
    continues: bool = False
    """Whether it goes on from the conversation of earlier traces."""


def read_traces(exports: list[Row]) -> list[Row]:
    """A record for each conversation id in the spans, and for each chain of traces that have none."""
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    lines: dict[str, int] = {}
    for line, export in exports:
        try:
            spans = [span for span, _ in decode(json.dumps(export).encode(), json=True)]
        except ValueError as error:
            raise DatasetError(line, f"this is not an OTLP trace export: {error}.") from None
        for span in spans:
            apply_conventions(span, ())
            # An export that was retried repeats its spans.
            traces[span.trace_id][span.span_id] = span
            lines.setdefault(span.trace_id, line)
    conversations: dict[str, Row] = {}
    by_wording: dict[str, list[str]] = defaultdict(list)
    resent = {history for by_id in traces.values() for history in _histories(by_id)}
    for trace_id, by_id in sorted(traces.items(), key=lambda item: min(s.start_ms for s in item[1].values())):
        if any(span.kind in ("model", "tool") for span in by_id.values()):
            name = _conversation_id(by_id) or _continued(by_id, by_wording) or trace_id
            record = conversations.setdefault(name, Row(lines[trace_id], {"id": name, "messages": []})).value
            record["messages"] += _messages_of(by_id, record["messages"], resent)
            by_wording[_wording(record["messages"])].append(name)
    if not conversations:
        raise DatasetError(None, "none of its spans is a GenAI or OpenInference span of a model or a tool.")
    return list(conversations.values())


def _conversation_id(spans: dict[str, Span]) -> str:
    ids = (
        first_of(span.attributes, "gen_ai.conversation.id", "session.id") for span in _outermost_first(spans)
    )
    return str(next(filter(None, ids), ""))


def _continued(spans: dict[str, Span], by_wording: dict[str, list[str]]) -> str:
    """The conversation that a trace's history repeats word for word, if there is one."""
    return next((names.pop() for history in _histories(spans) if (names := by_wording.get(history))), "")


def _histories(spans: dict[str, Span]) -> Iterator[str]:
    """The wording of what each model call of a trace was sent, up to the last answer in it."""
    for span in (span for span in _outermost_first(spans) if span.kind == "model"):
        with suppress(ValueError, UsageError):
            sent = input_messages(span.attributes)
            end = max((n + 1 for n, each in enumerate(sent) if each["role"] == "assistant"), default=0)
            if end:
                yield _wording(sent[:end])


def _wording(messages: list[Message]) -> str:
    said = [_gist(each) for each in messages if each["role"] in ("user", "assistant")]
    return hashlib.sha256(ascii([each for each in said if each]).encode()).hexdigest()


def _outermost_first(spans: dict[str, Span]) -> list[Span]:
    return sorted(spans.values(), key=lambda span: (span.start_ms, -span.end_ms))


def _ancestors(span: Span, spans: dict[str, Span]) -> Iterator[Span]:
    seen = {span.span_id}
    while (parent := spans.get(span.parent_span_id or "")) and parent.span_id not in seen:
        seen.add(parent.span_id)
        yield (span := parent)


def _messages_of(spans: dict[str, Span], earlier: list[Message], resent: set[str]) -> list[Message]:
    """What one trace adds to a conversation. `resent` has the histories that any model was sent."""
    ordered = _outermost_first(spans)
    models = [span for span in ordered if span.kind == "model" and span.attributes[OPERATION] != "embeddings"]
    # A framework's span and its client's may both describe one call.
    wrappers = {each.span_id for span in models for each in _ancestors(span, spans)}
    threads: list[_Thread] = []
    for span in (span for span in models if span.span_id not in wrappers):
        _add_call(span, any(each.kind == "tool" for each in _ancestors(span, spans)), threads, earlier)
    # The best sign of the reply is that a later call has it in its history.
    kept = [len(threads) > 1 and _wording([*earlier, *thread.messages]) in resent for thread in threads]
    ranks = [(not each.in_tool, each.continues, kept[n], each.calls) for n, each in enumerate(threads)]
    main = threads.pop(max(range(len(threads)), key=lambda n: (ranks[n], n))).messages if threads else []
    side = [message for thread in threads for message in thread.messages]
    unasked = [span for span in ordered if span.kind == "tool" and not _match_tool(span, main, side)]
    side += (message for span in unasked for message in _call_and_result(span))
    main = main or [_gap("the trace has no span of a model")]
    last = next(message for message in reversed(main) if message["role"] == "assistant")
    if ranks and ranks.count(max(ranks)) > 1:
        last.setdefault("missing", "the trace has several model calls that could each be the reply")
    if side:
        last["side_calls"] = side
    if earlier and not any(message["role"] == "user" for message in main) and not (ranks and max(ranks)[1]):
        main.insert(0, {"role": "user", "content": "[not recorded]"})
    return [_without_marks(message) for message in main]


def _add_call(span: Span, in_tool: bool, threads: list[_Thread], earlier: list[Message]) -> None:
    attributes, missing = span.attributes, ""
    try:
        sent, answers = input_messages(attributes), output_messages(attributes)
        read_messages([*sent, *answers])
    except (ValueError, UsageError) as cause:
        sent, answers, missing = [], [], f"a model's span cannot be read: {cause}"
    error = _error_of(span)
    if not (sent and (answers or error)):
        missing = missing or "a model's span holds no messages. Have the instrumentation capture content"
    if attributes.get(DROPPED_ATTRIBUTES):
        missing = "attributes of a model's span were dropped. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
    thread, new = _place(sent, in_tool, threads, earlier)
    answer = _as_one(answers) | {name: value for name, value in request_facts(attributes).items() if value}
    answer |= {name: value for name, value in (("missing", missing), ("error", error)) if value}
    thread.messages += [*new, answer, *(each for each in answers if each["role"] == "tool")]
    thread.calls += 1


def _place(
    sent: list[Message], in_tool: bool, threads: list[_Thread], earlier: list[Message]
) -> tuple[_Thread, list[Message]]:
    """The thread that a call continues or starts, and the messages that it adds."""
    for thread in reversed(threads):
        if thread.in_tool == in_tool and (new := _after(thread.messages, sent)) is not None:
            return thread, new
    new = None if in_tool or not sent else _after(earlier, sent)
    threads.append(thread := _Thread(in_tool=in_tool, continues=new is not None))
    if new is None and earlier and not in_tool:
        # The application left out or rewrote the history, so only the end can be new.
        last = max((n for n, each in enumerate(sent) if each["role"] in ("assistant", "system")), default=-1)
        new = sent[last + 1 :]
    return thread, sent if new is None else new


def _after(known: list[Message], sent: list[Message]) -> list[Message] | None:
    """The sent messages that follow the known ones, or None if they do not continue them."""
    if not known or not sent:
        return [] if known else None
    if sent[0]["role"] == "tool":
        return sent
    # A call that failed is not sent back, so its retry follows the message before it.
    tail = next((each for each in reversed(known) if _gist(each)), known[-1])
    places = [n for n, each in enumerate(sent) if each["role"] == tail["role"] and _gist(each) == _gist(tail)]
    # A repeated answer, such as "OK", is matched by its count.
    repeats = sum(each["role"] == tail["role"] and _gist(each) == _gist(tail) for each in known)
    return sent[places[min(repeats, len(places)) - 1] + 1 :] if places else None


def _gist(message: Message) -> list[object]:
    """What stays the same when a message is sent back to the model."""
    if message["role"] == "tool":
        return [message.get("tool_call_id"), "result"]
    calls = [(call["id"], call["function"]["name"]) for call in message.get("tool_calls") or ()]
    items = read_messages([{"role": "assistant", "content": message.get("content")}]) if not calls else ()
    return [*calls, *(item.text.strip() for item in items if isinstance(item, events.Message))]


def _as_one(answers: list[Message]) -> Message:
    """A response as one message, though a convention may list its items apart."""
    parts: list[Any] = []
    calls: list[Message] = []
    for each in (each for each in answers if each["role"] == "assistant"):
        content = each.get("content") or []
        parts += content if isinstance(content, list) else [{"type": "text", "text": str(content)}]
        calls += each.get("tool_calls") or ()
    return {"role": "assistant", "content": parts, "tool_calls": calls}


def _match_tool(span: Span, *threads: list[Message]) -> bool:
    """Gives a call the status, and if need be the result, of its tool's span. Returns whether it had one."""
    call_id, name = span.attributes.get("gen_ai.tool.call.id"), span.attributes.get("gen_ai.tool.name")
    for messages in threads:
        for index, message in enumerate(messages):
            for call in message.get("tool_calls") or ():
                fits = call["id"] == call_id if call_id else call["function"]["name"] == name
                if fits and not call.get("_matched"):
                    results = (
                        each for each in messages[index:] if each.get("tool_call_id", ...) == call["id"]
                    )
                    if (result := next(results, None)) is None:
                        messages.insert(
                            index + 1, result := _call_and_result(span)[1] | {"tool_call_id": call["id"]}
                        )
                    result["is_error"] = bool(_error_of(span))
                    call["_matched"] = True
                    return True
    return False


def _call_and_result(span: Span) -> list[Message]:
    attributes = span.attributes
    call_id = attributes.get("gen_ai.tool.call.id") or span.span_id
    arguments = first_of(attributes, "gen_ai.tool.call.arguments", "tool_arguments", "input.value")
    output = first_of(attributes, "gen_ai.tool.call.result", "tool_response", "output.value") or _error_of(
        span
    )
    call = tool_call(call_id, attributes.get("gen_ai.tool.name") or span.name, arguments)
    # As an item with no role, since no model is known to have written it.
    item = {"type": "tool_use", "id": call_id, **call["function"]}
    return [item, tool_result(call_id, output) | {"is_error": bool(_error_of(span))}]


def _error_of(span: Span) -> str | None:
    if span.attributes.get("otel.status_code") != "ERROR" and "error.type" not in span.attributes:
        return None
    return str(
        first_of(span.attributes, "otel.status_description", "exception.message", "error.type") or "error"
    )


def _gap(note: str) -> Message:
    return {"role": "assistant", "content": None, "missing": note}


def _without_marks(message: Message) -> Message:
    """A message as OpenAI's API takes it, apart from our own fields."""
    for call in message.get("tool_calls") or ():
        call.pop("_matched", None)
    for side in message.get("side_calls") or ():
        _without_marks(side)
    if not message.get("tool_calls"):
        message.pop("tool_calls", None)
    match message.get("content"):
        case []:
            message["content"] = None
        case [{"type": "text", "text": text}]:
            message["content"] = text
    return message
