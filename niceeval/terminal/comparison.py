"""Draws a comparison for the terminal, or as Markdown for a pull request."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from niceeval.model.text import count, shorten
from niceeval.results.comparison import Change, Comparison, Flip, SideInfo
from niceeval.terminal.figures import dollars, duration, number, one_line, percent, tokens

# These keep the Markdown within what a comment on a pull request may hold.
MAX_LISTED = 20
MAX_NAME = 200

_HEADINGS = ("A", "B", "change", "95% CI", "evals")
_GATE_MARKS = {"passed": ("✓", "green"), "failed": ("✗", "red"), "undecided": ("?", "yellow")}


class _Row(NamedTuple):
    label: str
    name: str
    """The user's name for a score or a metric."""
    cells: tuple[str, ...]


class _List(NamedTuple):
    title: str
    items: list[tuple[str, str]]
    """An eval's id, and what happened to it."""
    more: str


def comparison_text(comparison: Comparison) -> RenderableType:
    """Draws a comparison for the terminal. The verdict comes last, so that it stays on the screen."""
    parts: list[RenderableType] = [
        Text.assemble((f"{letter}  ", "dim"), _side(side, one_line)) for letter, side in _sides(comparison)
    ]
    if rows := list(_rows(comparison)):
        columns = (Column(heading, justify="right", no_wrap=True) for heading in _HEADINGS)
        table = Table(Column(overflow="fold"), *columns, box=None, pad_edge=False, header_style="dim")
        for row in rows:
            table.add_row(Text(f"{row.label} {one_line(row.name)}".strip()), *map(Text, row.cells))
        parts += [Text(), table]
    for title, items, more in _lists(comparison):
        parts += [Text(), Text(title, "bold")]
        parts += [Text(f"  {one_line(name)}  {what}".rstrip()) for name, what in items]
        parts += [Text(f"  {more}", "dim")] if more else []
    if comparison.gates:
        parts += [Text(), Text("Gates", "bold")]
    for each in comparison.gates:
        mark, style = _GATE_MARKS[each.outcome]
        parts.append(Text.assemble((f"  {mark} {one_line(each.gate)}", style), f"  {each.reason}"))
    if comparison.notes:
        parts += [Text(), *(Text(one_line(note), "yellow") for note in comparison.notes)]
    colour = "red" if comparison.exit_code == 1 else "yellow" if comparison.exit_code else "default"
    return Group(*parts, Text(), Text(one_line(comparison.conclusion), f"bold {colour}"))


def comparison_markdown(comparison: Comparison) -> str:
    """Writes a comparison as Markdown, verdict first. Lists are cut at `MAX_LISTED` items."""
    conclusion = comparison.conclusion
    if comparison.gates:
        texts = sorted((each.gate for each in comparison.gates), key=len, reverse=True)
        conclusion = re.sub(
            "|".join(map(re.escape, texts)), lambda found: escape_markdown(found[0]), conclusion
        )
    blocks = [
        f"**{conclusion}**",
        "\n".join(f"- **{letter}** {_side(side, escape_markdown)}" for letter, side in _sides(comparison)),
    ]
    if rows := list(_rows(comparison)):
        table = [("", *_HEADINGS), ("---", *("---:" for _ in _HEADINGS))]
        table += [(f"{row.label} {escape_markdown(row.name)}".strip(), *row.cells) for row in rows]
        blocks.append("\n".join(map(markdown_row, table)))
    if gates := comparison.gates:
        lines = [
            f"- {_GATE_MARKS[each.outcome][0]} {escape_markdown(each.gate)} {each.reason}" for each in gates
        ]
        blocks += ["**Gates**", "\n".join(lines)]
    for title, items, more in _lists(comparison):
        lines = [f"- {escape_markdown(name)} {what}".rstrip() for name, what in items] + (
            [f"- {more}"] if more else []
        )
        blocks += [f"**{title}**", "\n".join(lines)]
    blocks += (f"> {note}" for note in comparison.notes)
    return "\n\n".join(blocks)


def markdown_row(cells: Iterable[str]) -> str:
    """A row of a table. A `|` would end its cell even inside a code span."""
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def escape_markdown(text: str) -> str:
    """Quotes text as a code span, in which nothing is markup, a link or a mention."""
    if not text:
        return ""
    text = shorten(one_line(text), MAX_NAME)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def _sides(comparison: Comparison) -> tuple[tuple[str, SideInfo], ...]:
    return ("A", comparison.a), ("B", comparison.b)


def _side(side: SideInfo, quote: Callable[[str], str]) -> str:
    facts = (("", side.experiment), ("model ", side.model), ("run ", side.run_id))
    return ", ".join(f"{label}{quote(value)}" for label, value in facts if value)


def _rows(comparison: Comparison) -> Iterator[_Row]:
    if comparison.pass_rate is None:
        return
    a, b, points, *rest = _cells(comparison.pass_rate, percent)
    yield _Row(
        "pass rate", "", (a, b, points.replace("%", " points"), *(cell.replace("%", "") for cell in rest))
    )
    for label, change, show in (
        ("time each", comparison.duration_ms, duration),
        ("tokens each", comparison.tokens, tokens),
        ("cost each", comparison.cost_usd, dollars),
    ):
        yield _Row(label, "", _cells(change, show) if change else ("-", "-", show(None), "-", "0"))
    if comparison.user_cost_usd:
        yield _Row("user's cost each", "", _cells(comparison.user_cost_usd, dollars))
    if comparison.score:
        yield _Row("score", "", _cells(comparison.score, number))
    for name, change in list(comparison.soft_scores.items())[:MAX_LISTED]:
        yield _Row("score", name, _cells(change, number))
    for name, change in list(comparison.metrics.items())[:MAX_LISTED]:
        unit = comparison.metric_units.get(name)
        yield _Row("metric", f"{name} ({unit})" if unit else name, _cells(change, number))
    if hidden := sum(max(0, len(each) - MAX_LISTED) for each in (comparison.soft_scores, comparison.metrics)):
        yield _Row(f"and {hidden:,} more", "", ("",) * len(_HEADINGS))


def _cells(change: Change, show: Callable[[float], str]) -> tuple[str, ...]:
    def signed(value: float) -> str:
        value = round(value, 12)
        return ("-" if value < 0 else "+" if value else "") + show(abs(value))

    interval = f"{signed(change.interval.low)} to {signed(change.interval.high)}" if change.interval else "-"
    return show(change.a), show(change.b), signed(change.difference), interval, f"{change.evals:,}"


def _lists(comparison: Comparison) -> Iterator[_List]:
    flips = dict(map(_flipped, (*comparison.regressed, *comparison.improved)))
    for title, items in (
        ("Own pass rate met in A, missed in B", [(name, flips.get(name, "")) for name in comparison.broken]),
        ("Fell by more than chance explains", [(name, flips[name]) for name in comparison.collapsed]),
        ("Worse in B", [_flipped(flip) for flip in comparison.regressed]),
        ("Better in B", [_flipped(flip) for flip in comparison.improved]),
        ("Edited between A and B", [(name, flips.get(name, "")) for name in _flips_first(comparison, flips)]),
        ("Missing from B", [(name, "") for name in comparison.only_a]),
        ("Removed, so not compared", [(name, "") for name in comparison.removed]),
        ("Errored or with no result, so not compared", [(name, "") for name in comparison.unpaired]),
        ("Only in B, so not compared", [(name, "") for name in comparison.only_b]),
    ):
        if items:
            more = (
                f"and {len(items) - MAX_LISTED:,} more, which --json lists" if len(items) > MAX_LISTED else ""
            )
            yield _List(f"{title}: {count(len(items), 'eval')}", items[:MAX_LISTED], more)


def _flips_first(comparison: Comparison, flips: dict[str, str]) -> list[str]:
    return sorted(comparison.edited, key=lambda name: name not in flips)


def _flipped(flip: Flip) -> tuple[str, str]:
    return flip.id, f"{flip.a_passed}/{flip.a_attempts} → {flip.b_passed}/{flip.b_attempts}"
