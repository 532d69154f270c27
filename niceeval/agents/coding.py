"""What every coding agent's adapter does: set up a sandbox, run a turn and stream what it prints."""

import abc
import asyncio
import contextlib
import json
import posixpath
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from niceeval.agents import config_files, host_network
from niceeval.agents.bundles import without_credentials
from niceeval.agents.clouds import KEY_FILE, Cloud, find_cloud
from niceeval.agents.converters import AgentBroke, LineConverter
from niceeval.agents.credentials import Credentials, chosen_cloud, find_credentials, split_model
from niceeval.agents.extension_files import ExtensionFiles, copy
from niceeval.agents.extensions import McpServer, Plugin
from niceeval.agents.install import Installer, Program
from niceeval.agents.journal import Journal
from niceeval.agents.options import Options
from niceeval.agents.packages import Package
from niceeval.agents.stand_ins import StandIns, open_gateway
from niceeval.agents.task_extensions import copy_task_skills
from niceeval.agents.tool_names import own_names
from niceeval_sdk import AgentContext, Attachment, Process, Retryable, Tracing, Turn, TurnInput

POLL = 0.5
LAST_JOURNAL_READ = 3.0


@dataclass
class Conversation:
    """One session's converter, journal and process."""

    name: str
    converter: LineConverter
    journal: Journal | None
    process: Process | None = None
    """Set while the agent's process lives, as it does between turns if it waits for approval."""
    idle_since: float | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))


class CodingAgent(abc.ABC):
    """One attempt's agent. A subclass gives its package, configuration, command line and converter."""

    name: ClassVar[str]
    vendor: ClassVar[str] = ""
    """The model's vendor. Empty if the model's name decides."""
    converter: ClassVar[type[LineConverter]]
    tokens: ClassVar[tuple[str, ...]] = ()
    """The variables with a token that it can sign in with, in place of an API key."""
    relays_subscription: ClassVar[bool] = False
    """Whether a gateway's token can stand in for a subscription's."""
    clouds: ClassVar[tuple[str, ...]] = ()
    cloud_switches: ClassVar[Mapping[str, str]] = {}
    """Its own variables that choose a cloud."""
    hosted_tools: ClassVar[tuple[str, ...]] = ()
    """The tools that reach the web from the vendor's servers, whatever the sandbox's network."""
    skills_folder: ClassVar[str] = ".agents/skills"
    journal_listing: ClassVar[str] = ""
    deltas: ClassVar[tuple[str, ...]] = ()
    """The prefixes of lines that only repeat others piece by piece. The transcript leaves them out."""
    tracing: ClassVar[Tracing | None] = None

    program: Program

    def __init__(self, options: Options, ctx: AgentContext) -> None:
        self.options = options
        self.sandbox = ctx.sandbox
        self.model, self.effort = ctx.model, ctx.reasoning_effort
        self.env: dict[str, str] = {}
        self.manifest: dict[str, Any] = {}
        self.stand_ins: StandIns | None = None
        """Set if the sandbox reaches its model through a gateway."""
        self.cloud: Cloud | None = None
        self.system_prompt_file: str | None = None
        self._conversations = 0

    @classmethod
    @abc.abstractmethod
    def package(cls, options: Options) -> Package | None: ...

    @abc.abstractmethod
    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        """Writes the agent's settings below HOME, and adds its variables to `env`."""

    @abc.abstractmethod
    def arguments(self, conversation: Conversation) -> list[str]: ...

    def command(self, conversation: Conversation) -> list[str]:
        return [*self.program.argv, *self.arguments(conversation)]

    def new_converter(self, ctx: AgentContext) -> LineConverter:
        return self.converter(ctx, workdir=self.sandbox.workdir)

    async def add_plugin(self, plugin: Plugin, marketplace: str) -> str | None:
        """Installs from a marketplace that is in the sandbox, and returns the plugin's version."""
        raise NotImplementedError

    async def begin(self, process: Process, conversation: Conversation, input: TurnInput) -> None:
        """Sends a turn's prompt to the agent's process."""
        await process.write(input.text)
        await process.close_stdin()

    async def read_line(
        self, line: str, conversation: Conversation, ctx: AgentContext, source: str = ""
    ) -> None:
        """Stores a line in the transcript and converts it. `source` is its file, or empty for stdout."""
        if not line.startswith(self.deltas):
            file = f"-{posixpath.basename(source)}" if source else ".jsonl"
            ctx.attach(conversation.name + file, line + "\n")
        conversation.converter.feed(line, source)

    async def poll(self, conversation: Conversation, ctx: AgentContext) -> None:
        """Runs about twice a second during a turn."""
        await self._read_journal(conversation, ctx)

    def pauses(self, converter: LineConverter) -> bool:
        """Whether the turn is over although the process is still running."""
        return converter.waiting

    def model_vendor(self) -> str:
        return self.vendor or split_model(self.model)[0]

    def credentials(self, ctx: AgentContext) -> Credentials:
        """The key and the URL to give the agent, which are a gateway's if its network is limited."""
        if self.stand_ins:
            return self.stand_ins.credentials
        found = find_credentials(self.model_vendor(), self.options, self.tokens)
        ctx.mask(found.key)
        return found

    def disallowed_tools(self) -> list[str]:
        """The agent's own names for the tools that it must not have."""
        hosted = self.hosted_tools if self.sandbox.network == "model" else ()
        return own_names(self.name, [*self.options.disallowed_tools, *hosted])

    async def write_config(self, name: str, *layers: Mapping[str, Any]) -> None:
        await config_files.update(self.sandbox, name, *layers)

    async def run(self, *arguments: str) -> str:
        """Runs one of the agent's own commands and returns its output. Raises if the command fails."""
        done = await self.sandbox.run(*self.program.argv, *arguments, env=self.env | self.options.env)
        if done.exit_code:
            raise AgentBroke(
                f"`{self.name} {' '.join(arguments)}` failed: {_tail(done.stdout + done.stderr)}"
            )
        return done.stdout

    async def set_up(
        self, ctx: AgentContext, extensions: ExtensionFiles, installer: Installer | None
    ) -> None:
        for secret in self.options.secrets():
            ctx.mask(secret)
        self.env |= await host_network.variables(ctx)
        servers = await extensions.mcp_servers(self.options.mcp_servers, self.sandbox, self.env)
        await self._sign_in_to_cloud(ctx)
        if self.sandbox.network == "model":
            stand_ins = self.stand_ins = await open_gateway(
                ctx, self.credentials(ctx), self.relays_subscription
            )
            self.options = self.options.model_copy(update=stand_ins.put_in(dict(self.options)))
            servers = stand_ins.put_in(servers)
        sandbox, options = self.sandbox, self.options
        if options.system_prompt:
            self.system_prompt_file = f"{sandbox.home}/.niceeval/system-prompt.md"
            await sandbox.write(self.system_prompt_file, options.system_prompt)
        await self.configure(ctx, servers)
        if installer:
            self.program = await installer.provide(sandbox, self.env | options.env)
        of_task = await copy_task_skills(ctx, f"{sandbox.home}/{self.skills_folder}")
        for name, bundle in extensions.skills.items():
            await copy(bundle, sandbox, f"{sandbox.home}/{self.skills_folder}/{name}")
        plugins = []
        for plugin, bundle in extensions.marketplaces.items():
            folder = f"{sandbox.home}/.niceeval/marketplaces/{bundle.sha256[:12]}"
            await copy(bundle, sandbox, folder)
            version = await self.add_plugin(plugin, folder)
            plugins.append({"name": plugin.name, "version": version} | extensions.origins[plugin])
        package = self.package(options)
        self.manifest = {
            "agent": {"name": self.name, "version": package.version if package else options.version},
            "skills": [{"name": name} | extensions.origins[name] for name in extensions.skills] + of_task,
            "plugins": plugins,
            "mcpServers": [_listing(server) for server in options.mcp_servers],
        }

    async def _sign_in_to_cloud(self, ctx: AgentContext) -> None:
        """Sets `cloud`, if Bedrock or Vertex serves the model."""
        name = chosen_cloud(self.model, self.options, self.cloud_switches, self.vendor, self.tokens)
        if not (name and self.package(self.options)):
            return
        if name not in self.clouds:
            raise AgentBroke(f"{self.name}() cannot sign in to {name.title()}. Use another model or agent.")
        if self.sandbox.network == "model":
            raise AgentBroke(
                f"{name.title()} cannot be reached through the model gateway. "
                "Use network=True, or the vendor's own API."
            )
        self.cloud = cloud = find_cloud(name, self.options)
        for secret in cloud.secrets:
            ctx.mask(secret)
        self.env |= cloud.variables
        if cloud.key_file:
            copied = {KEY_FILE: f"{self.sandbox.home}/.niceeval/google.json"}
            await self.sandbox.write(copied[KEY_FILE], cloud.key_file)
            self.options = self.options.model_copy(update={"env": self.options.env | copied})

    async def send(self, input: TurnInput, ctx: AgentContext) -> Turn:
        conversation = ctx.session.state.get("conversation") or self._open(ctx)
        converter = conversation.converter
        if converter.waiting:
            converter.answer(input.responses)
            if input.responses:
                return await self._finish_turn(conversation, ctx)
            # The eval has moved on, so the turn that waited is stopped. That is no failure of this one.
            with contextlib.suppress(AgentBroke):
                while (await self._finish_turn(conversation, ctx)).status == "waiting":
                    converter.answer(())
        if conversation.process is None:
            env = self.env | self._tracing_env(ctx) | self.options.env
            conversation.process = await ctx.sandbox.spawn(*self.command(conversation), env=env)
        text = input.text + await self._upload_attachments(input.files)
        await self.begin(conversation.process, conversation, TurnInput(text, input.files))
        return await self._finish_turn(conversation, ctx)

    def _tracing_env(self, ctx: AgentContext) -> dict[str, str]:
        env = dict(ctx.telemetry.env) if ctx.telemetry and self.tracing else {}
        if self.options.approvals:
            # A process that waits goes on in later turns, whose spans would carry this turn's context.
            env.pop("TRACEPARENT", None)
        return env

    def _open(self, ctx: AgentContext) -> Conversation:
        self._conversations += 1
        journal = Journal(self.sandbox, self.journal_listing) if self.journal_listing else None
        conversation = Conversation(f"transcript-{self._conversations}", self.new_converter(ctx), journal)
        ctx.session.state["conversation"] = conversation
        return conversation

    async def _upload_attachments(self, files: Sequence[Attachment]) -> str:
        """Puts attachments where the diff does not look, and returns a note of that for the prompt."""
        note = "\n\nAttached files:" if files else ""
        for file in files:
            name = posixpath.basename(file.name).lstrip(".") or "attachment"
            path = f"{self.sandbox.home}/attachments/{uuid.uuid4().hex[:8]}/{name}"
            await self.sandbox.write(path, file.data)
            note += f"\n- {path}"
        return note

    async def _finish_turn(self, conversation: Conversation, ctx: AgentContext) -> Turn:
        converter, process = conversation.converter, conversation.process
        assert process is not None
        try:
            exited = await self._stream(process, conversation, ctx)
        except BaseException:
            conversation.process = None
            await process.kill()
            with contextlib.suppress(Exception):
                await asyncio.wait_for(self._read_journal(conversation, ctx), LAST_JOURNAL_READ)
            raise
        await self._read_journal(conversation, ctx)
        ending = ""
        if exited:
            conversation.process, converter.waiting = None, False
            code = await process.wait()
            if process.stderr.strip():
                ctx.attach(f"{conversation.name}-stderr.txt", process.stderr)
            if not converter.ended:
                ending = f". It exited with {code}: {_tail(process.stderr) or 'no message'}"
        try:
            return converter.end()
        except (AgentBroke, Retryable) as error:
            error.args = (f"{self.name}: {error}{ending}",)
            raise

    async def _stream(self, process: Process, conversation: Conversation, ctx: AgentContext) -> bool:
        """Reads until the turn is over, and says whether the process has exited."""
        converter, looked = conversation.converter, time.monotonic()
        while True:
            while converter.replies:
                await process.write(json.dumps(converter.replies.pop(0)) + "\n")
            if self.pauses(converter):
                return False
            if time.monotonic() - looked >= POLL:
                await self.poll(conversation, ctx)
                looked = time.monotonic()
            try:
                async with asyncio.timeout(POLL):
                    line = await process.readline()
            except TimeoutError:
                continue
            if line is None:
                return True
            await self.read_line(line, conversation, ctx)

    async def _read_journal(self, conversation: Conversation, ctx: AgentContext) -> None:
        if conversation.journal and conversation.converter.session_id:
            async for line, source in conversation.journal.new_lines(conversation.converter.session_id):
                await self.read_line(line, conversation, ctx, source)


def option(flag: str, value: object) -> list[str]:
    """Formats `--flag=value`, or nothing for an empty value. The `=` keeps it from being read as a flag."""
    return [f"{flag}={value}"] if value else []


def _listing(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"name": server.name, "url": without_credentials(server.url)}
    return {
        "name": server.name,
        "command": server.command,
        "args": list(map(without_credentials, server.args)),
    }


def _tail(output: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", output).strip()[-1500:]
