"""The lines that niceeval's plugin for bub prints.

bub writes its own tape only when a turn is over, and drops what temporary subagents did.
"""

import re
from typing import Any

from niceeval.agents.converters.base import AgentBroke, LineConverter, api_error, tokens
from niceeval_sdk import events
from niceeval_sdk.converters import request_usage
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
            self._fatal_error = (
                api_error(line["error"], line["status"], headers=line.get("headers"))
                if line["error"]
                else None
            )
        if line["error"]:
            return
        self._think(line["thinking"], parent)
        self._say(line["text"], parent)
        used = request_usage(line["usage"], zero_filled=True)
        names = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
        self._spend(line["model"].partition(":")[2], tokens(*map(used.get, names)), cost=used.get("cost_usd"))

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
