"""The behaviour summary: what the agent did, in counts and lists."""

from __future__ import annotations

from collections import Counter
from typing import Any

from niceeval.model import Exchange, Spend, ToolCall
from niceeval.model.turns import calls_in


def behaviour(turns: list[Exchange], spend: Spend) -> dict[str, Any]:
    """The content of an attempt's `o11y.json`."""
    calls = calls_in(turns)
    events = [event for turn in turns for event in turn.events]
    return {
        "totalTurns": sum(not turn.late for turn in turns),
        "toolCalls": dict(Counter(call.tool for call in calls)),
        "totalToolCalls": len(calls),
        "filesRead": _files(calls, "file_read"),
        "filesModified": _files(calls, "file_write", "file_edit"),
        "shellCommands": [
            {"command": " ".join(call.targets), "exitCode": call.code, "success": _success(call, 1)}
            for call in calls
            if call.tool == "shell"
        ],
        "webFetches": [
            {"url": " ".join(call.targets), "status": call.code, "success": _success(call, 400)}
            for call in calls
            if call.tool == "web_fetch"
        ],
        "errors": [event.message for event in events if event.type == "error"],
        "thinkingBlocks": sum(event.type == "thinking" for event in events),
        "durationMs": round(sum(turn.record.duration_ms for turn in turns)),
        "usage": spend.usage.model_dump() if spend.usage else None,
        "estimatedCostUSD": spend.cost,
    }


def _files(calls: list[ToolCall], *tools: str) -> list[str]:
    done = (call for call in calls if call.tool in tools and call.status == "completed")
    return list(dict.fromkeys(path for call in done for path in call.targets))


def _success(call: ToolCall, first_bad_code: int) -> bool | None:
    if call.status == "pending":
        return None
    return call.status == "completed" and 0 <= (call.code or 0) < first_bad_code
