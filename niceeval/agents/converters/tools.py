"""Canonical tools and targets, from the agents' own names and inputs."""

import posixpath
import re
from typing import Any

from niceeval.agents.converters.tables import TOOLS
from niceeval_sdk.events import Tool

_BY_NAME = {name: tool for tool, row in TOOLS.items() for name in row["names"]}
_ON_PATHS = ("file_read", "file_write", "file_edit", "list_dir")
_PATCHED = re.compile(r"^\*\*\* (Add File|Update File|Delete File|Move to): (.+)$", re.MULTILINE)
_SKILL_FILE = re.compile(r"(?:^|/)skills/(?:[^/]+/)?([\w.-]+)/SKILL\.md$")
_READERS = {"cat", "sed", "head", "tail", "nl", "awk", "bat", "less", "more"}


def classify(name: str, input: Any) -> tuple[Tool, list[str]]:
    """A call's canonical tool, and what it acts on."""
    fields = input if isinstance(input, dict) else {}
    if name == "apply_patch":
        changes = _PATCHED.findall(str(fields.get("patchText") or fields.get("input") or input))
        adds = changes and all(kind == "Add File" for kind, _ in changes)
        return "file_write" if adds else "file_edit", [path.strip() for _, path in changes]
    tool = _BY_NAME.get(name)
    if tool is None:
        return "unknown", []
    key = next((key for key in TOOLS[tool]["targets"] if fields.get(key)), "")
    value = fields.get(key)
    targets = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
    if key == "prompt":  # Gemini CLI fetches whatever URLs a sentence holds.
        targets = re.findall(r"https?://\S*[\w/]", " ".join(targets))
    if tool == "load_skill":
        targets = [spelling for target in targets for spelling in skill_names(target)]
    return tool, targets


def skill_names(name: str) -> list[str]:
    """A plugin's skill is `plugin:skill` to some agents and plain `skill` to others."""
    return list(dict.fromkeys([name, name.rpartition(":")[2]]))


def localise(tool: Tool, targets: list[str], workdir: str) -> list[str]:
    """Makes paths inside the workdir relative to it, since agents differ on that."""
    if tool not in _ON_PATHS:
        return targets
    inside = workdir.rstrip("/") + "/"
    return [posixpath.normpath(path).removeprefix(inside if workdir else "") for path in targets]


def skills_read(tool: Tool, targets: list[str]) -> list[str]:
    """The skills whose SKILL.md a call reads, which is how some agents load one."""
    paths = targets if tool == "file_read" else []
    if tool == "shell":
        commands = [part.split() for target in targets for part in re.split(r"[;&|\n>]", target)]
        paths = [word.strip("'\"") for words in commands if words and words[0] in _READERS for word in words]
    return list(dict.fromkeys(found[1] for path in paths if (found := _SKILL_FILE.search(path))))
