from types import MappingProxyType
from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation, option
from niceeval.agents.config_files import Also
from niceeval.agents.converters import AgentBroke, Gemini
from niceeval.agents.credentials import without_vendor
from niceeval.agents.options import Options
from niceeval.agents.packages import Npm
from niceeval_sdk import AgentContext, SpanRule, Tracing

_BUDGETS = {"minimal": 128, "low": 1024, "medium": 8192, "high": 24576}


class Adapter(CodingAgent):
    name, vendor, converter = "gemini", "google", Gemini
    clouds, cloud_switches = ("vertex",), MappingProxyType({"GOOGLE_GENAI_USE_VERTEXAI": "vertex"})
    hosted_tools = ("web_search", "web_fetch")
    journal_listing = (
        'cd "$HOME/.gemini/tmp" && ls "$PWD"/*/chats/session-*-"${0%%-*}".jsonl; ls "$PWD"/*/chats/"$0"/*'
    )
    tracing = Tracing(
        env=lambda endpoint: {
            "GEMINI_TELEMETRY_ENABLED": "true",
            "GEMINI_TELEMETRY_TRACES_ENABLED": "true",
            "GEMINI_TELEMETRY_OTLP_PROTOCOL": "http",
            "GEMINI_TELEMETRY_OTLP_ENDPOINT": endpoint.removesuffix("/v1/traces"),
        },
        span_rules=[
            SpanRule("llm_call", "chat"),
            SpanRule("tool_call", "execute_tool"),
            SpanRule("agent_call", "invoke_agent"),
        ],
    )

    @classmethod
    def package(cls, options: Options) -> Npm:
        return Npm("@google/gemini-cli", options.version or "0.72.0", "gemini", node="20")

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        self.env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        if self.cloud:
            self.env["GOOGLE_GENAI_USE_VERTEXAI"] = "true"
        else:
            credentials = self.credentials(ctx)
            self.env["GEMINI_API_KEY"] = credentials.key
            if credentials.url:
                self.env["GOOGLE_GEMINI_BASE_URL"] = credentials.url
        attachments = f"{self.sandbox.home}/attachments"
        await self.sandbox.run("mkdir", "-p", attachments)
        if prompt := self.options.system_prompt:
            await self.sandbox.write(f"{self.sandbox.home}/.gemini/GEMINI.md", f"\n{prompt}\n", append=True)
        servers = {
            name: each | {"type": "http"} if "url" in each else each for name, each in mcp_servers.items()
        }
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 3},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "vertex-ai" if self.cloud else "gemini-api-key"}},
            "context": {"includeDirectories": Also([attachments])},
            "model": {"maxSessionTurns": self.options.max_turns},
            "tools": {"exclude": Also(self.disallowed_tools()) or None},
            "mcpServers": servers,
        }
        await self.write_config(".gemini/settings.json", settings, self._thinking(), self.options.config)

    def _thinking(self) -> dict[str, Any]:
        if not self.effort:
            return {}
        if self.effort not in _BUDGETS:
            raise AgentBroke(
                f"gemini: reasoning_effort is one of {', '.join(_BUDGETS)}, not {self.effort!r}."
            )
        thinking: dict[str, Any] = {"thinkingLevel": self.effort.upper()}
        if "gemini-2" in (self.model or ""):
            thinking = {"thinkingBudget": _BUDGETS[self.effort]}
        config = {"generateContentConfig": {"thinkingConfig": thinking}}
        return {
            "modelConfigs": {
                "customOverrides": Also([{"match": {"isChatModel": True}, "modelConfig": config}])
            }
        }

    def arguments(self, conversation: Conversation) -> list[str]:
        return [
            *("--output-format=stream-json", "--approval-mode=yolo"),
            *option("--resume", conversation.converter.session_id),
            *option("--model", without_vendor(self.model, self.vendor)),
            *self.options.args,
        ]
