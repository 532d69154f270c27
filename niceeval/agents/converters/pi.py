"""pi's `--mode json`."""

from typing import Any

from niceeval.agents.converters import tools
from niceeval.agents.converters.base import LineConverter, api_error, text_of, tokens
from niceeval.agents.converters.tables import IGNORED
from niceeval_sdk import events
from niceeval_sdk.converters._errors import cut_short
from niceeval_sdk.events import CallStatus


class Pi(LineConverter):
    """Converts the output of `pi --mode json`. See `LineConverter` for the arguments."""

    _cut_short = ""

    def _read(self, line: dict[str, Any]) -> None:
        match line["type"]:
            case "session":
                self._capture(line["id"])
            case "agent_start":
                self.ended = False
            case "message_end":
                if (role := line["message"]["role"]) == "assistant":
                    self._assistant(line["message"])
                elif role not in ("user", "system", "toolResult"):
                    self._unknown("message", role)
            case "tool_execution_start":
                name, kind = line["toolName"], tools.classify(line["toolName"], line["args"])
                # pi has no subagents of its own, so such a name is an extension's or the application's.
                if kind[0] == "agent_task" and name != "subagent":
                    kind = "unknown", []
                self._call(line["toolCallId"], name, line["args"], kind=kind)
            case "tool_execution_end":
                self._tool_result(line["toolCallId"], line["toolName"], line["result"], line["isError"])
            case "compaction_end":
                if result := line.get("result"):
                    self._emit(events.compaction(line["reason"]))
                    self._usage("", result.get("usage") or {})
            case "agent_end" | "agent_settled":
                self.ended = not line.get("willRetry")
            case other if other not in IGNORED["pi"] and not other.startswith("summarization_retry"):
                self._unknown("line", other)

    def _flush(self) -> None:
        if self._cut_short:
            self._fail(self._cut_short)
        self._cut_short = ""

    def _tool_result(self, id: str, name: str, result: dict[str, Any], failed: bool) -> None:
        status: CallStatus = "failed" if failed else "completed"
        output, details = text_of(result["content"]), result.get("structuredContent") or {}
        if name == "subagent":
            self._returned(id, output, status)
            self._lose("the calls of a subagent are not in the stream")
        self._result(id, output, status, code=details.get("exit_code") if name == "bash" else None, name=name)
        if result.get("usage"):
            self._usage("", result["usage"])

    def _assistant(self, message: dict[str, Any]) -> None:
        for block in message["content"]:
            match block["type"]:
                case "text":
                    self._say(block["text"])
                case "thinking":
                    self._think(block["thinking"])
                case kind if kind != "toolCall":
                    self._unknown("content", kind)
        # pi exits 0 whatever happened, and may retry: its last request decides.
        failed = message["stopReason"] in ("error", "aborted")
        self._fatal_error = api_error(message.get("errorMessage") or "the request failed") if failed else None
        self._cut_short, usage = cut_short(message["stopReason"]), message.get("usage") or {}
        if not failed or usage.get("input") or usage.get("output"):
            self._usage(message["model"], usage)

    def _usage(self, model: str, usage: dict[str, Any]) -> None:
        # pi writes 0 for a count that the server did not give.
        counts = tokens(
            usage.get("input"), usage.get("output") or None, usage.get("cacheRead"), usage.get("cacheWrite")
        )
        if usage.get("cacheWrite1h"):
            counts["cache_write_1h_tokens"] = usage["cacheWrite1h"]
        self._spend(model, counts, cost=usage.get("cost", {}).get("total"))
