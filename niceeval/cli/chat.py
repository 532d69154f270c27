"""`niceeval chat`"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from niceeval.cli.talk.conversation import Conversation, Partner
from niceeval.cli.talk.keyboard import Keyboard
from niceeval.cli.talk.screen import Screen
from niceeval.client import AttemptStart
from niceeval.model import Endpoint, ExperimentInfo, Launch, TlsFiles, UsageError
from niceeval.model.text import parse_json, repair
from niceeval.project.adapters import parse_address
from niceeval.project.definitions import Config, Experiment
from niceeval.project.discovery import Suite
from niceeval.results.cost import PriceList
from niceeval.runner.plan import TOKEN_VARIABLE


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

    agent: Launch | Endpoint | None = _launch(argv) if argv else None
    if endpoint:
        usual_token = TOKEN_VARIABLE if os.environ.get(TOKEN_VARIABLE) else None
        agent = Endpoint((parse_address(endpoint, Path.cwd()),), usual_token)
    if agent and not names:
        name, experiment, config, root = "chat", Experiment(agent=agent), Config(), Path.cwd()
    else:
        suite = Suite()
        (name, experiment), config, root = _experiment(suite, names), suite.config, suite.root
    agent = _secured(_instead(experiment.agent, agent), token_env, tls, allow_sandbox)

    info = ExperimentInfo(
        id=name,
        model=repair(model) if model else experiment.model,
        reasoning_effort=experiment.reasoning_effort,
        flags=experiment.flags | more_flags,
    )
    start = AttemptStart(info, suite=config.name or root.name, fixture=_json("--fixture", fixture))
    partner = Partner(
        agent, start, PriceList(config.pricing).cost, experiment.sandbox or config.sandbox, root
    )
    if reconfigure := getattr(sys.stdin, "reconfigure", None):
        reconfigure(errors="replace")
    keyboard = Keyboard()
    raise typer.Exit(keyboard.run(Conversation(partner, keyboard, Screen(verbose)).run()))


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


def _instead(usual: Launch | Endpoint, given: Launch | Endpoint | None) -> Launch | Endpoint:
    """Another address keeps the experiment's token and certificates."""
    if isinstance(usual, Endpoint) and isinstance(given, Endpoint):
        return replace(usual, addresses=given.addresses)
    return given or usual


def _secured(agent: Launch | Endpoint, token_env: str | None, tls: bool, sandbox: bool) -> Launch | Endpoint:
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
