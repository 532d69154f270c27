"""How events are arranged for reading."""

from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import to_jsonable_python

from niceeval.model import Evidence, Exchange, TurnRecord
from niceeval.model.events import ActionCalled, ActionResult, Message, SubagentCalled, SubagentCompleted
from niceeval.model.turns import OpenCalls, calls_in
from niceeval.view.conversation import MAX_DEPTH, as_text, conversation


def called(name, call_id="c", turn=1, session="main", **fields):
    return ActionCalled(call_id=call_id, name=name, turn=turn, session=session, **fields)


def result(output, call_id="c", turn=1, session="main", status="completed"):
    return ActionResult(call_id=call_id, output=output, status=status, turn=turn, session=session)


def arranged(events):
    return to_jsonable_python(conversation(Evidence(events=events)))


def flat(items):
    for item in items:
        yield item
        yield from flat(item.get("items", ()))


def calls(*events):
    turns = arranged(list(events))
    return [[(item["name"], item["status"], item["output"]) for item in turn["items"]] for turn in turns]


def test_ids_that_restart_each_turn_keep_their_own_results():
    events = called("a"), result("1"), called("b", turn=2), result("2", turn=2)
    assert calls(*events) == [[("a", "completed", "1")], [("b", "completed", "2")]]


def test_sessions_do_not_share_calls():
    events = called("a"), called("b", turn=2, session="other"), result("1")
    assert calls(*events) == [[("a", "completed", "1")], [("b", "pending", None)]]


def test_a_call_that_ends_in_a_later_turn_is_in_both():
    events = called("a"), result("no", turn=2, status="rejected")
    assert calls(*events) == [[("a", "rejected", "no")]] * 2


def test_a_result_without_a_call_is_kept():
    assert calls(result("1")) == [[("unknown", "completed", "1")]]


def test_nesting_has_a_limit_that_loses_nothing():
    chain = [SubagentCalled(call_id=str(n), name="s", parent_call_id=str(n - 1), turn=1) for n in range(2000)]
    items = [*flat(arranged(chain)[0]["items"])]
    assert (len(items), max(item["depth"] for item in items)) == (2000, MAX_DEPTH)


def test_a_file_in_a_calls_input_keeps_its_lines():
    assert as_text({"path": "a.py", "text": "x = 1\ny = 2"}) == 'path: "a.py"\ntext:\n  x = 1\n  y = 2'


ids = st.sampled_from("abc")
common = {"parent_call_id": st.none() | ids, "session": st.just("main"), "cut": st.just(False)}
ends = {"call_id": ids, "status": st.sampled_from(["completed", "failed"]), "output": st.uuids().map(str)}
any_event = st.one_of(
    st.builds(Message, text=st.just("m"), **common),
    st.builds(ActionCalled, call_id=ids, name=st.uuids().map(str), **common),
    st.builds(ActionResult, **ends, **common),
    st.builds(SubagentCalled, call_id=ids, name=st.just("s"), **common),
    st.builds(SubagentCompleted, **ends, **common),
)


@given(st.lists(st.lists(any_event, max_size=12), max_size=3))
def test_it_shows_every_message_and_the_calls_that_assertions_saw(turns):
    open_calls, seen = OpenCalls(), []
    for number, events in enumerate(turns, 1):
        seen.append(Exchange(TurnRecord(turn=number, session="main", text=""), open_calls))
        for event in events:
            event.turn = number
            seen[-1].add(event)
    events = [event for turn in turns for event in turn]
    shown = [*flat(arranged(events))]
    tools = {(item["name"], item["status"], item["output"]) for item in shown if item["type"] == "tool"}
    assert tools == {(call.name, call.status, call.output) for call in calls_in(seen)}
    assert sum(item["type"] == "message" for item in shown) == sum(e.type == "message" for e in events)
