"""What revision 2 of the contract adds, from the runner's client to each SDK and back."""

import json
from contextlib import asynccontextmanager

import pytest

from niceeval.client import Adapter, AttemptStart, Lease
from niceeval.model import AttemptError, Endpoint, ExperimentInfo, Transcript, TurnRecord
from niceeval.model.history import HistoryCall, HistoryMessage
from niceeval.model.turns import OpenCalls
from tests.support.sdks import SDKS, Served
from tests.support.steps import ask, call, do, emit, end, say

HELLO = [HistoryMessage(role="user", text="hello")]


@pytest.fixture(scope="module", params=SDKS)
def served(request):
    with Served(request.param) as served:
        yield served


@asynccontextmanager
async def connected(*served, warn=print):
    adapter = Adapter(Endpoint(tuple(each.address for each in served)), warn)
    try:
        await adapter.describe()
        yield adapter
    finally:
        await adapter.close()


@asynccontextmanager
async def attempt(adapter, **flags):
    """Yields the transcript, and a function that runs steps as a turn and returns its record."""
    transcript = Transcript()
    start = AttemptStart(ExperimentInfo(id="e", model="m", flags=flags))

    async def send(*steps, session="s1", history=()):
        number = len(transcript.turns) + 1
        record = TurnRecord(turn=number, session=session, text=json.dumps(steps), history=list(history))
        await lease.send(transcript.begin_turn(record, OpenCalls()))
        return record

    async with adapter.server() as server, Lease(server, start, transcript) as lease:
        yield transcript, send


def counts(entries):
    return [entry.model_dump(exclude_none=True, exclude={"model"}) for entry in entries]


async def test_calls_in_a_history_get_distinct_ids_and_strict_json(served):
    calls = [
        HistoryCall(call_id="call_1", name="a", input={"n": float("nan")}, output="a\ud800"),
        HistoryCall(call_id="call_1", name="b", status="failed"),
        HistoryCall(name="c", input="{broken", output=[1], status="rejected"),
    ]
    async with connected(served) as adapter, attempt(adapter) as (_, send):
        turn = await send(do("history"), history=[HistoryMessage(role="assistant", tool_calls=calls)])
    asked, *results = turn.data[0]["messages"]
    assert [(call["id"], call["function"]["arguments"]) for call in asked["tool_calls"]] == [
        ("call_1", '{"n":"NaN"}'),
        ("call_2", "{}"),
        ("call_3", "{broken"),
    ]
    assert [result["content"] for result in results] == ["a\ufffd", "", "[1]"]
    assert turn.data[0]["statuses"] == ["completed", "failed", "rejected"]


async def test_on_mixed_replicas_only_the_one_with_the_feature_gets_a_history(served, serve):
    warnings, outcomes = [], []
    without = serve("python", SCRIPTED_HISTORY="off")
    async with connected(served, without, warn=warnings.append) as adapter:
        for _ in range(4):
            async with attempt(adapter) as (_, send):
                try:
                    outcomes.append((await send(do("history"), history=HELLO)).data[0]["messages"])
                except AttemptError as error:
                    assert f"{without.address} lacks the feature `history`" in str(error)
                    assert error.retry_after is None
                    outcomes.append(None)
    assert outcomes.count(None) == outcomes.count([{"role": "user", "content": "hello"}]) == 2
    assert any(f"{without.address} lacks the feature `history`" in warning for warning in warnings)


async def test_usage_outside_a_turn_is_billed_once_and_late_events_name_their_session(served):
    flags = {"setup": [do("usage", inputTokens=1)], "teardown": [do("usage", inputTokens=1000)]}
    late = do("later", seconds=0.3, steps=[say("late"), do("usage", inputTokens=100)])
    async with connected(served) as adapter, attempt(adapter, **flags) as (transcript, send):
        await send(do("usage", inputTokens=10), late)
        await send(session="s2")
    billed = [
        (turn.late, entry.input_tokens)
        for turn in (*transcript.turns, *transcript.late)
        for entry in turn.record.usage
    ]
    assert sorted(billed) == [(False, 10), (True, 1), (True, 100), (True, 1000)]
    [event] = [event for event in transcript.evidence.events if event.turn == 0]
    assert (event.text, event.session) == ("late", "s1")


async def test_reports_stay_apart_so_that_a_sum_hides_nothing_unknown(served):
    reports = [
        {"inputTokens": 5, "outputTokens": 1, "costUSD": 0.5},
        {"inputTokens": 7, "outputTokens": 2},
        {"requests": 1},
        {"inputTokens": 3, "requests": 1},
    ]
    async with connected(served) as adapter, attempt(adapter) as (_, send):
        turn = await send(*(do("usage", **report) for report in reports))
        halves = await send(do("usage", inputTokens=3, requests=1), do("usage", outputTokens=4))
    assert counts(turn.usage) == reports
    assert counts(halves.usage) == [{"inputTokens": 3, "outputTokens": 4, "requests": 1}]


async def test_a_providers_delay_reaches_the_runner(served):
    async with connected(served) as adapter, attempt(adapter) as (_, send):
        with pytest.raises(AttemptError, match="429") as raised:
            await send(do("throw", message="429", retryable=True, retryAfterMs=20_500))
    assert raised.value.retry_after == 20.5


@pytest.mark.parametrize(("status", "counts"), [("rejected", False), ("failed", False), ("completed", True)])
async def test_giving_up_an_unanswered_request_is_not_the_agents_doing(served, status, counts):
    teardown = [emit("action.result", callId="c1", status=status)]
    async with connected(served) as adapter, attempt(adapter, teardown=teardown) as (transcript, send):
        await send(*call("refund", status=None), ask(action="refund"), end("waiting"))
    assert bool(transcript.late) == counts
    assert any(status in line.text for line in transcript.evidence.logs) != counts
