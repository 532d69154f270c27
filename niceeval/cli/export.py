"""`niceeval export`"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from niceeval.model import AttemptResult, UsageError
from niceeval.model.text import printable
from niceeval.results import ResultsError, Run, layout, open_results
from niceeval.results.atif import trajectories
from niceeval.results.validate import flaw_in_evidence

_FILES = "trajectory*.json"


def command(
    atif: Annotated[Path, typer.Option("--atif", metavar="DIR", help="Write ATIF trajectories into DIR.")],
    name: Annotated[
        str,
        typer.Argument(metavar="[RUN_OR_ATTEMPT]", help="A run's id, or [RUN/][EXPERIMENT/]EVAL[/aN]."),
    ] = "latest",
) -> None:
    """Write a stored run's conversations as DIR/EXPERIMENT/EVAL/aN/trajectory.json.

    Exits 3 if the evidence of an attempt cannot be read. The others are still written.
    """
    run, named = open_results().find(name)
    written, silent, problems = 0, 0, []
    for attempt in run.attempts if named is None else named:
        try:
            files = _export(run, attempt, atif)
        except ResultsError as error:
            problems.append(str(error))
        else:
            written, silent = written + files, silent + (not files)
    for text in (*(f"Run {run.id}: {notice}" for notice in run.notices), *problems):
        print(printable(text), file=sys.stderr)
    left_out = f" Attempts that sent no turn, and have none: {silent:,}." if silent else ""
    print(
        printable(
            f"Wrote {written:,} {'trajectory' if written == 1 else 'trajectories'} to {atif}.{left_out}"
        )
    )
    raise typer.Exit(3 if problems else 0)


def _export(run: Run, attempt: AttemptResult, root: Path) -> int:
    evidence = run.evidence(attempt)
    if flaw := flaw_in_evidence(attempt, evidence):
        raise ResultsError(f"{attempt.artifacts_dir} was left out: {flaw}.")
    found = trajectories(run.id, attempt, evidence)
    folder = root / layout.attempt_dir(*attempt.key)
    try:
        for earlier in folder.glob(_FILES):
            earlier.unlink()
        for number, trajectory in enumerate(found.values(), 1):
            folder.mkdir(parents=True, exist_ok=True)
            file = folder / ("trajectory.json" if number == 1 else f"trajectory-{number}.json")
            file.write_text(json.dumps(trajectory, indent=2) + "\n")
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be written: {error.strerror}.") from None
    return len(found)
