"""Prints lines: in colour on a terminal, and plain anywhere else."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from niceeval.model.text import count, shorten
from niceeval.results import Summary
from niceeval.results.kept import figures_of
from niceeval.terminal.decision import sample_of, savings_text
from niceeval.terminal.figures import duration, one_line
from niceeval.terminal.lines import Line, indented
from niceeval.terminal.table import closing_table

# GitHub's runner obeys a line that starts with `::`, or that has `##[` anywhere.
_WORKFLOW_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\[)", re.MULTILINE)


def on_github_actions() -> bool:
    """Whether this process is a step of a GitHub Actions job."""
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _without_commands(line: Line) -> Line:
    text, aside = (_WORKFLOW_COMMAND.sub(r"\g<0>\\", part) for part in (line.text, line.aside))
    return Line(text, line.style, aside)


class Terminal(Console):
    """A rich console on standard output that never reads text as markup."""

    def __init__(self) -> None:
        super().__init__(highlight=False, markup=False, emoji=False)

    def on_broken_pipe(self) -> None:
        """Stops printing when the pipe's reader has gone, so that the run goes on."""
        self.quiet = True

    def lines(self, lines: Iterable[Line]) -> None:
        """Prints lines without wrapping them, and with their styles only on a terminal."""
        lines = map(_without_commands, lines) if on_github_actions() else lines
        if self.is_terminal:
            for line in lines:
                aside = f"  {line.aside}" if line.aside else ""
                self.print(Text.assemble((line.text, line.style), (aside, "dim")), soft_wrap=True)
        elif not self.quiet:
            try:
                sys.stdout.write("".join(f"{line}\n" for line in lines))
                sys.stdout.flush()
            except BrokenPipeError:
                self.on_broken_pipe()

    def summary(self, summary: Summary) -> None:
        """Prints a run's closing table, warnings and verdict."""
        self.print()
        self.print(closing_table(summary, self.width))
        self.lines(_verdict(summary))


def _verdict(summary: Summary) -> Iterator[Line]:
    yield Line()
    unverified = sum(each.unverified for result in figures_of(summary.results) for each in result.assertions)
    if unverified:
        yield Line(
            f"{count(unverified, 'assertion')} unverified: the adapter does not vouch for its events.",
            "dim",
        )
    for warning in summary.warnings:
        yield from indented(f"Warning: {warning}", 0, "yellow")
    for problem in summary.problems:
        yield from indented(problem, 0, "red")
    for experiment in summary.experiments:
        # A run that is to decide a comparison is not held to its pass rates.
        for miss in experiment.gaps or (() if summary.sampling else experiment.shortfalls):
            yield from indented(f"{experiment.id}: {miss}.", 0, "yellow" if experiment.gaps else "red")
    yield from marks_of(summary)
    if decision := summary.decision:
        yield Line(one_line(decision.text), "bold")
        yield Line(savings_text(summary, decision))
    word, style = {
        0: ("Passed", "bold green"),
        1: ("Failed", "bold red"),
        130: ("Interrupted", "bold yellow"),
    }.get(summary.exit_code, ("No full verdict", "bold yellow"))
    took = "" if summary.duration_ms is None else f"{duration(summary.duration_ms)}  "
    yield Line(word, style, f"{took}run {summary.run_id}")


def marks_of(summary: Summary) -> Iterator[Line]:
    """Yields a line for each way in which a run is not the whole of its experiments as they are defined."""
    if summary.overrides:
        yield Line(one_line(f"An overridden run: {shorten(' '.join(summary.overrides), 300)}"), "yellow")
    if chosen := [each for each in summary.selection or () if not each.startswith("--shard ")]:
        yield Line(one_line(f"A partial run: {shorten(' '.join(chosen), 300)}"), "yellow")
    for experiment in summary.experiments:
        if sample := sample_of(experiment):
            rest = "--resume runs them, unless the suite has changed"
            yield Line(one_line(f"{experiment.id} is a sample: {sample}. {rest}."), "yellow")
    if summary.shard:
        yield Line(
            f"This is only shard {one_line(summary.shard)}. `niceeval merge` gives the verdict.", "yellow"
        )
