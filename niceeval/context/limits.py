"""Limits that stop a runaway agent in the middle of a turn."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import NonNegativeFloat, NonNegativeInt

from niceeval.context import checks
from niceeval.context.handles import Finding, record
from niceeval.context.recorder import Recorder
from niceeval.model import Options


class Limits(Options):
    """Limits on a whole attempt, checked as the agent's events arrive.

    Going over one cancels the turn and fails the attempt. A limit that cannot be checked, because usage is
    missing or coverage is partial, errors the attempt. None means no limit.
    """

    tool_calls: NonNegativeInt | None = None
    """The most tool calls."""
    tokens: NonNegativeInt | None = None
    """The most tokens, counted as `max_tokens` does."""
    cost: NonNegativeFloat | None = None
    """The most dollars, counted as `max_cost` does."""


def breached(limits: Limits | None, recorder: Recorder) -> bool:
    """Whether the attempt is known to be over one of its limits."""
    return limits is not None and any(finding.score == 0 for _, finding in _findings(limits, recorder))


def record_limits(limits: Limits | None, recorder: Recorder) -> None:
    """Makes each limit a gate, so one that could not be watched is unavailable rather than kept."""
    if limits is not None and recorder.transcript.turns:
        for name, finding in _findings(limits, recorder):
            record(recorder, name, finding)


def _findings(limits: Limits, recorder: Recorder) -> Iterator[tuple[str, Finding]]:
    turns = recorder.transcript.turns
    if limits.tool_calls is not None:
        yield f"limits.tool_calls({limits.tool_calls})", checks.at_most_calls(turns, limits.tool_calls)
    if limits.tokens is not None:
        yield f"limits.tokens({limits.tokens})", checks.max_tokens(turns, limits.tokens)
    if limits.cost is not None:
        yield f"limits.cost({limits.cost:g})", checks.max_cost(turns, limits.cost, recorder.price)
