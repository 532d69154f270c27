import contextlib
import json
from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation, option
from niceeval.agents.config_files import Also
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
    tokens, clouds, hosted_tools = ("ANTHROPIC_AUTH_TOKEN",), ("bedrock", "vertex"), ("web_search",)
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
        # The baseline build runs on any x64 processor, emulated ones too.
        native = ("opencode-*-{cpu}-baseline{musl}/bin/opencode", "opencode-*-{cpu}{musl}/bin/opencode")
        return Npm("opencode-ai", options.version or "1.19.5", "opencode", native=native)

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        provider, model = self._provider(), split_model(self.model)[1]
        self.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in _OFF} | {"OPENCODE_PURE": "1"}
        # It hides a model that its own list calls deprecated.
        models = {model: {"status": "active"}} if model else {}
        config = {
            "share": "disabled",
            "snapshot": False,
            "enabled_providers": Also([provider]),
            "provider": {provider: {"options": self._reach(ctx), "models": models}},
            "instructions": self.system_prompt_file and Also([self.system_prompt_file]),
            "tools": dict.fromkeys(self.disallowed_tools(), False),
            "experimental": {"openTelemetry": bool(ctx.telemetry)},
            "mcp": {name: _server(server) for name, server in mcp_servers.items()},
        }
        await self.write_config(".config/opencode/opencode.json", config, self.options.config)

    def _provider(self) -> str:
        vendor, model = split_model(self.model)
        if self.cloud and self.cloud.name == "vertex":
            return "google-vertex-anthropic" if model.startswith("claude") else "google-vertex"
        return "amazon-bedrock" if self.cloud else vendor

    def _reach(self, ctx: AgentContext) -> dict[str, Any]:
        """Signs in, and returns the provider's options."""
        if self.cloud:
            return {"baseURL": self.cloud.url}
        credentials = self.credentials(ctx)
        self.env["OPENCODE_MODEL_KEY"] = credentials.key
        version = _VERSIONS.get(credentials.vendor, "")
        return {
            "authToken" if credentials.kind == "bearer" else "apiKey": "{env:OPENCODE_MODEL_KEY}",
            "baseURL": credentials.url and credentials.url.removesuffix(version) + version,
        }

    def arguments(self, conversation: Conversation) -> list[str]:
        vendor, model = self._provider(), split_model(self.model)[1]
        return [
            # Given a title, it does not spend an unreported request on one.
            *("run", "--format=json", "--thinking", "--auto", "--title=niceeval"),
            *("--print-logs", "--log-level=ERROR"),  # Its own errors only point to the log.
            *option("--session", conversation.converter.session_id),
            *option("--model", model and f"{vendor}/{model}"),
            *option("--variant", self.effort),
            *self.options.args,
        ]

    async def read_line(
        self, line: str, conversation: Conversation, ctx: AgentContext, source: str = ""
    ) -> None:
        if session := _subagent_session(line):
            argv = "sh", "-c", _EXPORT, "sh", *self.program.argv, "export", session
            export = await ctx.sandbox.run(*argv, env=self.env | self.options.env)
            await super().read_line(export.stdout, conversation, ctx)
        await super().read_line(line, conversation, ctx)


def _server(server: dict[str, Any]) -> dict[str, Any]:
    if "url" in server:
        return server | {"type": "remote", "oauth": False}
    return {"type": "local", "command": [server["command"], *server["args"]], "environment": server["env"]}


def _subagent_session(line: str) -> str | None:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"part": {"tool": "task", "state": {"metadata": {"sessionId": str(session)}}}}:
                return session
    return None
