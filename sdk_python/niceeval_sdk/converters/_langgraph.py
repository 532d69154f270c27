"""LangGraph, and the LangChain agents built on it."""

import base64
import importlib
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import events
from .._context import AgentContext
from .._turn import Attachment, InputResponse, Turn, TurnInput
from .._values import ABSENT
from ..events import CallStatus
from ._base import Converter
from ._errors import REFUSED, cut_short
from ._interrupts import Interrupt, Question
from ._langchain import Content, earlier_messages, stop_reason
from ._usage import langchain_usage
from ._values import arguments, get, listed, plain, result

_BREAKPOINT = "breakpoint"


@dataclass
class _Call:
    id: str
    """As the model gave it. `pending` has the call under its distinct id."""
    name: str
    input: Any
    graph: tuple[str, ...]
    round: int
    denied: bool = False
    asked_inside: bool = False


@dataclass
class _Thread:
    seen: set[str] = field(default_factory=set)
    seeded: set[str] = field(default_factory=set)
    without_id: list[str] = field(default_factory=list)
    calls: set[str] = field(default_factory=set)
    started: set[str | None] = field(default_factory=set)
    pending: dict[str, _Call] = field(default_factory=dict)
    interrupts: dict[str, Interrupt] = field(default_factory=dict)


class LangGraph(Converter):
    """Converts what a graph streams with `stream_mode="updates"`, with or without `subgraphs=True`.

    Args:
        ctx: The turn's context. Make one converter for each turn.
        messages_key: The key of the graph's state that holds the messages.
        answer: Turns a person's response into what the graph's `interrupt()` returns. By default that is True
            for `approve`, False for `deny`, and otherwise the option's id or the text.
    """

    def __init__(
        self,
        ctx: AgentContext | None = None,
        *,
        messages_key: str = "messages",
        answer: Callable[[InputResponse], Any] | None = None,
    ) -> None:
        super().__init__(ctx)
        self._thread: _Thread = self._session.state.setdefault(__name__, _Thread())
        self._key = messages_key
        self._answer = answer
        self._asked: dict[str, Interrupt] = {}
        self._at_breakpoint = False
        self._metered = False
        self._cut_short = ""
        self._called = {call.name for call in self._thread.pending.values()}
        self._ran: set[str] = set()

    @property
    def thread_id(self) -> str:
        """The LangGraph thread of this conversation. It is made on first use."""
        self._session.capture(str(uuid.uuid4()))
        return str(self._session.id)

    def input(self, input: TurnInput, state: Mapping[str, Any] | None = None) -> Any:
        """Returns the graph's input: `state` with the new message, or a `Command` with the answers.

        `input.history` goes before the new message. The input is None if the turn has answers but they
        complete no interrupt, as at a breakpoint.
        """
        if not input.responses:
            self._thread.pending.clear()
            self._thread.interrupts.clear()
            parts = [{"type": "text", "text": input.text}, *map(_file, input.files)]
            earlier = list(earlier_messages(input.history))
            # A subgraph returns its whole state, where these must not pass for the agent's work.
            self._thread.seeded.update(message["id"] for message in earlier)
            return {
                **(state or {}),
                self._key: [*earlier, {"role": "user", "content": parts if input.files else input.text}],
            }
        responses = {response.request_id: response for response in input.responses}
        values = {}
        for interrupt in list(self._thread.interrupts.values()):
            for question in interrupt.questions:
                question.response = responses.get(question.id, question.response)
                if question.id in responses and interrupt.denies(responses[question.id]):
                    self._deny(question)
            if (value := interrupt.resume_value(self._answer)) is not ABSENT:
                values[interrupt.id] = value
                del self._thread.interrupts[interrupt.id]
        return importlib.import_module("langgraph.types").Command(resume=values) if values else None

    async def run(
        self,
        graph: Any,
        input: TurnInput,
        *,
        state: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Turn:
        """Runs a graph for one turn, on this conversation's thread. Its recursion limit fails the turn.

        It also watches the model and tool calls that nodes keep out of the messages.

        Args:
            graph: A compiled graph.
            input: The turn's input.
            state: More initial state, to go with a new message.
            config: Merged into the run's config.
            **options: Passed to `astream`.
        """
        ours = {"configurable": {"thread_id": self.thread_id}, "callbacks": [self._watcher()]}
        merged = importlib.import_module("langchain_core.runnables.config").merge_configs(ours, config)
        stream = graph.astream(
            self.input(input, state), merged, stream_mode="updates", subgraphs=True, **options
        )
        try:
            return await self.read(stream)
        except RecursionError as error:
            if type(error).__name__ != "GraphRecursionError":
                raise
            self._fail(f"GraphRecursionError: {error}")
            return self.end()

    def end(self) -> Turn:
        """Finishes the turn and returns it. It is `waiting` if the graph is at an interrupt or breakpoint."""
        if self._cut_short:
            self._fail(self._cut_short)
        for interrupt in self._asked.values():
            for question in interrupt.questions:
                if not question.response:
                    self._emit(question.event())
        if self._at_breakpoint and not self._asked:
            self._emit(
                events.input_requested(_BREAKPOINT, "Go on from the breakpoint?", options=["continue"])
            )
        if not (self._asked or self._at_breakpoint):
            # A graph may answer a denial by ending, with no message for the call.
            for id in [id for id, call in self._thread.pending.items() if call.denied]:
                self._result(id, ABSENT, "rejected")
        elif self._status == "completed":
            self._status = "waiting"
        if self._metered:
            self._count_nothing()
        for name in sorted(self._ran - self._called):
            self._lose(f"the tool {name} ran, but no message calls it")
        if not (self._thread.seen or self._thread.without_id):
            self._lose(f"no node wrote to {self._key!r}; pass messages_key if the state has another name")
        return super().end()

    def _watcher(self) -> Any:
        def on_llm_end(response: Any, **_: Any) -> None:
            with self._reading():
                self._meter(get(response.generations[0][0], "message"))

        def on_tool_start(tool: Any, *_: Any, tool_call_id: str | None = None, **__: Any) -> None:
            self._acted()
            self._ran.add(str(get(tool, "name")))
            self._thread.started.add(tool_call_id)

        self._metered = True
        watcher = importlib.import_module("langchain_core.callbacks").BaseCallbackHandler()
        watcher.run_inline = True
        watcher.on_llm_end = on_llm_end
        watcher.on_tool_start = on_tool_start
        return watcher

    def _reduce(self, item: Any) -> None:
        graph, updates = item if isinstance(item, tuple | list) else ((), item)
        for node, update in updates.items():
            if node == "__interrupt__":
                self._interrupts(update)
            elif node != "__metadata__":
                for part in update if isinstance(update, list | tuple) else [update]:
                    self._update(tuple(graph), part or {}, bool(get(updates, "__metadata__", "cached")))

    def _update(self, graph: tuple[str, ...], update: Mapping[str, Any], replayed: bool) -> None:
        if update.get("structured_response") is not None and not self._parent(graph):
            self._data = plain(update["structured_response"])
        written = update.get(self._key) or []
        written = get(written, "value") or written  # an Overwrite
        messages = written if isinstance(written, list) else [written]
        if any(get(message, "type") == "remove" for message in messages) and not replayed:
            self._emit(events.compaction("messages were removed from the state"))
        for message in messages:
            with self._reading():
                self._message(graph, message, replayed)

    def _message(self, graph: tuple[str, ...], message: Any, replayed: bool) -> None:
        if isinstance(message, tuple):
            message = dict(zip(("role", "content"), message, strict=True))
        match "user" if isinstance(message, str) else get(message, "role") or get(message, "type"):
            case "ai" | "assistant" | "AIMessageChunk":
                if self._is_new(message, replayed):
                    self._assistant(graph, message)
            case "tool":
                if self._is_new(message, replayed):
                    self._tool_message(graph, message)
            case "human" | "user" | "system" | "developer" | "remove":
                pass
            case unknown:
                self._lose(f"unknown message {unknown}")

    def _is_new(self, message: Any, replayed: bool) -> bool:
        """Whether a message is new. Replayed nodes and subgraphs that return their state repeat them."""
        thread, id = self._thread, get(message, "id")
        if id in thread.seen or id in thread.seeded:
            return False
        # One that has no id yet gets it later, in the state.
        mark = repr([get(message, "content"), get(message, "tool_call_id"), bool(get(message, "tool_calls"))])
        known = mark in thread.without_id
        if id:
            thread.seen.add(id)
            if known:
                thread.without_id.remove(mark)
            return not known
        if not (replayed and known):
            thread.without_id.append(mark)
        return not (replayed and known)

    def _assistant(self, graph: tuple[str, ...], message: Any) -> None:
        parent = self._parent(graph)
        if not self._metered and (get(message, "usage_metadata") or get(message, "response_metadata")):
            self._meter(message)
        content = Content(message)
        for kind in content.unknown:
            self._lose(f"unknown content {kind}")
        if content.thought:
            self._emit(events.thinking(content.thought, parent_call_id=parent))
        for event in content.server_calls:
            self._emit(event | ({"parentCallId": parent} if parent else {}))
        if content.text:
            self._emit(events.message(content.text, parent_call_id=parent))
        if content.refused:
            self._emit(events.error(REFUSED, parent_call_id=parent))
        if not parent:
            # A graph may ask the model again, so its last reply decides.
            self._cut_short = cut_short(stop_reason(message))
        self._calls.round += 1
        for call in (*listed(get(message, "tool_calls")), *listed(get(message, "invalid_tool_calls"))):
            given, name, input = get(call, "id") or "", get(call, "name"), arguments(get(call, "args"))
            id = self._calls.unused_id(given)
            self._emit(events.action_called(id, name, input, parent_call_id=parent))
            self._thread.pending[id] = _Call(given, name, input, graph, self._calls.round)
            self._thread.calls.add(given)
            self._called.add(name)

    def _tool_message(self, graph: tuple[str, ...], message: Any) -> None:
        given, name = get(message, "tool_call_id") or "", get(message, "name")
        fits = {
            id: (call.graph == graph, call.name == name, call.round)
            for id, call in self._thread.pending.items()
            if call.id == given
        }
        if fits or given not in self._thread.calls:
            status: CallStatus = "failed" if get(message, "status") == "error" else "completed"
            id = max(fits, key=fits.__getitem__, default=given)
            self._result(id, result(get(message, "content")), status)

    def _result(self, id: str, output: Any, status: CallStatus) -> None:
        call = self._thread.pending.pop(id, None)
        parent, given = (self._parent(call.graph), call.id) if call else ("", id)
        # A tool that began only after the denial was run in spite of it.
        if call and call.denied and (call.asked_inside or given not in self._thread.started):
            status = "rejected"
        self._thread.started.discard(given)
        self._emit(events.action_result(id, output, status=status, parent_call_id=parent))
        self._thread.calls.add(given)

    def _parent(self, graph: tuple[str, ...]) -> str:
        """Finds the call that a subgraph works for: one that is still open in a graph above it."""
        pending = self._thread.pending.items()
        above = {
            id: len(c.graph)
            for id, c in pending
            if len(c.graph) < len(graph) and graph[: len(c.graph)] == c.graph
        }
        return max(above, key=above.__getitem__, default="")

    def _meter(self, message: Any) -> None:
        self._count(
            get(message, "response_metadata", "model_name"), {**langchain_usage(message), "requests": 1}
        )

    def _interrupts(self, raised: Any) -> None:
        self._at_breakpoint |= not listed(raised)
        for each in raised:
            interrupt = Interrupt(get(each, "id") or "", get(each, "value"))
            if not (isinstance(interrupt.id, str) and interrupt.id):
                raise ValueError("an interrupt has no id")
            self._asked[interrupt.id] = self._thread.interrupts.setdefault(interrupt.id, interrupt)
            for question in self._asked[interrupt.id].questions:
                # A bare question, while one call waits, is about that call.
                if not question.action and len(calls := self._candidates(question)) == 1:
                    question.action = calls[0].name
                    question.input = calls[0].input if question.input is ABSENT else question.input

    def _candidates(self, question: Question) -> list[_Call]:
        pending = self._thread.pending.values()
        calls = [c for c in pending if c.id == question.call_id] or [c for c in pending if not c.denied]
        named = [call for call in calls if call.name == question.action]
        return [call for call in named if call.input == question.input][:1] or named or calls

    def _deny(self, question: Question) -> None:
        calls = self._candidates(question)
        if len(calls) == 1:
            calls[0].denied, calls[0].asked_inside = True, calls[0].id in self._thread.started
        elif calls:
            self._lose(
                "a denial fits several calls; give interrupt() the tool_call_id, or the action and args"
            )


def _file(file: Attachment) -> dict[str, Any]:
    block = {"base64": base64.b64encode(file.data).decode(), "mime_type": file.mime_type}
    if file.mime_type.startswith("image/"):
        return {"type": "image", **block}
    return {"type": "file", **block, "extras": {"filename": file.name}}
