"""The shared stream: its windows and its limits in each SDK, and the runner's side against bad frames."""

import asyncio
import json
import random
from contextlib import asynccontextmanager

import grpc
import pytest

from niceeval.client.channels import Connection, Target
from niceeval.client.servers import LaunchedServer, servers_for
from niceeval.client.shared_stream import (
    CARRY,
    END,
    HEADER,
    MAX_DATA,
    MESSAGE,
    OPEN,
    PIECE,
    WINDOW,
    frames_in,
)
from niceeval.model import Endpoint, Launch
from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1.shared_stream_pb2 import CarryRequest, CarryResponse
from tests.support.sdks import SDKS, scripted_command
from tests.support.system import REPO


@pytest.fixture(params=SDKS)
async def server(request):
    launched = LaunchedServer(Launch(scripted_command(request.param), REPO))
    try:
        await launched.connect()
        yield launched
    finally:
        await launched.close()


def frame(number, kind, data=b""):
    return HEADER.pack(number, kind, len(data)) + data


async def opened(calls, id):
    lease = calls.setup(id)
    lease.write(pb.SetupRequest(start=pb.AttemptStart(attempt_id=id, revision=2)))
    assert (await anext(lease)).HasField("ready")
    return lease


def turn(calls, id, *steps, **fields):
    return calls.send(pb.SendRequest(attempt_id=id, turn=1, text=json.dumps(steps), **fields))


async def data_of(call):
    *_, last = [update async for update in call]
    return json.loads(last.end.data_json)


async def test_an_unread_call_holds_up_no_other_and_loses_nothing(server):
    calls = server.take_connection().calls
    await opened(calls, "stalled")
    stalled = turn(calls, "stalled", {"do": "big", "bytes": 20_000_000})
    while stalled._their_window > 0:
        await asyncio.sleep(0.01)
    for id in map(str, range(20)):
        await opened(calls, id)
        assert (await data_of(turn(calls, id, {"do": "context"})))[0]["attemptId"] == id
    assert sum(len(data) for _, data in stalled._unread) <= WINDOW + MAX_DATA
    events = [event async for update in stalled for event in update.events]
    assert len(events[-1].action_result.output_json) == 20_000_002


async def test_a_small_turn_overtakes_a_huge_one_that_was_sent_first(server):
    calls = server.take_connection().calls
    for id in ("huge", "small"):
        await opened(calls, id)
    huge = turn(calls, "huge", {"do": "input"}, files=[pb.Attachment(name="f", data=bytes(50_000_000))])
    await data_of(turn(calls, "small", {"do": "context"}))
    assert huge._unsent
    assert (await data_of(huge))[0]["files"][0]["size"] == 50_000_000


async def test_messages_of_any_size_arrive_whole_among_others(server):
    calls, draw = server.take_connection().calls, random.Random(1)
    edges = [edge + off for edge in (MAX_DATA, WINDOW // 2, WINDOW) for off in range(-90, 10, 3)]

    async def echo(id, size):
        await opened(calls, id)
        text = draw.randbytes(size // 2 + 1).hex()[:size]
        sent = calls.send(pb.SendRequest(attempt_id=id, turn=1, text=f"x{text}"))
        assert [event.message.text async for update in sent for event in update.events] == [f"x{text}"]

    await asyncio.gather(*(echo(str(id), size) for id, size in enumerate([0, *edges])))
    assert all(number in calls.open for number in range(1, len(edges) + 2))
    assert len(calls.open) == len(edges) + 1


async def test_a_bad_call_ends_alone(server):
    calls = server.take_connection().calls
    await opened(calls, "good")
    unknown, garbled, endless = (calls._begin(name, bytes) for name in (b"Describe", b"Send", b"Send"))
    calls.put(garbled._number, MESSAGE, b"\x0a\x01\xff\x0f")
    endless._unsent += [(PIECE, bytes(MAX_DATA))] * 1030
    endless._flush()
    calls.put(10**6, MESSAGE, b"for no call")
    calls.put(1, 99, b"of a later revision")
    codes = []
    for call in (unknown, garbled, endless):
        with pytest.raises(grpc.aio.AioRpcError) as raised:
            await anext(call)
        codes.append(raised.value.code().name)
    assert codes == ["UNIMPLEMENTED", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"]
    assert await data_of(turn(calls, "good", {"do": "context"}))


async def test_a_bad_frame_ends_the_stream_and_frees_its_attempts(server):
    for batch in (
        frame(9, OPEN, b"Send")[:7],
        frame(9, OPEN, b"Send")[:-1],
        frame(9, MESSAGE, bytes(MAX_DATA + 1)),
        frame(1, OPEN, b"Setup"),
    ):
        connection = server.take_connection()
        lease = await opened(connection.calls, "a")
        connection.calls._outgoing.append(batch)
        connection.calls._has_frames.set()
        with pytest.raises(grpc.aio.AioRpcError, match="UNAVAILABLE"):
            await anext(lease)
        server.check_connection()
        assert server.identity is None
        process = server.process
        await server.connect()
        assert server.process is process
        calls = server.take_connection().calls
        probe = await opened(calls, "probe")
        for number in range(1, 1000):
            counting = pb.SendRequest(attempt_id="probe", turn=number, text='[{"do": "counts"}]')
            if (await data_of(calls.send(counting)))[0]["open"] == 1:
                break
            await asyncio.sleep(0.02)
        else:
            pytest.fail("the attempt is still open")
        assert [each async for each in calls.teardown(pb.TeardownRequest(attempt_id="probe"))] == []
        probe.done_writing()
        assert [each async for each in probe] == []
        await server.take_connection().close()
        server.check_connection()
        await server.connect()


async def test_an_endpoint_keeps_ordinary_calls(serve):
    [server] = servers_for(Endpoint((serve("python").address,)), print)
    await server.connect()
    assert not server.shares_stream
    await server.close()


@asynccontextmanager
async def answering(*batches, end=False):
    """A shared stream to a server that answers the first request with these batches."""

    async def carry(requests, context):
        await anext(requests)
        for batch in batches:
            yield CarryResponse(frames=batch)
        if not end:
            await asyncio.Event().wait()

    server, (_, service, method) = grpc.aio.server(), CARRY.split("/")
    handler = grpc.stream_stream_rpc_method_handler(
        carry, CarryRequest.FromString, CarryResponse.SerializeToString
    )
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {method: handler})])
    connection = Connection(Target(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"))
    await server.start()
    connection.share_stream()
    try:
        yield connection.calls
    finally:
        await connection.close()
        await server.stop(None)


LOG = frame(1, MESSAGE, pb.TeardownResponse(log="kept").SerializeToString())


@pytest.mark.parametrize(
    ("batch", "end", "words"),
    [
        (b"", True, "ended the shared stream"),
        (b"", False, "DEADLINE_EXCEEDED"),
        (b"\0\0", False, "header is cut short"),
        (frame(1, MESSAGE, b"abc")[:-1], False, "more than was sent"),
        (frame(1, PIECE, bytes(MAX_DATA)) * 6, False, "more than a call's window"),
        (frame(1, PIECE, b"\x12") + frame(1, END, b"\0"), False, "in the middle of a message"),
        (frame(1, MESSAGE, b"\xff\xff"), False, "INTERNAL"),
        (frame(1, END), False, "UNKNOWN"),
        (frame(1, END, b"\x63"), False, "UNKNOWN"),
        (frame(1, END, b"\x05gone \xff"), False, "gone \ufffd"),
    ],
    ids=range(10),
)
async def test_a_call_that_breaks_never_reads_as_complete_and_keeps_what_came(batch, end, words):
    async with answering(LOG, batch, end=end) as calls:
        call = calls.teardown(pb.TeardownRequest(), 3 if "DEADLINE" in words else 60)
        assert (await anext(call)).log == "kept"
        with pytest.raises(grpc.aio.AioRpcError, match=words):
            await anext(call)
        assert calls.open == {}


def test_frames_are_read_back_as_they_were_written():
    draw = random.Random(2)
    for _ in range(200):
        frames = [
            (draw.randrange(2**32), draw.randrange(256), draw.randbytes(draw.choice([0, 1, 9, MAX_DATA])))
            for _ in range(draw.randrange(5))
        ]
        assert list(frames_in(b"".join(frame(*each) for each in frames))) == frames
