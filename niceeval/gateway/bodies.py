"""Reads a request's body, and takes out what would have the provider go to the web for the agent."""

import json
import re
from typing import Any

_WEB_TOOL = re.compile(r"web|(?<!tool_)search|fetch|brows|mcp|url|code_interpreter|code_execution", re.I)
# Those of OpenAI, Anthropic, OpenRouter, xAI and Qwen, as `_plain` spells them.
_WEB_OPTIONS = ("websearchoptions", "mcpservers", "plugins", "searchparameters", "enablesearch")
_WEB_MODEL = re.compile(r":online|\bsearch\b|deep-research\b|\bsonar\b", re.I)
_GEMINI_TOOLS = ("functiondeclarations", "computeruse")
# LiteLLM can be set to send its key wherever these say.
_OTHER_SERVER = ("apibase", "baseurl")
_CONTENT = {"messages", "input", "contents", "content", "output", "parts", "source", "system", "filedata"}
_CONTENT |= {"systeminstruction", "imageurl", "videourl", "file"}
_LINKS = ("url", "imageurl", "fileurl", "fileuri", "filedata")
_LINK = re.compile(r"\s*https?:", re.I)


class Forbidden(Exception):
    """A request cannot be passed on. The text says why, as a clause."""


def parse(data: bytes) -> dict[str, Any]:
    """A request's JSON object. Raises Forbidden for any other body, since that could hide anything."""
    try:
        body = json.loads(data.decode(), object_pairs_hook=_unique)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Forbidden("the body is not a JSON object with each key once")
    if any(_plain(name) in _OTHER_SERVER for name in body):
        raise Forbidden("the body names another server")
    return body


def remove_web(body: dict[str, Any]) -> list[str]:
    """Removes the server-side web tools, and returns their names.

    Raises:
        Forbidden: The model itself searches, or the provider is given a link to fetch.
    """
    if _WEB_MODEL.search(str(body.get("model"))):
        raise Forbidden("that model searches the web")
    removed = [
        name for name, value in body.items() if _plain(name) in _WEB_OPTIONS and value not in (None, [])
    ]
    for name in removed:
        del body[name]
    waiting: list[Any] = [body]
    while waiting:
        if isinstance(part := waiting.pop(), list):
            waiting += part
        # A tool call's arguments are the agent's own data, whatever they look like.
        elif isinstance(part, dict) and part.get("type") != "tool_use":
            for name, value in part.items():
                if isinstance(value, str):
                    if _LINK.match(value) and _plain(name) in _LINKS:
                        raise Forbidden("it gives the provider a link to fetch")
                elif (plain := _plain(name)) in _CONTENT:
                    waiting.append(value)
                elif plain == "tools" and value:
                    part[name] = _client_tools(value if isinstance(value, list) else [value], removed)
    if removed and not body.get("tools"):
        for name in ("tools", "tool_choice", "parallel_tool_calls", "toolConfig", "tool_config"):
            body.pop(name, None)
    return removed


def _client_tools(tools: list[Any], removed: list[str]) -> list[Any]:
    kept = []
    for tool in tools:
        if not isinstance(tool, dict):
            kept.append(tool)
        elif "type" in tool:
            if _WEB_TOOL.search(str(tool["type"])) or _is_hosted_shell(tool):
                removed.append(str(tool["type"]))
            else:
                kept.append(tool)
        elif "name" in tool:
            kept.append(tool)
        else:  # Gemini's, where each key is a kind of tool
            removed += [name for name in tool if _plain(name) not in _GEMINI_TOOLS]
            if own := {name: value for name, value in tool.items() if _plain(name) in _GEMINI_TOOLS}:
                kept.append(own)
    return kept


def _is_hosted_shell(tool: dict[str, Any]) -> bool:
    place = tool.get("environment")
    return isinstance(place, dict) and str(place.get("type")).startswith("container")


def _plain(name: str) -> str:
    """A key however it is spelt, since some servers ignore case and Gemini takes two spellings."""
    return name.replace("_", "").casefold()


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found
