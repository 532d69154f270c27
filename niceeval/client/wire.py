"""Turns the adapter's messages into the model's, holding them to the contract."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from niceeval.model import (
    AgentEvent,
    Attachment,
    AttemptError,
    Exchange,
    Identity,
    InputOption,
    InputRequest,
    ModelUsage,
    SpanRule,
    Tracing,
    Transcript,
    TurnRecord,
)
from niceeval.model import events as model
from niceeval.model.history import HistoryMessage
from niceeval.model.text import parse_json, repair, shorten
from niceeval.model.transcript import MAX_EVENTS
from niceeval.model.turns import Coverage, TurnStatus
from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1 import events_pb2

REVISION = 2
MAX_RETRY_AFTER = 300
FEATURES = {
    "history": (
        "the session starts from earlier messages",
        "To add it, define the agent with accepts_history=True (TypeScript: acceptsHistory, Go: "
        "AcceptsHistory), and give the input's history to the model.",
    ),
}
"""For each optional feature: what needs it, and how an adapter gets it."""

_TOOLS = {number: name.removeprefix("TOOL_").lower() for name, number in events_pb2.Tool.items() if number}
_CALL_STATUS: dict[int, model.CallStatus] = {
    events_pb2.CALL_STATUS_COMPLETED: "completed",
    events_pb2.CALL_STATUS_FAILED: "failed",
    events_pb2.CALL_STATUS_REJECTED: "rejected",
}
_TURN_STATUS: dict[int, TurnStatus] = {
    pb.TURN_STATUS_COMPLETED: "completed",
    pb.TURN_STATUS_FAILED: "failed",
    pb.TURN_STATUS_WAITING: "waiting",
    pb.TURN_STATUS_CANCELLED: "cancelled",
}
_COVERAGE: dict[int, Coverage] = {pb.COVERAGE_UNSPECIFIED: "unspecified", pb.COVERAGE_COMPLETE: "complete"}
_LAST_TIME_US = 253_402_300_799_000_000  # the end of the year 9999


class ProtocolError(AttemptError):
    def __init__(self, what: str) -> None:
        super().__init__("adapter", f"the adapter broke the protocol: {what}")


def identity(described: pb.DescribeResponse) -> Identity:
    rules = [
        SpanRule(
            name=rule.name,
            has_attributes=list(rule.has_attributes),
            operation=rule.operation,
            copy_attributes=dict(rule.copy_attributes),
        )
        for rule in described.tracing.span_rules
    ]
    tracing = Tracing(shared_receiver=described.tracing.shared_receiver, span_rules=rules)
    return Identity(
        name=described.name,
        version=described.version,
        kind="sandbox" if described.kind == pb.AGENT_KIND_SANDBOX else "remote",
        tracing=tracing if described.HasField("tracing") else None,
        max_concurrency=described.max_concurrency,
        revision=revision(described),
        features=features(described),
    )


def revision(said: pb.DescribeResponse | pb.AttemptReady) -> int:
    """The revision that both sides keep to: the lower of the runner's and the adapter's."""
    return min(said.revision or 1, REVISION)


def features(said: pb.DescribeResponse | pb.AttemptReady) -> list[str]:
    """The adapter's features that this runner knows of."""
    return [name for name in FEATURES if name in said.features] if revision(said) >= 2 else []


def require(feature: str, ready: pb.AttemptReady, adapter: str) -> None:
    """Raises AttemptError unless the process that serves the attempt has the feature."""
    if feature not in features(ready):
        need, how = FEATURES[feature]
        upgrade = "It speaks revision 1 of the contract, so upgrade its SDK. " if revision(ready) < 2 else ""
        lack = f"{need}, but the adapter {adapter} lacks the feature `{feature}`"
        raise AttemptError("adapter", f"{lack}. {upgrade}{how}")


def send_request(
    attempt_id: str, turn: TurnRecord, files: Sequence[Attachment], headers: dict[str, str]
) -> pb.SendRequest:
    return pb.SendRequest(
        attempt_id=attempt_id,
        session_key=turn.session,
        text=turn.text,
        files=[pb.Attachment(name=file.name, mime_type=file.mime_type, data=file.data) for file in files],
        responses=[pb.InputResponse(**dict(each)) for each in turn.responses],
        trace_headers=headers,
        turn=turn.turn,
        history=_history(turn.history),
    )


def _history(messages: list[HistoryMessage]) -> list[pb.HistoryMessage]:
    taken: set[str] = set()
    sent = []
    for message in messages:
        calls = []
        for call in message.tool_calls:
            call_id, number = call.call_id, len(taken)
            while not call_id or call_id in taken:
                call_id, number = f"call_{number}", number + 1
            taken.add(call_id)
            calls.append(
                pb.HistoryCall(
                    call_id=repair(call_id),
                    name=repair(call.name),
                    input_json=_json(call.input),
                    output_json=_json(call.output),
                    status=events_pb2.CallStatus.Value(f"CALL_STATUS_{call.status.upper()}"),
                )
            )
        role = events_pb2.Role.Value(f"ROLE_{message.role.upper()}")
        sent.append(pb.HistoryMessage(role=role, text=repair(message.text), tool_calls=calls))
    return sent


def _json(value: Any) -> str:
    """Strict JSON text, or none for None. NaN and Infinity go as strings, as the SDKs send them."""
    if value is None:
        return ""
    strict = json.loads(json.dumps(value, default=str), parse_constant=str)
    return repair(json.dumps(strict, ensure_ascii=False, separators=(",", ":")))


def failure(sent: pb.Failure) -> AttemptError:
    return AttemptError(
        "adapter",
        shorten(sent.message, 10_000) or "the adapter failed, and gave no reason",
        stack=shorten(sent.stack, 50_000),
        retry_after=min(sent.retry_after_ms / 1000, MAX_RETRY_AFTER) if sent.retryable else None,
    )


def take_update(update: pb.SendResponse, transcript: Transcript, turn: Exchange, default_model: str) -> None:
    """Records all of a message but its ending. Usage goes first, so that a bad event does not lose it."""
    transcript.secrets += update.secrets
    for line in update.logs:
        transcript.log("adapter", line)
    if update.usage:
        turn.record.usage = [usage(entry, default_model) for entry in update.usage]
    for entry in update.added_usage:
        _add_usage(turn.record, usage(entry, default_model))
    for artifact in update.artifacts:
        transcript.attach(artifact.name, artifact.data)
    for sent in update.events:
        if known := event(sent, turn.record.session, turn.record.turn):
            transcript.add(known, turn)
        else:
            turn.record.mark_partial("the adapter sent an event that this niceeval does not know")


def _add_usage(record: TurnRecord, entry: ModelUsage) -> None:
    """Adds an entry. A stream's input and then its output, reported apart, are joined as one request."""
    if len(record.usage) >= MAX_EVENTS:
        raise AttemptError("adapter", f"a turn has more than {MAX_EVENTS:,} usage reports, the limit")
    if record.usage and (last := record.usage[-1]).model == entry.model:
        had, has = (each.model_fields_set - {"model"} for each in (last, entry))
        if "input_tokens" in had and "output_tokens" in has and had.isdisjoint(has):
            record.usage[-1] = last.model_copy(update={name: getattr(entry, name) for name in has})
            return
    record.usage.append(entry)


def take_end(end: pb.TurnEnd, turn: Exchange, *, was_cancelled: bool) -> None:
    record = turn.record
    status = _TURN_STATUS.get(end.status)
    if status is None:
        raise ProtocolError(f"turn {record.turn} ended with the unknown status {end.status}")
    if status == "cancelled" and not was_cancelled:
        raise ProtocolError(f"turn {record.turn} ended as cancelled, which nobody asked for")
    if status == "waiting" and not any(each.type == "input.requested" for each in turn.events):
        raise ProtocolError(f"turn {record.turn} ended as waiting, with no input request")
    record.data, record.has_data = json_field(end.data_json, "data_json"), bool(end.data_json)
    record.status, record.session_id = status, end.session_id or None
    if end.coverage not in _COVERAGE:
        record.mark_partial(end.coverage_note)
    elif status == "cancelled":
        record.mark_partial("it was cancelled")
    elif record.coverage != "partial":
        record.coverage = _COVERAGE[end.coverage]


def event(sent: events_pb2.StreamEvent, session: str | None = None, turn: int = 0) -> AgentEvent | None:
    """None for an event of a later revision."""
    where: dict[str, Any] = {"session": session, "turn": turn, "parent_call_id": sent.parent_call_id or None}
    if 0 < sent.time_us < _LAST_TIME_US:
        where["time"] = datetime.fromtimestamp(sent.time_us / 1e6, UTC)
    match sent.WhichOneof("kind"):
        case "message":
            if sent.message.role not in (0, events_pb2.ROLE_ASSISTANT, events_pb2.ROLE_USER):
                return None
            from_user = sent.message.role == events_pb2.ROLE_USER
            return model.Message(role="user" if from_user else "assistant", text=sent.message.text, **where)
        case "action_called":
            call = sent.action_called
            return model.ActionCalled(
                call_id=call.call_id,
                name=call.name,
                tool=_TOOLS.get(call.tool, "unknown"),
                input=json_field(call.input_json, "input_json"),
                targets=list(call.targets),
                **where,
            )
        case "action_result":
            result = sent.action_result
            code = result.code if result.HasField("code") else None
            return model.ActionResult(**_ending(result), code=code, **where)
        case "subagent_called":
            sub = sent.subagent_called
            url = sub.remote_url or None
            return model.SubagentCalled(call_id=sub.call_id, name=sub.name, remote_url=url, **where)
        case "subagent_completed":
            return model.SubagentCompleted(**_ending(sent.subagent_completed), **where)
        case "input_requested":
            return model.InputRequested(request=_request(sent.input_requested), **where)
        case "thinking":
            return model.Thinking(text=sent.thinking.text, **where)
        case "compaction":
            return model.Compaction(reason=sent.compaction.reason, **where)
        case "error":
            return model.AgentError(message=sent.error.message, **where)
    return None


def json_field(text: str, field: str) -> Any:
    try:
        return parse_json(text) if text else None
    except ValueError as error:
        raise ProtocolError(f"{field} is not JSON that can be read ({error}): {shorten(text, 80)}") from None


def _ending(result: events_pb2.ActionResult | events_pb2.SubagentCompleted) -> dict[str, Any]:
    if result.status not in _CALL_STATUS:
        raise ProtocolError(f"the result of call {result.call_id!r} has the unknown status {result.status}")
    output = json_field(result.output_json, "output_json")
    return {"call_id": result.call_id, "status": _CALL_STATUS[result.status], "output": output}


def _request(sent: events_pb2.InputRequested) -> InputRequest:
    if not sent.id:
        raise ProtocolError("an input request has no id")
    return InputRequest(
        id=sent.id,
        prompt=sent.prompt,
        display=sent.display,
        action=sent.action,
        input=json_field(sent.input_json, "input_json"),
        options=[InputOption(id=option.id, label=option.label) for option in sent.options],
    )


def usage(sent: pb.Usage, default_model: str) -> ModelUsage:
    counts = {field.name: value for field, value in sent.ListFields() if field.name != "model"}
    for name, value in counts.items():
        if not 0 <= value < math.inf:
            raise ProtocolError(f"usage has {name} = {value}")
    return ModelUsage(model=sent.model or default_model or None, **counts)
