"""`niceeval rescore`"""

from __future__ import annotations

from typing import Annotated

import typer

from niceeval.cli import running
from niceeval.project import Suite
from niceeval.results import Results
from niceeval.results.layout import RESULTS_DIR
from niceeval.runner.rescore import Rescore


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
    files = running.report_files(json, junit)
    suite = Suite()
    results = Results(suite.root / RESULTS_DIR)
    source = results.run(run)
    planned = {name for experiment in source.info.plan for name in experiment.evals}
    news = running.broadcast(suite, (item for item in suite.evals.values() if item.id in planned), quiet)
    with running.opening_store():
        work = Rescore(suite, results, source, strict, news)
    running.see_through(work, work.ledger, suite, news, files)
