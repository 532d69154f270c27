"""Ready-made adapters. Each function returns a value for an experiment's `agent`.

A wrong option raises `UsageError`. The coding agents share these options:

- `version`: an exact release. The default is the one that niceeval was tested with.
- `base_url`: the model's URL. The default comes from the vendor's usual variable.
- `api_key_env`: the variable that holds the key. If it is not the vendor's usual one, the vendor's URL
  variable is not used either.
- `env`: more variables for the agent.
- `skills`: the `Skill`s to install.
- `args`: more arguments for the agent's command line, as a list or a string.
- `config`: settings to merge into the agent's own config file. They win over niceeval's.
- `system_prompt`: text to add to the agent's system prompt.
"""

import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict, Unpack

from niceeval.agents.baselines import nop, oracle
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
    "nop",
    "openai_chat",
    "opencode",
    "oracle",
    "pi",
]


class _Common(TypedDict, total=False):
    version: str | None
    base_url: str | None
    api_key_env: str | None
    env: Mapping[str, str]
    skills: Sequence[Skill]
    args: str | Sequence[str]
    config: Mapping[str, Any]
    system_prompt: str | None


def claude_code(
    *,
    mcp_servers: Sequence[McpServer] = (),
    plugins: Sequence[Plugin] = (),
    max_turns: int | None = None,
    approvals: bool | Sequence[str] = False,
    disallowed_tools: Sequence[str] = (),
    background_wait: float = 10,
    **common: Unpack[_Common],
) -> Launch:
    """Runs Claude Code in the sandbox.

    Args:
        mcp_servers: The MCP servers that it can use.
        plugins: The plugins to install.
        max_turns: The most requests to the model in one turn. Reaching it fails the turn.
        approvals: The tools that wait for `t.respond`, by canonical names or its own. True means every tool
            that Claude Code asks about.
        disallowed_tools: The tools that it does not get, by canonical names or its own.
        background_wait: Seconds that it may stay idle while a command runs in the background. The turn then
            ends, and the command goes on.
        **common: The options that all coding agents take; see `niceeval.agents`.
    """
    own: dict[str, Any] = {"mcp_servers": mcp_servers, "plugins": plugins, "max_turns": max_turns}
    own |= {"approvals": approvals, "disallowed_tools": disallowed_tools, "background_wait": background_wait}
    return _launch("claude_code", **own, **common)


def codex(
    *,
    mcp_servers: Sequence[McpServer] = (),
    plugins: Sequence[Plugin] = (),
    disallowed_tools: Sequence[str] = (),
    **common: Unpack[_Common],
) -> Launch:
    """Runs OpenAI's Codex CLI in the sandbox.

    Args:
        mcp_servers: The MCP servers that it can use.
        plugins: The plugins to install.
        disallowed_tools: The tools that it does not get: `shell`, `web_search` or both.
        **common: The options that all coding agents take; see `niceeval.agents`.
    """
    return _launch(
        "codex", mcp_servers=mcp_servers, plugins=plugins, disallowed_tools=disallowed_tools, **common
    )


def bub(
    *, plugins: Sequence[str | PathLike[str]] = (), max_turns: int | None = None, **common: Unpack[_Common]
) -> Launch:
    """Runs bub in the sandbox. The experiment must name a model.

    Args:
        plugins: Each is a requirement as pip reads it, or the path of a project or a wheel.
        max_turns: The most requests to the model in one turn. Reaching it fails the turn.
        **common: The options that all coding agents take; see `niceeval.agents`.
    """
    return _launch("bub", plugins=plugins, max_turns=max_turns, **common)


def pi(
    *, mcp_servers: Sequence[McpServer] = (), disallowed_tools: Sequence[str] = (), **common: Unpack[_Common]
) -> Launch:
    """Runs the pi coding agent in the sandbox.

    Args:
        mcp_servers: The MCP servers that it can use.
        disallowed_tools: The tools that it does not get, by canonical names or its own.
        **common: The options that all coding agents take; see `niceeval.agents`.
    """
    return _launch("pi", mcp_servers=mcp_servers, disallowed_tools=disallowed_tools, **common)


def opencode(
    *, mcp_servers: Sequence[McpServer] = (), disallowed_tools: Sequence[str] = (), **common: Unpack[_Common]
) -> Launch:
    """Runs OpenCode in the sandbox.

    Args:
        mcp_servers: The MCP servers that it can use.
        disallowed_tools: The tools that it does not get, by canonical names or its own.
        **common: The options that all coding agents take; see `niceeval.agents`.
    """
    return _launch("opencode", mcp_servers=mcp_servers, disallowed_tools=disallowed_tools, **common)


def gemini(
    *,
    mcp_servers: Sequence[McpServer] = (),
    max_turns: int | None = None,
    disallowed_tools: Sequence[str] = (),
    **common: Unpack[_Common],
) -> Launch:
    """Runs Google's Gemini CLI in the sandbox.

    Args:
        mcp_servers: The MCP servers that it can use.
        max_turns: The most requests to the model in one turn. Reaching it fails the turn.
        disallowed_tools: The tools that it does not get, by canonical names or its own.
        **common: The options that all coding agents take; see `niceeval.agents`.
    """
    return _launch(
        "gemini", mcp_servers=mcp_servers, max_turns=max_turns, disallowed_tools=disallowed_tools, **common
    )


def acp(
    command: str | Sequence[str],
    *,
    version: str | None = None,
    api_key_env: str | None = None,
    env: Mapping[str, str] | None = None,
    skills: Sequence[Skill] = (),
    mcp_servers: Sequence[McpServer] = (),
    args: str | Sequence[str] = (),
    config: Mapping[str, Any] | None = None,
) -> Launch:
    """Runs any agent that speaks the Agent Client Protocol. It must already be installed in the sandbox.

    Args:
        command: What starts the agent, as a list or a string such as `"opencode acp"`.
        version: A label for the agent's version. Without one, results are never reused.
        api_key_env: A variable to pass on to the agent. Its value is masked in results.
        env: More variables for the agent.
        skills: The skills to install.
        mcp_servers: The MCP servers that it can use.
        args: More arguments for the command.
        config: Values for the session's config options, by their ids. An unknown id errors the attempt.
    """
    own = {"command": command, "skills": skills, "mcp_servers": mcp_servers, "args": args, "config": config}
    return _launch("acp", version=version, api_key_env=api_key_env, env=env, **own)


def openai_chat(
    base_url: str | None = None,
    *,
    api_key_env: str | None = None,
    system: str | None = None,
    version: str | None = None,
    stream: bool = True,
    config: Mapping[str, Any] | None = None,
) -> Launch:
    """Talks to any server that has OpenAI's Chat Completions API. It needs no sandbox.

    Args:
        base_url: The API's URL. The default is `OPENAI_BASE_URL`, or else OpenAI's own.
        api_key_env: The variable that holds the key. The default is `OPENAI_API_KEY`, but a `base_url` gets
            no key unless you name one here.
        system: A system prompt.
        version: A label for what is behind the URL. Without one, results are never reused.
        stream: Ask for a streamed reply.
        config: More fields for each request's body, such as `temperature`.
    """
    own = {"system": system, "version": version, "stream": stream, "config": config}
    return _launch("openai_chat", base_url=base_url, api_key_env=api_key_env, **own)


def _launch(agent: str, /, **given: Any) -> Launch:
    # In a variable, because other users of the machine can read a command line.
    env = {VARIABLE: Options.of(agent, given).model_dump_json(exclude_defaults=True)}
    return launch(sys.executable, "-P", "-m", "niceeval.agents", agent, env=env, ready_timeout=300)
