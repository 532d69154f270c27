"""One module for each ready-made adapter, and `define`, which makes one ready to serve."""

import importlib
from pathlib import Path

from niceeval.agents.bundles import read_bundle
from niceeval.agents.coding import CodingAgent
from niceeval.agents.credentials import urls_in_environment
from niceeval.agents.extension_files import ExtensionFiles
from niceeval.agents.install import Installer
from niceeval.agents.options import Options
from niceeval.agents.packages import Package
from niceeval.agents.task_extensions import with_task_servers
from niceeval.model import UsageError
from niceeval_sdk import Agent, AgentContext, Turn, TurnInput, define_sandbox_agent


def define(name: str, options: Options, *, launched: bool = False) -> Agent:
    """Builds the ready-made adapter `name`, for `serve`.

    An extension that cannot be fetched raises here. If the runner `launched` the adapter, it errors each
    attempt instead.
    """
    module = importlib.import_module(f"{__name__}.{name}")
    # The adapters' own code decides what is reported, so it is part of the version.
    version_inputs = [read_bundle(Path(__file__).parent.parent).sha256, urls_in_environment()]
    if name == "openai_chat":
        agent: Agent = module.define(options, options.fingerprint(version_inputs))
        return agent
    return _coding_agent(module.Adapter, options, version_inputs, launched)


def package_of(name: str, options: Options) -> Package | None:
    """What the ready-made adapter `name` installs in a sandbox, if anything."""
    adapter = getattr(importlib.import_module(f"{__name__}.{name}"), "Adapter", None)
    return adapter.package(options) if adapter else None


def _coding_agent(
    adapter: type[CodingAgent], options: Options, version_inputs: object, launched: bool
) -> Agent:
    package, version = adapter.package(options), ""
    installer = Installer(package) if package else None
    extensions: ExtensionFiles | str
    try:
        extensions = ExtensionFiles(options)
        if release := package.version if package else options.version:
            contents = package and package.contents
            version = f"{release}+{options.fingerprint(version_inputs, extensions.hashes, contents)}"
    except (UsageError, OSError) as error:
        if not launched:
            raise UsageError(str(error)) from None
        extensions = str(error)

    async def setup(ctx: AgentContext) -> None:
        if isinstance(extensions, str):
            raise UsageError(extensions)
        agent = ctx.state["agent"] = adapter(with_task_servers(adapter.name, options, ctx), ctx)
        await agent.set_up(ctx, extensions, installer)
        ctx.report_manifest(agent.manifest)

    async def send(input: TurnInput, ctx: AgentContext) -> Turn:
        agent: CodingAgent = ctx.state["agent"]
        return await agent.send(input, ctx)

    return define_sandbox_agent(
        name=adapter.name, version=version, setup=setup, send=send, tracing=adapter.tracing
    )
