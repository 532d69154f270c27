import json
from pathlib import Path
from typing import Any

from niceeval.agents.coding import CodingAgent, Conversation
from niceeval.agents.converters import AgentBroke, Bub
from niceeval.agents.credentials import split_model
from niceeval.agents.extension_files import ExtensionFiles
from niceeval.agents.install import Installer
from niceeval.agents.options import Options
from niceeval.agents.packages import PyPi
from niceeval_sdk import AgentContext, Tracing

_PROVIDERS = {"google": "gemini", "vertex": "vertexai"}


class Adapter(CodingAgent):
    name, converter = "bub", Bub
    clouds = ("bedrock", "vertex")
    tracing = Tracing()

    @classmethod
    def package(cls, options: Options) -> PyPi:
        main = Path(__file__).with_name("bub_main.py").read_text()
        return PyPi("bub[trace]", options.version or "0.5.1", "3.12", main, options.requirements)

    async def configure(self, ctx: AgentContext, mcp_servers: dict[str, dict[str, Any]]) -> None:
        if not self.model:
            raise AgentBroke('bub needs a model. Give the experiment one, such as model="openai/gpt-5.5".')
        credentials, model = None if self.cloud else self.credentials(ctx), split_model(self.model)[1]
        vendor = self.cloud.name if self.cloud else self.model_vendor()
        settings = {
            "BUB_MODEL": f"{_PROVIDERS.get(vendor, vendor)}:{model}",
            "BUB_API_KEY": credentials and credentials.key,
            "BUB_API_BASE": credentials.url if credentials else self.cloud and self.cloud.url,
            "BUB_MAX_STEPS": self.options.max_turns,
            "BUB_COMPLETION_ARGS": self.effort and json.dumps({"reasoning_effort": self.effort}),
            "NICEEVAL_SYSTEM_PROMPT_FILE": self.system_prompt_file,
        }
        if vendor == "vertex" and "GOOGLE_CLOUD_PROJECT" in self.env:
            # Given a URL, Google's client does not read these from the environment.
            place = {name: self.env[f"GOOGLE_CLOUD_{name.upper()}"] for name in ("project", "location")}
            settings["BUB_CLIENT_ARGS"] = json.dumps(place)
        self.env |= {name: str(value) for name, value in settings.items() if value}
        if self.options.config:
            await self.write_config(".bub/config.yml", self.options.config)

    async def set_up(
        self, ctx: AgentContext, extensions: ExtensionFiles, installer: Installer | None
    ) -> None:
        await super().set_up(ctx, extensions, installer)
        self.manifest["plugins"] = json.loads(self.program.about)["plugins"]

    def arguments(self, conversation: Conversation) -> list[str]:
        return [conversation.id, *self.options.args]
