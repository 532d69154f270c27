import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval import expect as e
from niceeval.expect.compare import differences
from niceeval.model import UsageError
from niceeval.model.events import ActionCalled, ActionResult
from niceeval.model.text import parse_json, printable
from niceeval.model.turns import Exchange, OpenCalls, TurnRecord, calls_in

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def holds(matcher, value):
    return matcher.accepts(matcher.match(value))


def command(code):
    return SimpleNamespace(exit_code=code, stdout="", stderr="")


@pytest.mark.parametrize(
    ("matcher", "good", "bad"),
    [
        (e.includes("b"), "abc", "xyz"),
        (e.includes(1), [0, 1], [True]),
        (e.includes(re.compile("^a")), "ab", "ba"),
        (e.excludes("b"), "xyz", None),
        (e.equals({"a": [1]}), {"a": [1]}, {"a": [True]}),
        (e.equals({"a": 1}), {"a": 1}, {"a": 1, "b": 2}),
        (e.matches(r"\d+"), "a12", 12),
        (e.conforms(list[int]), [1], ["1"]),
        (e.conforms({"type": "integer"}), 1, 1.5),
        (e.similarity("kitten"), "sitten", "dog"),
        (e.satisfies(lambda n: n > 1), 2, 1),
        (e.is_defined, 0, None),
        (e.is_true, True, 1),
        (e.is_false(), False, None),
        (e.command_succeeded, command(0), command(1)),
        (e.make_assertion("long", lambda text: min(len(text) / 4, 1), 0.5), "ab", "a"),
        (e.includes("a") & e.includes("b"), "ab", "a"),
        (e.includes("a") | e.includes("b"), "b", "c"),
        (~e.includes("a"), "b", None),
        (~(e.includes("a") | e.includes("b")), "c", None),
    ],
    ids=repr,
)
def test_matcher(matcher, good, bad):
    assert holds(matcher, good)
    assert not holds(matcher, bad)


async def never():
    return False


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: e.includes(""),
        lambda: e.includes("a") and e.includes("b"),
        lambda: e.conforms({"name": "text"}),
        lambda: e.satisfies(lambda _: never()).match(1),
        lambda: e.make_assertion("nan", lambda _: float("nan")).match(1),
    ],
)
def test_a_matcher_that_would_always_hold_is_refused(mistake):
    with pytest.raises(UsageError):
        mistake()


@given(JSON, JSON)
def test_equals_agrees_with_json(a, b):
    assert holds(e.equals(a), b) == (json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True))


@given(st.dictionaries(st.text(max_size=3), JSON, max_size=4), st.data())
def test_any_subset_of_keys_matches(value, data):
    assert not differences({key: item for key, item in value.items() if data.draw(st.booleans())}, value)


@given(JSON)
def test_json_survives_parsing(value):
    assert parse_json(json.dumps(value)) == value


@given(st.text(st.characters()))
def test_printable_text_has_no_controls(text):
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", printable(text).encode().decode())


@given(st.lists(st.lists(st.tuples(st.booleans(), st.sampled_from("ab")), max_size=6), max_size=4))
def test_folding_loses_no_call_and_no_result(script):
    open_calls, turns, names, outputs = OpenCalls(), [], [], []
    for number, steps in enumerate(script, 1):
        turns.append(turn := Exchange(TurnRecord(turn=number, session="s1", text=""), open_calls))
        for is_call, call_id in steps:
            (names if is_call else outputs).append(mark := f"{call_id}{len(names) + len(outputs)}")
            called = ActionCalled(call_id=call_id, name=mark)
            turn.add(called if is_call else ActionResult(call_id=call_id, status="completed", output=mark))
    calls = calls_in(turns)
    assert [call.name for call in calls if call.name != "unknown"] == names
    assert sorted(call.output for call in calls if call.status != "pending") == sorted(outputs)
    assert all(call.output[0] == call.call_id for call in calls if call.output)
