"""Finds a tool's own name behind the prefix that an agent gives the tools of an MCP server."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

_PREFIXED = [
    # Claude Code, Codex, pi: mcp__shop__refund. OpenAI Agents: mcp_shop__refund. LangChain.js: shop__refund.
    re.compile(r"(?:mcp__)?.+?__(.+)"),
    # Gemini CLI: mcp_shop_refund, and as a title over ACP.
    re.compile(r"mcp_[^_]+_(.+)"),
    re.compile(r"(\S+) \(.+ MCP Server\)"),
    re.compile(r"\S+[./:]([\w-]+)"),
]


def mcp_servers(manifest: Any) -> tuple[str, ...]:
    """The names under `mcpServers` in an adapter's manifest."""
    listed = manifest.get("mcpServers") if isinstance(manifest, dict) else None
    if not isinstance(listed, list | dict):
        return ()
    names = (each.get("name") if isinstance(each, dict) else each for each in listed)
    return tuple(name for name in names if isinstance(name, str) and name)


@lru_cache(maxsize=1024)
def bare_name(name: str, servers: tuple[str, ...] = ()) -> str | None:
    """The name without its server's prefix, or None if it has none.

    OpenCode and LangChain write shop_refund, which only the names of `servers` tell from issue_refund.
    """
    if len(name) > 512:
        return None
    for server in sorted(map(plain, servers), key=len, reverse=True):
        if found := re.match(rf"(?:mcp__?)?{server}__?(?=.)", plain(name)):
            return name[found.end() :]
    return next((found[1] for form in _PREFIXED if (found := form.fullmatch(name))), None)


def plain(name: str) -> str:
    """The name with `_` for each character that an agent may replace when it adds a prefix."""
    return re.sub(r"\W", "_", name)
