"""Reads trajectories in ATIF, the Agent Trajectory Interchange Format, as records of OpenAI messages."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, ValidationError

from niceeval.project.datasets.rows import DatasetError, Row

Json = dict[str, Any]
Content = str | list[Json] | None


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    extra: Json | None = None

    def noted(self, name: str) -> Any:
        return (self.extra or {}).get(name)


class _Call(_Part):
    tool_call_id: str
    function_name: str
    arguments: Any = None


class _Result(_Part):
    source_call_id: str | None = None
    content: Content = None
    subagent_trajectory_ref: list[Json] | None = None


class _Observation(_Part):
    results: list[_Result]


class _Metrics(_Part):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    cached_tokens: NonNegativeInt | None = None
    cost_usd: NonNegativeFloat | None = None


class _Step(_Part):
    source: Literal["system", "user", "agent"]
    message: Content = None
    model_name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None


class _Trajectory(_Part):
    trajectory_id: str | None = None
    agent: Json = Field(default_factory=dict)
    steps: list[_Step]
    final_metrics: Json | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list[_Trajectory] | None = None


def is_trajectory(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    steps = value.get("steps")
    numbered = isinstance(steps, list) and any(
        isinstance(s, dict) and {"step_id", "source"} <= s.keys() for s in steps
    )
    return numbered or str(value.get("schema_version")).startswith("ATIF-")


def read_trajectory(row: Row) -> Row:
    """A trajectory's own fields, with its steps as `messages`, and the copied ones as `context`."""
    try:
        trajectory = _Trajectory.model_validate(row.value)
        totals = _Metrics.model_validate(
            {key.removeprefix("total_"): value for key, value in (trajectory.final_metrics or {}).items()}
        )
    except ValidationError as invalid:
        first = invalid.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise DatasetError(
            row.line, f"in the trajectory that starts here, {place}: {first['msg']}."
        ) from None
    fields = {key: value for key, value in row.value.items() if key not in ("steps", "subagent_trajectories")}
    messages = _messages(trajectory)
    _spread_totals(messages, totals)
    copied = [each for step in trajectory.steps if step.is_copied_context for each in _of_step(step, None)]
    return Row(row.line, fields | ({"context": copied} if copied else {}) | {"messages": messages})


def _messages(trajectory: _Trajectory) -> list[Json]:
    subagents = {each.trajectory_id: each for each in trajectory.subagent_trajectories or ()}
    messages: list[Json] = []
    for step in (each for each in trajectory.steps if not each.is_copied_context):
        own = list(_of_step(step, trajectory.agent.get("model_name")))
        results = step.observation.results if step.observation else []
        for reference in (each for result in results for each in result.subagent_trajectory_ref or ()):
            if subagent := subagents.pop(str(reference.get("trajectory_id")), None):
                own[0].setdefault("side_calls", []).extend(_side_calls(subagent))
            else:
                own[0]["missing"] = "a subagent's steps are in another file"
        messages += own
    if messages:
        for subagent in subagents.values():
            messages[-1].setdefault("side_calls", []).extend(_side_calls(subagent))
        if trajectory.continued_trajectory_ref:
            messages[-1]["missing"] = f"the trajectory goes on in {trajectory.continued_trajectory_ref}"
    return messages


def _side_calls(subagent: _Trajectory) -> list[Json]:
    return [message for message in _messages(subagent) if message["role"] != "user"]


def _of_step(step: _Step, model: object) -> Iterator[Json]:
    message: Json = {"role": step.source.replace("agent", "assistant"), "content": step.message or ""}
    calls, status = step.tool_calls or [], step.noted("turn_status")
    if step.source == "agent":
        unfinished = status in ("cancelled", "lost", "errored", "running") and f"the turn was {status}"
        optional = {
            "model": step.model_name or model,
            "reasoning_content": step.reasoning_content,
            "usage": step.metrics and _usage(step.metrics),
            "missing": step.noted("missing") or unfinished,
            "error": status == "failed" and "the turn failed",
            "tool_calls": [
                {
                    "id": c.tool_call_id,
                    "type": "function",
                    "function": {"name": c.function_name, "arguments": c.arguments},
                }
                for c in calls
            ],
        }
        message |= {name: value for name, value in optional.items() if value}
    yield message
    results = step.observation.results if step.observation else []
    answered = {result.source_call_id for result in results}
    waiting = [call.tool_call_id for call in calls if call.tool_call_id not in answered]
    loose = [result for result in results if result.source_call_id is None]
    yield from (
        _tool_message(each.source_call_id, each) for each in results if each.source_call_id is not None
    )
    # A terminal agent sees one screen after several commands, and names no call.
    if len(loose) == 1 and waiting:
        loose *= len(waiting)
    yield from map(_tool_message, waiting, loose)
    yield from ({"role": "system", "content": each.content} for each in loose[len(waiting) :] if each.content)


def _tool_message(call_id: str, result: _Result) -> Json:
    message = {"role": "tool", "tool_call_id": call_id, "content": result.content}
    said = (result.noted("is_error"), result.noted("tool_result_is_error"))
    failed = {"completed": False, "failed": True, "rejected": True}.get(str(result.noted("status")))
    failed = next((each for each in (failed, *said) if isinstance(each, bool)), None)
    return message if failed is None else message | {"is_error": failed}


def _usage(metrics: _Metrics) -> Json:
    cache = {
        "cached_tokens": metrics.cached_tokens,
        "cache_write_tokens": metrics.noted("cache_creation_input_tokens"),
    }
    usage = {
        "prompt_tokens": metrics.prompt_tokens,
        "completion_tokens": metrics.completion_tokens,
        "prompt_tokens_details": {name: n for name, n in cache.items() if isinstance(n, int)} or None,
        "cost": metrics.cost_usd,
    }
    return {name: value for name, value in usage.items() if value is not None}


def _spread_totals(messages: list[Json], totals: _Metrics) -> None:
    """Marks steps without metrics as free, if the totals show that other steps' metrics cover them."""
    written = [each for each in _with_side_calls(messages) if each["role"] == "assistant"]
    whole = _usage(totals)
    if not written or not {"prompt_tokens", "completion_tokens"} <= whole.keys():
        return
    if not any("usage" in each for each in written) and sum(each["role"] == "user" for each in messages) <= 1:
        written[-1]["usage"] = whole
    counted = [each["usage"] for each in written if "usage" in each]
    if all(
        sum(u.get(name, 0) for u in counted) == whole[name] for name in ("prompt_tokens", "completion_tokens")
    ):
        for message in (each for each in written if "usage" not in each):
            message["usage_counted_elsewhere"] = True


def _with_side_calls(messages: list[Json]) -> Iterator[Json]:
    for message in messages:
        yield from _with_side_calls(message.get("side_calls", []))
        yield message
