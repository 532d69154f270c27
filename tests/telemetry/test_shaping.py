"""Mapping, thinning and drawing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval.model import Span, SpanRule
from niceeval.telemetry.conventions import OPERATION, apply_conventions
from niceeval.telemetry.thinning import MAX_PLUMBING, thin
from niceeval.terminal.waterfall import waterfall


def span(name, parent=None, start=0, end=1, id=None, **fields):
    ids = {"trace_id": "t", "span_id": id or name, "parent_span_id": parent}
    return Span(name=name, start_ms=start, end_ms=end, **ids, **fields)


@pytest.mark.parametrize(
    ("native", "kind", "added"),
    [
        ({OPERATION: "invoke_agent"}, "agent", {}),
        (
            {"openinference.span.kind": "LLM", "llm.model_name": "m", "llm.token_count.prompt": 3},
            "model",
            {OPERATION: "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 3},
        ),
        (
            {"openinference.span.kind": "TOOL", "tool.name": "f"},
            "tool",
            {OPERATION: "execute_tool", "gen_ai.tool.name": "f"},
        ),
        (
            {"llm.request.type": "chat", "gen_ai.usage.completion_tokens": 4},
            "model",
            {OPERATION: "chat", "gen_ai.usage.output_tokens": 4},
        ),
        (
            {"traceloop.span.kind": "tool", "traceloop.entity.name": "f"},
            "tool",
            {OPERATION: "execute_tool", "gen_ai.tool.name": "f"},
        ),
        (
            {"ai.operationId": "ai.streamText.doStream", "ai.model.id": "m"},
            "model",
            {OPERATION: "chat", "gen_ai.request.model": "m"},
        ),
        ({"gen_ai.request.model": "m"}, "model", {OPERATION: "chat"}),
        ({"openinference.span.kind": "CHAIN", "llm.model_name": "m"}, "other", {}),
        ({OPERATION: ["odd"], "gen_ai.request.model": "m"}, "other", {}),
    ],
)
def test_dialects_are_mapped_and_their_attributes_kept(native, kind, added):
    mapped = span("raw", attributes=native)
    apply_conventions(mapped, [])
    assert (mapped.name, mapped.kind, mapped.attributes) == ("raw", kind, native | added)


def test_the_adapters_first_fitting_rule_wins():
    rules = [
        SpanRule(name="other", operation="chat"),
        SpanRule(name="bot.*", has_attributes=["absent"], operation="chat"),
        SpanRule(name="bot.*", operation="execute_tool", copy_attributes={"gen_ai.tool.name": "t", "x": "y"}),
        SpanRule(name="*", operation="turn"),
    ]
    mapped = span("bot.call", attributes={"t": "f", OPERATION: "chat"})
    apply_conventions(mapped, rules)
    assert mapped.kind == "tool"
    assert mapped.attributes == {
        "t": "f",
        "gen_ai.tool.name": "f",
        OPERATION: "execute_tool",
        "niceeval.native_operation": "chat",
    }


def test_thinning_keeps_what_tells_something_and_mends_the_tree():
    polls = [span("poll", "root", end=2 + n, id=f"p{n}") for n in range(1000)]
    broken = span("poll", "p0", id="broken", attributes={"otel.status_code": "ERROR"})
    spans = [span("root", kind="turn"), *polls, broken, span("rare", "p1"), span("f", "p2", kind="tool")]
    kept = {span.span_id: span for span in thin(spans)}
    assert len(kept) == MAX_PLUMBING + 2
    assert [kept[name].parent_span_id for name in ("broken", "rare", "f")] == ["root", "root", "p2"]
    assert "p999" in kept
    assert kept["root"].attributes == {"niceeval.thinned": len(spans) - len(kept)}


@given(st.randoms(use_true_random=True), st.integers(0, 400))
def test_any_links_are_thinned_and_drawn_whole(random, count):
    kinds = ["tool"] + ["other"] * 9
    spans = [
        span("s", str(random.randrange(count)), end=random.random(), id=str(n), kind=random.choice(kinds))
        for n in range(count)
    ]
    kept = thin(spans)
    assert sum(s.kind == "tool" for s in kept) == sum(s.kind == "tool" for s in spans)
    assert {s.parent_span_id for s in kept} <= {None, *(s.span_id for s in kept)}
    assert len(waterfall(kept, 80)) == len(kept) + bool(kept)


def test_the_waterfall_shows_each_turn_on_its_own_scale():
    spans = [
        span("run", None, 0, 2000, kind="agent", turn=1),
        span("call", "run", 1000, 1500, kind="tool", turn=1, attributes={"gen_ai.tool.name": "refund"}),
        span("chat", "run", 0, 1000, kind="model", turn=1),
        span("retry", None, 9000, 9040, turn=2, attributes={"otel.status_code": "ERROR"}),
    ]
    assert [line.plain for line in waterfall(spans, 46)] == [
        "turn 1  2.00 s",
        "agent run                  2.00 s ████████████",
        "model   chat               1.00 s ██████",
        "tool    call refund        500 ms       ███",
        "turn 2  40 ms",
        "other ✗ retry               40 ms ████████████",
    ]


@pytest.mark.parametrize("width", [1, 20, 120])
def test_a_name_stays_text_on_one_line(width):
    _, line = waterfall([span("[red]\x1b[2J\n" + "長" * 200, end=0)], width)
    assert line.cell_len <= width
    assert line.plain.isprintable()
    assert width < 120 or r"[red]\x1b[2J 長" in line.plain
