"""An adapter's extensions: fetched when it starts, and copied into each sandbox's HOME."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from niceeval.agents.bundles import Bundle, checkout, find_skills, read_bundle, without_credentials
from niceeval.agents.converters import AgentBroke
from niceeval.agents.extensions import McpServer, Plugin, Skill
from niceeval.agents.options import Options
from niceeval.model import UsageError
from niceeval_sdk import Sandbox, SandboxError

MCP_TIMEOUT = 120
_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "niceeval", "version": "1"},
}
_INITIALIZE = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _HELLO})
# Posts $1 to the URL $0 with the headers on stdin, by whichever client the sandbox has.
_POST = f"""
if command -v curl >/dev/null; then exec curl -fsSL -m {MCP_TIMEOUT} -o /dev/null -H @- -d "$1" "$0"; fi
if command -v python3 >/dev/null; then exec python3 -Ic '
import sys, urllib.request as web
headers = dict(line.rstrip("\\n").split(": ", 1) for line in sys.stdin)
try: web.urlopen(web.Request(sys.argv[1], sys.argv[2].encode(), headers), timeout={MCP_TIMEOUT})
except OSError as error: sys.exit(str(error))' "$0" "$1"; fi
"""


class ExtensionFiles:
    """The files of an agent's skills, plugins and MCP servers, read once for all attempts."""

    def __init__(self, options: Options) -> None:
        self.skills: dict[str, Bundle] = {}
        self.marketplaces: dict[Plugin, Bundle] = {}
        self.origins: dict[str | Plugin, dict[str, Any]] = {}
        """For the manifest: where each skill, by name, and each plugin came from."""
        self._files = {
            file: read_bundle(Path(file)) for server in options.mcp_servers for file in server.files
        }
        for skill in options.skills:
            self._fetch_skill(skill)
        for plugin in options.plugins:
            self._fetch_plugin(plugin)

    @property
    def hashes(self) -> list[str]:
        bundles = [*self.skills.values(), *self.marketplaces.values(), *self._files.values()]
        return [*self.skills, *(plugin.name for plugin in self.marketplaces), *(b.sha256 for b in bundles)]

    def _fetch_skill(self, skill: Skill) -> None:
        origin: dict[str, Any]
        if skill.repo:
            with checkout(skill.repo, skill.ref) as (folder, commit):
                found = find_skills(folder, skill.names, without_credentials(skill.repo), within=folder)
            origin = {"repo": without_credentials(skill.repo), "ref": skill.ref, "commit": commit}
        else:
            found = find_skills(Path(skill.path or ""), skill.names, str(skill.path))
            origin = {"path": str(skill.path)}
        for name, bundle in found.items():
            if name in self.skills:
                raise UsageError(f"Two skills are named {name!r}. Rename one, or leave it out.")
            self.skills[name], self.origins[name] = bundle, origin | {"sha256": bundle.sha256}

    def _fetch_plugin(self, plugin: Plugin) -> None:
        origin: dict[str, Any] = {"marketplace": without_credentials(plugin.marketplace)}
        if plugin.ref is None and Path(plugin.marketplace).is_dir():
            bundle = read_bundle(Path(plugin.marketplace))
        else:
            with checkout(plugin.marketplace, plugin.ref) as (folder, commit):
                bundle = read_bundle(folder, within=folder)
            origin |= {"ref": plugin.ref, "commit": commit}
        self.marketplaces[plugin], self.origins[plugin] = bundle, origin | {"sha256": bundle.sha256}

    async def mcp_servers(
        self, servers: Sequence[McpServer], sandbox: Sandbox, env: Mapping[str, str]
    ) -> dict[str, dict[str, Any]]:
        """Copies each server in and checks that it starts.

        Returns, by name, each one's `command`, `args` and `env`, or its `url` and `headers`.
        """
        ready = await asyncio.gather(*(self._prepare(server, sandbox, env) for server in servers))
        return {server.name: config for server, config in zip(servers, ready, strict=True)}

    async def _prepare(self, server: McpServer, sandbox: Sandbox, env: Mapping[str, str]) -> dict[str, Any]:
        if server.url:
            await _check_url(server, sandbox, env)
            return {"url": server.url, "headers": dict(server.headers or {})}
        folder, copies = f"{sandbox.home}/.niceeval/mcp/{server.name}", {}
        for file in server.files:
            copies[file] = f"{folder}/{Path(file).name}"
            await copy(self._files[file], sandbox, copies[file] if Path(file).is_dir() else folder)
        command, *args = (copies.get(word, word) for word in (server.command, *server.args))
        # Most agents carry on without a server that does not start, which would spoil a comparison.
        process = await sandbox.spawn(command, *args, env={**env, **(server.env or {})})
        try:
            await process.write(_INITIALIZE + "\n")
            async with asyncio.timeout(MCP_TIMEOUT):
                async for line in process.lines():
                    if '"jsonrpc"' in line:
                        return {"command": command, "args": args, "env": dict(server.env or {})}
            cause = f"it exited with {await process.wait()}"
        except TimeoutError:
            cause = f"it did not answer within {MCP_TIMEOUT} s"
        except SandboxError as error:
            cause = str(error)
        finally:
            await process.kill()
        raise AgentBroke(
            f"the MCP server {server.name} did not start: {cause}. It runs in the sandbox: "
            f"name local files in its `files`.\n{process.stderr[-2000:]}".strip()
        )


async def _check_url(server: McpServer, sandbox: Sandbox, env: Mapping[str, str]) -> None:
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    lines = "".join(f"{name}: {value}\n" for name, value in {**headers, **(server.headers or {})}.items())
    done = await sandbox.run("sh", "-c", _POST, server.url or "", _INITIALIZE, input=lines, env=env)
    if done.exit_code:
        raise AgentBroke(
            f"the MCP server {server.name} did not answer from the sandbox: {done.stderr.strip()[-500:]}. "
            "Check its `url` and `headers`, and that the sandbox's `network` allows its host."
        )


async def copy(bundle: Bundle, sandbox: Sandbox, folder: str) -> None:
    for name, file in bundle.files.items():
        await sandbox.write(f"{folder}/{name}", file.data, executable=file.executable)
