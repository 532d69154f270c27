"""One turn of the agent's, as an eval sees it."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from niceeval.context import checks
from niceeval.context.handles import HOLDS, Finding, Handle
from niceeval.context.recorder import Recorder
from niceeval.context.scope import Scope
from niceeval.expect import Matcher, conforms, equals
from niceeval.model import Exchange
from niceeval.model.text import show
from niceeval.model.turns import TurnStatus


class Turn(Scope):
    """The agent's response to one `send` or `respond`. Its assertions cover this turn alone."""

    _counts_late = False

    def __init__(self, recorder: Recorder, exchange: Exchange) -> None:
        self._recorder = recorder
        self._exchange = exchange

    def _exchanges(self) -> list[Exchange]:
        return [self._exchange]

    @property
    def status(self) -> TurnStatus:
        """How the turn ended: "completed", "failed", "waiting" for input, or "cancelled" at its timeout."""
        return self._exchange.record.status

    @property
    def timed_out(self) -> bool:
        """Whether the turn was cut at the `timeout` of its `send`."""
        return self._exchange.record.timed_out

    @property
    def message(self) -> str:
        """The turn's last assistant message outside subagents, or ""."""
        return self._read("message", checks.last_reply)

    @property
    def data(self) -> Any:
        """A copy of the turn's structured output, or None."""
        return deepcopy(self._exchange.record.data)

    def expect_ok(self) -> Turn:
        """Fails the attempt and stops the eval, unless the turn completed or is waiting. Returns the turn."""
        waiting = self.status == "waiting"
        self._assert("expect_ok", lambda turns: HOLDS if waiting else checks.succeeded(turns)).require()
        return self

    def output_equals(self, value: Any) -> Handle:
        """Asserts that the structured output `equals` the value. It fails if the turn has none."""
        return self._assert("output_equals", lambda _: self._output(equals(value)), value)

    def output_matches(self, type_or_json_schema: Any) -> Handle:
        """Asserts that the structured output `conforms` to a type or JSON Schema.

        It fails if the turn has none.
        """
        matcher = conforms(type_or_json_schema)
        return self._assert("output_matches", lambda _: self._output(matcher), type_or_json_schema)

    def _output(self, matcher: Matcher) -> Finding:
        if not self._exchange.record.has_data:
            return Finding(0, "the turn has no structured output")
        match = matcher.match(self.data)
        return (
            HOLDS if matcher.accepts(match) else Finding(0, match.detail, matcher.expected, show(self.data))
        )
