"""`niceeval serve`"""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from niceeval.agents import Skill
from niceeval.agents.options import ACCEPTED, Options
from niceeval.model import UsageError
from niceeval.project.loading import load


def command(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(ACCEPTED)}.")],
    acp_command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="For acp: what starts the agent.")
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(help="host:port or unix:PATH. The default is $NICEEVAL_LISTEN, else 127.0.0.1:7400."),
    ] = None,
    version: Annotated[str | None, typer.Option(help="The agent's release.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Where the model is.")] = None,
    api_key_env: Annotated[str | None, typer.Option(help="The variable that holds the model's key.")] = None,
    skill: Annotated[
        list[Path] | None, typer.Option(help="A skill's file or folder. May be repeated.")
    ] = None,
    options: Annotated[
        Path | None,
        typer.Option(help="A Python file that sets `options`, a dict of any of the adapter's options."),
    ] = None,
) -> None:
    """Share a ready-made adapter as an endpoint."""
    from niceeval.agents.adapters import define
    from niceeval_sdk import serve

    given = _load(options) if options else {}
    flags = {"version": version, "base_url": base_url, "api_key_env": api_key_env, "command": acp_command}
    given |= {key: value for key, value in flags.items() if value}
    if skill:
        given["skills"] = [*given.get("skills", ()), *(Skill(path.absolute()) for path in skill)]
    agent = define(name, Options.of(name, given))
    if listen:
        os.environ["NICEEVAL_LISTEN"] = listen
    try:
        serve(agent)
    except SystemExit as refusal:  # It cannot listen.
        raise UsageError(str(refusal)) from None


def _load(file: Path) -> dict[str, Any]:
    file = file.absolute()
    options = getattr(load(file.parent, file)[0], "options", None)
    if not isinstance(options, dict):
        raise UsageError(f"{file} must set `options` to a dict, such as {{'max_turns': 20}}.")
    return dict(options)
