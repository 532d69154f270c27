"""`niceeval prepare`"""

import asyncio
from typing import Annotated

import typer

from niceeval.library.preparing import prepare
from niceeval.model import Settings
from niceeval.model.text import count, printable
from niceeval.project import Suite
from niceeval.runner.plan import check_refusals, known_secrets, make_plan


def command(
    experiments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[EXPERIMENTS]", help="Ids or folders. All by default."),
    ] = None,
) -> None:
    """Build the experiments' images and install their agents, so that a run needs no registry."""
    names = [name.strip() for word in experiments or () for name in word.split(",") if name.strip()]
    plan = make_plan(Suite(), Settings(experiments=names))
    check_refusals(plan)
    secrets = known_secrets(plan.suite, plan.experiments)

    def say(text: str) -> None:
        print(printable(secrets.mask(text)), flush=True)

    if failures := asyncio.run(prepare(plan, say)):
        say(f"{count(failures, 'step')} failed.")
        raise typer.Exit(3)
    say(f"Ready to run {count(len(plan.experiments), 'experiment')}.")
