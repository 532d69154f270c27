"""The list of commands, and the options that come before one."""

import os
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

COMMANDS = {
    "init": "Write an adapter, an eval and an experiment to start from.",
    "exp": "Run experiments.",
    "prepare": "Build images and install agents ahead of a run.",
    "list": "List the suite's experiments and evals.",
    "show": "Show a stored run, or one attempt.",
    "view": "Browse stored results, or export them as a site.",
    "compare": "Tell whether B is worse than A.",
    "merge": "Make one run of a run's shards.",
    "rescore": "Grade a stored run again, calling no agent.",
    "validate": "Find tasks that the solution fails or an idle agent passes.",
    "export": "Write a run's conversations as ATIF trajectories.",
    "classify": "Sort a run's misses into model, infra and timeout.",
    "calibrate": "Hold judges against labels.",
    "clean": "Delete stored runs.",
    "chat": "Talk to an adapter.",
    "conformance": "Check an adapter against the contract.",
    "serve": "Share a ready-made adapter as an endpoint.",
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from niceeval.version import __version__

        print(f"niceeval {__version__}")
        raise typer.Exit


def _options(
    folder: Annotated[
        Path | None,
        typer.Option("-C", metavar="DIR", exists=True, file_okay=False, help="Go to this folder first."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Evals for AI agents in any language, with a verdict you can trust."""
    if folder:
        os.chdir(folder)


def app_for(arguments: list[str]) -> typer.Typer:
    """Only the command that is asked for is imported, so that each starts quickly."""
    words = (word for last, word in zip(["", *arguments], arguments, strict=False) if last != "-C")
    asked = next((word for word in words if not word.startswith("-")), None)
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_options)
    for name, summary in COMMANDS.items():
        function = import_module(f"niceeval.cli.{name}").command if name == asked else lambda: None
        app.command(name, short_help=summary)(function)
    return app
