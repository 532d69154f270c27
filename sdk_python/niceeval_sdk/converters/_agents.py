"""The OpenAI Agents SDK."""

import base64
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .. import events
from .._context import AgentContext
from .._turn import Attachment, Turn, TurnInput
from ..events import CallStatus
from ._base import UNMETERED
from ._items import ItemConverter, call_id
from ._responses import Responses
from ._usage import is_whole, request_usage
from ._values import arguments, get, plain

# The SDK marks neither a tool's failure nor a denial, except by the text that it gives the model.
_FAILED = re.compile(r"An error occurred while (running the tool|parsing tool)|Tool '.*' timed out after ")
_REJECTED = re.compile(r"Tool execution was not approved\.|Multiple handoffs detected, ignoring this one\.")
_RESPONSE_ENDS = ("response.completed", "response.failed", "response.incomplete")
_AGENT_FAULTS = ("MaxTurnsExceeded", "ModelBehaviorError", "ModelRefusalError", "TripwireTriggered")


@dataclass
class _Run:
    """A run, which an approval spreads over several turns."""

    paused: Any = None
    seen: Counter[str] = field(default_factory=Counter)
    denied: set[str] = field(default_factory=set)
    handoffs: dict[str, str] = field(default_factory=dict)
    agent_tools: set[str] = field(default_factory=set)
    counted: Counter[str] = field(default_factory=Counter)


@dataclass
class _Conversation:
    history: list[Any] = field(default_factory=list)
    last_agent: Any = None
    run: _Run = field(default_factory=_Run)


class OpenAIAgents(ItemConverter):
    """Converts a run of the OpenAI Agents SDK: its stream events, its run items, or their raw items.

    Make one for each turn. The history and any paused run are kept in the session of `ctx`.
    """

    def __init__(self, ctx: AgentContext | None = None) -> None:
        super().__init__(ctx)
        self._memory: _Conversation = self._session.state.setdefault(__name__, _Conversation())
        self._run = _Run()
        self._resumed: Counter[str] = Counter()

    @property
    def last_agent(self) -> Any:
        """The agent that had the conversation when its last run ended, or None."""
        return self._memory.last_agent

    def input(self, input: TurnInput) -> Any:
        """Returns the input for `Runner`: the paused run with the answers, or the history and new message.

        The history begins with `input.history`, if the eval gave one.
        """
        if state := self.resume(input):
            return state
        if input.history:
            self._memory.history = Responses.history(input)
        parts = [{"type": "input_text", "text": input.text}, *map(_file, input.files)]
        return [*self._memory.history, {"role": "user", "content": parts if input.files else input.text}]

    def resume(self, input: TurnInput) -> Any:
        """Returns the paused RunState with the answers of `input`, or None if there is nothing to resume.

        Any answer but the option `approve` is a denial. Free text goes to the model as the reason.
        """
        run = self._memory.run
        if not (input.responses and run.paused):
            return None
        self._run, self._resumed = run, run.seen.copy()
        state = run.paused.to_state()
        waiting = _by_request_id(run.paused.interruptions)
        for response in input.responses:
            if response.option_id == "approve":
                state.approve(waiting[response.request_id])
            else:
                run.denied.add(call_id(waiting[response.request_id].raw_item))
                state.reject(waiting[response.request_id], rejection_message=response.text)
        return state

    async def read(self, stream: Any) -> Turn:
        """Reads the `stream` that `Runner.run_streamed` returns, and returns the turn.

        A tripped guardrail, a refusal, invalid model behaviour or too many turns fail the turn. Other
        exceptions are raised, through `retrying`.
        """
        self._memory.run = self._run
        try:
            with self.retrying():
                async for event in stream.stream_events():
                    self.feed(event)
        except BaseException as error:
            stream.cancel()
            self._count_rest(stream)
            if not type(error).__name__.endswith(_AGENT_FAULTS):
                raise
            self._fail(f"{type(error).__name__}: {error}")
            return self.end()
        return self._finish(stream)

    def convert(self, result: Any) -> Turn:
        """Reads the `result` that `Runner.run` or `run_sync` returns, and returns the turn."""
        self._memory.run = self._run
        for item in result.new_items:
            self.feed(item)
        return self._finish(result)

    def _finish(self, result: Any) -> Turn:
        self._count_rest(result)
        if not all(is_whole(_counts(response.usage)) for response in result.raw_responses):
            self._count(UNMETERED, {})
        self._count_nothing()
        self._run.paused = result if result.interruptions else None
        for id, item in _by_request_id(result.interruptions).items():
            raw = item.raw_item
            given = get(raw, "arguments") or get(raw, "action") or get(raw, "operation") or get(raw, "input")
            self._ask(id, item.name or "", arguments(given))
        if not result.interruptions:
            self._memory.history, self._memory.last_agent = result.to_input_list(), result.last_agent
            if not isinstance(result.final_output, str | None):
                self._data = plain(result.final_output)
        return self.end()

    def _reduce(self, item: Any) -> None:
        match get(item, "type"):
            case "raw_response_event":
                if get(item, "data", "type") in _RESPONSE_ENDS:
                    response = get(item, "data", "response")
                    self._tally(get(response, "model"), {**_counts(get(response, "usage")), "requests": 1})
            case "run_item_stream_event":
                self._run_item(get(item, "item"))
            case "agent_updated_stream_event":
                pass
            case _ if get(item, "raw_item") is not None:
                self._run_item(item)
            case _:
                self._raw(item, handoff=str(get(item, "name")).startswith("transfer_to_"))

    def _run_item(self, item: Any) -> None:
        kind, raw = get(item, "type"), get(item, "raw_item")
        if kind in ("tool_approval_item", "mcp_approval_request_item", "mcp_approval_response_item"):
            return  # those that wait are in the result's interruptions
        # A resumed run's result holds its earlier items again. Ids may repeat, so they do not show which.
        fields = [get(raw, name) for name in ("call_id", "name", "arguments", "output")]
        key = repr([kind, plain(fields if fields[0] else raw)])
        if self._resumed[key]:
            self._resumed[key] -= 1
            return
        self._run.seen[key] += 1
        subagent = get(item, "tool_origin", "type") == "agent_as_tool" and get(
            item, "tool_origin", "agent_name"
        )
        self._raw(raw, handoff=kind == "handoff_call_item", subagent=subagent)

    def _raw(self, raw: Any, *, handoff: bool, subagent: Any = None) -> None:
        if get(raw, "type") != "function_call" or not (handoff or subagent):
            self._item(raw)
            if (get(raw, "type"), get(raw, "status")) == ("message", "incomplete"):
                self._fail("the model's reply is incomplete")
            return
        id, name = get(raw, "call_id"), get(raw, "name")
        self._emit(events.action_called(id, name, arguments(get(raw, "arguments")), tool="agent_task"))
        if handoff:
            self._run.handoffs[id] = name.removeprefix("transfer_to_")
        else:
            self._run.agent_tools.add(id)
            self._emit(events.subagent_called(id, subagent))

    def _result(self, id: str, output: Any, status: CallStatus, code: int | None = None) -> None:
        text = output if isinstance(output, str) else ""
        if id in self._run.denied or _REJECTED.fullmatch(text):
            self._run.denied.discard(id)
            status = "rejected"
        elif _FAILED.match(text):
            status = "failed"
        target = self._run.handoffs.pop(id, None)
        if target is not None and status == "completed":
            # The new agent takes the conversation over, so what it does next is not nested.
            self._emit(events.subagent_called(id, get(output, "assistant") or target))
            self._emit(events.subagent_completed(id))
        elif id in self._run.agent_tools:
            self._run.agent_tools.remove(id)
            self._emit(events.subagent_completed(id, output, status=status))
            if status != "rejected":
                self._lose("an agent ran as a tool, and its own calls are not in the run")
        super()._result(id, output, status, code)

    def _flush(self) -> None:
        if self._run.agent_tools:
            self._lose("an agent ran as a tool, and its own calls are not in the run")

    def _tally(self, model: Any, usage: dict[str, Any]) -> None:
        self._count(model, usage)
        self._run.counted.update(usage)

    def _count_rest(self, result: Any) -> None:
        """Counts the usage not yet reported. The run's total includes nested agents and earlier turns."""
        with self._reading():
            usage = get(result, "context_wrapper", "usage")
            total = {**_counts(usage), "requests": usage.requests}
            rest = {name: max(count - self._run.counted[name], 0) for name, count in total.items()}
            if any(rest.values()):
                self._tally(None, rest)


def _counts(usage: Any) -> dict[str, Any]:
    return request_usage(usage, zero_filled=True)


def _by_request_id(interruptions: Any) -> dict[str, Any]:
    """A request has its call's id, with its position added if that is empty or taken."""
    found: dict[str, Any] = {}
    for position, item in enumerate(interruptions, 1):
        id = call_id(item.raw_item)
        found[id if id and id not in found else f"{id or 'call'}#{position}"] = item
    return found


def _file(file: Attachment) -> dict[str, str]:
    url = f"data:{file.mime_type};base64,{base64.b64encode(file.data).decode()}"
    if file.mime_type.startswith("image/"):
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_file", "filename": file.name, "file_data": url}
