"""The converters on what servers other than OpenAI's send: odd ids, thoughts, usage and errors."""

import asyncio
import email.utils
import json
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval_sdk import Retryable, Session, events
from niceeval_sdk.converters import ChatCompletions, LangGraph, OpenAIAgents, Responses, request_usage
from niceeval_sdk.converters._errors import ApiFailure


def fold(kind, items):
    converter = kind()
    for item in items:
        converter.feed(item)
    return converter.end(), converter.usage


def chunk(finish=None, usage=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}], "usage": usage}


def update(*messages):
    return {"node": {"messages": list(messages)}}


def pairs(turn):
    """Each call's name, input and output."""
    calls = {e["callId"]: [e["name"], e["input"]] for e in turn.events if e["type"] == "action.called"}
    for event in turn.events:
        if event["type"] == "action.result":
            calls[event["callId"]].append(event["output"])
    return list(calls.values())


def split(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def as_chat(id, calls, size, name_again):
    for name, input, _ in calls:
        yield chunk(tool_calls=[{"index": 0, "id": id, "function": {"name": name, "arguments": ""}}])
        for piece in split(json.dumps(input), size):
            function = {"name": name if name_again else None, "arguments": piece}
            yield chunk(tool_calls=[{"index": 0, "function": function}])
    yield chunk("tool_calls")
    yield from ({"role": "tool", "tool_call_id": id, "content": output} for *_, output in calls)


def as_items(id, calls, *_):
    for n, (name, input, _) in enumerate(calls):
        yield {
            "type": "function_call",
            "id": f"fc{n}",
            "call_id": id,
            "name": name,
            "arguments": json.dumps(input),
        }
    yield from ({"type": "function_call_output", "call_id": id, "output": output} for *_, output in calls)


def as_responses(id, calls, *_):
    items = list(as_items(id, calls))
    return [{"output": items[: len(calls)]}, *items[len(calls) :]]


def as_updates(id, calls, *_):
    yield update(
        {"type": "ai", "tool_calls": [{"id": id, "name": name, "args": args} for name, args, _ in calls]}
    )
    yield update(*({"type": "tool", "tool_call_id": id, "content": output} for *_, output in calls))


CALL = st.tuples(
    st.sampled_from(["lookup", "refund"]),
    st.sampled_from([{}, {"a": {"b": 1}}, {"a": "}{"}]),
    st.sampled_from("xyz"),
).map(list)


@pytest.mark.parametrize(
    ("kind", "write"),
    [
        (ChatCompletions, as_chat),
        (Responses, as_responses),
        (OpenAIAgents, as_items),
        (LangGraph, as_updates),
    ],
)
@given(
    id=st.sampled_from(["", None, "call_0"]),
    steps=st.lists(st.lists(CALL, min_size=1, max_size=3), min_size=1, max_size=3),
    size=st.integers(1, 20),
    name_again=st.booleans(),
)
def test_calls_that_share_an_id_stay_distinct(kind, write, id, steps, size, name_again):
    id = id if kind in (ChatCompletions, LangGraph) else id or ""
    turn, _ = fold(kind, [item for calls in steps for item in write(id, calls, size, name_again)])
    assert (pairs(turn), turn.coverage) == ([call for calls in steps for call in calls], "complete")


def test_a_result_does_not_go_to_an_earlier_call_that_was_never_answered():
    first, second = (list(as_chat("c", [[name, {}, "done"]], 9, False)) for name in ("lookup", "refund"))
    assert pairs(fold(ChatCompletions, first[:-1] + second)[0]) == [["lookup", {}], ["refund", {}, "done"]]


@pytest.mark.parametrize(
    ("text", "thought", "reply"),
    [
        ("<think>Canberra?</think>Sydney", "Canberra?", "Sydney"),
        ("\n<think>\n\n</think>\n\nSydney", "", "Sydney"),
        ("<think>a</think> <think>b</think>c", "a\nb", "c"),
        ("<think>Canberra, or", "Canberra, or", ""),
        ("Canberra?\n</think>\n\nSydney", "Canberra?", "Sydney"),
        ("Write <think>a\n</think>\n", "", "Write <think>a\n</think>\n"),
        ("End with </think>.", "", "End with </think>."),
    ],
)
def test_leading_thoughts_are_no_part_of_the_reply(text, thought, reply):
    item = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    expected = [events.thinking(thought)] * bool(thought) + [events.message(reply)] * bool(reply)
    for kind, items in [
        (ChatCompletions, [*(chunk(content=piece) for piece in split(text, 3)), chunk("stop")]),
        (Responses, [{"output": [item]}]),
        (OpenAIAgents, [item]),
        (LangGraph, [update({"type": "ai", "content": text})]),
    ]:
        assert fold(kind, items)[0].events == expected, kind


TOKENS = {"prompt_tokens": 100, "completion_tokens": 5}
COUNTED = {"input_tokens": 100, "output_tokens": 5}
BYOK = {"is_byok": True, "cost_details": {"upstream_inference_cost": 1}}


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"prompt_tokens": 100}, {"input_tokens": 100}),
        ({"prompt_tokens": 0, "completion_tokens": 5}, {"output_tokens": 5}),
        ({"prompt_tokens": 100, "total_tokens": 105}, COUNTED),
        (TOKENS | {"prompt_cache_hit_tokens": 60}, COUNTED | {"input_tokens": 40, "cache_read_tokens": 60}),
        (TOKENS | BYOK | {"cost": 0.25}, COUNTED | {"cost_usd": 1.25}),
        (TOKENS | BYOK | {"cost": 0}, COUNTED | {"cost_usd": 1}),
        (TOKENS | BYOK | {"cost": 1, "is_byok": False}, COUNTED | {"cost_usd": 1}),
        (TOKENS | {"cost": 0.25, "is_byok": True}, COUNTED),
    ],
)
def test_usage_holds_what_is_known_and_no_more(usage, counts):
    renamed = {
        name.replace("prompt_t", "input_t").replace("completion", "output"): n for name, n in usage.items()
    }
    assert fold(ChatCompletions, [chunk("stop", usage)])[1] == [counts | {"requests": 1}]
    assert fold(Responses, [{"output": [], "usage": renamed}])[1] == [counts | {"requests": 1}]


@pytest.mark.parametrize(
    ("details", "raw", "cached"),
    [
        ({"priority_cache_read": 60, "priority": 40}, {}, [60, None]),
        (
            {"cache_creation": 0, "ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 40},
            {},
            [None, 60],
        ),
        ({"cache_creation": 60, "ephemeral_5m_input_tokens": 60}, {}, [None, 60]),
        ({}, {"prompt_cache_hit_tokens": 60}, [60, None]),
    ],
)
def test_langchain_s_names_for_cached_tokens(details, raw, cached):
    message = {"type": "ai", "usage_metadata": COUNTED | {"input_token_details": details}}
    [usage] = fold(LangGraph, [update(message | {"response_metadata": {"token_usage": raw}})])[1]
    assert [usage.get(f"{name}_tokens") for name in ("input", "cache_read", "cache_write")] == [40, *cached]


def test_anthropic_s_input_count_leaves_out_the_cache():
    cache = {"cache_read_input_tokens": 7, "cache_creation_input_tokens": 3}
    usage = COUNTED | cache | {"cache_creation": {"ephemeral_1h_input_tokens": 2}}
    assert request_usage(usage) == COUNTED | {
        "cache_read_tokens": 7,
        "cache_write_tokens": 3,
        "cache_write_1h_tokens": 2,
    }
    assert request_usage(TOKENS | cache)["input_tokens"] == 90
    assert request_usage(None) == {}


def test_langgraph_reads_bedrock_s_thoughts_and_anthropic_s_own_tools():
    content = [
        {"type": "reasoning_content", "reasoning_content": {"text": "Look it up.", "signature": "s"}},
        {
            "type": "server_tool_use",
            "id": "s",
            "name": "web_search",
            "input": {},
            "partial_json": '{"query": "q"}',
        },
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": {"error_code": "unavailable"}},
    ]
    turn, _ = fold(LangGraph, [update({"type": "ai", "content": content})])
    assert turn.coverage == "complete"
    assert turn.events == [
        events.thinking("Look it up."),
        events.action_called("s", "web_search", {"query": "q"}, tool="web_search", targets=["q"]),
        events.action_result("s", {"error_code": "unavailable"}, status="failed"),
    ]


@pytest.mark.parametrize(
    "why", [{"finish_reason": "length"}, {"stop_reason": "max_tokens"}, {"finish_reason": "SAFETY"}]
)
def test_langgraph_s_last_reply_decides_whether_it_was_cut(why):
    cut = update({"type": "ai", "content": "a", "response_metadata": why})
    assert fold(LangGraph, [cut])[0].status == "failed"
    assert fold(LangGraph, [cut, update({"type": "ai", "content": "b"})])[0].status == "completed"


def test_a_refusal_is_named_and_is_the_reply():
    for kind, item in [
        (ChatCompletions, chunk("stop", refusal="No.")),
        (Responses, {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}),
        (LangGraph, update({"type": "ai", "additional_kwargs": {"refusal": "No."}})),
    ]:
        assert fold(kind, [item])[0].events == [
            events.message("No."),
            events.error("the model refused to answer"),
        ]


@pytest.mark.parametrize(
    ("code", "raised"),
    [
        (429, Retryable),
        ("server_error", Retryable),
        (402, ConnectionError),
        ("insufficient_quota", ConnectionError),
    ],
)
def test_an_http_error_inside_a_response_is_no_verdict(code, raised):
    error = {"code": code, "message": "No luck."}
    for kind, item in [
        (ChatCompletions, {"error": error}),
        (ChatCompletions, {"choices": [{"error": error, "finish_reason": "error"}]}),
        (Responses, {"status": "failed", "output": [], "error": error}),
    ]:
        with pytest.raises(raised, match="No luck"):
            fold(kind, [item])


@pytest.mark.parametrize(
    ("headers", "text", "seconds"),
    [
        ({"Retry-After": "20"}, "", 20),
        ({"retry-after": "2", "retry-after-ms": "1500"}, "", 1.5),
        ({"retry-after": "nan"}, "", None),
        ({}, "You exceeded your current quota. [{'retryDelay': '7s'}]", 7),
        ({}, "Please try again in 1m2.5s.", 62.5),
        ({}, "Please try again in 250ms.", 0.25),
    ],
)
def test_a_rate_limit_is_passed_on_with_its_delay(headers, text, seconds):
    async def request():
        error = RuntimeError(text)
        error.response = SimpleNamespace(status_code=429, headers=headers)
        raise error

    with pytest.raises(Retryable) as raised:
        asyncio.run(ChatCompletions().read(request()))
    assert raised.value.retry_after == seconds


def test_a_delay_may_be_a_date():
    date = email.utils.formatdate(time.time() + 600, usegmt=True)
    assert 500 < ApiFailure(429, "", {"retry-after": date}).retry_after <= 600


@pytest.mark.parametrize("text", ["insufficient_quota", '"quotaId": "GenerateRequestsPerDayPerProject"'])
def test_a_spent_quota_is_not_retried(text):
    assert not ApiFailure(429, text).transient


def test_an_outage_after_a_tool_call_is_not_retried():
    ctx = SimpleNamespace(session=Session(), state={}, emit=lambda _: None, report_usage=lambda **_: None)
    first = ChatCompletions(ctx)
    for item in as_chat("c", [["refund", {}, "paid"]], 9, False):
        first.feed(item)
    outage = RuntimeError("down")
    outage.status_code = 503
    with pytest.raises(RuntimeError, match="down"), ChatCompletions(ctx).retrying():
        raise outage


@pytest.mark.parametrize(
    ("last", "note"),
    [
        (chunk("tool_calls"), "has none"),
        (chunk("stop", annotations=[{"type": "url_citation", "url_citation": {}}]), "web search"),
    ],
)
def test_a_reply_that_tells_of_a_call_it_does_not_hold_is_partial(last, note):
    turn, _ = fold(ChatCompletions, [chunk(content="Done."), last])
    assert turn.coverage == "partial" and note in turn.coverage_note
