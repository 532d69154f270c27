"""What a turn carries, from a real adapter process."""

import asyncio
import hashlib
import json
import math

import pytest

from niceeval.protocol.v1 import events_pb2 as ev
from sdk_python.tests.wire import AUTH, Reply, adapter, do, pb, program, say, status_of, until


async def test_every_kind_of_event_arrives_in_order():
    source = """
def send(input, ctx):
    ctx.emit(
        events.thinking("hm"),
        events.action_called("c", "Bash", {"n": 2**70}, tool="shell", targets="ls"),
        events.action_result("c", None, status="failed", code=0),
        events.subagent_called("s", "helper", remote_url="http://helper"),
        events.message("inner", role="user", parent_call_id="s"),
        events.subagent_completed("s", status="rejected"),
    )
    ask = events.input_requested("q", "Sure?", display="d", action="rm", input=[], options={"y": "Yes"})
    last = [events.compaction("full"), events.error("oops"), ask]
    return Turn(status="waiting", events=last, data=None, coverage="partial", coverage_note="lost")
serve(define_agent(name="a", send=send))
"""
    async with adapter(*program(source)) as running:
        reply = await (await running.open()).send("")
    called = {"call_id": "c", "name": "Bash", "tool": "TOOL_SHELL", "input_json": f'{{"n":{2**70}}}'}
    asked = {"id": "q", "prompt": "Sure?", "display": "d", "action": "rm", "input_json": "[]"}
    assert reply.all("events") == [
        ev.StreamEvent(thinking={"text": "hm"}),
        ev.StreamEvent(action_called={**called, "targets": ["ls"]}),
        ev.StreamEvent(
            action_result={"call_id": "c", "status": "CALL_STATUS_FAILED", "output_json": "null", "code": 0}
        ),
        ev.StreamEvent(subagent_called={"call_id": "s", "name": "helper", "remote_url": "http://helper"}),
        ev.StreamEvent(message={"role": "ROLE_USER", "text": "inner"}, parent_call_id="s"),
        ev.StreamEvent(subagent_completed={"call_id": "s", "status": "CALL_STATUS_REJECTED"}),
        ev.StreamEvent(compaction={"reason": "full"}),
        ev.StreamEvent(error={"message": "oops"}),
        ev.StreamEvent(input_requested={**asked, "options": [{"id": "y", "label": "Yes"}]}),
    ]
    assert reply.end == pb.TurnEnd(
        status=pb.TURN_STATUS_WAITING, data_json="null", coverage=pb.COVERAGE_PARTIAL, coverage_note="lost"
    )


async def test_the_context_and_the_input_reach_the_author(scripted):
    lease = await scripted.open(
        {"big": 2**64 + 1}, model="m", suite="s", fixture_json="[1]", otlp_endpoint="http://t"
    )
    reply = await lease.send(
        [do("context"), do("input"), do("telemetry")],
        files=[pb.Attachment(name="a", mime_type="x/y", data=b"\xff")],
        responses=[
            pb.InputResponse(request_id="1", option_id="ok"),
            pb.InputResponse(request_id="2", text=""),
        ],
        trace_headers={"traceparent": "00-1"},
    )
    context, input, telemetry = reply.data
    unset = dict.fromkeys(["reasoningEffort", "experimentId", "runId", "evalId"])
    assert context == unset | {
        "model": "m",
        "suite": "s",
        "flags": {"big": 2**64 + 1},
        "fixture": [1],
        "attemptId": lease.id,
    }
    assert input["files"] == [
        {"name": "a", "mimeType": "x/y", "size": 1, "sha256": hashlib.sha256(b"\xff").hexdigest()}
    ]
    assert [(each["optionId"], each["text"]) for each in input["responses"]] == [("ok", None), (None, "")]
    assert telemetry == {"endpoint": "http://t", "headers": {"traceparent": "00-1"}}


async def test_usage_adds_up_by_model_and_unknown_stays_unknown(scripted):
    lease = await scripted.open()
    steps = [
        do("usage", inputTokens=1, outputTokens=0),
        do("usage", model="b", costUSD=0.5),
        do("usage", inputTokens=2),
    ]
    reply = await lease.send(steps)
    assert reply.usage == [pb.Usage(input_tokens=3, output_tokens=0), pb.Usage(model="b", cost_usd=0.5)]
    assert (await lease.send("next")).usage == []
    for bad in ({"inputTokens": -1}, {"requests": 2**31}, {"costUSD": math.nan}, {"outputTokens": 1.5}):
        assert "usage:" in (await lease.send([do("usage", **bad)])).failure.message


async def test_a_runner_of_revision_1_gets_the_reports_of_setup_with_the_first_turn(scripted):
    setup = [
        do("usage", requests=1),
        do("attach", name="a", text="b"),
        do("manifest", value=[1]),
        say("early"),
    ]
    lease = await scripted.open({"setup": setup, "teardown": [do("usage", requests=1), say("late")]})
    assert [lease.received[0].event.message.text, lease.received[1].ready.manifest_json] == ["early", "[1]"]
    reply = await lease.send("hi")
    assert (reply.usage, reply.all("artifacts")[0].data) == ([pb.Usage(requests=1)], b"b")
    assert "only during setup" in (await lease.send([do("manifest", value=1)])).failure.message
    late, warning = await lease.close()
    assert (late.event.message.text, warning.log) == (
        "late",
        'usage {"requests": 1}, which this runner takes only in a turn (upgrade niceeval), '
        "was reported after the last turn, so it is not stored",
    )


async def test_sessions_remember_and_are_apart(scripted):
    lease = await scripted.open()
    steps = [
        do("capture", id="a"),
        do("capture", id="b"),
        do("commit", items=[1]),
        do("set", key="k", value=2),
    ]
    assert (await lease.send([*steps, do("hold", value=0)])).end.session_id == "a"
    look = [do("session"), do("take"), do("take")]
    assert (await lease.send(look, session="other")).data == [
        {"id": None, "history": [], "state": {}},
        None,
        None,
    ]
    assert (await lease.send(look)).data == [{"id": "a", "history": [1], "state": {"k": 2}}, 0, None]
    await lease.send([do("then", steps=[say("resumed")])])
    assert (await lease.send("yes", responses=[pb.InputResponse(request_id="q", option_id="y")])).texts == [
        "resumed"
    ]


async def test_events_stream_and_a_cancelled_turn_keeps_them(scripted):
    lease = await scripted.open()
    call = lease.begin([say("first"), do("usage", inputTokens=5), do("sleep", seconds=999)])
    assert (await call.read()).events[0].message.text == "first"
    assert await status_of(lease.send("same session")) == "FAILED_PRECONDITION"
    assert (await lease.send("other", session="other")).texts == ["other"]
    lease.cancel_turn(1)
    assert (await Reply.of(call)).end.status == pb.TURN_STATUS_CANCELLED
    assert (await lease.send("again")).texts == ["again"]


async def test_a_cancellation_may_overtake_its_turn(scripted):
    lease = await scripted.open()
    lease.cancel_turn(2)
    await lease.send("first")
    assert (await lease.send([do("sleep", seconds=999)])).end.status == pb.TURN_STATUS_CANCELLED


async def test_a_cancelled_turn_sends_what_it_still_has():
    source = """
async def later(ctx):
    try:
        ctx.log("began")
        await asyncio.sleep(999)
    finally:
        await asyncio.sleep(0.01)
        ctx.report_usage(requests=1)

def send(input, ctx):
    if input.text == "async":
        return later(ctx)
    ctx.log("began")
    assert ctx.wait_cancelled() and ctx.cancelled
    ctx.report_usage(requests=1)
    return Turn(events=[events.message("half")])
serve(define_agent(name="a", send=send))
"""
    async with adapter(*program(source)) as running:
        lease = await running.open()
        for turn, (kind, texts) in enumerate((("plain", ["half"]), ("async", [])), 1):
            call = lease.begin(kind)
            await call.read()
            lease.cancel_turn(turn)
            reply = await Reply.of(call)
            assert (reply.end.status, reply.texts) == (pb.TURN_STATUS_CANCELLED, texts)
            assert reply.usage == [pb.Usage(requests=1)]


async def test_failures_keep_the_events_and_carry_the_stack(scripted):
    lease = await scripted.open()
    reply = await lease.send([say("before"), do("throw", message="x" * 5000)])
    assert (reply.texts, reply.failure.retryable) == (["before"], False)
    assert reply.failure.message == "RuntimeError: " + "x" * 5000
    assert "scripted.py" in reply.failure.stack
    failure = (await lease.send([do("throw", message="429", retryable=True, retryAfterMs=250)])).failure
    assert (failure.message, failure.retryable, failure.retry_after_ms) == ("429", True, 250)


async def test_an_authors_mistakes_are_explained_and_end_only_the_turn():
    source = """
async def send(input, ctx):
    return eval(input.text)
def cancelled():
    raise asyncio.CancelledError
serve(define_agent(name="a", send=send))
"""
    mistakes = {
        "'text'": "send must return a Turn",
        "Turn(status='done')": "must be one of: completed, failed, waiting",
        "Turn(events=['hi'])": "not an event",
        "Turn(events=[events.message(None)])": "expected text",
        "Turn(events=[{'type': 'message'}])": "lacks 'text'",
        "Turn(events=[events.input_requested('')])": "needs an id",
        "Turn(data=object())": "cannot be sent as JSON",
        "Turn(data='x' * 2**26)": "over the limit of 64 MiB",
        "ctx.sandbox": "use define_sandbox_agent",
        "ctx.session.history.commit({})": "takes a list",
        "sys.exit(3)": "SystemExit: 3",
        "cancelled()": "CancelledError",
    }
    async with adapter(*program(source)) as running:
        lease = await running.open()
        for code, explanation in mistakes.items():
            assert explanation in (await lease.send(code)).failure.message
        odd = await lease.send(
            "Turn(data=[float('nan'), {-1e999}, 'a\\ud83d\\ude00\\ud800', b'x', Path('p')])"
        )
        assert odd.data == ["NaN", ["-Infinity"], "a😀\ufffd", "x", "p"]


async def test_big_turns_stay_under_the_cap(scripted):
    lease = await scripted.open()
    reply = await lease.send(
        [do("big", bytes=50_000_000), say("y" * 100_000, repeat=200), do("end", coverage="complete")]
    )
    assert len(reply.all("events")[1].action_result.output_json) == 50_000_002
    assert (len(reply.texts), reply.end.coverage) == (200, pb.COVERAGE_COMPLETE)

    reply = await lease.send([do("big", bytes=70_000_000), do("end", coverage="complete")])
    assert json.loads(reply.all("events")[1].action_result.output_json).endswith(
        "[cut from 70,000,002 characters]"
    )
    assert (reply.end.coverage, reply.end.coverage_note) == (
        pb.COVERAGE_PARTIAL,
        "a value over 64 MiB was cut",
    )

    parts = (await lease.send([do("attach", name="log", text="z" * 3_000_000)])).all("artifacts")
    assert (len(parts), b"".join(part.data for part in parts)) == (3, b"z" * 3_000_000)


@pytest.mark.parametrize(("size", "status"), [(63 << 20, "OK"), (64 << 20, "RESOURCE_EXHAUSTED")])
async def test_requests_have_a_cap(scripted, size, status):
    lease = await scripted.open()
    assert await status_of(lease.send("hi", files=[pb.Attachment(data=bytes(size))])) == status
    assert (await lease.send("still here")).texts == ["still here"]


async def test_a_secret_precedes_its_use_on_every_stream(scripted):
    lease = await scripted.open({"teardown": [do("mask", text="late"), do("throw", message="key late")]})
    first, second = (await lease.send([do("mask", text="key"), say("key")])).messages[:2]
    assert (list(first.secrets), list(first.events), second.events[0].message.text) == (["key"], [], "key")
    assert list((await lease.send("key", session="other")).messages[0].secrets) == ["key"]
    await until(lambda: any(message.secret == "key" for message in lease.received))
    assert (await lease.close())[0].failure.message == "RuntimeError: *** ***"


async def test_newer_fields_are_ignored_and_nonsense_is_refused(scripted):
    lease = await scripted.open()
    newer = b"\xfa\x07\x01x\x80\x08\x07"
    lease._requests.put_nowait(pb.SetupRequest.FromString(newer))
    send = scripted.channel.unary_stream(
        "/niceeval.protocol.v1.AgentService/Send", response_deserializer=pb.SendResponse.FromString
    )
    request = pb.SendRequest(attempt_id=lease.id, text="hi").SerializeToString()
    assert (await Reply.of(send(request + newer, metadata=AUTH))).texts == ["hi"]
    assert await status_of(send(b"\x0a\x01\xff", metadata=AUTH).read()) == "INVALID_ARGUMENT"
    assert (await scripted.stub.Describe(pb.DescribeRequest(revision=9), metadata=AUTH)).revision == 2


async def test_a_blocking_call_in_async_send_stalls_no_transport():
    source = """
async def send(input, ctx):
    ctx.emit(events.message("blocking"))
    while not Path("go").exists():
        time.sleep(0.01)
    return Turn()
serve(define_agent(name="a", send=send))
"""
    async with adapter(*program(source)) as running:
        call = (await running.open()).begin("")
        assert (await call.read()).events[0].message.text == "blocking"
        await running.describe()
        await (await running.open()).close()
        (running.folder / "go").touch()
        assert (await Reply.of(call)).end.status == pb.TURN_STATUS_COMPLETED


async def test_plain_functions_all_run_at_once():
    source = """
import threading
everyone = threading.Barrier(45)
def send(input, ctx):
    everyone.wait()
    return Turn(data=ctx.attempt_id)
serve(define_agent(name="a", send=send))
"""
    async with adapter(*program(source)) as running:
        leases = [await running.open() for _ in range(45)]
        replies = await asyncio.gather(*(lease.send("") for lease in leases))
        assert [reply.data for reply in replies] == [lease.id for lease in leases]
