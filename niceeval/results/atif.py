"""Stored attempts as trajectories in ATIF, the Agent Trajectory Interchange Format."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from niceeval.model import AttemptResult, Evidence, Spend, TurnRecord
from niceeval.model.events import AgentEvent, Command
from niceeval.model.history import HistoryMessage

# The oldest version that can embed a subagent's trajectory.
VERSION = "ATIF-v1.7"

Json = dict[str, Any]


def trajectories(run_id: str, attempt: AttemptResult, evidence: Evidence) -> dict[str, Json]:
    """A trajectory for each session of an attempt, by session. What is unknown is left out, never 0."""
    sessions: dict[str, list[TurnRecord]] = defaultdict(list)
    for turn in evidence.turns:
        sessions[turn.session].append(turn)
    found = {}
    for session, turns in sessions.items():
        events = [
            each for each in evidence.events if not isinstance(each, Command) and each.session == session
        ]
        name = f"{run_id}/{attempt.experiment}/{attempt.id}/a{attempt.attempt}/{session}"
        spend = attempt.spend if len(sessions) == 1 else Spend.total([_spend(turn) for turn in turns])
        found[session] = _trajectory(name, attempt, turns, events, spend)
    return found


class _Steps:
    """The steps of one agent, as its events add up to them."""

    def __init__(self, name: str, agent: Json) -> None:
        self.steps: list[Json] = []
        self.open: Json | None = None
        """The agent's step that can still take a thought, a message or a call."""
        self._name, self._agent = name, agent
        self._waiting: dict[str, list[Json]] = defaultdict(list)
        self._subagents: dict[str, _Steps] = {}
        self._all_subagents: list[_Steps] = []

    def new(self, source: str, message: str = "", **fields: Any) -> Json:
        step = _known({"step_id": len(self.steps) + 1, "source": source, "message": message, **fields})
        self.steps.append(step)
        self.open = None
        return step

    def add_history(self, message: HistoryMessage) -> None:
        step = self.new(message.role.replace("assistant", "agent"), message.text, is_copied_context=True)
        for number, call in enumerate(message.tool_calls, 1):
            call_id = call.call_id or f"history-{step['step_id']}-{number}"
            self._call(step, call_id, call.name, call.input)
            self._result(call_id, call.output, status=call.status)

    def add(self, event: AgentEvent) -> None:
        if event.parent_call_id:
            return self._owner_of(event.parent_call_id).add(event.model_copy(update={"parent_call_id": None}))
        time = event.time.isoformat()
        match event.type:
            case "message" if event.role == "user":
                self.new("user", event.text, timestamp=time)
            case "message":
                self._agents_step(time, unless=("message", "tool_calls"))["message"] = event.text
            case "thinking":
                step = self._agents_step(time, unless=("reasoning_content", "message", "tool_calls"))
                step["reasoning_content"] = event.text
            case "action.called":
                self._call(self._agents_step(time), event.call_id, event.name, event.input, event.tool)
            case "subagent.called":
                if not self._waiting[event.call_id]:
                    self._call(self._agents_step(time), event.call_id, event.name, None, "subagent")
                self._start_subagent(event.call_id, event.name)
            case "action.result":
                status = None if event.status_unknown else event.status
                self._result(event.call_id, event.output, status=status, code=event.code)
            case "subagent.completed" if self._waiting[event.call_id]:
                self._result(event.call_id, event.output, status=event.status)
            case "input.requested" | "compaction" | "error":
                details = event.model_dump(mode="json", exclude={"session", "turn", "time"})
                self.new("system", details.get("message", ""), timestamp=time, extra={"event": details})
        return None

    def as_json(self) -> Json:
        subagents = [each.as_json() for each in self._all_subagents if each.steps]
        return _known(
            {
                "schema_version": VERSION,
                "session_id": self._name,
                "trajectory_id": self._name,
                "agent": self._agent,
                "steps": self.steps,
                "subagent_trajectories": subagents or None,
            }
        )

    def _agents_step(self, time: str, unless: Iterable[str] = ()) -> Json:
        if self.open is None or any(map(self.open.get, unless)):
            self.open = self.new("agent", timestamp=time)
        return self.open

    def _call(self, step: Json, call_id: str, name: str, input: Any, tool: str = "unknown") -> None:
        arguments = input if isinstance(input, dict) else {} if input is None else {"input": input}
        call = {"tool_call_id": call_id, "function_name": name, "arguments": arguments}
        step.setdefault("tool_calls", []).append(
            call | ({} if tool == "unknown" else {"extra": {"tool": tool}})
        )
        self._waiting[call_id].append(step)

    def _result(self, call_id: str, output: Any, **extra: Any) -> None:
        text = output if output is None or isinstance(output, str) else json.dumps(output, ensure_ascii=False)
        result: Json = {"source_call_id": call_id, "content": text, "extra": _known(extra) or None}
        if (subagent := self._subagents.get(call_id)) and subagent.steps:
            result["subagent_trajectory_ref"] = [{"trajectory_id": subagent._name}]
        if self._waiting[call_id]:
            step, self.open = self._waiting[call_id].pop(), None
        else:
            # ATIF has no place for the result of a call that it was not told of.
            step, result["source_call_id"] = self.new("system"), None
        step.setdefault("observation", {"results": []})["results"].append(_known(result))

    def _start_subagent(self, call_id: str, name: str) -> _Steps:
        own = _Steps(f"{self._name}/{len(self._all_subagents) + 1}", self._agent | {"name": name})
        self._subagents[call_id] = own
        self._all_subagents.append(own)
        return own

    def _owner_of(self, call_id: str) -> _Steps:
        return self._find(call_id) or self._start_subagent(call_id, "subagent")

    def _find(self, call_id: str) -> _Steps | None:
        below = (each._find(call_id) for each in self._all_subagents)
        return self._subagents.get(call_id) or next(filter(None, below), None)


def _trajectory(
    name: str, attempt: AttemptResult, turns: list[TurnRecord], events: list[AgentEvent], spend: Spend
) -> Json:
    agent = {"name": attempt.agent or "unknown", "version": attempt.agent_version or "unknown"}
    steps = _Steps(name, _known(agent | {"model_name": attempt.model}))
    by_turn: dict[int, list[AgentEvent]] = defaultdict(list)
    latest = turns[0].turn
    for event in events:
        latest = event.turn or latest  # What came outside a turn goes with the one before.
        by_turn[latest].append(event)
    for turn in turns:
        for message in turn.history:
            steps.add_history(message)
        _add_turn(steps, turn, by_turn[turn.turn])
    totals = {f"total_{key}": value for key, value in _metrics(spend).items() if key != "extra"}
    result = {"experiment": attempt.experiment, "eval": attempt.id, "attempt": attempt.attempt}
    result |= {"outcome": attempt.outcome, "score": attempt.score, "metrics": attempt.metrics or None}
    return steps.as_json() | {
        "notes": "A turn's last agent step has the metrics of the whole turn.",
        "final_metrics": totals | {"total_steps": len(steps.steps)},
        "extra": _known(result),
    }


def _add_turn(steps: _Steps, turn: TurnRecord, events: list[AgentEvent]) -> None:
    answers = "\n".join(filter(None, (each.text or each.option_id for each in turn.responses)))
    files = [file.name for file in turn.files]
    asked = steps.new("user", turn.text or answers, extra={"files": files} if files else None)
    # The runner records the prompt as the turn's first event.
    if events and events[0].type == "message" and events[0].role == "user":
        asked["timestamp"], events = events[0].time.isoformat(), events[1:]
    for event in events:
        steps.add(event)
    own = [step for step in steps.steps[asked["step_id"] :] if step["source"] == "agent"]
    last = own[-1] if own else steps.new("agent")
    missing = (turn.coverage_note or "the turn is partial") if turn.coverage == "partial" else None
    missing = missing or ("a value was cut" if any(event.cut for event in events) else None)
    last["extra"] = _known({"turn_status": turn.status, "missing": missing, "data": turn.data})
    if metrics := _metrics(_spend(turn)):
        last["metrics"] = metrics


def _spend(turn: TurnRecord) -> Spend:
    return turn.spend(lambda entry: entry.cost_usd)


def _metrics(spend: Spend) -> Json:
    """The figures that are complete. ATIF's prompt tokens include the cached ones."""
    metrics: Json = {"cost_usd": spend.cost if spend.cost_complete else None}
    if (usage := spend.usage) and spend.usage_complete:
        read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        metrics |= {
            "prompt_tokens": (usage.input_tokens or 0) + read + written,
            "completion_tokens": usage.output_tokens,
            "cached_tokens": read,
            "extra": {"cache_creation_input_tokens": written} if written else None,
        }
    return _known(metrics)


def _known(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
