"""Gemini CLI's history files, with `--output-format stream-json` for how the turn ended.

Its stdout leaves out thoughts, exit codes and what subagents do.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from niceeval.agents.converters.base import LineConverter, api_error, text_of, tokens_with_cache
from niceeval_sdk import AgentContext, Turn, events
from niceeval_sdk.events import CallStatus

_ENDS: dict[str, CallStatus] = {"success": "completed", "error": "failed", "cancelled": "rejected"}
_FOOTER = re.compile(
    r"\n(?:Exit Code: (\d{1,3})\n|(Signal: .*)\n)+(?:Background PIDs: .*\n)?Process Group PGID: \d+"
    r"(?:\n</untrusted_context>)?\Z"
)
_GAVE_UP = re.compile(r"Subagent '[^']*' failed")


@dataclass
class _Chat:
    id: str
    held: list[dict[str, Any]] = field(default_factory=list)


class Gemini(LineConverter):
    """Converts the output of Gemini CLI's `--output-format stream-json` and its history files.

    Feed it stdout, and the lines of each of the conversation's history files with the path as `source`. See
    `LineConverter` for the arguments.
    """

    def __init__(self, ctx: AgentContext | None = None, *, workdir: str = "") -> None:
        super().__init__(ctx, workdir=workdir)
        self._chats: dict[str, _Chat] = {}
        self._spawned_by: dict[str, str] = {}
        self._seen: set[tuple[str, str]] = set()
        self._announced: set[str] = set()
        self._totals: dict[str, Counter[str]] = {}
        self._answered = False

    def end(self) -> Turn:
        """Finishes the turn and returns it. It raises as `LineConverter.end` does."""
        if not self._answered or any(("result", id) not in self._seen for id in self._announced):
            self._lose("the history file does not hold the whole turn")
        if any(chat.held for chat in self._chats.values()):
            self._lose("a subagent belongs to no call")
        with self._reading():
            self._settle(self._totals, {})
        self._announced, self._totals, self._answered = set(), {}, False
        return super().end()

    def _read(self, line: dict[str, Any]) -> None:
        if not self._source:
            self._stdout(line)
        elif (chat := self._chats.get(self._source)) is None:
            self._chats[self._source] = _Chat(line["sessionId"])
        elif chat.id == self.session_id or chat.id in self._spawned_by:
            self._record(line, self._spawned_by.get(chat.id, ""))
        else:
            chat.held.append(line)

    def _stdout(self, line: dict[str, Any]) -> None:
        match line["type"]:
            case "init":
                self._capture(line["session_id"])
            case "tool_use":
                self._announced.add(line["tool_id"])
            case "error":
                self._emit(events.error(line["message"]))
            case "result":
                self._finish(line)
            case kind if kind not in ("message", "tool_result"):
                self._unknown("line", kind)

    def _finish(self, line: dict[str, Any]) -> None:
        self.ended = True
        if line["status"] != "success":
            error = line.get("error") or {}
            if error.get("type") == "FatalTurnLimitedError":
                self._fail(error["message"])
            else:
                self._fatal_error = api_error(error.get("message") or "Gemini CLI gave no reason")
        # `output_tokens` leaves out thoughts, and the total does not.
        self._totals = {
            model: tokens_with_cache(n["input_tokens"], n["total_tokens"] - n["input_tokens"], n["cached"])
            for model, n in line["stats"]["models"].items()
        }

    def _record(self, line: dict[str, Any], parent: str) -> None:
        """Reads a message of a history file, where it is written again whenever it changes."""
        if line.keys() & {"$set", "$patch"} or line["type"] in ("user", "info", "warning", "error"):
            return
        if line["type"] != "gemini":
            self._unknown("history line", line["type"])
            return
        self._answered = True
        if self._first("message", line["id"]):
            for thought in line.get("thoughts", ()):
                self._think("\n".join(filter(None, [thought["subject"], thought["description"]])), parent)
            self._say(text_of(line["content"]), parent)
        if (used := line.get("tokens")) and self._first("tokens", line["id"]):
            counts = tokens_with_cache(used["input"], used["total"] - used["input"], used["cached"])
            self._spend(line["model"], counts)
        # Ids may repeat, so a call is known by its message and its place among those of its id.
        calls, repeats = {}, Counter[str]()
        for call in line.get("toolCalls", ()):
            repeats[call["id"]] += 1
            calls[f"{line['id']} {call['id']} {repeats[call['id']]}"] = call
        for key, call in calls.items():
            if self._first("call", key):
                self._call(call["id"], call["name"], call["args"], parent)
        for key, call in calls.items():
            if call["status"] in _ENDS and self._first("end", key):
                self._seen.add(("result", call["id"]))
                self._end_call(call, parent)

    def _end_call(self, call: dict[str, Any], parent: str) -> None:
        id, status, code = call["id"], _ENDS[call["status"]], None
        response = (call.get("result") or [{}])[0].get("functionResponse", {}).get("response", {})
        told = str(response.get("output") or response.get("error") or "")
        output = shown if isinstance(shown := call.get("resultDisplay"), str) and shown else told
        if status == "failed" and "denied by policy" in told:
            status = "rejected"
        if call["name"] == "run_shell_command" and status == "completed":
            # It calls every command that started a success.
            if footer := _FOOTER.search(told):
                status, code = "failed", int(footer[1]) if footer[1] else None
            elif "Command was automatically cancelled" in told[:100]:
                status = "failed"
            elif not call["args"].get("is_background"):
                code = 0
        if call["name"] == "invoke_agent":
            status = "failed" if _GAVE_UP.match(told) else status
            if "agentId" in call:
                self._adopt(call["agentId"], id)
            self._returned(id, output, status, parent)
        self._result(id, output, status, parent, code, name=call["name"], input=call["args"])

    def _adopt(self, chat_id: str, call_id: str) -> None:
        self._spawned_by[chat_id] = call_id
        for chat in self._chats.values():
            if chat.id == chat_id:
                held, chat.held = chat.held, []
                for line in held:
                    with self._reading():
                        self._record(line, call_id)

    def _first(self, what: str, id: str) -> bool:
        new = (what, id) not in self._seen
        self._seen.add((what, id))
        return new
