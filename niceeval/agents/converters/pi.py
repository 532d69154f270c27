"""pi's `--mode json`."""

from typing import Any

from niceeval.agents.converters.base import LineConverter, api_error, text_of, tokens
from niceeval_sdk import events
from niceeval_sdk.events import CallStatus

_QUIET = {
    *("agent_start", "turn_start", "turn_end", "message_start", "message_update", "tool_execution_update"),
    *("queue_update", "entry_appended", "session_info_changed", "thinking_level_changed"),
    *("compaction_start", "auto_retry_start", "auto_retry_end"),
}


class Pi(LineConverter):
    """Converts the output of `pi --mode json`. See `LineConverter` for the arguments."""

    def _read(self, line: dict[str, Any]) -> None:
        match line["type"]:
            case "session":
                self._capture(line["id"])
            case "message_end":
                if line["message"]["role"] == "assistant":
                    self._assistant(line["message"])
            case "tool_execution_start":
                self._call(line["toolCallId"], line["toolName"], line["args"])
            case "tool_execution_end":
                result = line["result"]
                status: CallStatus = "failed" if line["isError"] else "completed"
                details = result.get("structuredContent") if line["toolName"] == "bash" else None
                code = (details or {}).get("exit_code")
                self._result(line["toolCallId"], text_of(result["content"]), status, code=code)
            case "compaction_end":
                if result := line.get("result"):
                    self._emit(events.compaction(line["reason"]))
                    self._usage("", result["usage"])
            case "agent_end" | "agent_settled":
                self.ended = not line.get("willRetry")
            case kind if kind not in _QUIET and not kind.startswith("summarization_retry"):
                self._unknown("line", kind)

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
        if not failed or message["usage"]["totalTokens"]:
            self._usage(message["model"], message["usage"])

    def _usage(self, model: str, usage: dict[str, Any]) -> None:
        counts = tokens(usage["input"], usage["output"], usage["cacheRead"], usage["cacheWrite"])
        self._spend(model, counts, cost=usage["cost"]["total"])
