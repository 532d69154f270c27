"""`niceeval merge`"""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from niceeval.cli import running
from niceeval.library.reporting import Finished, report_files, write_reports
from niceeval.model.text import count, printable
from niceeval.reporters.github import annotate
from niceeval.results import open_results
from niceeval.results.merge import merge
from niceeval.terminal.lines import Line
from niceeval.terminal.printer import Terminal


def command(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="The shards, by id or path, or a folder that holds them."),
    ],
    json: running.JsonOption = None,
    junit: running.JUnitOption = None,
) -> None:
    """Make one run of the shards that `exp --shard` stored.

    Exits as exp would have for the whole run, so 3 if a shard is missing or unfinished.
    Exits 2, and stores nothing, if a shard is given twice or is a part of another run.
    """
    files, results = report_files(json, junit), open_results()
    try:
        run = merge(results, runs)
    except OSError as error:
        cause = error.strerror or error
        print(printable(f"The merged run cannot be stored in {results.folder}: {cause}."), file=sys.stderr)
        raise typer.Exit(3) from None
    terminal = Terminal()
    terminal.lines([Line(f"Merged {count(len(run.info.merged_from or ()), 'shard')}", "bold")])
    terminal.summary(run.summary)
    annotate(run.summary, run.info, results.folder.parent)
    unwritten = write_reports(run.summary, files)
    for text in unwritten:
        print(printable(text), file=sys.stderr)
    raise typer.Exit(Finished(run.folder, run.summary, unwritten).exit_code)
