"""Draws an attempt's spans for the terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from niceeval.model import Span
from niceeval.model.text import printable

MAX_INDENT = 8

_STYLES = {"model": "magenta", "tool": "cyan", "agent": "green", "turn": "blue", "other": "dim"}
_DETAILS = {"model": "gen_ai.request.model", "tool": "gen_ai.tool.name", "agent": "gen_ai.agent.name"}


def waterfall(spans: Sequence[Span], width: int) -> list[Text]:
    """Draws each turn's spans as bars on that turn's own time scale, within `width` columns."""
    turns: dict[int, list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.start_ms, -span.end_ms)):
        turns[span.turn or 0].append(span)
    # The kind, the duration and the gaps between the columns take 16.
    room = max(width - 16, 2)
    bar_width = room * 2 // 5
    lines = []
    for turn, members in sorted(turns.items()):
        start, end = members[0].start_ms, max(span.end_ms for span in members)
        heading = f"turn {turn}" if turn else "outside any turn"
        lines.append(Text(f"{heading}  {_duration(end - start)}", "bold"))
        for span, depth in _tree(members):
            style = "red" if _failed(span) else _STYLES[span.kind]
            label = Text("  " * min(depth, MAX_INDENT) + _label(span))
            label.truncate(room - bar_width, overflow="ellipsis", pad=True)
            figures = f" {_duration(span.end_ms - span.start_ms):>8} "
            bar = _bar(span, start, end, bar_width)
            lines.append(Text.assemble((f"{span.kind:<5} ", style), label, figures, (bar, style)))
    for line in lines:
        line.truncate(max(width, 1))
    return lines


def _tree(spans: list[Span]) -> Iterator[tuple[Span, int]]:
    """Yields each span once with its depth, parents first, even where parents form a cycle."""
    children: dict[tuple[str, str | None], list[Span]] = defaultdict(list)
    for span in spans:
        children[span.trace_id, span.parent_span_id].append(span)
    known = {(span.trace_id, span.span_id) for span in spans}
    roots = [span for span in spans if (span.trace_id, span.parent_span_id) not in known]
    pending = [(span, 0) for span in reversed(roots + spans)]
    drawn = set()
    while pending:
        span, depth = pending.pop()
        if id(span) not in drawn:
            drawn.add(id(span))
            yield span, depth
            pending += [
                (child, depth + 1) for child in reversed(children.pop((span.trace_id, span.span_id), []))
            ]


def _failed(span: Span) -> bool:
    return span.attributes.get("otel.status_code") == "ERROR"


def _label(span: Span) -> str:
    label = f"✗ {span.name}" if _failed(span) else span.name
    detail = str(span.attributes.get(_DETAILS.get(span.kind, ""), ""))
    if detail not in label:
        label += f" {detail}"
    if thinned := span.attributes.get("niceeval.thinned"):
        label += f" (+{thinned} left out)"
    return " ".join(printable(label[:500]).split())


def _bar(span: Span, start: float, end: float, width: int) -> str:
    scale = width / (end - start) if end - start > 1e-6 else 0
    left = max(min(int((span.start_ms - start) * scale), width - 1), 0)
    return " " * left + "█" * max(round((span.end_ms - start) * scale) - left, 1)


def _duration(ms: float) -> str:
    if ms < 999.5:
        return f"{ms:.0f} ms"
    return f"{ms / 1000:.2f} s" if ms < 100_000 else f"{ms / 60_000:.1f} m"
