import json
from typing import Any

import tomli_w

from niceeval.agents.coding import CodingAgent, Conversation
from niceeval.agents.converters import Codex
from niceeval.agents.credentials import without_vendor
from niceeval.agents.extensions import Plugin
from niceeval.agents.options import Options
from niceeval.agents.packages import Npm
from niceeval_sdk import AgentContext, SpanRule, Tracing

_FEATURES_OFF = ("remote_plugin", "apps", "daemon_auto_start", "daemon_updates", "api_key_model_discovery")


class Adapter(CodingAgent):
    name, vendor, converter = "codex", "openai", Codex
    journal_listing = r'grep -rlF "\"session_id\":\"$0\"" "$HOME/.codex/sessions" | sort'
    tracing = Tracing(
        span_rules=[
            SpanRule("session_task.turn", "invoke_agent"),
            SpanRule("handle_responses", "chat", ["gen_ai.usage.input_tokens"]),
            # A call's span has the tool's name.
            SpanRule("*", "execute_tool", ["tool_name", "tool_source"], {"gen_ai.tool.name": "tool_name"}),
        ]
    )

    @classmethod
    def package(cls, options: Options) -> Npm:
        return Npm(
            "@openai/codex",
            options.version or "0.177.3",
            "codex",
            native="@openai/codex-*/vendor/*/bin/codex",
        )

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        credentials = self.credentials(ctx)
        self.env = {"CODEX_API_KEY": credentials.key}
        config: dict[str, Any] = {
            "model": without_vendor(self.model, self.vendor),
            "model_reasoning_effort": self.effort,
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "features": dict.fromkeys(_FEATURES_OFF, False) | {"plugins": bool(self.options.plugins)},
            "mcp_servers": {name: server | {"required": True} for name, server in mcp_servers.items()},
        }
        if credentials.url:
            provider = {"name": "niceeval", "base_url": credentials.url, "env_key": "CODEX_API_KEY"}
            retries = {"request_max_retries": 2, "stream_max_retries": 2}
            config["model_provider"] = "niceeval"
            config["model_providers"] = {"niceeval": provider | {"wire_api": "responses"} | retries}
        if ctx.telemetry:
            exporter = {"endpoint": ctx.telemetry.endpoint, "protocol": "binary"}
            config["otel"] = {"trace_exporter": {"otlp-http": exporter}}
        text = tomli_w.dumps({key: value for key, value in config.items() if value is not None})
        await self.sandbox.write(f"{self.sandbox.home}/.codex/config.toml", text)

    async def add_plugin(self, plugin: Plugin, marketplace: str) -> str | None:
        name = json.loads(await self.run("plugin", "marketplace", "add", marketplace, "--json"))[
            "marketplaceName"
        ]
        added: dict[str, str] = json.loads(await self.run("plugin", "add", f"{plugin.name}@{name}", "--json"))
        return added.get("version")

    def arguments(self, conversation: Conversation) -> list[str]:
        session = conversation.converter.session_id
        flags = ["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        return ["exec", *(["resume", session] if session else []), *flags, "-"]
