from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation
from niceeval.agents.converters import Pi
from niceeval.agents.credentials import key_variable, split_model
from niceeval.agents.options import Options
from niceeval.agents.packages import Npm
from niceeval_sdk import AgentContext


class Adapter(CodingAgent):
    name, converter = "pi", Pi
    deltas = ('{"type":"message_update"', '{"type":"tool_execution_update"')

    @classmethod
    def package(cls, options: Options) -> Npm:
        return Npm("@earendil-works/pi-coding-agent", options.version or "1.10.0", "pi", node=22)

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        credentials = self.credentials(ctx)
        self.env = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
        self.env[key_variable(credentials.vendor)] = credentials.key
        if credentials.url:
            url = (
                credentials.url.removesuffix("/v1beta") + "/v1beta"
                if credentials.vendor == "google"
                else credentials.url
            )
            await self.write_json(
                ".pi/agent/models.json", {"providers": {credentials.vendor: {"baseUrl": url}}}
            )
        # By default their tools are reached only from scripts.
        direct = {name: server | {"exposure": "direct"} for name, server in mcp_servers.items()}
        await self.write_json(".pi/agent/mcp.json", {"mcpServers": direct})

    def arguments(self, conversation: Conversation) -> list[str]:
        vendor, model = split_model(self.model)
        words = ["--mode", "json", "--print", "--approve", "--session-id", conversation.id]
        words += ["--provider", vendor, "--model", model] if model else []
        return words + (["--thinking", self.effort] if self.effort else [])
