"""Codex's rollout files, with `codex exec --json` for how the turn ended.

Its stdout leaves out blocked commands, scripts, what subagents do and each turn's own usage.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from niceeval.agents.converters.base import LineConverter, api_error, text_of, tokens_with_cache
from niceeval_sdk import ABSENT, AgentContext, Turn, events
from niceeval_sdk.events import CallStatus

_QUIET_STDOUT = {"turn.started", "item.started", "item.updated", "item.completed", "error"}
_QUIET_LINES = {"session_meta", "turn_context", "world_state", "inter_agent_communication_metadata"}
_QUIET_RESPONSES = {"reasoning", "agent_message", "additional_tools", "compaction"}
# Each of these has a response item too, which is read instead.
_QUIET_ITEMS = {"UserMessage", "ContextCompaction", "WebSearch", "Plan", "Sleep", "HookPrompt"}
_TOOL_ITEMS = {"CommandExecution", "FileChange", "McpToolCall", "CollabAgentToolCall", "ImageView"}
_ENDS: dict[str, CallStatus] = {"completed": "completed", "failed": "failed", "declined": "rejected"}
_BROKEN = re.compile(r"unsupported call|failed to |aborted|Script failed|\w+ (\w+ )?failed|unable to ")
# Codex records a script's call only if it ran, and only for some tools.
_UNRECORDED = re.compile(r"\bcatch\b|allSettled|tools\[|tools\.(?!exec_command|apply_patch|mcp__|view_image)")


@dataclass
class _Thread:
    id: str
    parent: str = ""
    live: bool = False
    held: list[dict[str, Any]] = field(default_factory=list)


class Codex(LineConverter):
    """Converts the output of `codex exec --json` and Codex's rollout files.

    Feed it stdout, and the lines of each of the conversation's rollout files with the path as `source`. See
    `LineConverter` for the arguments.
    """

    def __init__(self, ctx: AgentContext | None = None, *, workdir: str = "") -> None:
        super().__init__(ctx, workdir=workdir)
        self._threads: dict[str, _Thread] = {}
        self._spawned_by: dict[str, str] = {}
        self._working: dict[str, str] = {}
        self._open: dict[str, str] = {}
        self._recorded = False

    def end(self) -> Turn:
        """Finishes the turn and returns it. It raises as `LineConverter.end` does."""
        if not self._recorded:
            self._lose("the rollout file does not reach the end of the turn")
        if any(thread.held for thread in self._threads.values()):
            self._lose("a subagent belongs to no call")
        self._recorded, self._open = False, {}
        return super().end()

    def _read(self, line: dict[str, Any]) -> None:
        if not self._source:
            self._stdout(line)
        elif thread := self._threads.get(self._source):
            self._rollout(line, thread)
        else:
            self._threads[self._source] = _Thread(line["payload"]["id"])

    def _stdout(self, line: dict[str, Any]) -> None:
        match line["type"]:
            case "thread.started":
                self._capture(line["thread_id"])
            case "turn.completed":
                self.ended = True
            case "turn.failed":
                self.ended, self._fatal_error = True, api_error(line["error"]["message"])
            case kind if kind not in _QUIET_STDOUT:
                self._unknown("line", kind)

    def _rollout(self, line: dict[str, Any], thread: _Thread) -> None:
        payload = line["payload"]
        if thread.id != self.session_id:
            if thread.id not in self._spawned_by:
                thread.held.append(line)
                return
            thread.parent = self._spawned_by[thread.id]
            # A subagent's file may begin with a copy of its parent's history.
            thread.live |= payload.get("thread_id") == thread.id
            if not thread.live:
                return
        match line["type"]:
            case "response_item":
                self._response(payload, thread.parent)
            case "event_msg" if payload["type"] == "item_completed":
                self._item(payload["item"], thread.parent)
            case "event_msg" if payload["type"] in ("task_complete", "turn_aborted"):
                self._complete(payload, thread.parent)
            case "token_usage_record":
                usage = payload["usage"]
                cache = usage.get("cached_input_tokens"), usage.get("cache_write_input_tokens")
                counts = tokens_with_cache(usage["input_tokens"], usage["output_tokens"], *cache)
                self._spend(payload["model"], counts)
            case "compacted":
                self._emit(events.compaction(parent_call_id=thread.parent))
            case kind if kind not in {"event_msg", *_QUIET_LINES}:
                self._unknown("rollout line", kind)

    def _complete(self, payload: dict[str, Any], parent: str) -> None:
        if not parent:
            self._recorded = True
        elif parent in self._working:
            failed = payload["type"] == "turn_aborted" or payload.get("error")
            status: CallStatus = "failed" if failed else "completed"
            self._returned(parent, payload.get("last_agent_message"), status, self._working.pop(parent))

    def _response(self, item: dict[str, Any], parent: str) -> None:
        match item["type"]:
            case "message" if item["role"] == "user":
                if found := re.match(r"<skill>\s*<name>([^<]+)</name>", item["content"][0].get("text", "")):
                    self._loaded(item["id"], found[1], parent)
            case "function_call" | "custom_tool_call":
                self._model_call(item, parent)
            case "function_call_output" | "custom_tool_call_output":
                self._output(item["call_id"], text_of(item["output"]), parent)
            case "tool_search_call":
                self._call(item["call_id"], "tool_search", item["arguments"], parent)
            case "tool_search_output":
                self._result(item["call_id"], item["tools"], "completed", parent)
            case "web_search_call":
                id, action = item.get("id", "web_search"), item.get("action") or {}
                self._call(id, "web_fetch" if action.get("url") else "web_search", action, parent)
                self._result(id, ABSENT, "failed" if item.get("status") == "failed" else "completed", parent)
            case kind if kind not in {"message", *_QUIET_RESPONSES}:
                self._unknown("response item", kind)

    def _model_call(self, item: dict[str, Any], parent: str) -> None:
        id, name, input = item["call_id"], item["name"], item.get("input")
        if item.get("namespace", "").startswith("mcp__"):
            name = f"{item['namespace'].removesuffix('__')}__{name}"
        if input is None:
            try:
                input = json.loads(item["arguments"] or "{}")
            except ValueError:
                input = item["arguments"]
        self._open[id] = name
        self._call(id, name, input, parent)
        if name == "spawn_agent":
            self._working[id] = parent
        elif name == "exec" and _UNRECORDED.search(input):
            self._lose("a script may have made calls that Codex does not record")

    def _output(self, id: str, output: Any, parent: str) -> None:
        """Ends a call that no item has ended."""
        text = output if isinstance(output, str) else ""
        header = text.partition("\nOutput:")[0]
        if id not in self._open or (self._open[id] == "exec_command" and "Process running" in header):
            return
        name = self._open.pop(id)
        exited = re.search(r"(?:Process exited with code|Exit code:) (-?\d{1,3})$", header, re.MULTILINE)
        code = int(exited[1]) if exited else None
        status: CallStatus = "failed" if code or _BROKEN.match(header) else "completed"
        if status == "failed" and "Rejected(" in header:
            status = "rejected"
        if name in ("exec", "wait") and status != "completed":
            self._lose("a script failed, and Codex does not record a call that it refused")
        if id in self._working and status != "completed":
            self._returned(id, output, status, self._working.pop(id))
        self._result(id, output, status, parent, code)

    def _item(self, item: dict[str, Any], parent: str) -> None:
        match item["type"]:
            case "AgentMessage":
                self._say(text_of(item["content"]), parent)
            case "Reasoning":
                self._think("\n".join(item["summary_text"] or item["raw_content"]), parent)
            case "SubAgentActivity":
                if item["kind"] == "started":
                    self._adopt(item["agent_thread_id"], item["id"])
            case kind if kind in _TOOL_ITEMS:
                self._tool_item(item, parent)
            case kind if kind not in _QUIET_ITEMS:
                self._unknown("item", kind)

    def _tool_item(self, item: dict[str, Any], parent: str) -> None:
        id, kind = item["id"], item["type"]
        if id.startswith("exec-"):
            self._script_call(item, parent)
        elif kind in ("CollabAgentToolCall", "ImageView") and id in self._open:
            if item.get("tool") == "spawn_agent":
                for thread in item["receiver_thread_ids"]:
                    self._adopt(thread, id)
            if item.get("status") != "failed":
                return  # its output follows
        elif id not in self._open:
            return
        self._open.pop(id, None)
        status = _ENDS[item.get("status", "completed")]
        result = item.get("result") or {}
        output = item.get("aggregated_output", item.get("stdout", text_of(result.get("content"))))
        failed = result.get("isError") or result.get("is_error")
        self._result(
            id, item.get("error") or output, "failed" if failed else status, parent, item.get("exit_code")
        )

    def _script_call(self, item: dict[str, Any], parent: str) -> None:
        """Reports a call made by the JavaScript tool `exec`. Codex records it only once it has ended."""
        id = item["id"]
        match item["type"]:
            case "CommandExecution":
                self._call(id, "exec_command", {"cmd": item["command"][-1]}, parent)
            case "FileChange":
                changes = item["changes"]
                adds = all(change["type"] == "add" for change in changes.values())
                self._call(
                    id, "apply_patch", changes, parent, ("file_write" if adds else "file_edit", [*changes])
                )
            case "McpToolCall":
                self._call(id, f"mcp__{item['server']}__{item['tool']}", item["arguments"], parent)
            case "ImageView":
                self._call(id, "view_image", {"path": item["path"].removeprefix("file://")}, parent)
            case _:
                self._call(id, item["tool"], {"message": item.get("prompt")}, parent)
                if item["tool"] == "spawn_agent":
                    self._working[id] = parent
                    for thread in item["receiver_thread_ids"]:
                        self._adopt(thread, id)

    def _adopt(self, thread_id: str, call_id: str) -> None:
        self._spawned_by[thread_id] = call_id
        for thread in self._threads.values():
            if thread.id == thread_id:
                held, thread.held = thread.held, []
                for line in held:
                    with self._reading():
                        self._rollout(line, thread)
