import json
from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation
from niceeval.agents.converters import Codex
from niceeval.agents.credentials import without_vendor
from niceeval.agents.extensions import Plugin
from niceeval.agents.options import Options
from niceeval.agents.packages import Npm
from niceeval_sdk import AgentContext, SpanRule, Tracing

_FEATURES_OFF = (
    *("remote_plugin", "apps", "daemon_auto_start", "daemon_updates", "api_key_model_discovery"),
    "unbounded_connection_retries",  # It would reconnect for ever to a model that is down.
)


class Adapter(CodingAgent):
    name, vendor, converter = "codex", "openai", Codex
    tokens, clouds, hosted_tools = ("CODEX_ACCESS_TOKEN",), ("bedrock",), ("web_search",)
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
            native=("@openai/codex-*/vendor/*/bin/codex",),
            static=True,
        )

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        off = self.disallowed_tools()
        features = dict.fromkeys(_FEATURES_OFF, False) | {"plugins": bool(self.options.plugins)}
        config: dict[str, Any] = {
            "model": without_vendor(self.model, self.vendor),
            "model_reasoning_effort": self.effort,
            "developer_instructions": self.options.system_prompt,
            "web_search": "disabled" if "web_search" in off else None,
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "features": features | {"shell_tool": False if "exec_command" in off else None},
            "mcp_servers": {name: _server(server) for name, server in mcp_servers.items()},
        }
        if ctx.telemetry:
            exporter = {"endpoint": ctx.telemetry.endpoint, "protocol": "binary"}
            config["otel"] = {"trace_exporter": {"otlp-http": exporter}}
        await self.write_config(".codex/config.toml", config, self._provider(ctx), self.options.config)

    def _provider(self, ctx: AgentContext) -> dict[str, Any]:
        """Signs in, and returns the settings that say where the model is."""
        if self.cloud:
            providers = {"amazon-bedrock": {"base_url": self.cloud.url}} if self.cloud.url else None
            return {"model_provider": "amazon-bedrock", "model_providers": providers}
        credentials = self.credentials(ctx)
        variable = "CODEX_API_KEY" if credentials.kind == "key" else "CODEX_ACCESS_TOKEN"
        self.env[variable] = credentials.key
        if not credentials.url:
            return {}
        provider = {"name": "niceeval", "base_url": credentials.url, "env_key": variable}
        provider |= {"wire_api": "responses"}
        retries = {"request_max_retries": 2, "stream_max_retries": 2}
        return {"model_provider": "niceeval", "model_providers": {"niceeval": provider | retries}}

    async def add_plugin(self, plugin: Plugin, marketplace: str) -> str | None:
        name = json.loads(await self.run("plugin", "marketplace", "add", marketplace, "--json"))[
            "marketplaceName"
        ]
        added: dict[str, str] = json.loads(await self.run("plugin", "add", f"{plugin.name}@{name}", "--json"))
        return added.get("version")

    def arguments(self, conversation: Conversation) -> list[str]:
        session = conversation.converter.session_id
        flags = ["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        return ["exec", *(["resume", session] if session else []), *flags, *self.options.args, "-"]


def _server(server: dict[str, Any]) -> dict[str, Any]:
    remote = {"url": server["url"], "http_headers": server["headers"]} if "url" in server else None
    return (remote or server) | {"required": True}
