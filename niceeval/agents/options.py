"""A ready-made adapter's options, as they travel from an experiment to the adapter's process."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveInt, ValidationError, field_validator

from niceeval.agents.bundles import without_credentials
from niceeval.agents.extensions import McpServer, Plugin, Skill
from niceeval.agents.tool_names import check_names
from niceeval.model import UsageError
from niceeval.project.paths import from_caller
from niceeval.results.secret_names import secrets_in, secrets_in_command

VARIABLE = "NICEEVAL_AGENT_OPTIONS"

_COMMON = "version base_url api_key_env env skills args config system_prompt"
_MOST = f"{_COMMON} mcp_servers disallowed_tools"
ACCEPTED = {
    "claude_code": f"{_MOST} plugins max_turns approvals background_wait".split(),
    "codex": f"{_MOST} plugins".split(),
    "bub": f"{_COMMON} plugins max_turns".split(),
    "pi": _MOST.split(),
    "opencode": _MOST.split(),
    "gemini": f"{_MOST} max_turns".split(),
    "acp": ["command", "version", "api_key_env", "env", "skills", "mcp_servers", "args", "config"],
    "openai_chat": ["base_url", "api_key_env", "system", "version", "stream", "config"],
}
_SECRET = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH|HEADERS)(_|$)", re.IGNORECASE)
_SECRET_HEADER = re.compile(r"(authorization|cookie|key|token|secret)$", re.IGNORECASE)


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    version: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    env: dict[str, str] = {}
    skills: tuple[Skill, ...] = ()
    mcp_servers: tuple[McpServer, ...] = ()
    plugins: tuple[Plugin, ...] = ()
    requirements: tuple[str, ...] = ()
    """bub's plugins."""
    max_turns: PositiveInt | None = None
    approvals: bool | tuple[str, ...] = False
    disallowed_tools: tuple[str, ...] = ()
    system_prompt: str | None = None
    args: tuple[str, ...] = ()
    config: dict[str, JsonValue] = {}
    background_wait: float = Field(10, ge=0, allow_inf_nan=False)
    command: tuple[str, ...] = ()
    system: str | None = None
    stream: bool = True

    @classmethod
    def of(cls, agent: str, given: Mapping[str, Any]) -> Self:
        """Checks what a user gave for `agent`."""
        if agent not in ACCEPTED:
            raise UsageError(f"There is no ready-made adapter {agent!r}. Choose from: {', '.join(ACCEPTED)}.")
        if unknown := [name for name in given if name not in ACCEPTED[agent]]:
            raise UsageError(f"{agent} has no option {unknown[0]!r}. It takes: {', '.join(ACCEPTED[agent])}.")
        fields = {name: value for name, value in given.items() if value is not None}
        if agent == "bub":
            fields["requirements"] = fields.pop("plugins", ())
        try:
            options = cls.model_validate(fields)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            place = ".".join(map(str, error["loc"])).replace("requirements", "plugins")
            raise UsageError(f"{agent}: {place}: {error['msg'].removeprefix('Value error, ')}.") from None
        if agent == "acp" and not options.command:
            raise UsageError('acp needs the command that starts the agent, such as "opencode acp".')
        exact = re.fullmatch(r"\d+\.\d+\.\d+[\w.+-]*", options.version or "0.0.0")
        if not exact and agent not in ("acp", "openai_chat"):
            raise UsageError(
                f"{agent}: version must be an exact release such as 1.2.3, not {options.version!r}."
            )
        servers = [server.name for server in options.mcp_servers]
        for option in ("approvals", "disallowed_tools"):
            if isinstance(names := getattr(options, option), tuple) and names:
                check_names(agent, option, names, servers, tested=options.version is None)
        return options

    @field_validator("base_url")
    @classmethod
    def _url(cls, url: str | None) -> str | None:
        if url is not None and not re.match(r"https?://[^/\s]", url):
            raise ValueError("it must begin with http:// or https://")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("it takes the name of a variable, not the key itself")
        return name

    @field_validator("env")
    @classmethod
    def _sorted(cls, env: dict[str, str]) -> dict[str, str]:
        return dict(sorted(env.items()))

    @field_validator("mcp_servers")
    @classmethod
    def _distinct(cls, servers: tuple[McpServer, ...]) -> tuple[McpServer, ...]:
        if len({server.name for server in servers}) < len(servers):
            raise ValueError("two servers have one name")
        return servers

    @field_validator("approvals", "disallowed_tools", mode="before")
    @classmethod
    def _names(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @field_validator("command", "args", mode="before")
    @classmethod
    def _words(cls, command: Any) -> Any:
        return shlex.split(command) if isinstance(command, str) else command

    @field_validator("requirements", mode="before")
    @classmethod
    def _requirements(cls, plugins: Any) -> Any:
        return [_requirement(plugin) for plugin in plugins] if isinstance(plugins, list | tuple) else plugins

    def secrets(self) -> list[str]:
        """The secrets in `env`, `args`, `config` and the MCP servers: named values, and passwords in URLs."""
        envs = [self.env, *(server.env or {} for server in self.mcp_servers)]
        named = [value for env in envs for name, value in env.items() if value and _SECRET.search(name)]
        inside = [secret for env in envs for secret in secrets_in(env)]
        given = [secret for server in self.mcp_servers for secret in secrets_in_command(server.args)]
        tables: list[Mapping[str, object]] = [self.config]
        tables += [{"url": each.url, **(each.headers or {})} for each in self.mcp_servers]
        settings = [secret for table in tables for secret in secrets_in(table)]
        return list(dict.fromkeys([*named, *inside, *given, *settings, *secrets_in_command(self.args)]))

    def fingerprint(self, *more: object) -> str:
        """Hashes the options that may change behaviour, and `more`: the skills' and plugins' contents."""
        plain = self.model_dump(mode="json", exclude={"skills", "plugins", "api_key_env"})
        for owner in (plain, *plain["mcp_servers"]):
            owner["env"] = {
                name: _SECRET.search(name) is not None or value
                for name, value in (owner["env"] or {}).items()
            }
        for server in plain["mcp_servers"]:
            server["headers"] = {
                name: _SECRET_HEADER.search(name) is not None or value
                for name, value in (server["headers"] or {}).items()
            }
        return hashlib.sha256(
            without_credentials(json.dumps([plain, more], sort_keys=True)).encode()
        ).hexdigest()[:12]


def _requirement(plugin: Any) -> Any:
    if isinstance(plugin, os.PathLike) or (isinstance(plugin, str) and plugin.startswith((".", "/", "~"))):
        if not (path := from_caller(plugin)).exists():
            raise ValueError(f"{path} does not exist")
        return str(path)
    if isinstance(plugin, str) and not re.match(r"\w", plugin):
        raise ValueError(f"{plugin!r} is neither a requirement nor a path")
    return plugin
