"""Logs as cases. `traces/` holds what real instrumentation libraries exported; its record.py says how."""

import json
import random
from pathlib import Path

import pytest

from niceeval import UsageError, load_conversations
from niceeval.model.logged import logged_turns

TRACES = Path(__file__).with_name("traces")
CALL = {"id": "c1", "type": "function", "function": {"name": "find_order", "arguments": '{"order": 7}'}}
OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where is order 7?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    {"role": "assistant", "content": "<think>Easy.</think>It has shipped."},
    {"role": "user", "content": [{"type": "text", "text": "Thanks"}]},
    {"role": "assistant", "content": "Bye."},
]
ANTHROPIC = [
    {"role": "user", "content": "Where is order 7?"},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c1", "name": "find_order", "input": {"order": 7}}],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "shipped"}]}
        ],
    },
    {
        "role": "assistant",
        "content": [{"type": "text", "text": "It has "}, {"type": "text", "text": "shipped."}],
    },
    {"role": "user", "content": "Thanks"},
    {"role": "assistant", "content": "Bye."},
]
RESPONSES = [
    OPENAI[1],
    {"type": "function_call", "call_id": "c1", **CALL["function"]},
    {"type": "function_call_output", "call_id": "c1", "output": "shipped"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It has shipped."}]},
    *OPENAI[5:],
]
EXPECTED = [
    ("Where is order 7?", [("find_order", {"order": 7}), "completed", "It has shipped."], ""),
    ("Thanks", ["Bye."], ""),
]


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def outline(conversation):
    def gist(event):
        if event.type == "action.called":
            return event.name, event.input
        return getattr(event, {"action.result": "status", "error": "message"}.get(event.type, "text"))

    turns = logged_turns(conversation)
    return [(t.text, [gist(e) for e in t.events if e.type != "thinking"], t.missing) for t in turns]


@pytest.fixture
def load(tmp_path):
    def load(text, name="log.json", **options):
        (tmp_path / name).write_text(text)
        return load_conversations(tmp_path / name, **options)

    return load


FORMS = {
    "one list": json.dumps(OPENAI),
    "a message on each line": lines(*OPENAI),
    "lists": json.dumps([OPENAI]),
    "a record": json.dumps({"id": "a", "messages": OPENAI, "tools": [{"type": "function"}]}),
    "records under another name": json.dumps([{"reward": 1, "traj": OPENAI}]),
    "wrapped records": json.dumps({"conversations": [{"messages": OPENAI}]}),
    "a last message with no answer": json.dumps([*OPENAI, {"role": "user", "content": "###STOP###"}]),
    "anthropic": "\ufeff" + lines({"system": "Be brief.", "messages": ANTHROPIC}),
    "responses": lines(RESPONSES),
    "request and response": lines(
        {"request": {"messages": OPENAI[:-1]}, "response": {"choices": [{"message": OPENAI[-1]}]}}
    ),
    "anthropic's response": lines({"messages": ANTHROPIC[:-1], "response": ANTHROPIC[-1]}),
    "a completion": lines({"messages": OPENAI[:-1], "completion": {"choices": [{"message": OPENAI[-1]}]}}),
    "an output message": lines({"input": OPENAI[:-1], "output": OPENAI[-1]}),
    "a response as JSON text": lines({"messages": OPENAI[:-1], "response": json.dumps(OPENAI[-1])}),
    "a response as plain text": lines({"messages": OPENAI[:-1], "response": "Bye."}),
    "an HTTP response": lines(
        {"messages": OPENAI[:-1], "response": {"status_code": 200, "body": OPENAI[-1]}}
    ),
    "a response that the list has too": lines({"messages": OPENAI, "response": OPENAI[-1]}),
    "an output that is no answer": lines({"messages": OPENAI, "output": {"rating": 5}}),
    "a hosted MCP call": lines(
        [
            OPENAI[1],
            {"type": "mcp_list_tools", "server_label": "shop", "tools": []},
            {"type": "mcp_call", "id": "m", **CALL["function"], "output": "shipped", "error": None},
            *RESPONSES[3:],
        ]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_turns(load, form):
    (conversation,) = load(FORMS[form])
    assert outline(conversation) == EXPECTED
    assert [outline(conversation.history(n)) for n in (0, 1, -1, 2)] == [
        [],
        EXPECTED[:1],
        EXPECTED[:1],
        EXPECTED,
    ]


def test_a_records_own_fields_stay(load):
    first, second = load(
        lines({"id": "a", "plan": "pro", "log": OPENAI, "gold": OPENAI}, {"log": ANTHROPIC}), key="log"
    )
    assert (first["id"], first["plan"], first.messages, second.messages) == ("a", "pro", OPENAI, ANTHROPIC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "holds no conversations"),
        (lines({"a": OPENAI, "b": OPENAI}), 'could be in "a" or "b". Say which'),
        (lines({"messages": OPENAI}, {"text": "hi"}), "line 2: this record has no list of messages"),
        (lines(OPENAI, [*OPENAI, {"role": "bot", "content": ""}]), 'line 2: .*message 8 .*role is "bot"'),
        (lines({"resourceSpans": []}), "none of its spans"),
        (lines({"resourceSpans": 3}), "line 1: this is not an OTLP trace export"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("messages", "missing"),
    [
        (OPENAI[:3], "a tool call without its result"),
        ([*OPENAI[:2], *OPENAI[3:5]], "a tool's result without its call"),
        ([OPENAI[1], {"type": "web_search_call"}, OPENAI[4]], "a part of type web_search_call"),
        ([OPENAI[1], {**OPENAI[4], "finish_reason": "length"}], "cut short"),
        ([OPENAI[1], {**OPENAI[4], "finish_reason": "content_filter"}], "cut short"),
        ([OPENAI[1], {**OPENAI[4], "finish_reason": "tool_calls"}], "call that the log does not have"),
        ([OPENAI[1], {**OPENAI[4], "stop_reason": "tool_use"}], "call that the log does not have"),
        ([OPENAI[1], {"role": "assistant", "content": None}], "a reply without its content"),
        ([OPENAI[1], {"role": "assistant", "content": [{"toolUse": {}}]}], "a part of type toolUse"),
        ([OPENAI[1], {**OPENAI[4], "toolCalls": [CALL]}], "toolCalls"),
        ([OPENAI[1], {**OPENAI[4], "additional_kwargs": {"tool_calls": [CALL]}}], "additional_kwargs"),
        ([OPENAI[1], {**OPENAI[4], "parts": [{"type": "tool-refund"}]}], "parts"),
        ([OPENAI[1], {**OPENAI[4], "content": json.dumps(ANTHROPIC[1]["content"])}], "written as text"),
    ],
)
def test_what_a_log_lacks_is_named(messages, missing):
    assert missing in outline(messages)[0][2]


@pytest.mark.parametrize("reply", [{"content": ""}, {"content": None, "finish_reason": "stop"}])
def test_a_reply_that_was_empty_is_no_gap(reply):
    assert outline([OPENAI[1], {"role": "assistant", **reply}])[0][2] == ""


def test_empty_fields_for_calls_are_no_gap():
    empty = {"toolCalls": [], "function_call": None, "parts": [{"type": "text"}], "tool_call_id": None}
    assert outline([OPENAI[1], OPENAI[6] | empty]) == [("Where is order 7?", ["Bye."], "")]


def test_a_response_is_never_dropped_silently(load):
    called, streamed, broken, brief = load(
        lines(
            {"messages": OPENAI[:2], "response": OPENAI[2]},
            {"messages": OPENAI[:-1], "response": [{"choices": [{"delta": {"tool_calls": [CALL]}}]}]},
            {"messages": OPENAI[:-1], "response": {"error": {"message": "Overloaded"}}},
            {"request": {"input": "Hi"}, "response": {"output": RESPONSES[3:4]}},
        )
    )
    assert outline(called)[0][1] == [("find_order", {"order": 7})]
    assert outline(streamed)[1] == ("Thanks", [], "the record's response is in no known format")
    assert outline(broken)[1] == ("Thanks", ["Overloaded"], "") and broken.turns[1].failed
    assert outline(brief) == [("Hi", ["It has shipped."], "")]


@pytest.mark.parametrize("seed", range(20))
def test_each_call_keeps_its_own_result_whatever_the_ids(seed):
    dice, messages, made = random.Random(seed), [OPENAI[1]], 0
    for _ in range(5):
        calls = [(dice.choice(["", "x", "x_2", "call_1", None]), made + n) for n in range(dice.randint(1, 4))]
        made += len(calls)
        asked = [{"id": id, "function": {"name": "f", "arguments": str(n)}} for id, n in calls]
        messages.append({"role": "assistant", "tool_calls": asked})
        messages += [{"role": "tool", "tool_call_id": id, "content": str(n)} for id, n in calls]
    (turn,) = logged_turns(messages)
    inputs = {event.call_id: event.input for event in turn.events if event.type == "action.called"}
    outputs = {event.call_id: int(event.output) for event in turn.events if event.type == "action.result"}
    assert inputs == outputs and len(inputs) == made and not turn.missing


def exported(name):
    return (TRACES / f"{name}.jsonl").read_text().splitlines(keepends=True)


@pytest.mark.parametrize("name", ["genai", "openinference", "openllmetry", "pydantic-ai"])
def test_real_spans_give_the_conversation_in_any_order_and_when_repeated(load, name):
    spans = exported(name) * 2
    random.Random(0).shuffle(spans)
    (conversation,) = load("".join(spans))
    refund = "failed" if name == "pydantic-ai" else "completed"
    assert outline(conversation) == [
        EXPECTED[0],
        ("Refund it", [("refund", {"order": 7}), refund, "I tried."], ""),
    ]
    usage = [request["usage"] for turn in conversation.turns for request in turn.requests]
    assert [(each["prompt_tokens"], each["completion_tokens"]) for each in usage] == [(140, 20)] * 4


def test_spans_without_content_prove_no_absence(load):
    (conversation,) = load("".join(exported("no-content")))
    assert [turn.missing[:33] for turn in conversation.turns] == ["a model's span holds no messages."] * 2


@pytest.mark.parametrize("name", ["genai", "openinference", "pydantic-ai"])
def test_a_lost_span_hides_no_call_without_saying_so(load, name):
    spans = exported(name)
    for lost in range(len(spans)):
        turns = [turn for each in load("".join(spans[:lost] + spans[lost + 1 :])) for turn in each.turns]
        called = [event.name for turn in turns for event in turn.events if event.type == "action.called"]
        assert set(called) == {"find_order", "refund"} or any(turn.missing for turn in turns), lost


def test_traces_with_no_conversation_id_are_joined_by_their_history(load):
    calls = [json.loads(line) for line in exported("openinference") if "llm.input_messages" in line]
    for number, call in enumerate(calls, 1):
        call["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"] = f"{number:032x}"
    (conversation,) = load(lines(*calls))
    assert outline(conversation) == outline(load("".join(exported("openinference")))[0])


def span(number, sent, answer, parent=None, **more):
    def messages(*pairs):
        return json.dumps([{"role": role, "parts": [part]} for role, part in pairs])

    attributes = {"gen_ai.operation.name": "chat", **more}
    if sent:
        attributes["gen_ai.input.messages"] = messages(("user", {"type": "text", "content": sent}))
        attributes["gen_ai.output.messages"] = messages(("assistant", {"type": "text", "content": answer}))
    return {
        "traceId": "ab" * 16,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": str(number),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }


def export(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]})


def test_a_model_inside_a_tool_is_neither_the_user_nor_the_reply(load):
    tool = span(2, "", "", **{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "research"})
    (turn,) = load(export(span(1, "Hi", "Hello"), tool, span(3, "Look it up", "Found", parent=2)))[0].turns
    assert (turn.text, turn.missing, len(turn.requests)) == ("Hi", "", 2)
    assert [event.text for event in turn.events if not event.parent_call_id] == ["Hello"]
    assert [event.name for event in turn.events if event.type == "action.called"] == ["research"]


def test_doubt_about_which_call_is_the_reply_makes_the_turn_partial(load):
    (turn,) = load(export(span(1, "Hi", "Hello"), span(2, "Title this chat", "Greeting")))[0].turns
    assert "could each be the reply" in turn.missing


def test_the_reply_is_the_answer_that_a_later_trace_sends_back(load):
    def call(number, trace, *said):
        def attribute(texts, roles):
            pairs = zip(texts, roles, strict=False)
            return json.dumps(
                [{"role": role, "parts": [{"type": "text", "content": t}]} for t, role in pairs]
            )

        attributes = {
            "gen_ai.input.messages": attribute(said[:-1], ["user", "assistant"] * 2),
            "gen_ai.output.messages": attribute(said[-1:], ["assistant"]),
        }
        return span(number, "", "", **attributes) | {"traceId": f"{trace:032x}"}

    drafts = [call(2, 1, "Title it", "Draft"), call(3, 1, "Title it", "Draft", "Shorter", "Title")]
    (conversation,) = load(
        export(call(1, 1, "Hi", "Hello"), *drafts, call(4, 2, "Hi", "Hello", "Bye", "Ciao"))
    )
    assert [
        (turn.text, [event.text for event in turn.events if not event.parent_call_id], turn.missing)
        for turn in conversation.turns
    ] == [("Hi", ["Hello"], ""), ("Bye", ["Ciao"], "")]
