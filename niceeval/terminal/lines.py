"""Turns attempts and assertions into lines of text that are safe to print."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from niceeval.model import Assertion, AttemptResult, RunInfo
from niceeval.model.text import count, printable, shorten
from niceeval.results.measures import was_timed
from niceeval.terminal.figures import apart, dollars, duration, number, one_line, tokens

MAX_MISSES = 10
MAX_ERROR_LINES = 25
STACK_ENDS = 6

MARKS = {"passed": "✓", "failed": "✗", "errored": "!", "skipped": "-", "unavailable": "?"}
COLOURS = {"passed": "green", "failed": "red", "errored": "yellow", "skipped": "dim", "unavailable": "yellow"}


class Line(NamedTuple):
    """A line of output. `style` is a rich style, which only a terminal shows."""

    text: str = ""
    style: str = ""
    aside: str = ""
    """Follows the text, dimmed."""

    def __str__(self) -> str:
        return f"{self.text}  {self.aside}" if self.aside else self.text


def indented(text: str, depth: int = 2, style: str = "", most: int | None = None) -> Iterator[Line]:
    """Yields the lines of `text`, indented by `depth` spaces. Those past `most` are only counted."""
    lines = printable(text).split("\n")
    yield from (Line(" " * depth + line, style) for line in lines[:most])
    if most is not None and len(lines) > most:
        yield Line(f"{' ' * depth}… {count(len(lines) - most, 'more line')}", "dim")


def name_of(result: AttemptResult, info: RunInfo) -> str:
    """Returns the shortest name of an attempt that its run's plan allows, which `niceeval show` accepts."""
    experiment = f"{result.experiment}/" if len(info.plan) > 1 else ""
    attempt = f"/a{result.attempt}" if any(each.runs > 1 for each in info.plan) else ""
    return one_line(f"{experiment}{result.id}{attempt}")


def figures_of(result: AttemptResult) -> str:
    """Formats an attempt's time, tokens, cost and score, leaving out what is unknown."""
    parts = [duration(result.duration_ms) if was_timed(result) else "time unknown"]
    if result.usage and (used := result.usage.total_tokens) is not None:
        parts.append(f"{'' if result.usage_complete else '≥'}{tokens(used)} tokens")
    # "At least next to nothing" says nothing.
    if (cost := result.estimated_cost_usd) is not None and (result.cost_complete or cost >= 0.0001):
        parts.append(f"{'' if result.cost_complete else '≥'}{dollars(cost)}")
    if result.max_score is not None:
        parts.append(f"score {number(result.score)} of {number(result.max_score)}")
    if result.retried:
        parts.append(f"try {len(result.retried) + 1}")
    if result.reused_from:
        parts.append("reused")
    return "  ".join(parts)


def misses_of(result: AttemptResult, strict: bool) -> list[Assertion]:
    """Returns the assertions that kept an attempt from passing. With `strict`, soft ones count too."""
    return [
        each
        for each in result.assertions
        if each.fails_attempt(strict) or (each.outcome == "unavailable" and not each.optional)
    ]


def headline(result: AttemptResult, info: RunInfo) -> Line:
    """Returns an attempt's first line: its outcome's mark, its name and its figures."""
    missed = misses_of(result, info.settings.strict) if result.outcome != "passed" else ()
    aside = figures_of(result)
    if result.outcome == "skipped":
        aside = f"skipped: {one_line(shorten(result.skip_reason or '', 200))}"
    elif result.outcome == "errored":
        aside = f"errored  {aside}"
    elif missed and missed[0].location:
        aside = f"{one_line(missed[0].location)}  {aside}"
    return Line(f"{MARKS[result.outcome]} {name_of(result, info)}", COLOURS[result.outcome], aside)


def reasons(result: AttemptResult, strict: bool) -> Iterator[Line]:
    """Yields why an attempt did not pass: its error, and the first `MAX_MISSES` assertions at fault."""
    if result.error and result.error_kind != "evidence":
        yield from indented(shorten(result.error, 4000), most=MAX_ERROR_LINES)
    if result.stack and result.error_kind == "adapter":
        # Python puts the cause last, and other languages first.
        stack = result.stack.strip().split("\n")
        ends = stack if len(stack) <= 2 * STACK_ENDS else [*stack[:STACK_ENDS], "…", *stack[-STACK_ENDS:]]
        yield from indented("\n".join(shorten(line, 300) for line in ends), 4, "dim")
    missed = misses_of(result, strict)
    for index, each in enumerate(missed[:MAX_MISSES]):
        in_headline = index == 0 and result.outcome == "failed"
        yield Line(f"  {title_of(each)}", "", "" if in_headline else one_line(each.location or ""))
        yield from findings(each, 2)
    if len(missed) > MAX_MISSES:
        yield Line(f"  and {len(missed) - MAX_MISSES:,} more", "dim")


def title_of(assertion: Assertion) -> str:
    """Returns an assertion's group, label and call on one line."""
    titles = (assertion.group, assertion.label, shorten(assertion.call or assertion.name, 600))
    return one_line(": ".join(filter(None, titles)))


def findings(assertion: Assertion, depth: int) -> Iterator[Line]:
    """Yields an assertion's score, detail, and expected and actual values, indented by `depth` spaces."""
    if assertion.outcome == "unavailable":
        yield from indented(f"unavailable: {assertion.detail}", depth, most=MAX_ERROR_LINES)
        return
    if (needed := assertion.needed_score) is not None and assertion.score is not None:
        yield from indented("score {}, needs {}".format(*apart(assertion.score, needed)), depth)
    elif assertion.score not in (0, 1):
        yield from indented(f"score {number(assertion.score)}", depth)
    if assertion.detail:
        yield from indented(assertion.detail, depth, most=MAX_ERROR_LINES)
    for label, value in (("expected: ", assertion.expected), ("actual:   ", assertion.actual)):
        if value is not None:
            yield from indented(label + value, depth, most=MAX_ERROR_LINES)
