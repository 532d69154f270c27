"""How all the attempts of a watch stand, whichever run made each."""

from __future__ import annotations

from collections.abc import Iterator

from niceeval.results import Summary
from niceeval.results.totals import name_unstarted
from niceeval.terminal.figures import one_line
from niceeval.terminal.lines import COLOURS, MARKS, Line

MAX_NAMED = 10


def standing_lines(summary: Summary) -> Iterator[Line]:
    """Yields the counts of outcomes, and the names of the first attempts that did not pass."""
    counts = {outcome: getattr(summary, outcome) for outcome in ("passed", "failed", "errored", "skipped")}
    counts[name_unstarted(summary)] = summary.unstarted
    style = {0: "bold green", 1: "bold red"}.get(summary.exit_code, "bold yellow")
    yield Line("In all: " + ", ".join(f"{n:,} {what}" for what, n in counts.items() if n), style)
    several = len(summary.experiments) > 1
    missed = {
        (each.outcome, f"{each.experiment}/" * several + each.id): None
        for each in summary.results
        if each.outcome in ("failed", "errored")
    }
    for outcome, name in list(missed)[:MAX_NAMED]:
        yield Line(f"  {MARKS[outcome]} {one_line(name)}", COLOURS[outcome])
    if len(missed) > MAX_NAMED:
        yield Line(f"  and {len(missed) - MAX_NAMED:,} more", "dim")
