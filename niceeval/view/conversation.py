"""Arranges an attempt's events for reading: by turn, with results joined and subagents nested."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

from niceeval.model import AgentEvent, Evidence, Exchange, SubagentCall, ToolCall, TurnRecord
from niceeval.model.events import ActionCalled, ActionResult, Command, SubagentCalled, SubagentCompleted
from niceeval.model.simulations import Simulation
from niceeval.model.text import show
from niceeval.model.turns import OpenCalls, turn_was_timed
from niceeval.view import documents
from niceeval.view.documents import Answer, Item, RequestAsText, Requested

MAX_DEPTH = 12
"""What is nested deeper than this starts again at the left."""
_LINE_LENGTH = 72

Call = ToolCall | SubagentCall


def as_text(value: Any) -> str | None:
    """Formats a value for the page, where large integers would be rounded. Text and None stay as they are."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict) and any(map(_has_lines, value.values())):
        # A file or a script is unreadable as one JSON string.
        return "\n".join(
            f"{key}:\n{indent(item, '  ')}" if _has_lines(item) else f"{key}: {as_json(item)}"
            for key, item in value.items()
        )
    return as_json(value)


def as_json(value: Any) -> str:
    """Formats a value as JSON: on one line if it is short, and indented otherwise."""
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= _LINE_LENGTH else json.dumps(value, indent=2, ensure_ascii=False)


def _has_lines(value: Any) -> bool:
    return isinstance(value, str) and "\n" in value


def conversation(evidence: Evidence) -> list[documents.Block]:
    """Returns the turns and the eval's own commands, in the order that they began."""
    records = {record.turn: record for record in evidence.turns}
    sessions: dict[str, _Session] = defaultdict(_Session)
    turns: dict[int, _Turn] = {}
    order: list[_Turn | Command] = []

    def turn_of(number: int, session: str) -> _Turn:
        if number not in turns:
            record = records.get(number) or TurnRecord(turn=number, session=session, text="")
            turns[number] = _Turn(record, sessions[session], recorded=number in records)
            order.append(turns[number])
        return turns[number]

    for event in evidence.events:
        if event.type == "command":
            order.append(event)
        else:
            turn_of(event.turn, event.session or "").add(event)
    for record in evidence.turns:
        turn_of(record.turn, record.session)
    blocks = [block.document() if isinstance(block, _Turn) else block for block in order]
    return list(_with_context(blocks, evidence))


def _with_context(blocks: list[documents.Turn | Command], evidence: Evidence) -> Iterator[documents.Block]:
    """Puts each history before its session, and each simulated user and ending around their turns."""
    seeded = {record.turn: record for record in evidence.turns if record.history}
    simulated = {number: each for each in evidence.simulations for number in each.turns}
    for block in blocks:
        if isinstance(block, Command):
            yield block
            continue
        number, simulation = block["turn"], simulated.get(block["turn"])
        if number in seeded:
            yield {"type": "history", "session": block["session"], "items": list(_seeded(seeded[number]))}
        if simulation and number == simulation.turns[0]:
            yield _user(simulation)
        yield {**block, "simulated": True} if simulation else block
        if simulation and number == simulation.turns[-1]:
            yield _ending(simulation)
    for simulation in evidence.simulations:
        if not simulation.turns:
            yield from (_user(simulation), _ending(simulation))


def _seeded(record: TurnRecord) -> Iterator[documents.SeededMessage | documents.Call]:
    for message in record.history:
        if message.text:
            yield {"type": "seeded", "role": message.role, "text": message.text}
        for call in message.tool_calls:
            yield {
                "type": "tool",
                "name": call.name,
                "status": call.status,
                "depth": 0,
                "items": [],
                "gist": show(call.input, 200) if call.input else "",
                "input": as_text(call.input),
                "output": as_text(call.output),
                "beganIn": 0,
                "endedIn": 0,
                "cut": False,
            }


def _user(simulation: Simulation) -> documents.SimulatedUser:
    return {
        "type": "user",
        "session": simulation.session,
        "player": simulation.model or f"function {simulation.function}",
        "goal": simulation.goal,
        "persona": simulation.persona,
    }


def _ending(simulation: Simulation) -> documents.SimulationEnd:
    return {"type": "ending", "session": simulation.session, "text": simulation.explain_ending()}


@dataclass
class _Session:
    open_calls: OpenCalls = field(default_factory=OpenCalls)
    by_id: dict[str, Call] = field(default_factory=dict)
    began: dict[Call, AgentEvent] = field(default_factory=dict)
    ended: dict[Call, AgentEvent] = field(default_factory=dict)
    requests: list[Requested] = field(default_factory=list)
    """The requests that the next turn may answer."""


class _Turn:
    def __init__(self, record: TurnRecord, session: _Session, *, recorded: bool) -> None:
        self._record = record
        self._recorded = recorded
        self._session = session
        self._exchange = Exchange(record, session.open_calls)
        self._items: list[Item] = []
        self._calls: dict[Call, documents.Call] = {}
        self._answers = self._answer_requests()

    def add(self, event: AgentEvent) -> None:
        if isinstance(event, ActionCalled | SubagentCalled):
            self._exchange.add(event)
            call = self._open_calls(event)[-1]
            self._session.began[call] = event
            self._item_of(call, event)
            # A subagent may share its id with the tool call that started it, and then holds the children.
            self._session.by_id[event.call_id] = call
        elif isinstance(event, ActionResult | SubagentCompleted):
            waiting = self._open_calls(event)
            self._exchange.add(event)
            call = waiting[0] if waiting else self._call_of_orphan_result(event)
            self._session.ended[call] = event
            self._item_of(call, event)
        elif event.type == "input.requested":
            request = RequestAsText(**dict(event.request) | {"input": as_text(event.request.input)})
            item = Requested(**dict(event) | {"request": request})
            self._session.requests.append(item)
            self._siblings(event)[0].append(item)
        elif not self._repeats_answers(event):
            self._siblings(event)[0].append(event)

    def document(self) -> documents.Turn:
        for call, item in self._calls.items():
            self._fill_in(item, call)
        record = self._record
        return {
            "type": "turn",
            "turn": record.turn,
            "session": record.session,
            "status": record.status if self._recorded else None,
            "coverage": record.coverage,
            "coverageNote": record.coverage_note,
            "durationMs": record.duration_ms if self._recorded and turn_was_timed(record) else None,
            "files": [file.name for file in record.files],
            "answers": self._answers,
            "data": as_json(record.data) if record.has_data else None,
            "items": self._items,
        }

    def _repeats_answers(self, event: AgentEvent) -> bool:
        """Whether the event is the prompt of a turn that answers requests, which only repeats them."""
        prompt = event.type == "message" and event.role == "user" and event.text == self._record.text
        return prompt and bool(self._answers) and not self._items

    def _answer_requests(self) -> list[Answer]:
        asked = {item.request.id: item for item in self._session.requests}
        self._session.requests = []
        answers = []
        for response in self._record.responses:
            answer = Answer(**dict(response), about=response.request_id, label=None)
            if item := asked.get(response.request_id):
                request, item.answer = item.request, answer
                answer.about = request.action or request.prompt or answer.about
                answer.label = next(
                    (each.label for each in request.options if each.id == answer.option_id), None
                )
            answers.append(answer)
        return answers

    def _open_calls(
        self, event: ActionCalled | ActionResult | SubagentCalled | SubagentCompleted
    ) -> list[Call]:
        calls = self._session.open_calls
        stacks = calls.tools if isinstance(event, ActionCalled | ActionResult) else calls.subagents
        return [*stacks.get(event.call_id, [])[-1:]]

    def _call_of_orphan_result(self, event: ActionResult | SubagentCompleted) -> Call:
        """Returns the placeholder call that the exchange has just made for a result without a call."""
        if event.type == "action.result":
            return next(reversed(self._exchange.tool_calls))
        return next(reversed(self._exchange.subagents))

    def _item_of(self, call: Call, event: AgentEvent | None) -> documents.Call:
        """Returns the call's item in this turn, adding it if new, even if it began in an earlier turn."""
        siblings, depth = self._siblings(event) if event else (self._items, 0)
        if call not in self._calls:
            self._calls[call] = {
                "type": "subagent" if isinstance(call, SubagentCall) else "tool",
                "name": call.name,
                "status": call.status,
                "depth": depth,
                "items": [],
                "output": None,
                "beganIn": None,
                "endedIn": None,
                "cut": False,
            }
            siblings.append(self._calls[call])
        return self._calls[call]

    def _siblings(self, event: AgentEvent) -> tuple[list[Item], int]:
        parent = self._session.by_id.get(event.parent_call_id) if event.parent_call_id else None
        if parent is None:
            return self._items, 0
        item = self._item_of(parent, None)
        return (item["items"], item["depth"] + 1) if item["depth"] < MAX_DEPTH else (self._items, 0)

    def _fill_in(self, item: documents.Call, call: Call) -> None:
        """Completes a call's item once all events are in, since its result may come in a later turn."""
        began, ended = self._session.began.get(call), self._session.ended.get(call)
        item["status"], item["output"] = call.status, as_text(call.output)
        item["beganIn"] = began.turn if began else None
        item["endedIn"] = ended.turn if ended else None
        item["cut"] = any(event.cut for event in (began, ended) if event)
        if isinstance(call, SubagentCall):
            item["remoteUrl"] = call.remote_url
        else:
            item["gist"] = " ".join(call.targets) or (show(call.input, 200) if call.input else "")
            item["tool"], item["input"], item["code"] = call.tool, as_text(call.input), call.code
