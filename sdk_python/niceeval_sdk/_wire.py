"""Converts between the SDK's values and the contract's messages."""

import json
import math
import traceback
from collections.abc import Mapping
from typing import Any, Literal, TypeVar, get_args

from ._history import HistoryCall, HistoryMessage
from ._proto import MAX_MESSAGE, PIECE, pb
from ._turn import Attachment, Coverage, InputResponse, Retryable, Turn, TurnInput, TurnStatus
from ._values import ABSENT, dumps, repair
from .events import CallStatus, Event, Role, Tool

T = TypeVar("T")

_MAX_VALUE = MAX_MESSAGE - (64 << 10)  # leaves room for the fields around it
_ROLES = {name: pb.Role[name.upper()] for name in get_args(Role)}
_TOOLS = {name: pb.Tool.__members__.get(name.upper(), pb.Tool.UNSPECIFIED) for name in get_args(Tool)}
_CALL_STATUSES = {name: pb.CallStatus[name.upper()] for name in get_args(CallStatus)}
_TURN_STATUSES = {name: pb.TurnStatus[name.upper()] for name in get_args(TurnStatus)}
_COVERAGES = {name: pb.Coverage[name.upper()] for name in get_args(Coverage)}
_HISTORY_ROLES: dict[int, Literal["system", "user"]] = {pb.Role.SYSTEM: "system", pb.Role.USER: "user"}
_HISTORY_STATUSES = {number: name for name, number in _CALL_STATUSES.items()}


def turn_input(request: pb.SendRequest) -> TurnInput:
    files = [Attachment(file.name, file.mime_type, file.data) for file in request.files]
    responses = [InputResponse(each.request_id, each.option_id, each.text) for each in request.responses]
    return TurnInput(request.text, files, responses, [_history_message(each) for each in request.history])


def _history_message(message: pb.HistoryMessage) -> HistoryMessage:
    calls = [
        HistoryCall(
            call.call_id,
            call.name,
            json.loads(call.input_json or "null"),
            json.loads(call.output_json or "null"),
            _HISTORY_STATUSES.get(call.status, "completed"),
        )
        for call in message.tool_calls
    ]
    return HistoryMessage(_HISTORY_ROLES.get(message.role, "assistant"), message.text, calls)


def turn_end(turn: Turn) -> pb.TurnEnd:
    return pb.TurnEnd(
        status=_choice("a turn's status", turn.status, _TURN_STATUSES),
        data_json=whole_json("the turn's data", turn.data),
        coverage=_choice("a turn's coverage", turn.coverage, _COVERAGES),
        coverage_note=line(turn.coverage_note, 4096),
    )


def whole_json(what: str, value: Any) -> str:
    text = dumps(value)
    if _too_big(text):
        raise ValueError(f"{what} is over the limit of 64 MiB: send less, and keep the rest with ctx.attach")
    return text


def line(text: str, limit: int = PIECE) -> str:
    """Cuts text for people to read at `limit` characters, and repairs its Unicode."""
    return repair(text if len(text) <= limit else f"{text[:limit]}… [cut from {len(text):,} characters]")


_NO_TERMINAL = (
    "the debugger stopped at a breakpoint, and a launched adapter has no terminal. Start the adapter "
    "yourself in a second terminal, and run: niceeval exp --endpoint 127.0.0.1:7400 --timeout 3600"
)


def failure(error: BaseException) -> pb.Failure:
    stack = traceback.TracebackException.from_exception(error)
    named = "".join(stack.format_exception_only()).strip().removeprefix(f"{type(error).__module__}.")
    message = str(error) if isinstance(error, Retryable) else named
    if type(error).__name__ == "BdbQuit":
        message = _NO_TERMINAL
    frames = "" if getattr(error, "hide_traceback", False) else "".join(stack.format())
    failed = pb.Failure(line(message), line(frames))
    if isinstance(error, Retryable):
        failed.retryable = True
        if error.retry_after and error.retry_after > 0:
            failed.retry_after_ms = round(min(error.retry_after * 1000, 2**32 - 1))
    return failed


def add_usage(total: pb.Usage, counts: Mapping[str, float | None]) -> pb.Usage:
    """Returns `total` plus `counts`. A count that nobody gave stays unknown."""
    summed: dict[str, Any] = {name: getattr(total, name) for name in counts}
    for name, count in counts.items():
        if count is None:
            continue
        is_cost = name == "cost_usd"
        if isinstance(count, bool) or not isinstance(count, int | float if is_cost else int):
            raise TypeError(
                f"usage: {name} must be a {'number' if is_cost else 'whole number'}, not {count!r}"
            )
        if not 0 <= count < math.inf:
            raise ValueError(f"usage: {name} is {count}, and may not be negative or endless")
        summed[name] = (summed[name] or 0) + count
        if summed[name] >= (2**31 if name == "requests" else 2**63):
            raise ValueError(f"usage: {name} adds up to {summed[name]}, more than the contract can carry")
    return pb.Usage(model=total.model, **summed)


class EncodedEvent:
    """An event as a message. `cut` says that its value was too big to go whole."""

    def __init__(self, event: Event) -> None:
        if not isinstance(event, Mapping):
            raise TypeError(f"not an event: {event!r:.80}. Make one with niceeval_sdk.events")
        self.cut = False
        try:
            self.message = self._encode(event)
            self.message.parent_call_id = _name(event, "parentCallId")
        except KeyError as missing:
            raise ValueError(f"this event lacks {missing}: {event!r:.200}") from None

    def _encode(self, event: Event) -> pb.StreamEvent:
        match event["type"]:
            case "message":
                role = _choice("a message's role", event.get("role", "assistant"), _ROLES)
                return pb.StreamEvent(message=pb.ChatMessage(role, self._text(event["text"])))
            case "action.called":
                tool = _choice("a call's tool", event.get("tool", "unknown"), _TOOLS)
                targets = [line(target) for target in event.get("targets", ())]
                input = self._json(event, "input")
                called = pb.ActionCalled(repair(event["callId"]), repair(event["name"]), tool, input, targets)
                return pb.StreamEvent(action_called=called)
            case "action.result":
                result = pb.ActionResult(*self._outcome(event), _code(event.get("code")))
                return pb.StreamEvent(action_result=result)
            case "subagent.called":
                began = pb.SubagentCalled(
                    repair(event["callId"]), _name(event, "name"), _name(event, "remoteUrl")
                )
                return pb.StreamEvent(subagent_called=began)
            case "subagent.completed":
                return pb.StreamEvent(subagent_completed=pb.SubagentCompleted(*self._outcome(event)))
            case "input.requested":
                return pb.StreamEvent(input_requested=self._request(event["request"]))
            case "thinking":
                return pb.StreamEvent(thinking=pb.Thinking(self._text(event["text"])))
            case "compaction":
                return pb.StreamEvent(compaction=pb.Compaction(_name(event, "reason")))
            case "error":
                return pb.StreamEvent(error=pb.AgentError(self._text(event["message"])))
        raise ValueError(f"{event['type']!r} is not a type of event. Make one with niceeval_sdk.events")

    def _outcome(self, event: Event) -> tuple[str, pb.CallStatus, str]:
        status = _choice("a result's status", event.get("status", "completed"), _CALL_STATUSES)
        return repair(event["callId"]), status, self._json(event, "output")

    def _request(self, request: Mapping[str, Any]) -> pb.InputRequested:
        if not request["id"]:
            raise ValueError("an input request needs an id, for the answer to name")
        return pb.InputRequested(
            id=repair(request["id"]),
            prompt=_name(request, "prompt"),
            display=_name(request, "display"),
            action=_name(request, "action"),
            input_json=self._json(request, "input"),
            options=[pb.InputOption(repair(o["id"]), _name(o, "label")) for o in request.get("options", ())],
        )

    def _text(self, text: str) -> str:
        text = repair(text)
        if _too_big(text):
            self.cut = True
            return line(text)
        return text

    def _json(self, fields: Mapping[str, Any], name: str) -> str:
        text = dumps(fields.get(name, ABSENT))
        return dumps(self._text(text)) if _too_big(text) else text


def _too_big(text: str) -> bool:
    return len(text) > _MAX_VALUE // 4 and len(text.encode()) > _MAX_VALUE


def _name(fields: Mapping[str, Any], name: str) -> str:
    return repair(fields.get(name) or "")


def _code(code: Any) -> int | None:
    if code is not None and not (isinstance(code, int) and -(2**31) <= code < 2**31):
        raise ValueError(f"a result's code must be a 32-bit integer, not {code!r}")
    return code


def _choice(what: str, value: str, choices: Mapping[str, T]) -> T:
    if value not in choices:
        raise ValueError(f"{what} is {value!r}, but must be one of: {', '.join(choices)}")
    return choices[value]
