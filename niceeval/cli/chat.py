"""`niceeval chat`"""

import math
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from niceeval.cli.talk.conversation import Conversation
from niceeval.model import (
    AdapterSpec,
    Endpoint,
    ExperimentInfo,
    Launch,
    OptionNames,
    Settings,
    TlsFiles,
    UsageError,
)
from niceeval.model.adapters import NO_AGENT
from niceeval.model.text import parse_json, repair
from niceeval.project.definitions import Config, Experiment
from niceeval.project.discovery import Suite
from niceeval.runner.plan import PlannedExperiment, endpoint_from_flags

FLAGS = OptionNames(token="--token-env", tls="--tls", command="the command", allow_sandbox="--allow-sandbox")


def command(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[EXPERIMENT] [-- COMMAND...]",
            help="The experiment to take the adapter, model and flags from, or what starts an adapter.",
        ),
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Talk to one that runs at HOST:PORT or unix:PATH.")
    ] = None,
    token_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable that holds the endpoint's token.")
    ] = None,
    tls: Annotated[bool, typer.Option("--tls", help="Reach the endpoint over TLS.")] = False,
    allow_sandbox: Annotated[
        bool, typer.Option("--allow-sandbox", help="Let the endpoint run commands in a sandbox here.")
    ] = False,
    model: Annotated[str | None, typer.Option(help="The model to ask for.")] = None,
    flags: Annotated[str, typer.Option(metavar="JSON", help="Flags to add to the experiment's.")] = "{}",
    fixture: Annotated[str, typer.Option(metavar="JSON", help="The adapter's ctx.fixture.")] = "null",
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show long values whole, and what the adapter prints.")
    ] = False,
) -> None:
    """Talk to an adapter, a line for each turn. Nothing is stored."""
    names, argv = _split(words or [])
    if argv and endpoint:
        raise UsageError("name one adapter: a command after `--`, or --endpoint.")
    more_flags = _json("--flags", flags)
    if not isinstance(more_flags, dict):
        raise UsageError("""--flags must be a JSON object, such as '{"style": "terse"}'.""")

    given = _launch(argv) if argv else endpoint_from_flags([endpoint]) if endpoint else None
    if given and not names:
        name, experiment, config, root = "chat", Experiment(agent=given), Config(), Path.cwd()
    else:
        suite = Suite()
        (name, experiment), config, root = _experiment(suite, names), suite.config, suite.root
    agent = experiment.agent.moved_to(given) if isinstance(given, Endpoint) else given or experiment.agent
    if agent == NO_AGENT:
        raise UsageError(f"the experiment {name} has no agent to talk to. Name another, or give --endpoint.")
    agent = replace(_secured(agent, token_env, tls, allow_sandbox), option_names=FLAGS)

    info = ExperimentInfo(
        id=name,
        model=repair(model) if model else experiment.model,
        reasoning_effort=experiment.reasoning_effort,
        flags=experiment.flags | more_flags,
    )
    planned = PlannedExperiment(info, experiment, agent, [], config, Settings(timeout=math.inf))
    if reconfigure := getattr(sys.stdin, "reconfigure", None):
        reconfigure(errors="replace")
    conversation = Conversation(planned, root, _json("--fixture", fixture), verbose)
    raise typer.Exit(conversation.keyboard.run(conversation.run()))


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """What came before `--` and after it, which the parser has joined."""
    count = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    names, argv = words[: len(words) - count], words[len(words) - count :]
    if len(names) > 1 or (names and os.path.isfile(names[0])):
        raise UsageError(f"name one experiment, or put `--` before a command: niceeval chat -- {names[0]}")
    return names, argv


def _experiment(suite: Suite, names: list[str]) -> tuple[str, Experiment]:
    found = suite.experiments(names)
    name = next(iter(found)) if len(found) == 1 else names[0] if names else "local"
    if name not in found:
        raise UsageError(f"name one experiment to talk to. There are: {', '.join(found) or 'none'}.")
    return name, found[name]


def _launch(argv: list[str]) -> Launch:
    return Launch((sys.executable, *argv) if argv[0].endswith(".py") else tuple(argv), Path.cwd())


def _secured(agent: AdapterSpec, token_env: str | None, tls: bool, sandbox: bool) -> AdapterSpec:
    if isinstance(agent, Endpoint):
        return replace(
            agent,
            token_env=token_env or agent.token_env,
            tls=agent.tls or (TlsFiles() if tls else None),
            allow_sandbox=sandbox or agent.allow_sandbox,
        )
    if token_env or tls or sandbox:
        raise UsageError("--token-env, --tls and --allow-sandbox are for an endpoint. Leave them out.")
    return agent


def _json(option: str, text: str) -> Any:
    try:
        return parse_json(repair(text))
    except ValueError as error:
        raise UsageError(f"{option} is not JSON: {error}.") from None
