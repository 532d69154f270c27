"""The table that closes a run: how good each experiment was, beside what it took."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.constrain import Constrain
from rich.text import Text

from niceeval.model.text import count
from niceeval.results.statistics import Mean, Statistics
from niceeval.results.summary import ExperimentSummary, Summary, Totals
from niceeval.results.totals import name_unstarted
from niceeval.terminal.figures import dollars, duration, number, one_line, percent, rate_range, tokens

MAX_LISTED = 8

_HEADINGS: tuple[str, ...] = ("passed", "pass rate", "95% CI", "time each", "tokens", "cost")
_GAP = 2


def closing_table(summary: Summary, width: int) -> RenderableType:
    """Draws a row for each experiment and then the details of each, within `width` columns."""
    parts: list[RenderableType] = [*_rows(summary, width)]
    for item in summary.experiments:
        if details := list(_details(item)):
            title = [Text(one_line(item.id), "bold")] if len(summary.experiments) > 1 else []
            parts += [Text(), *title, *_labelled(details, width)]
    return Constrain(Group(*parts), width)


def _labelled(details: list[tuple[str, str]], width: int) -> Iterator[Text]:
    indent = max(len(label) for label, _ in details) + 2 * _GAP
    for label, text in details:
        for index, line in enumerate(Text(text).wrap(Console(), max(width - indent, 10), overflow="fold")):
            line.rstrip()
            yield Text.assemble((f"{' ' * _GAP}{'' if index else label}".ljust(indent), "dim"), line)


def _rows(summary: Summary, width: int) -> Iterator[Text]:
    rows = [("experiment", _HEADINGS, "dim")]
    rows += [(one_line(item.id), _cells(item, item.statistics), _style(item)) for item in summary.experiments]
    if len(summary.experiments) > 1:
        rows.append(("total", _cells(summary, None), "dim"))
    widths = [max(map(len, column)) + _GAP for column in zip(*(cells for _, cells, _ in rows), strict=True)]
    room = max(0, min(max(cell_len(name) for name, _, _ in rows), width - sum(widths)))
    for name, cells, style in rows:
        figures = "".join(cell.rjust(size) for cell, size in zip(cells, widths, strict=True))
        # An id is never cut or folded, so that it can be copied: a long one gets a line of its own.
        if cell_len(name) > room:
            yield Text(name, style)
            name = ""
        yield Text.assemble((name, style), " " * (room - cell_len(name)), (figures, style))


def _style(item: ExperimentSummary) -> str:
    return "yellow" if item.gaps else "red" if item.shortfalls else "green"


def _cells(totals: Totals, statistics: Statistics | None) -> tuple[str, ...]:
    passed = f"{totals.passed:,}/{totals.finished - totals.skipped:,}"
    used = totals.usage.total_tokens if totals.usage else None
    spent = (
        _bounded(tokens, used, totals.usage_covers < totals.finished + totals.lost),
        _bounded(dollars, totals.estimated_cost_usd, totals.cost_covers < totals.finished + totals.lost),
    )
    if statistics is None or statistics.interval is None:
        blank = "-" if statistics else ""
        return passed, blank, blank, blank, *spent
    rate = percent(statistics.pass_rate), rate_range(statistics.interval)
    return passed, *rate, duration(statistics.duration_ms.value), *spent


def _bounded(show: Callable[[float | None], str], value: float | None, partial: bool) -> str:
    if not partial or value is None:
        return show(value)
    # "At least nothing" says nothing.
    return f"≥{show(value)}" if show(value)[0] != "<" and value else show(None)


def _details(item: ExperimentSummary) -> Iterator[tuple[str, str]]:
    stats = item.statistics
    others = {"failed": item.failed, "errored": item.errored, "skipped": item.skipped}
    others[name_unstarted(item)] = item.unstarted
    if any(others.values()):
        yield (
            "attempts",
            ", ".join(f"{n:,} {name}" for name, n in {"passed": item.passed, **others}.items() if n),
        )
    if item.runs > 1 and stats.attempts:
        yield "repeats", _repeats(item)
    if stats.flaky:
        yield "flaky", _listed([f"{one_line(each.id)} {each.passed}/{each.attempts}" for each in stats.flaky])
    if stats.score.covers:
        yield (
            "score",
            _covering(stats.score, f"{number(stats.score.value)} of {number(stats.max_score.value)}"),
        )
    if stats.soft_scores:
        yield "scores", _means(stats.soft_scores, {})
    if stats.metrics:
        yield "metrics", _means(stats.metrics, stats.metric_units)
    if stats.attempts > 1:
        yield "per attempt", _per_attempt(stats)
    if (value := stats.passes_per_dollar.value) is not None:
        yield "value", _covering(stats.passes_per_dollar, f"{number(value)} passes per dollar")
    if bounds := _bounds(item):
        yield "lower bound", bounds
    for label, usage, cost, complete in (
        ("judges", item.judge_usage, item.judge_cost_usd, item.judge_cost_complete),
        ("simulated users", item.user_usage, item.user_cost_usd, item.user_cost_complete),
    ):
        if usage or cost is not None:
            used, paid = tokens(usage.total_tokens if usage else None), _bounded(dollars, cost, not complete)
            yield label, f"tokens {used}, cost {paid}, apart from the agent's"
    if stats.reused:
        yield (
            "reused",
            f"{count(stats.reused, 'attempt')} from an earlier run, counted with what was spent then",
        )


def _repeats(item: ExperimentSummary) -> str:
    stats = item.statistics
    if item.early_exit:
        return f"one pass in {item.runs} settles an eval, so pass@k and pass^k are withheld"
    last = stats.pass_k[-1]
    found = f"pass@{last.k} {percent(last.pass_at_k)}, pass^{last.k} {percent(last.pass_hat_k)}"
    if last.k == item.runs:
        return found
    withheld = (
        f"pass@{item.runs} and pass^{item.runs} are withheld: an eval has only {count(last.k, 'attempt')}"
    )
    return f"{found}\n{withheld}" if last.k > 1 else withheld


def _per_attempt(stats: Statistics) -> str:
    times = f"{duration(stats.median_duration_ms)} median, {duration(stats.p95_duration_ms)} p95"
    parts = [_covering(stats.duration_ms, times)]
    if stats.tokens.covers:
        parts.append(_covering(stats.tokens, f"{tokens(stats.tokens.value)} tokens"))
    if stats.cost_usd.covers:
        parts.append(_covering(stats.cost_usd, dollars(stats.cost_usd.value)))
    return ", ".join(parts)


def _bounds(item: ExperimentSummary) -> str:
    figures = (
        ("tokens are", item.usage and item.usage.total_tokens, item.usage_covers),
        ("cost is", item.estimated_cost_usd, item.cost_covers),
    )
    return "\n".join(
        f"{subject} known in full for {covers:,} of {count(item.finished + item.lost, 'attempt')}"
        for subject, value, covers in figures
        if value is not None and covers < item.finished + item.lost
    )


def _means(means: dict[str, Mean], units: dict[str, str]) -> str:
    """Lists means with the most used first, since the list may be cut."""
    return _listed(
        [
            _covering(mean, one_line(f"{name}: {number(mean.value)} {units.get(name, '')}".rstrip()))
            for name, mean in sorted(means.items(), key=lambda item: -item[1].of)
        ]
    )


def _covering(mean: Mean, text: str) -> str:
    return text if mean.covers == mean.of else f"{text} (covers {mean.covers:,} of {mean.of:,})"


def _listed(lines: list[str]) -> str:
    more = [f"and {len(lines) - MAX_LISTED:,} more"] if len(lines) > MAX_LISTED else []
    return "\n".join(lines[:MAX_LISTED] + more)
