from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation
from niceeval.agents.converters import Pi
from niceeval.agents.credentials import key_variable, split_model
from niceeval.agents.options import Options
from niceeval.agents.packages import Npm
from niceeval_sdk import AgentContext

_VARIABLES = {"bearer": "ANTHROPIC_AUTH_TOKEN", "subscription": "ANTHROPIC_OAUTH_TOKEN"}
_PROVIDERS = {"bedrock": "amazon-bedrock", "vertex": "google-vertex"}


class Adapter(CodingAgent):
    name, converter = "pi", Pi
    tokens, clouds = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN"), ("bedrock", "vertex")
    deltas = ('{"type":"message_update"', '{"type":"tool_execution_update"')

    @classmethod
    def package(cls, options: Options) -> Npm:
        return Npm("@earendil-works/pi-coding-agent", options.version or "1.10.0", "pi", node="22")

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        self.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
        if self.cloud and (self.cloud.url or "").startswith("http://"):
            self.env["AWS_BEDROCK_FORCE_HTTP1"] = "1"
        if url := self.cloud.url if self.cloud else self._sign_in(ctx):
            await self.write_config(
                ".pi/agent/models.json", {"providers": {self._provider(): {"baseUrl": url}}}
            )
        # By default their tools are reached only from scripts.
        direct = {name: server | {"exposure": "direct"} for name, server in mcp_servers.items()}
        await self.write_config(".pi/agent/mcp.json", {"mcpServers": direct})
        if self.options.config:
            await self.write_config(".pi/agent/settings.json", self.options.config)

    def _sign_in(self, ctx: AgentContext) -> str | None:
        """Sets the key's variable, and returns the model's URL if that is not the default."""
        credentials = self.credentials(ctx)
        self.env[_VARIABLES.get(credentials.kind) or key_variable(credentials.vendor)] = credentials.key
        version = "/v1beta" if credentials.vendor == "google" else ""
        return credentials.url and credentials.url.removesuffix(version) + version

    def _provider(self) -> str:
        return _PROVIDERS[self.cloud.name] if self.cloud else split_model(self.model)[0]

    def arguments(self, conversation: Conversation) -> list[str]:
        model = split_model(self.model)[1]
        given = {
            "--provider": model and self._provider(),
            "--model": model,
            "--thinking": self.effort,
            "--append-system-prompt": self.system_prompt_file,
            "--exclude-tools": ",".join(self.disallowed_tools()),
        }
        words = ["--mode", "json", "--print", "--approve", "--session-id", conversation.id]
        words += [word for flag, value in given.items() if value for word in (flag, value)]
        return [*words, *self.options.args]
