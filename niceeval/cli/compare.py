"""`niceeval compare`"""

from __future__ import annotations

from typing import Annotated

import typer
from pydantic_core import to_json
from rich.console import Console

from niceeval.library.gates import config_gates
from niceeval.model import UsageError
from niceeval.results import compare, find_sides, open_results
from niceeval.results.slicing import compare_slices
from niceeval.terminal.comparison import comparison_markdown, comparison_text
from niceeval.terminal.printer import Terminal
from niceeval.terminal.slices import change_table, table_lines, table_markdown

_SIDE = "an experiment (its newest full run), RUN or RUN:EXPERIMENT, or a summary file."


def command(
    a: Annotated[str, typer.Argument(metavar="A", help=f"The baseline: {_SIDE}")],
    b: Annotated[str, typer.Argument(metavar="B", help=f"The candidate: {_SIDE}")],
    max_drop: Annotated[
        float, typer.Option(help="The fall in pass rate to put up with, from 0 to 1: 0.05 is 5 points.")
    ] = 0.0,
    gate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RULE",
            help="Bound the change in a score, a metric, time, tokens or cost: 'cost<=+20%'. Repeatable.",
        ),
    ] = None,
    max_regressed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Fail if more than N evals do worse in B.")
    ] = None,
    allow_removed: Annotated[
        bool, typer.Option("--allow-removed", help="Accept that B no longer has some of A's evals.")
    ] = False,
    no_config: Annotated[bool, typer.Option("--no-config", help="Leave out the config's gates.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the comparison as JSON.")] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print it as Markdown, for a pull request.")
    ] = False,
    by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Also compare for each value of a case's field or tag."),
    ] = None,
) -> None:
    """Tell whether B is worse than A, eval by eval.

    Exits 1 if it is, by more than --max-drop and with 95% confidence,
    if one eval clearly broke or misses its own pass rate, or if a gate fails.
    Exits 3 if B lacks some of A's evals, if errors leave too few to compare,
    or if a gate has too little evidence.
    """
    if json and markdown:
        raise UsageError("--json and --markdown both print to standard output. Give one of them.")
    sides = find_sides(open_results(), a, b)
    gates = [*(() if no_config else config_gates()), *(gate or ())]
    comparison = compare(
        *sides, max_drop, gates=gates, max_regressed=max_regressed, allow_removed=allow_removed
    )
    slices = None if by is None else compare_slices(*sides, by)
    table = change_table(by, slices) if by and slices else None
    if json:
        sliced = {"by": by, "slices": slices} if table else {}
        print(
            to_json(
                comparison.model_dump() | sliced, indent=2, ensure_ascii=True, inf_nan_mode="null"
            ).decode()
        )
    elif markdown:
        print(comparison_markdown(comparison) + (f"\n{table_markdown(table)}" if table else ""))
    else:
        Console().print(comparison_text(comparison))
        Terminal().lines(table_lines(table, 1) if table else ())
    raise typer.Exit(comparison.exit_code)
