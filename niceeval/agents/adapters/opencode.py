import contextlib
import json
from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation, option
from niceeval.agents.converters import OpenCode
from niceeval.agents.credentials import split_model
from niceeval.agents.options import Options
from niceeval.agents.packages import Npm
from niceeval_sdk import AgentContext, SpanRule, Tracing

_OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
# Its clients want the API's version in the URL, where those vendors' own do not.
_VERSIONS = {"anthropic": "/v1", "google": "/v1beta"}
# Through a file, since it may exit before a pipe has taken a long export.
_EXPORT = 'file=$(mktemp) && "$@" >"$file" && tr -d "\\n" <"$file"; rm -f "$file"'


class Adapter(CodingAgent):
    name, converter = "opencode", OpenCode
    skills_folder = ".config/opencode/skills"
    tracing = Tracing(
        env=lambda endpoint: {
            "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint.removesuffix("/v1/traces"),
            "OTEL_BSP_SCHEDULE_DELAY": "20",  # It exits without sending its last batch.
        },
        span_rules=[
            SpanRule("ai.streamText.doStream", "chat", (), {"gen_ai.request.model": "ai.model.id"}),
            SpanRule("ai.toolCall", "execute_tool", (), {"gen_ai.tool.name": "ai.toolCall.name"}),
        ],
    )

    @classmethod
    def package(cls, options: Options) -> Npm:
        return Npm("opencode-ai", options.version or "1.19.5", "opencode")

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        credentials, model = self.credentials(ctx), split_model(self.model)[1]
        self.env = {f"OPENCODE_DISABLE_{name}": "1" for name in _OFF}
        self.env |= {"OPENCODE_PURE": "1", "OPENCODE_MODEL_KEY": credentials.key}
        reach = {"apiKey": "{env:OPENCODE_MODEL_KEY}"}
        if credentials.url:
            version = _VERSIONS.get(credentials.vendor, "")
            reach["baseURL"] = credentials.url.removesuffix(version) + version
        config = {
            "share": "disabled",
            "snapshot": False,
            "enabled_providers": [credentials.vendor],
            "provider": {credentials.vendor: {"options": reach, "models": {model: {}} if model else {}}},
            "experimental": {"openTelemetry": bool(ctx.telemetry)},
            "mcp": {
                name: {"type": "local", "command": [s["command"], *s["args"]], "environment": s["env"]}
                for name, s in mcp_servers.items()
            },
        }
        await self.write_json(".config/opencode/opencode.json", config)

    def arguments(self, conversation: Conversation) -> list[str]:
        vendor, model = split_model(self.model)
        return [
            # Given a title, it does not spend an unreported request on one.
            *("run", "--format=json", "--thinking", "--auto", "--title=niceeval"),
            *option("--session", conversation.converter.session_id),
            *option("--model", model and f"{vendor}/{model}"),
            *option("--variant", self.effort),
        ]

    async def read_line(
        self, line: str, conversation: Conversation, ctx: AgentContext, source: str = ""
    ) -> None:
        if session := _subagent_session(line):
            argv = "sh", "-c", _EXPORT, "sh", *self.program.argv, "export", session
            export = await ctx.sandbox.run(*argv, env=self.env | self.options.env)
            await super().read_line(export.stdout, conversation, ctx)
        await super().read_line(line, conversation, ctx)


def _subagent_session(line: str) -> str | None:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"part": {"tool": "task", "state": {"metadata": {"sessionId": str(session)}}}}:
                return session
    return None
