"""Turns the names in `approvals` and `disallowed_tools` into an agent's own names for its tools."""

import re
from collections.abc import Iterable

from niceeval.agents.converters.tables import TOOLS
from niceeval.model import UsageError
from niceeval.model.base import hint

# The tools that can be named, in the releases that are tested.
_OWN = {
    "claude_code": """Agent Task Bash Monitor Read Write Edit NotebookEdit Glob Grep WebFetch WebSearch Skill
        CronCreate CronDelete CronList EnterPlanMode ExitPlanMode EnterWorktree ExitWorktree ListAgents
        ReportFindings ScheduleWakeup SendMessage TaskCreate TaskGet TaskList TaskStop TaskUpdate TodoWrite
        ToolSearch Workflow""",
    "codex": "exec_command web_search",
    "pi": "read bash edit write grep find ls codemode",
    "opencode": "bash read write edit apply_patch glob grep webfetch websearch task skill todowrite question",
    "gemini": """run_shell_command read_file read_many_files write_file replace glob grep_search
        list_directory web_fetch google_web_search invoke_agent activate_skill write_todos enter_plan_mode""",
}
_MCP = {"claude_code": "mcp__", "pi": "mcp__", "gemini": "mcp_"}


def own_names(agent: str, names: Iterable[str]) -> list[str]:
    """Replaces each canonical name with those of the agent's tools of that kind."""
    return list(dict.fromkeys(own for name in names for own in _of_kind(agent, name) or [name]))


def check_names(agent: str, option: str, names: Iterable[str], servers: Iterable[str], tested: bool) -> None:
    """Refuses a name that matches none of the agent's tools. A release that is not `tested` may have more."""
    own = _OWN[agent].split()
    known = [*(kind for kind in TOOLS if _of_kind(agent, kind)), *own]
    prefixes = (_MCP[agent],) if agent in _MCP else tuple(f"{name}_" for name in servers if agent != "codex")
    for name in names:
        # Claude Code can deny by a rule, as in "Bash(git push *)".
        rule = (agent, option) == ("claude_code", "disallowed_tools") and re.fullmatch(r"(\w+)\(.+\)", name)
        if name in known or (rule and rule[1] in own):
            continue
        newer = not tested and agent != "codex" and name.lower() not in (*TOOLS, *map(str.lower, own))
        if not (re.fullmatch(r"[\w-]+\*?", name) and (newer or name.startswith(prefixes))):
            raise UsageError(
                f"{agent}: {option} names {name!r}, which can match none of its tools. {hint(name, known)}"
            )


def _of_kind(agent: str, kind: str) -> list[str]:
    return [
        name
        for tool, row in TOOLS.items()
        if tool == kind
        for name in row["names"]
        if name in _OWN[agent].split()
    ]
