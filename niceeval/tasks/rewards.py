"""Reads a verifier's rewards, and turns them into assertions."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import NoReturn

from niceeval.context import Recorder
from niceeval.context.handles import Finding, record
from niceeval.expect.matcher import reaches
from niceeval.model import AttemptError
from niceeval.model.base import hint
from niceeval.model.text import repair, show

MAIN_REWARD = "reward"
MAX_REWARD_BYTES = 2**20

Rewards = dict[str, float]
MinReward = float | Mapping[str, float]


def read_rewards(as_json: str | None, as_text: str | None) -> Rewards:
    """The rewards in `reward.json`, or else in `reward.txt`. Raises ValueError, with the cause."""
    name, text = ("reward.txt", as_text) if as_json is None else ("reward.json", as_json)
    if text is None:
        raise ValueError("it wrote neither /logs/verifier/reward.txt nor reward.json")
    if len(text.encode(errors="replace")) > MAX_REWARD_BYTES:
        raise ValueError(f"{name} is over the limit of {MAX_REWARD_BYTES >> 20} MiB")
    if not (text := text.removeprefix("\ufeff").strip()):
        raise ValueError(f"{name} is empty")
    try:
        found = {MAIN_REWARD: float(text)} if as_json is None else json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        kind = "a number, such as 0.5" if as_json is None else "JSON"
        raise ValueError(f"{name} holds {show(text, 80)}, which is not {kind}") from None
    if not isinstance(found, dict) or not found:
        raise ValueError(f'{name} holds {show(text, 80)}, not an object such as {{"reward": 1}}')
    for key, value in found.items():
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise ValueError(f"{show(key, 80)} in {name} is {show(value, 80)}, not a finite number")
    return {repair(key): float(value) for key, value in found.items()}


def mean(steps: Sequence[Rewards]) -> Rewards:
    """Each reward's mean over the steps. As in Harbor, a step that lacks one counts as 0."""
    names = dict.fromkeys(name for rewards in steps for name in rewards)
    return {name: sum(rewards.get(name, 0) for rewards in steps) / len(steps) for name in names}


def shortfall(rewards: Rewards, least: MinReward) -> str | None:
    """Why a step's rewards do not reach its `min_reward`, or None if they do."""
    for name, floor in (least if isinstance(least, Mapping) else {MAIN_REWARD: least}).items():
        if name not in rewards:
            return f"there is no reward {show(name)}"
        if rewards[name] < floor:
            return f"{name} is {rewards[name]:g}, below {floor:g}"
    return None


def stop_without_reward(recorder: Recorder, cause: str) -> NoReturn:
    """Errors the attempt, since a reward that is missing is not a reward of 0."""
    record(recorder, MAIN_REWARD, Finding(None, cause))
    recorder.stop(AttemptError("evidence", cause))


def record_rewards(recorder: Recorder, rewards: Rewards, least: MinReward) -> None:
    """Records each reward as a metric and a score. Those that decide are gates, worth a point each."""
    recorder.metrics |= rewards
    if not isinstance(least, Mapping):
        least = dict.fromkeys([MAIN_REWARD] if MAIN_REWARD in rewards else rewards, least)
    for name in least.keys() - rewards.keys():
        cause = f"min_reward names {show(name)}, which the verifier did not give. {hint(name, rewards)}"
        stop_without_reward(recorder, cause)
    for name, value in rewards.items():
        call, is_score, floor = f"reward({name!r})", 0 <= value <= 1, least.get(name)
        if floor is None:
            if is_score:
                record(recorder, name, Finding(value), call).soft()
            continue
        reached = reaches(value, floor)
        detail = f"the verifier gave {value:g}" + ("" if reached else f", and {floor:g} passes")
        if is_score and 0 <= floor <= 1:
            record(recorder, name, Finding(value, detail), call).points(1).gate(floor)
        else:
            record(recorder, name, Finding(reached, detail), call).points(1).gate()
