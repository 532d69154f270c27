"""Keeps a trace small enough to store and to read."""

from __future__ import annotations

from collections import Counter

from niceeval.model import Span

MAX_PLUMBING = 200

Key = tuple[str, str | None]


def thin(spans: list[Span]) -> list[Span]:
    """The spans to store, in order of start. Of those of kind `other`, only the most informative stay."""
    plumbing = [span for span in spans if span.kind == "other"]
    if len(plumbing) > MAX_PLUMBING:
        spans = _without(spans, _least_informative(plumbing, spans))
    return sorted(spans, key=lambda span: (span.start_ms, -span.end_ms))


def _least_informative(plumbing: list[Span], spans: list[Span]) -> list[Span]:
    parents = {(span.trace_id, span.parent_span_id) for span in spans if span.kind != "other"}
    names = Counter(span.name for span in plumbing)

    def interest(span: Span) -> tuple[bool, bool, bool, float]:
        return (
            span.attributes.get("otel.status_code") == "ERROR",
            (span.trace_id, span.span_id) in parents,
            names[span.name] <= MAX_PLUMBING // 10,
            span.end_ms - span.start_ms,
        )

    return sorted(plumbing, key=interest, reverse=True)[MAX_PLUMBING:]


def _without(spans: list[Span], dropped: list[Span]) -> list[Span]:
    """The spans less the dropped ones. Orphans move to their nearest ancestor, which counts what it lost."""
    parents: dict[Key, str | None] = {(span.trace_id, span.span_id): span.parent_span_id for span in dropped}
    kept = {(s.trace_id, s.span_id): s for s in spans if (s.trace_id, s.span_id) not in parents}
    for span in kept.values():
        span.parent_span_id = _ancestor(span, parents)
    lost = Counter((span.trace_id, _ancestor(span, parents) or "") for span in dropped)
    for key in lost.keys() & kept.keys():
        kept[key].attributes["niceeval.thinned"] = lost[key]
    return list(kept.values())


def _ancestor(span: Span, parents: dict[Key, str | None]) -> str | None:
    passed = []
    parent = span.parent_span_id
    while (key := (span.trace_id, parent)) in parents and parent is not None:
        passed.append(key)
        # Cutting the link ends a cycle, and the shortcuts below keep long chains linear.
        parent, parents[key] = parents[key], None
    parents.update(dict.fromkeys(passed, parent))
    return parent
