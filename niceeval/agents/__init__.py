"""Ready-made adapters, each a value for an experiment's `agent`.

The coding agents' options:

- `version`: an exact release. The default is the one that niceeval was tested with.
- `base_url`, `api_key_env`: where the model is, and the variable that holds its key. The defaults are the
  vendor's usual variables. With `api_key_env`, the vendor's URL variable is not used.
- `env`: more variables for the agent.
- `max_turns`: the most requests to the model in a turn. Reaching it fails the turn.
"""

import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict, Unpack

from niceeval.agents.extensions import McpServer, Plugin, Skill
from niceeval.agents.options import VARIABLE, Options
from niceeval.model import Launch
from niceeval.project import launch

__all__ = [
    "McpServer",
    "Plugin",
    "Skill",
    "acp",
    "bub",
    "claude_code",
    "codex",
    "gemini",
    "openai_chat",
    "opencode",
    "pi",
]


class _Common(TypedDict, total=False):
    version: str | None
    base_url: str | None
    api_key_env: str | None
    env: Mapping[str, str]
    skills: Sequence[Skill]


def claude_code(
    *,
    mcp_servers: Sequence[McpServer] = (),
    plugins: Sequence[Plugin] = (),
    max_turns: int | None = None,
    approvals: bool | Sequence[str] = False,
    **common: Unpack[_Common],
) -> Launch:
    """Claude Code. `approvals` names the tools that wait for `t.respond`; True is all that it asks about."""
    own = {"mcp_servers": mcp_servers, "plugins": plugins, "max_turns": max_turns, "approvals": approvals}
    return _launch("claude_code", **own, **common)


def codex(
    *, mcp_servers: Sequence[McpServer] = (), plugins: Sequence[Plugin] = (), **common: Unpack[_Common]
) -> Launch:
    """OpenAI's Codex CLI."""
    return _launch("codex", mcp_servers=mcp_servers, plugins=plugins, **common)


def bub(
    *, plugins: Sequence[str | PathLike[str]] = (), max_turns: int | None = None, **common: Unpack[_Common]
) -> Launch:
    """bub. A plugin is a requirement as pip reads it, or the path of a project or a wheel."""
    return _launch("bub", plugins=plugins, max_turns=max_turns, **common)


def pi(*, mcp_servers: Sequence[McpServer] = (), **common: Unpack[_Common]) -> Launch:
    """The pi coding agent."""
    return _launch("pi", mcp_servers=mcp_servers, **common)


def opencode(*, mcp_servers: Sequence[McpServer] = (), **common: Unpack[_Common]) -> Launch:
    """OpenCode."""
    return _launch("opencode", mcp_servers=mcp_servers, **common)


def gemini(
    *, mcp_servers: Sequence[McpServer] = (), max_turns: int | None = None, **common: Unpack[_Common]
) -> Launch:
    """Google's Gemini CLI."""
    return _launch("gemini", mcp_servers=mcp_servers, max_turns=max_turns, **common)


def acp(
    command: str | Sequence[str],
    *,
    version: str | None = None,
    api_key_env: str | None = None,
    env: Mapping[str, str] | None = None,
    skills: Sequence[Skill] = (),
    mcp_servers: Sequence[McpServer] = (),
) -> Launch:
    """Any agent in the sandbox that speaks the Agent Client Protocol.

    The variable that `api_key_env` names is passed on. `version` is a label, which `--cached` needs.
    """
    own = {"command": command, "skills": skills, "mcp_servers": mcp_servers}
    return _launch("acp", version=version, api_key_env=api_key_env, env=env, **own)


def openai_chat(
    base_url: str | None = None,
    *,
    api_key_env: str | None = None,
    system: str | None = None,
    version: str | None = None,
    stream: bool = True,
) -> Launch:
    """Any server with OpenAI's Chat Completions. A `base_url` gets no key unless `api_key_env` names one.

    `version` is a label for what is behind the URL; without it, results are never reused.
    """
    own = {"system": system, "version": version, "stream": stream}
    return _launch("openai_chat", base_url=base_url, api_key_env=api_key_env, **own)


def _launch(agent: str, /, **given: Any) -> Launch:
    # In a variable, because other users of the machine can read a command line.
    env = {VARIABLE: Options.of(agent, given).model_dump_json(exclude_defaults=True)}
    return launch(sys.executable, "-P", "-m", "niceeval.agents", agent, env=env, ready_timeout=300)
