"""Matches tool and subagent calls against what an assertion names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from niceeval.context.tool_names import bare_name, plain
from niceeval.expect.compare import Doubt, differences, payload_differences
from niceeval.model import SubagentCall, ToolCall
from niceeval.model.events import ActionCalled
from niceeval.model.text import show

Name = str | re.Pattern[str]
Call = ToolCall | SubagentCall


@dataclass(frozen=True, slots=True)
class WantedCall:
    """A tool or subagent call, by its name and whichever of its fields were given."""

    name: Name
    fields: dict[str, Any] = field(default_factory=dict)
    servers: tuple[str, ...] = ()
    """The agent's MCP servers, if they are known."""

    def __repr__(self) -> str:
        return show(self.name)

    def names(self, call: Call | ActionCalled) -> bool:
        """Whether the call has this name: its own, its canonical one, or its own without an MCP prefix."""
        names, bare = [call.name], None
        if not isinstance(call, SubagentCall):
            bare = bare_name(call.name, self.servers)
            names += [each for each in (call.tool, bare) if each and each != "unknown"]
        if not isinstance(self.name, str):
            return any(map(self.name.search, names))
        return self.name in names or (bare is not None and plain(self.name) == bare)

    def resembles(self, call: Call) -> bool:
        """Whether the call's name is this one behind something that may be an unknown server's prefix."""
        if self.servers or not isinstance(self.name, str) or isinstance(call, SubagentCall):
            return False
        return plain(call.name).endswith(f"_{plain(self.name)}") and not self.names(call)

    def mismatches(self, call: Call) -> list[str]:
        """How the call differs from the wanted fields. Empty if it matches."""
        return [each for key, wanted in self.fields.items() for each in _differences(call, key, wanted)]

    def split(self, calls: Iterable[Call]) -> tuple[list[Call], str | None]:
        """The calls that match, and why some other call cannot be ruled out, if one cannot."""
        matching, doubt = [], None
        for call in calls:
            if self.names(call):
                found = self.mismatches(call)
                if not found:
                    matching.append(call)
                elif all(isinstance(each, Doubt) for each in found):
                    doubt = doubt or found[0]
            elif is_nameless(call) and self.fields.get("status", call.status) == call.status:
                doubt = doubt or f"the adapter gave no name for call {show(call.call_id, 80)}"
        return matching, doubt


def is_nameless(call: Call) -> bool:
    """Whether nothing says what was called, as for a result whose call never arrived."""
    return call.name in ("", "unknown") and getattr(call, "tool", "unknown") == "unknown"


def describe(call: Call) -> str:
    given = getattr(call, "input", None)
    return call.name if given is None else f"{call.name} {show(given, 200)}"


def _differences(call: Call, key: str, wanted: Any) -> Iterator[str]:
    if key == "target" and isinstance(call, ToolCall):
        if not call.targets:
            yield Doubt(f"the adapter gave no target for {describe(call)}")
        elif all(found := [differences(wanted, target, key) for target in call.targets]):
            several = f"target: expected {show(wanted, 200)}, got {show(call.targets, 200)}"
            yield found[0][0] if len(found) == 1 else several
    elif key in ("input", "output"):
        yield from _payload_differences(call, key, wanted)
    else:
        yield from differences(wanted, getattr(call, key), key)


def _payload_differences(call: Call, key: str, wanted: Any) -> list[str]:
    actual = getattr(call, key)
    if key == "output" and actual is None and call.status in ("pending", "rejected"):
        return [] if wanted is None else [f"output: there is none, since the call is {call.status}"]
    if actual is None and wanted is not None:
        return [Doubt(f"the adapter gave no {key} for {describe(call)}")]
    by_key = key == "input" and isinstance(wanted, dict)
    found = payload_differences(wanted, actual, "" if by_key else key)
    if found and by_key and payload_differences(dict, actual):
        return [Doubt(f"the input of {describe(call)} is no JSON object")]
    return found
