"""`niceeval exp`"""

from __future__ import annotations

import math
from typing import Annotated, Literal

import typer

from niceeval.cli import running
from niceeval.library.options import check_options
from niceeval.library.runs import run_experiments


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be above 0.")
    return value


def command(
    experiments: Annotated[
        str,
        typer.Argument(help="Ids or folders, with commas between them. All by default.", show_default=False),
    ] = "",
    evals: Annotated[
        list[str] | None,
        typer.Argument(metavar="[EVAL_PREFIX]...", help="Run only evals whose ids start so."),
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(help="Run only evals with this tag. May be repeated.")
    ] = None,
    runs: Annotated[int | None, typer.Option(min=1, help="Attempts at each eval.")] = None,
    max_concurrency: Annotated[int | None, typer.Option(min=1, help="Attempts in flight at once.")] = None,
    timeout: Annotated[float | None, typer.Option(callback=_positive, help="Seconds for an attempt.")] = None,
    budget: Annotated[float | None, typer.Option(callback=_positive, help="Dollars for the run.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a missed soft threshold.")] = False,
    early_exit: Annotated[bool | None, typer.Option(help="Let one pass settle an eval.")] = None,
    endpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="Use the adapter that runs there. Repeat it for replicas."),
    ] = None,
    dry: Annotated[bool, typer.Option("--dry", help="Say what would run and why, and run nothing.")] = False,
    quiet: running.QuietOption = False,
    json: running.JsonOption = None,
    junit: running.JUnitOption = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the latest run.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Run only the latest run's misses.")] = False,
    cached: Annotated[bool, typer.Option("--cached", help="Reuse results that nothing has changed.")] = False,
    keep_sandbox: Annotated[
        bool, typer.Option("--keep-sandbox", help="Keep the sandbox of an attempt that does not pass.")
    ] = False,
    executor: Annotated[Literal["local", "ray"], typer.Option(help="Where attempts run.")] = "local",
) -> None:
    """Run experiments.

    Exits 0 if each reached its pass rate, 1 if not, 2 if nothing ran, and 3 if there is no full verdict.
    """
    options = check_options(**{**locals(), "experiments": experiments or None})
    running.run_and_exit(lambda suite, interrupts: run_experiments(suite, options, interrupts))
