"""Canonical tools and targets, from the agents' own names and inputs."""

import posixpath
import re
from typing import Any

from niceeval_sdk.events import Tool

# For each canonical tool: the agents' names for it, and the keys of its input that hold the target.
_PATH = "file_path filePath path notebook_path"
_TABLE: dict[Tool, tuple[str, str]] = {
    "file_read": ("Read read read_file read_many_files fs_read view_image", f"{_PATH} include"),
    "file_write": ("Write write write_file fs_write", _PATH),
    "file_edit": ("Edit MultiEdit NotebookEdit edit multiedit replace fs_edit", _PATH),
    "shell": (
        "Bash Monitor bash powershell exec_command write_stdin shell_command run_shell_command",
        "command cmd chars",
    ),
    "web_fetch": ("WebFetch webfetch web_fetch", "url prompt"),
    "web_search": ("WebSearch websearch web_search google_web_search", "query"),
    "glob": ("Glob glob find", "pattern"),
    "grep": ("Grep grep grep_search", "pattern"),
    "list_dir": ("LS ls list list_dir list_directory", "path dir_path"),
    "agent_task": (
        "Agent Task task spawn_agent invoke_agent subagent",
        "subagent_type agent_name agent_type task_name",
    ),
    "load_skill": ("Skill skill activate_skill", "skill name"),
}
_BY_NAME = {name: tool for tool, (names, _) in _TABLE.items() for name in names.split()}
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
    key = next((key for key in _TABLE[tool][1].split() if fields.get(key)), "")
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
