"""The converters as pure folds: on recorded vectors, on servers' quirks and on damaged input."""

import contextlib
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from niceeval_sdk import _wire, events
from niceeval_sdk.converters import ChatCompletions, LangGraph, OpenAIAgents, Responses
from tests.support.system import REPO

FOLDER = REPO / "tests/vectors"
FILES = {
    ChatCompletions: FOLDER / "chat.json",
    Responses: FOLDER / "responses.json",
    LangGraph: FOLDER / "langgraph.json",
    OpenAIAgents: FOLDER / "openai-agents.json",
}
VECTORS = [(kind, vector) for kind, path in FILES.items() for vector in json.loads(path.read_text())]
each_vector = pytest.mark.parametrize(
    ("kind", "vector"), VECTORS, ids=[f"{kind.__name__}: {vector['name']}" for kind, vector in VECTORS]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "id", "text"]), inner)
    ),
    max_leaves=4,
)


def fold(kind, items):
    converter = kind()
    for item in items:
        converter.feed(item)
    return converter.end(), converter.usage


def chunk(finish=None, usage=None, **delta):
    return {
        "id": "r",
        "model": "m",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        "usage": usage,
    }


@each_vector
def test_recorded_vectors(kind, vector):
    turn, usage = fold(kind, vector["items"])
    assert (turn.events, turn.coverage) == (vector["events"], vector["coverage"])
    assert (turn.status, usage) == (vector.get("status", "completed"), vector.get("usage", []))


@settings(max_examples=300)
@given(st.sampled_from(VECTORS), st.data())
def test_anything_unknown_anywhere_drops_the_claim_and_loses_nothing_else(case, data):
    kind, vector = case
    items = list(vector["items"])
    stranger = st.sampled_from([{"type": "novel"}, None, 7, "text", [], ["a", "b", "c"], object()])
    items.insert(data.draw(st.integers(0, len(items))), data.draw(stranger))
    turn, _ = fold(kind, items)
    assert (turn.events, turn.coverage, bool(turn.coverage_note)) == (vector["events"], "partial", True)


@settings(max_examples=600)
@given(st.sampled_from(VECTORS), JSON, st.randoms(use_true_random=False))
def test_damage_anywhere_never_crashes_nor_makes_an_invalid_event(case, junk, random):
    kind, items = case[0], copy.deepcopy(case[1]["items"])
    holder, key = items, random.randrange(len(items))
    while isinstance(holder[key], dict | list) and holder[key] and random.random() < 0.85:
        holder = holder[key]
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    holder[key] = junk
    with contextlib.suppress(ConnectionError):
        turn, usage = fold(kind, items)
        assert all(_wire.EncodedEvent(event).message for event in turn.events)
        assert all(count >= 0 for entry in usage for name, count in entry.items() if name != "model")


@settings(max_examples=300)
@given(st.sampled_from(list(FILES)), st.data())
def test_items_in_any_order_among_junk_never_crash(kind, data):
    known = [item for its, vector in VECTORS if its is kind for item in vector["items"]]
    with contextlib.suppress(ConnectionError):
        turn, _ = fold(kind, data.draw(st.lists(st.sampled_from(known) | JSON, max_size=12)))
        assert all(_wire.EncodedEvent(event).message for event in turn.events)
        assert (turn.coverage == "partial") == bool(turn.coverage_note)


@given(st.text(min_size=1), st.integers(1, 5))
def test_chat_deltas_join_however_they_are_split(text, size):
    def pieces(whole):
        return [whole[start : start + size] for start in range(0, len(whole), size)]

    items = [chunk(content=piece) for piece in pieces(text)]
    items += [chunk(tool_calls=[{"index": n, "id": f"c{n}", "function": {"name": "f"}}]) for n in (0, 1)]
    for piece in pieces(json.dumps([text])):
        items += [chunk(tool_calls=[{"index": n, "function": {"arguments": piece}}]) for n in (1, 0)]
    turn, _ = fold(ChatCompletions, [*items, chunk("tool_calls")])
    assert turn.events == [
        events.message(text),
        *(events.action_called(f"c{n}", "f", [text]) for n in (0, 1)),
    ]


def test_chat_counts_each_token_once():
    running = {"prompt_tokens": 10, "completion_tokens": 1}
    details = {"cached_tokens": 4, "cache_write_tokens": 1}
    last = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 15, "prompt_tokens_details": details}
    _, usage = fold(
        ChatCompletions, [chunk(content="a", usage=running), chunk("stop", running), chunk(usage=last)]
    )
    counts = {"input_tokens": 5, "output_tokens": 5, "cache_read_tokens": 4, "cache_write_tokens": 1}
    assert usage == [{"model": "m", **counts, "requests": 1}]


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_missing_usage_is_not_zero(usage):
    assert fold(ChatCompletions, [chunk("stop", usage, content="a")])[1] == [{"requests": 1}]


def test_a_chat_tool_loop_gives_results_and_history():
    calls = [{"index": 0, "id": id, "function": {"name": "f", "arguments": "{}"}} for id in "ab"]
    answer = {"role": "tool", "tool_call_id": "a", "content": '{"ok": true}'}
    chat = ChatCompletions()
    for item in (chunk("tool_calls", tool_calls=calls), answer, chunk("stop", content="done")):
        chat.feed(item)
    called = [events.action_called(id, "f", {}) for id in "ab"]
    assert chat.end().events == [*called, events.action_result("a", {"ok": True}), events.message("done")]
    assert [message["role"] for message in chat.messages] == ["assistant", "tool", "assistant"]
    assert len(chat.usage) == 2


@pytest.mark.parametrize(
    ("kind", "item"),
    [
        (ChatCompletions, chunk("length", content="a")),
        (ChatCompletions, {"error": {"message": "overloaded"}}),
        (Responses, {"type": "error", "message": "overloaded"}),
        (
            Responses,
            {"status": "incomplete", "output": [], "incomplete_details": {"reason": "max_output_tokens"}},
        ),
    ],
)
def test_a_reply_that_was_cut_short_fails_the_turn(kind, item):
    turn, _ = fold(kind, [item])
    assert (turn.status, turn.events[-1]["type"]) == ("failed", "error")


@pytest.mark.parametrize(
    ("kind", "items"),
    [
        (ChatCompletions, []),
        (ChatCompletions, [chunk("stop", content="a"), chunk(content="b")]),
        (Responses, [{"type": "response.created"}, {"type": "response.output_text.delta", "delta": "a"}]),
    ],
)
def test_a_stream_without_its_end_is_an_error(kind, items):
    with pytest.raises(ConnectionError):
        fold(kind, items)


def test_unknown_parts_of_known_items_drop_the_claim():
    assert fold(ChatCompletions, [chunk("stop", audio={"id": "a"})])[0].coverage == "partial"
    message = {"type": "message", "content": [{"type": "hologram"}]}
    assert fold(Responses, [{"output": [message]}])[0].coverage == "partial"
    assert fold(LangGraph, [{"node": {"messages": [{**message, "type": "ai"}]}}])[0].coverage == "partial"
    assert "messages_key" in fold(LangGraph, [{"node": {"chat": []}}])[0].coverage_note


def test_built_in_tools_get_canonical_names():
    exited = {"stdout": "", "stderr": "", "outcome": {"type": "exit", "exit_code": 3}}
    output = [
        {
            "type": "web_search_call",
            "id": "w",
            "status": "completed",
            "action": {"type": "open_page", "url": "u"},
        },
        {"type": "shell_call", "call_id": "s", "action": {"commands": ["false"]}},
        {"type": "shell_call_output", "call_id": "s", "output": [exited]},
        {
            "type": "apply_patch_call",
            "call_id": "p",
            "operation": {"type": "update_file", "path": "f", "diff": ""},
        },
        {"type": "mcp_call", "id": "m", "name": "ask", "arguments": "{}", "error": "down"},
        {"type": "mcp_approval_request", "id": "q", "name": "pay", "arguments": "{}"},
    ]
    turn, _ = fold(Responses, [{"status": "completed", "output": output}])
    calls = [(event["tool"], event["targets"]) for event in turn.events if event["type"] == "action.called"]
    results = [
        (event["status"], event.get("code")) for event in turn.events if event["type"] == "action.result"
    ]
    assert calls == [("web_fetch", ["u"]), ("shell", ["false"]), ("file_edit", ["f"]), ("unknown", [])]
    assert results == [("completed", None), ("failed", 3), ("failed", None)]
    assert (turn.status, turn.coverage, turn.events[-1]["request"]["action"]) == (
        "waiting",
        "complete",
        "pay",
    )


@given(st.data())
def test_langgraph_repeats_change_nothing(data):
    vector = data.draw(st.sampled_from([vector for kind, vector in VECTORS if kind is LangGraph]))
    items = []
    for item in vector["items"]:
        items += [item, *data.draw(st.lists(st.sampled_from([*items, item]), max_size=2))]
    turn, usage = fold(LangGraph, items)
    assert (turn.events, usage) == (vector["events"], vector["usage"])
