import json
import time
from types import MappingProxyType
from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation, option
from niceeval.agents.config_files import Also
from niceeval.agents.converters import ClaudeCode
from niceeval.agents.credentials import without_vendor
from niceeval.agents.extensions import Plugin
from niceeval.agents.options import Options
from niceeval.agents.packages import Npm
from niceeval.agents.tool_names import own_names
from niceeval_sdk import AgentContext, Process, SpanRule, Tracing, TurnInput

_SWITCHES = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",  # It would carry one session into the next.
    "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
)
_VARIABLES = {
    "key": "ANTHROPIC_API_KEY",
    "bearer": "ANTHROPIC_AUTH_TOKEN",
    "subscription": "CLAUDE_CODE_OAUTH_TOKEN",
}
_USAGE = {"gen_ai.usage.input_tokens": "input_tokens", "gen_ai.usage.output_tokens": "output_tokens"}


class Adapter(CodingAgent):
    name, vendor = "claude_code", "anthropic"
    tokens = ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    relays_subscription = True
    clouds = ("bedrock", "vertex")
    cloud_switches = MappingProxyType(
        {"CLAUDE_CODE_USE_BEDROCK": "bedrock", "CLAUDE_CODE_USE_VERTEX": "vertex"}
    )
    hosted_tools = ("web_search",)
    skills_folder = ".claude/skills"
    deltas = ('{"type":"stream_event","event":{"type":"content_block_',)
    tracing = Tracing(
        env=lambda _: {
            "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
            "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1",
            "CLAUDE_CODE_OTEL_SHUTDOWN_TIMEOUT_MS": "10000",
            "OTEL_TRACES_EXPORTER": "otlp",
        },
        span_rules=[
            SpanRule("claude_code.interaction", "invoke_agent"),
            SpanRule("claude_code.llm_request", "chat", (), {"gen_ai.request.model": "model"} | _USAGE),
            SpanRule("claude_code.tool", "execute_tool", (), {"gen_ai.tool.name": "tool_name"}),
        ],
    )

    @classmethod
    def package(cls, options: Options) -> Npm:
        native = ("@anthropic-ai/claude-code-*-{cpu}{musl}/claude",)
        return Npm("@anthropic-ai/claude-code", options.version or "2.1.358", "claude", native=native)

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        self.env |= dict.fromkeys(_SWITCHES, "1") | {"CLAUDE_CODE_MAX_RETRIES": "3"}
        if self.cloud:
            self.env[f"CLAUDE_CODE_USE_{self.cloud.name.upper()}"] = "1"
        else:
            credentials = self.credentials(ctx)
            self.env[_VARIABLES[credentials.kind]] = credentials.key
            if credentials.url:
                self.env["ANTHROPIC_BASE_URL"] = credentials.url
        asked = () if isinstance(self.options.approvals, bool) else self.options.approvals
        # It asks the adapter for each permission, and nobody is there to answer its questions.
        permissions = {
            "defaultMode": "default",
            "ask": Also(own_names(self.name, asked)),
            "deny": Also(["AskUserQuestion", *self.disallowed_tools()]),
        }
        servers = {
            name: {"type": "http"} | each if "url" in each else each for name, each in mcp_servers.items()
        }
        # Claude Code itself merges these with the user's and the project's files.
        await self.write_config(".niceeval/claude.json", {"permissions": permissions}, self.options.config)
        await self.write_config(".niceeval/claude-mcp.json", {"mcpServers": servers})

    async def add_plugin(self, plugin: Plugin, marketplace: str) -> str | None:
        added = await self.run("plugin", "marketplace", "add", marketplace, "--json")
        id = f"{plugin.name}@{json.loads(added.splitlines()[-1])['marketplace']}"
        await self.run("plugin", "install", id)
        listed = json.loads(await self.run("plugin", "list", "--json"))
        return next(str(entry["version"]) for entry in listed if entry["id"] == id)

    def arguments(self, conversation: Conversation) -> list[str]:
        return [
            *("--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"),
            *("--include-partial-messages", "--forward-subagent-text", "--permission-prompt-tool=stdio"),
            f"--settings={self.sandbox.home}/.niceeval/claude.json",
            f"--mcp-config={self.sandbox.home}/.niceeval/claude-mcp.json",
            *option("--resume", conversation.converter.session_id),
            *option("--model", without_vendor(self.model, self.vendor)),
            *option("--effort", self.effort),
            *option("--max-turns", self.options.max_turns),
            *option("--append-system-prompt-file", self.system_prompt_file),
            *self.options.args,
        ]

    def command(self, conversation: Conversation) -> list[str]:
        noting_pid = 'echo $$ >"$0"; exec "$@"'
        return ["sh", "-c", noting_pid, self._pid_file(conversation), *super().command(conversation)]

    def _pid_file(self, conversation: Conversation) -> str:
        return f"{self.sandbox.home}/.niceeval/{conversation.name}.pid"

    def new_converter(self, ctx: AgentContext) -> ClaudeCode:
        return ClaudeCode(ctx, workdir=self.sandbox.workdir, approvals=self.options.approvals)

    async def begin(self, process: Process, conversation: Conversation, input: TurnInput) -> None:
        conversation.converter.replies.append(
            {"type": "user", "message": {"role": "user", "content": input.text}}
        )

    async def read_line(
        self, line: str, conversation: Conversation, ctx: AgentContext, source: str = ""
    ) -> None:
        await super().read_line(line, conversation, ctx, source)
        await self.poll(conversation, ctx)

    async def poll(self, conversation: Conversation, ctx: AgentContext) -> None:
        """Ends Claude Code once it is idle. It first gets some time to hear of its background commands."""
        converter, process = conversation.converter, conversation.process
        assert isinstance(converter, ClaudeCode)
        if not (converter.idle and process):
            conversation.idle_since = None
            return
        conversation.idle_since = conversation.idle_since or time.monotonic()
        if not converter.commands_in_background:
            converter.idle = False
            await process.close_stdin()
        elif time.monotonic() - conversation.idle_since >= self.options.background_wait:
            converter.idle, converter.commands_in_background = False, 0
            # It would wait for a server for ever, and on a gentler signal it would stop the server.
            await self.sandbox.run("sh", "-c", 'kill -KILL "$(cat "$0")"', self._pid_file(conversation))
