"""One module for each ready-made adapter, and `define`, which makes one ready to serve."""

import importlib
from pathlib import Path

from niceeval.agents.bundles import read_bundle
from niceeval.agents.coding import CodingAgent
from niceeval.agents.credentials import urls_in_environment
from niceeval.agents.extension_files import Kit
from niceeval.agents.install import Installer
from niceeval.agents.options import Options
from niceeval.model import UsageError
from niceeval_sdk import Agent, AgentContext, Turn, TurnInput, define_sandbox_agent


def define(name: str, options: Options, *, launched: bool = False) -> Agent:
    """An extension that cannot be fetched raises here, unless `launched`: then it errors each attempt."""
    module = importlib.import_module(f"{__name__}.{name}")
    # The adapters' own code decides what is reported, so it is part of the version.
    circumstances = [read_bundle(Path(__file__).parent.parent).sha256, urls_in_environment()]
    if name == "openai_chat":
        agent: Agent = module.define(options, options.digest(circumstances))
        return agent
    return _coding_agent(module.Adapter, options, circumstances, launched)


def _coding_agent(
    adapter: type[CodingAgent], options: Options, circumstances: object, launched: bool
) -> Agent:
    package, version = adapter.package(options), ""
    installer = Installer(package) if package else None
    kit: Kit | str
    try:
        kit = Kit(options)
        if release := package.version if package else options.version:
            version = f"{release}+{options.digest(circumstances, kit.hashes, package and package.folder(''))}"
    except (UsageError, OSError) as error:
        if not launched:
            raise UsageError(str(error)) from None
        kit = str(error)

    async def setup(ctx: AgentContext) -> None:
        if isinstance(kit, str):
            raise UsageError(kit)
        agent = ctx.state["agent"] = adapter(options, ctx)
        await agent.set_up(ctx, kit, installer)
        ctx.report_manifest(agent.manifest)

    async def send(input: TurnInput, ctx: AgentContext) -> Turn:
        agent: CodingAgent = ctx.state["agent"]
        return await agent.send(input, ctx)

    return define_sandbox_agent(
        name=adapter.name, version=version, setup=setup, send=send, tracing=adapter.tracing
    )
