"""OpenCode's `run --format json`, and `export` for what its subagents did."""

from typing import Any

from niceeval.agents.converters.base import LineConverter, api_error, tokens
from niceeval_sdk import AgentContext, events
from niceeval_sdk.converters._errors import cut_short
from niceeval_sdk.events import CallStatus

_QUIET = ("step-start", "patch", "snapshot", "file", "retry")
_REFUSALS = ("The user rejected permission", "The user has specified a rule")


class OpenCode(LineConverter):
    """Converts the output of `opencode run --format json`, and of `opencode export` for subagents.

    Feed it the export of a subagent's session before the `task` call that names that session. See
    `LineConverter` for the arguments.
    """

    def __init__(self, ctx: AgentContext | None = None, *, workdir: str = "") -> None:
        super().__init__(ctx, workdir=workdir)
        self._exports: dict[str, Any] = {}
        self._seen: set[str] = set()
        self._cut_short = ""

    def _flush(self) -> None:
        if self._cut_short:
            self._fail(self._cut_short)
        self._cut_short = ""

    def _read(self, line: dict[str, Any]) -> None:
        if "messages" in line:
            self._exports[line["info"]["id"]] = line["messages"]
            return
        self._capture(line["sessionID"])
        if line["type"] == "error":
            details = line["error"].get("data", {})
            self.ended = True
            self._fatal_error = api_error(
                details.get("message") or line["error"]["name"],
                details.get("statusCode"),
                headers=details.get("responseHeaders"),
                body=details.get("responseBody"),
            )
        else:
            self._part(line["part"])

    def _part(self, part: dict[str, Any], parent: str = "", model: str = "") -> None:
        match part["type"]:
            case "text":
                if not part.get("synthetic"):
                    self._say(part["text"], parent)
                elif part.get("metadata", {}).get("compaction_continue"):
                    self._emit(events.compaction("auto", parent_call_id=parent))
            case "reasoning":
                self._think(part["text"], parent)
            case "tool":
                self._tool(part, parent)
            case "step-finish":
                if not parent:
                    self.ended, self._fatal_error = part["reason"] != "tool-calls", None
                    self._cut_short = cut_short(part["reason"])
                used, cache = part["tokens"], part["tokens"]["cache"]
                # OpenCode writes 0 for a count that the server did not give.
                counts = tokens(
                    used["input"], used["output"] + used["reasoning"] or None, cache["read"], cache["write"]
                )
                self._spend(model, counts, cost=part["cost"])
            case kind if kind not in _QUIET:
                self._unknown("part", kind)

    def _tool(self, part: dict[str, Any], parent: str) -> None:
        id, name, state = part["callID"], part["tool"], part["state"]
        notes, output = state.get("metadata") or {}, state.get("output", state.get("error"))
        code = notes.get("exit") if name == "bash" else None
        # A command that fails or times out, and a call that OpenCode could not parse, are all `completed`.
        failed = state["status"] != "completed" or name == "invalid" or (name == "bash" and code != 0)
        status: CallStatus = "failed" if failed else "completed"
        if str(state.get("error")).startswith(_REFUSALS):
            status = "rejected"
        self._call(id, state["input"]["tool"] if name == "invalid" else name, state["input"], parent)
        if name == "task":
            if session := notes.get("sessionId"):
                self._subagent(session, id)
            self._returned(id, output, status, parent)
        self._result(id, output, status, parent, code)

    def _subagent(self, session: str, call_id: str) -> None:
        if session not in self._exports:
            self._lose("a subagent's calls and tokens are missing")
        for message in self._exports.pop(session, ()):
            info = message["info"]
            if info["role"] != "user" and info["id"] not in self._seen:
                self._seen.add(info["id"])
                for part in message["parts"]:
                    self._part(part, call_id, info["modelID"])
