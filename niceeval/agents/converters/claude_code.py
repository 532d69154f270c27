"""Claude Code's `--output-format stream-json`."""

import fnmatch
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from niceeval.agents.converters.base import AgentBroke, LineConverter, api_error, has_input, text_of, tokens
from niceeval.agents.converters.tables import IGNORED
from niceeval.agents.converters.tools import classify
from niceeval_sdk import AgentContext, InputResponse, Turn, events
from niceeval_sdk.converters._errors import cut_short
from niceeval_sdk.events import CallStatus


class ClaudeCode(LineConverter):
    """Converts the output of Claude Code's `--output-format stream-json`.

    Args:
        ctx: See `LineConverter`.
        workdir: See `LineConverter`.
        approvals: The tools whose permission prompts wait for a person, by their own or their canonical
            names, or True for all. Other prompts are allowed at once, through `replies`.
    """

    def __init__(
        self, ctx: AgentContext | None = None, *, workdir: str = "", approvals: bool | Collection[str] = False
    ) -> None:
        super().__init__(ctx, workdir=workdir)
        self.idle = False
        """Nothing more will come, unless a command in the background ends."""
        self.commands_in_background = 0
        self._approvals = approvals
        self._asked: dict[str, Any] = {}
        self._says_when_idle = False
        self._paused = False
        self._retry_after_ms: Any = None
        self._denied: set[str] = set()
        self._subagents: dict[str, str] = {}
        self._background: set[str] = set()
        self._latest: dict[str, dict[str, Any]] = {}
        self._counted: dict[str, Counter[str]] = {}

    def answer(self, responses: Sequence[InputResponse]) -> None:
        """Answers the permission prompt. Only `approve` allows the call; no `responses` stops the turn."""
        self.waiting = False
        request = self._asked["request"]
        if responses and responses[0].option_id == "approve":
            self._allow(self._asked)
        else:
            self._denied.add(request.get("tool_use_id"))
            reason = (responses and responses[0].text) or "The user denied this call."
            self._reply(self._asked, {"behavior": "deny", "message": reason, "interrupt": not responses})
        # What comes next may hold no request, and the turn's usage is then a true zero.
        for model in list(self._streamed)[:1]:
            self._spend(model, tokens(0, 0), requests=0)

    def end(self) -> Turn:
        """Finishes the turn and returns it. It raises as `LineConverter.end` does."""
        self._paused, self._retry_after_ms = self.waiting, None
        return super().end()

    def _read(self, line: dict[str, Any]) -> None:
        parent = line.get("parent_tool_use_id") or ""
        match line["type"]:
            case "assistant" if not (line.get("is_api_error_message") or line.get("error")):
                for block in line["message"]["content"]:
                    with self._reading():
                        self._block(block, parent)
                self._request(line["message"])
            case "assistant":
                self._emit(events.error(text_of(line["message"]["content"]), parent_call_id=parent))
            case "user":
                for block in () if isinstance(content := line["message"]["content"], str) else content:
                    if block["type"] == "tool_result":
                        self._tool_result(block, line, parent)
                    elif block["type"] not in ("text", "image", "document"):
                        self._unknown("content", block["type"])
            case "stream_event":
                self._stream_event(line["event"], parent)
            case "system":
                self._system(line)
            case "control_request":
                self._ask(line)
            case "result":
                self._finish(line)
            case kind if kind not in IGNORED["claude"]:
                self._unknown("line", kind)

    def _block(self, block: dict[str, Any], parent: str) -> None:
        match block["type"]:
            case "text":
                self._say(block["text"], parent)
            case "thinking":
                self._think(block["thinking"], parent)
            case "tool_use":
                id, name = block["id"], block["name"]
                self._call(id, name, block["input"], parent)
                if name in ("Agent", "Task"):
                    self._subagents[id] = parent
                elif name == "Workflow":
                    self._lose("the agents of a workflow are not in the stream")
            case kind if kind != "redacted_thinking":
                self._unknown("content", kind)

    def _tool_result(self, block: dict[str, Any], line: dict[str, Any], parent: str) -> None:
        id, output = block["tool_use_id"], text_of(block.get("content", ""))
        notes: dict[str, Any] = next(
            (meta for meta in line.get("tool_result_meta", ()) if meta["id"] == id), {}
        )
        status: CallStatus = "completed"
        if block.get("is_error"):
            refused = id in self._denied or notes.get("permission_decision", {}).get("decision") == "reject"
            status = "rejected" if refused else "failed"
        self._denied.discard(id)
        call = self._answered_by(id, parent)
        name, details = call.name if call else "", line.get("tool_use_result")
        details = details if isinstance(details, dict) else {}
        code = details.get("code") if name == "WebFetch" else None
        if name == "Bash" and status == "failed" and (found := re.match(r"Exit code (\d{1,3})\b", output)):
            code = int(found[1])
        elif name == "Bash" and status == "completed":
            # A command in the background has not ended, and one such as grep may have exited 1.
            code = None if {"backgroundTaskId", "returnCodeInterpretation"} & details.keys() else 0
        if name in ("Agent", "Task") and id in self._subagents and id not in self._background:
            self._returned(id, output, status, self._subagents.pop(id))
        self._result(id, output, status, parent, code)

    def _system(self, line: dict[str, Any]) -> None:
        id = line.get("tool_use_id", "")
        match line["subtype"]:
            case "init":
                self._capture(line["session_id"])
                self._check_approvals(line)
            case "background_tasks_changed":
                self.commands_in_background = sum(
                    task["task_type"] != "local_agent" for task in line["tasks"]
                )
            case "session_state_changed":
                self._says_when_idle = True
                self.idle = line["state"] == "idle" and self.ended
            case "compact_boundary":
                self._emit(events.compaction(line["compact_metadata"]["trigger"]))
            case "permission_denied":
                self._denied.add(id)
            case "api_retry":
                self._retry_after_ms = line.get("retry_delay_ms")
            case "task_started":
                if line.get("is_backgrounded"):
                    self._background.add(id)
            case "task_notification":
                if id in self._subagents:
                    status: CallStatus = "completed" if line["status"] == "completed" else "failed"
                    self._returned(id, line.get("summary"), status, self._subagents.pop(id))
            case kind if kind not in IGNORED["claudeSystem"]:
                self._unknown("system line", kind)

    def _check_approvals(self, init: dict[str, Any]) -> None:
        """Errors the turn if a name in `approvals` fits none of the tools that Claude Code lists."""
        servers = init.get("mcp_servers", ())
        if isinstance(self._approvals, bool) or any(each["status"] == "pending" for each in servers):
            return
        for wanted in self._approvals if "tools" in init else ():
            if not any(_matches(wanted, tool) for tool in init["tools"]):
                self._fatal_error = AgentBroke(
                    f"approvals names {wanted!r}, which matches none of its tools: {', '.join(init['tools'])}"
                )

    def _ask(self, line: dict[str, Any]) -> None:
        id, request = line["request_id"], line["request"]
        if request["subtype"] != "can_use_tool":
            refusal = {"subtype": "error", "request_id": id, "error": "not supported"}
            self.replies.append({"type": "control_response", "response": refusal})
            self._unknown("request", request["subtype"])
            return
        name, wanted = request["tool_name"], self._approvals
        if not (wanted if isinstance(wanted, bool) else any(_matches(each, name) for each in wanted)):
            self._allow(line)
            return
        self._emit(
            events.input_requested(
                id,
                f"Allow {name}?",
                display=request.get("description", ""),
                action=name,
                input=request["input"],
                options={"approve": "Approve", "deny": "Deny"},
            )
        )
        self._asked, self.waiting, self._paused = line, True, True

    def _allow(self, line: dict[str, Any]) -> None:
        self._reply(line, {"behavior": "allow", "updatedInput": line["request"]["input"]})

    def _reply(self, line: dict[str, Any], decision: dict[str, Any]) -> None:
        response = {"subtype": "success", "request_id": line["request_id"], "response": decision}
        self.replies.append({"type": "control_response", "response": response})

    def _stream_event(self, event: dict[str, Any], parent: str) -> None:
        if event["type"] == "message_start":
            self._latest[parent] = event["message"]
            self._request(event["message"])
        elif event["type"] == "message_delta":
            message = self._latest[parent]
            final = {name: count for name, count in event["usage"].items() if count is not None}
            self._request(message | {"usage": message["usage"] | final})

    def _request(self, message: dict[str, Any]) -> None:
        """Counts a request's tokens, which are reported several times and grow."""
        if message["model"] == "<synthetic>":
            return
        counts, before = _api_tokens(message["usage"]), self._counted.get(message["id"], Counter())
        # Some gateways open a stream with zeros, and give the counts only at its end.
        if not (has_input(counts) and "output_tokens" in counts):
            counts = Counter()
        self._counted[message["id"]] = counts | before
        if new := counts - before:
            self._spend(message["model"], Counter({name: new[name] for name in counts}), int(not before))

    def _finish(self, line: dict[str, Any]) -> None:
        self.ended, self.idle = True, not self._says_when_idle
        if line.get("structured_output") is not None:
            self._data = line["structured_output"]
        message = str(line.get("result") or "; ".join(line.get("errors", ())) or line["subtype"])
        if line["subtype"].startswith("error_max_"):
            self._fail(message)
        elif line["is_error"] and line["subtype"] == "success":
            self._fatal_error = api_error(
                message, line.get("api_error_status"), headers={"retry-after-ms": self._retry_after_ms}
            )
        elif line["is_error"]:
            self._fatal_error = AgentBroke(message)
        elif why := cut_short(line.get("stop_reason")):
            self._fail(why)
        for id in [id for id, counts in self._counted.items() if not counts]:
            self._spend("", self._counted.pop(id))
        # `modelUsage` would not do: it counts from the start of the conversation.
        used = line.get("model_usage_since_last_result", {})
        names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        totals = {model: tokens(*map(usage.get, names)) for model, usage in used.items()}
        if not used and line.get("usage"):
            totals = {next(iter(self._streamed), ""): _api_tokens(line["usage"])}
        # After an approval, the cost would also cover tokens that an earlier turn has reported.
        priced = [model for model in used if used[model].get("costBasis") == "list" and not self._paused]
        self._settle(totals, {model: used[model]["costUSD"] for model in priced})


def _matches(wanted: str, tool: str) -> bool:
    """Whether a name in `approvals` means a tool: as its own name, its kind, or its MCP server."""
    if wanted.startswith("mcp__"):
        return fnmatch.fnmatchcase(tool, wanted) or tool.startswith(f"{wanted}__")
    return wanted in (tool, classify(tool, None)[0]) or {wanted, tool} == {"Agent", "Task"}


def _api_tokens(usage: dict[str, Any]) -> Counter[str]:
    names = "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    counts = tokens(*map(usage.get, names))
    if for_an_hour := (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"):
        counts["cache_write_1h_tokens"] = for_an_hour
    return counts
