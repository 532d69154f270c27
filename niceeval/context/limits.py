"""Limits that stop a runaway agent in the middle of a turn."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import NonNegativeFloat, NonNegativeInt

from niceeval.context import checks
from niceeval.context.handles import Finding, record
from niceeval.context.late import timeline
from niceeval.context.recorder import Recorder
from niceeval.expect.matcher import reaches
from niceeval.model import Exchange, Options


class Limits(Options):
    """Limits on a whole attempt, checked as the agent's events arrive.

    Going over one cancels the turn and fails the attempt. A limit that cannot be checked, because usage is
    missing or coverage is partial, errors the attempt. What arrives outside a turn counts too. None means no
    limit.
    """

    tool_calls: NonNegativeInt | None = None
    """The most tool calls."""
    tokens: NonNegativeInt | None = None
    """The most tokens, counted as `max_tokens` does."""
    cost: NonNegativeFloat | None = None
    """The most dollars, counted as `max_cost` does."""


def breached(limits: Limits | None, recorder: Recorder, turn: Exchange | None = None) -> bool:
    """Whether the attempt is known to be over a limit. With `turn`, no other running turn has changed."""
    if limits is None:
        return False
    tally = recorder.tally(turn)
    return (
        (limits.tool_calls is not None and tally.tool_calls > limits.tool_calls)
        or (limits.tokens is not None and tally.tokens > limits.tokens)
        or (limits.cost is not None and not reaches(limits.cost, tally.cost))
    )


def record_limits(limits: Limits | None, recorder: Recorder) -> None:
    """Makes each limit a gate, so one that could not be watched is unavailable rather than kept."""
    if limits is not None and recorder.transcript.turns:
        for name, finding in _findings(limits, timeline(recorder.transcript), recorder):
            record(recorder, name, finding)


def _findings(limits: Limits, turns: checks.Turns, recorder: Recorder) -> Iterator[tuple[str, Finding]]:
    if limits.tool_calls is not None:
        yield f"limits.tool_calls({limits.tool_calls})", checks.at_most_calls(turns, limits.tool_calls)
    if limits.tokens is not None:
        yield f"limits.tokens({limits.tokens})", checks.max_tokens(turns, limits.tokens)
    if limits.cost is not None:
        yield f"limits.cost({limits.cost:g})", checks.max_cost(turns, limits.cost, recorder.price)
