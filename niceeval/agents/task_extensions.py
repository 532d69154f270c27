"""The skills and MCP servers that a task brings, which reach the adapter in `ctx.fixture`."""

from typing import Any

from niceeval.agents.converters import AgentBroke
from niceeval.agents.extensions import McpServer
from niceeval.agents.options import ACCEPTED, Options
from niceeval.model.variables import expand
from niceeval_sdk import AgentContext

FIXTURE_KEY = "harbor_task"

_COPY_SKILLS = """cd -- "$0" && mkdir -p "$1" && cp -RL . "$1" || exit
for file in */SKILL.md; do if [ -f "$file" ]; then echo "${file%/*}"; fi; done"""


def with_task_servers(agent: str, options: Options, ctx: AgentContext) -> Options:
    """The options with the task's MCP servers added. Raises AgentBroke for one that cannot be."""
    servers = []
    for given in _task(ctx).get("mcp_servers", ()):
        name = given["name"]
        if "mcp_servers" not in ACCEPTED[agent]:
            raise AgentBroke(f"the task needs the MCP server {name}, and {agent}() takes none.")
        if any(own.name == name for own in options.mcp_servers):
            raise AgentBroke(f"the task and {agent}() both have an MCP server {name}. Rename the agent's.")
        if given["transport"] == "stdio":
            servers.append(McpServer(name, given["command"], given["args"]))
        elif given["transport"] == "sse":
            raise AgentBroke(f'the task\'s MCP server {name} has transport = "sse". Use "streamable-http".')
        else:
            headers = {header: expand(value) for header, value in given["headers"].items()}
            servers.append(McpServer(name, url=given["url"], headers=headers))
    return options.model_copy(update={"mcp_servers": (*options.mcp_servers, *servers)})


async def copy_task_skills(ctx: AgentContext, folder: str) -> list[dict[str, str]]:
    """Copies the task's skills, which are in its image, into `folder`. Returns them for the manifest."""
    if not (source := _task(ctx).get("skills_dir")):
        return []
    done = await ctx.sandbox.run("sh", "-c", _COPY_SKILLS, source, folder)
    if done.exit_code:
        raise AgentBroke(f"the task's skills_dir, {source}, cannot be copied: {done.stderr.strip()[-500:]}")
    return [{"name": name, "path": f"{source}/{name}"} for name in done.stdout.splitlines()]


def _task(ctx: AgentContext) -> dict[str, Any]:
    found = ctx.fixture.get(FIXTURE_KEY) if isinstance(ctx.fixture, dict) else None
    return found if isinstance(found, dict) else {}
