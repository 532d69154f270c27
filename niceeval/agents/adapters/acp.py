import os
from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation
from niceeval.agents.converters import Acp, AgentBroke, LineConverter
from niceeval.agents.credentials import key_variable
from niceeval.agents.install import Program
from niceeval.agents.options import Options
from niceeval.llm.credentials import PROVIDERS
from niceeval_sdk import AgentContext, Process, TurnInput


class Adapter(CodingAgent):
    name = "acp"

    @classmethod
    def package(cls, options: Options) -> None:
        return None

    def model_vendor(self) -> str:
        """The vendor whose key `api_key_env` names, or whose URL is in `env`, or else the model's."""
        for vendor, provider in PROVIDERS.items():
            if (
                self.options.api_key_env in provider.key_variables
                or provider.url_variable in self.options.env
            ):
                return vendor
        return super().model_vendor()

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        self.program = Program(self.options.command, "")
        if self.stand_ins:
            gateway = self.stand_ins.credentials
            self.env[self.options.api_key_env or key_variable(gateway.vendor)] = gateway.key
            if gateway.vendor in PROVIDERS and gateway.url:
                self.env[PROVIDERS[gateway.vendor].url_variable] = gateway.url
        elif name := self.options.api_key_env:
            if not os.environ.get(name):
                raise AgentBroke(f"{name}, which `api_key_env` names, is not set.")
            self.env[name] = os.environ[name]
            ctx.mask(self.env[name])
        self._servers = [{"name": name} | _server(server) for name, server in mcp_servers.items()]

    def arguments(self, conversation: Conversation) -> list[str]:
        if conversation.converter.session_id:
            raise AgentBroke("acp: the agent's process has ended, and its session with it.")
        return list(self.options.args)

    def new_converter(self, ctx: AgentContext) -> Acp:
        workdir = self.sandbox.workdir
        return Acp(
            ctx,
            workdir=workdir,
            mcp_servers=self._servers,
            model=self.model,
            reasoning_effort=self.effort,
            config=self.options.config,
        )

    async def begin(self, process: Process, conversation: Conversation, input: TurnInput) -> None:
        assert isinstance(conversation.converter, Acp)
        conversation.converter.prompt(input.text, input.files)

    def pauses(self, converter: LineConverter) -> bool:
        return converter.waiting or converter.ended


def _server(server: dict[str, Any]) -> dict[str, Any]:
    key, kind = ("headers", {"type": "http"}) if "url" in server else ("env", {})
    return server | kind | {key: [{"name": name, "value": value} for name, value in server[key].items()]}
