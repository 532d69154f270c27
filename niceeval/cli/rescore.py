"""`niceeval rescore`"""

from __future__ import annotations

from typing import Annotated

import typer

from niceeval.cli import running
from niceeval.library.options import check_options
from niceeval.library.runs import rescore


def command(
    run: Annotated[str, typer.Argument(help="A run's id, or the start or end of it.")] = "latest",
    strict: Annotated[
        bool | None, typer.Option(help="Fail on a missed soft threshold. By default, as the run did.")
    ] = None,
    quiet: running.QuietOption = False,
    json: running.JsonOption = None,
    junit: running.JUnitOption = None,
) -> None:
    """Grade a stored run with today's evals, as a new run. No agent is called.

    An attempt that now asks for something that was not recorded is errored. Exit codes are those of exp.
    """
    options = check_options(quiet=quiet, json=json, junit=junit)
    running.run_and_exit(lambda suite, interrupts: rescore(suite, run, strict, options, interrupts))
