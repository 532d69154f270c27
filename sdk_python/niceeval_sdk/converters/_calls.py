"""Distinct ids for calls, since some model servers leave them empty or repeat them."""

from dataclasses import dataclass
from typing import Any

from ..events import Event


@dataclass(eq=False)
class Call:
    id: str
    name: str
    input: Any
    parent: str
    round: int


class Calls:
    """One conversation's calls. Each gets an id of its own, and each result the id of its call.

    An id stays as the model gave it, unless it is empty or was used before: `call#1`, `call_0#2`.
    """

    def __init__(self) -> None:
        self.round = 0
        """Goes up when earlier calls are no longer expected to end before later ones."""
        self._used: set[str] = set()
        self._numbers: dict[str, int] = {}
        self._open: dict[str, list[Call]] = {}
        self._latest: dict[str, str] = {}
        self._subagents: dict[str, list[str]] = {}

    def unused_id(self, given: str) -> str:
        """The id that the next call would get."""
        id = given
        while not id or id in self._used:
            id = f"{given or 'call'}#{self._numbers.setdefault(given, 2 if given else 1)}"
            self._numbers[given] += id in self._used
        return id

    def candidates(self, given: Any, parent: str = "", name: Any = None, input: Any = None) -> list[Call]:
        """The open calls that a result fits best, oldest first."""
        calls = self._open.get(given or "", [])
        fits = [(c.parent == parent, c.name == name, c.input == input, c.round) for c in calls]
        best = max(fits, default=None)
        return [call for call, fit in zip(calls, fits, strict=True) if fit == best]

    def renamed(self, event: Event, answered: Call | None = None) -> Event:
        """Returns `event` with distinct ids. `answered` is the call that a result ends."""
        sent, parent = dict(event), event.get("parentCallId", "")
        if working := self._subagents.get(parent):
            sent["parentCallId"] = working[0]
        given = event.get("callId") or ""
        if not isinstance(given, str):
            raise TypeError("a call's id is not text")
        match event["type"]:
            case "action.called":
                id = sent["callId"] = self._latest[given] = self.unused_id(given)
                self._used.add(id)
                call = Call(id, event["name"], event.get("input"), parent, self.round)
                self._open.setdefault(given, []).append(call)
            case "action.result" if answered:
                self._open[given].remove(answered)
                sent["callId"] = answered.id
            case "subagent.called":
                sent["callId"] = self._latest.get(given, given)
                self._subagents.setdefault(given, []).append(sent["callId"])
            case "subagent.completed" if self._subagents.get(given):
                sent["callId"] = self._subagents[given].pop(0)
        return sent
