"""LangChain's messages, whose content blocks are in their provider's own format."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from .. import events
from .._history import HistoryMessage, chat_messages
from .._values import ABSENT
from ..events import Event, Tool
from ._values import arguments, get, listed, plain

# Calls are read from the message's `tool_calls`.
_SKIPPED = ("tool_use", "tool_call", "function_call", "redacted_thinking")
_SERVER_TOOLS: dict[str, tuple[Tool, str]] = {
    "web_search": ("web_search", "query"),
    "web_fetch": ("web_fetch", "url"),
    "bash_code_execution": ("shell", "command"),
}


class Content:
    """An assistant message's thoughts, text, calls that the provider ran, and unknown kinds of block."""

    def __init__(self, message: Any) -> None:
        self.server_calls: list[Event] = []
        self.unknown: list[Any] = []
        self._thoughts: list[Any] = []
        self._texts: list[str] = []
        more, content = get(message, "additional_kwargs"), get(message, "content") or ""
        self.refused = bool(get(more, "refusal"))
        for block in [content] if isinstance(content, str) else listed(content):
            self._read({"type": "text", "text": block} if isinstance(block, str) else block)
        self.thought = "\n".join(filter(None, self._thoughts)) or get(more, "reasoning_content")
        self.text = "".join(self._texts) or get(more, "refusal")

    def _read(self, block: Any) -> None:
        match kind := get(block, "type"):
            case "text" | "refusal":
                self._texts.append(block[kind])
                self.refused |= kind == "refusal"
            case "thinking" | "reasoning":
                self._thoughts += [block.get(kind), *(get(p, "text") for p in listed(block.get("summary")))]
            case "reasoning_content":
                self._thoughts.append(get(block, kind, "text"))
            case "server_tool_use" | "mcp_tool_use" | "server_tool_call":
                self._call(block)
            case str() if kind.endswith("_tool_result"):
                self._result(block)
            case _ if kind not in _SKIPPED:
                self.unknown.append(kind)

    def _call(self, block: Any) -> None:
        # A streamed block keeps its input as text.
        input = arguments(block.get("partial_json") or block.get("input", block.get("args")))
        tool, key = _SERVER_TOOLS.get(block["name"], ("unknown", ""))
        targets = [target] if isinstance(target := get(input, key), str) else []
        self.server_calls.append(
            events.action_called(block["id"], block["name"], input, tool=tool, targets=targets)
        )

    def _result(self, block: Any) -> None:
        output = plain(block["content"]) if "content" in block else block.get("output", ABSENT)
        code = get(output, "return_code")
        failed = code or block.get("is_error") or block.get("status") == "error" or get(output, "error_code")
        id = block.get("tool_use_id") or block["tool_call_id"]
        self.server_calls.append(
            events.action_result(id, output, status="failed" if failed else "completed", code=code)
        )


def earlier_messages(history: Sequence[HistoryMessage]) -> Iterator[dict[str, Any]]:
    """Converts a history to what LangChain reads as messages. Each has an id, by which it is known later."""
    failed = {
        call.call_id for message in history for call in message.tool_calls if call.status != "completed"
    }
    for message in chat_messages(history):
        if message.get("tool_call_id") in failed:
            message["status"] = "error"
        yield message | {"id": str(uuid.uuid4()), "content": message["content"] or ""}


def stop_reason(message: Any) -> Any:
    """Why the model stopped, under the name that OpenAI, Anthropic, Bedrock, Gemini or Ollama gives it."""
    about = get(message, "response_metadata")
    reasons = [get(about, name) for name in ("finish_reason", "stop_reason", "stopReason", "done_reason")]
    return next(filter(None, reasons), get(about, "incomplete_details", "reason"))
