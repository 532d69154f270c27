import json
from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation, option
from niceeval.agents.converters import ClaudeCode
from niceeval.agents.credentials import without_vendor
from niceeval.agents.extensions import Plugin
from niceeval.agents.options import Options
from niceeval.agents.packages import Npm
from niceeval_sdk import AgentContext, Process, SpanRule, Tracing, TurnInput

_SWITCHES = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",  # It would carry one session into the next.
    "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
)
_USAGE = {"gen_ai.usage.input_tokens": "input_tokens", "gen_ai.usage.output_tokens": "output_tokens"}


class Adapter(CodingAgent):
    name, vendor = "claude_code", "anthropic"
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
        return Npm("@anthropic-ai/claude-code", options.version or "2.1.358", "claude")

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        credentials = self.credentials(ctx)
        self.env = dict.fromkeys(_SWITCHES, "1") | {
            "ANTHROPIC_API_KEY": credentials.key,
            "CLAUDE_CODE_MAX_RETRIES": "3",
        }
        if credentials.url:
            self.env["ANTHROPIC_BASE_URL"] = credentials.url
        asked = [] if isinstance(self.options.approvals, bool) else self.options.approvals
        # It asks the adapter for each permission, and nobody is there to answer its questions.
        permissions = {"defaultMode": "default", "ask": asked, "deny": ["AskUserQuestion"]}
        await self.write_json(".niceeval/claude.json", {"permissions": permissions})
        await self.write_json(".niceeval/claude-mcp.json", {"mcpServers": mcp_servers})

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
        ]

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
        converter = conversation.converter
        if isinstance(converter, ClaudeCode) and converter.idle and conversation.process:
            converter.idle = False
            await conversation.process.close_stdin()
