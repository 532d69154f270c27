"""The lines that niceeval's plugin for bub prints.

bub writes its own tape only when a turn is over, and drops what temporary subagents did.
"""

import re
from typing import Any

from niceeval.agents.converters.base import AgentBroke, LineConverter, api_error, tokens_with_cache
from niceeval_sdk import events
from niceeval_sdk.events import CallStatus


class Bub(LineConverter):
    """Converts the lines that niceeval's plugin for bub prints. See `LineConverter` for the arguments."""

    def _read(self, line: dict[str, Any]) -> None:
        parent = line.get("parent", "")
        match line["type"]:
            case "session":
                self._capture(line["id"])
            case "reply":
                self._reply(line, parent)
            case "call":
                self._call(line["id"], line["name"], line["input"], parent)
            case "result":
                self._end_call(line, parent)
            case "end":
                self.ended = True
                if (error := line["error"]) and error.startswith("max_steps_reached"):
                    self._fail(error)
                elif error:
                    self._fatal_error = self._fatal_error or AgentBroke(error)
            case kind:
                self._unknown("line", kind)

    def _reply(self, line: dict[str, Any], parent: str) -> None:
        if not parent:
            self._fatal_error = api_error(line["error"], line["status"]) if line["error"] else None
        if line["error"]:
            return
        self._think(line["thinking"], parent)
        self._say(line["text"], parent)
        usage = line["usage"] or {"prompt_tokens": 0, "completion_tokens": 0}
        details = usage.get("prompt_tokens_details") or {}
        cache = details.get("cached_tokens"), details.get("cache_write_tokens")
        counts = tokens_with_cache(usage["prompt_tokens"], usage["completion_tokens"], *cache)
        self._spend(line["model"].partition(":")[2], counts)

    def _end_call(self, line: dict[str, Any], parent: str) -> None:
        id, name, error, output = line["id"], line["name"], line["error"], line["output"]
        failed = error or (name == "skill" and str(output).startswith("(no such skill"))
        status: CallStatus = "rejected" if line["denied"] else "failed" if failed else "completed"
        code = None
        if name == "bash" and (found := re.search(r"command exited with code (-?\d{1,3})", error or "")):
            code = int(found[1])
        elif name == "bash" and not error and not re.match(r"command timed out|Shell started", str(output)):
            code = 0
        if name == "subagent":
            self._returned(id, error or output, status, parent)
        self._result(id, error or output, status, parent, code)
        if name == "tape_handoff" and status == "completed":
            self._emit(events.compaction("handoff", parent_call_id=parent))
