"""Attempts and adapters beginning and ending, in good ways and bad."""

import asyncio
import os
import signal
import sys

import h2.connection
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from sdk_python.tests.wire import Reply, adapter, counts, do, pb, program, say, status_of, until
from tests.support.system import REPO

COUNT = {"count": True}
NOTING = """
def note(word):
    print(word, flush=True)
    with open("notes", "a") as notes:
        notes.write(word + " ")

def setup(ctx):
    return lambda: note("cleanup")

async def send(input, ctx):
    ctx.log("began")
    try:
        await asyncio.sleep(999)
    finally:
        note("stopped")

agent = define_agent(name="a", send=send, setup=setup, teardown=lambda ctx: note("teardown"))
"""


async def test_hooks_run_once_however_the_attempt_ends(scripted):
    closed, twice, hung_up, cut_off = [await scripted.open(COUNT) for _ in range(4)]
    await closed.close()
    assert await status_of(closed.send("late")) == "NOT_FOUND"
    assert await closed.teardown() == []
    await asyncio.gather(twice.teardown(), twice.teardown(), twice.hang_up())
    await hung_up.hang_up()
    await cut_off.begin([say("began"), do("sleep", seconds=999)]).read()
    cut_off.call.cancel()
    threw = scripted.begin({**COUNT, "setup": [do("throw", message="no")]})
    assert (await threw.answer).failure.message == "RuntimeError: no"
    await threw.reader
    stuck = scripted.begin({**COUNT, "setup": [do("log", text="began"), do("sleep", seconds=999)]})
    await until(lambda: stuck.received)
    stuck.call.cancel()

    found = await counts(scripted, lambda found: found["open"] == 1)
    cleaned = [lease.id for lease in (closed, twice, hung_up, cut_off)]
    assert found["cleanups"] == dict.fromkeys(cleaned, 1)
    assert found["teardowns"] == dict.fromkeys([*cleaned, threw.id, stuck.id], 1)
    assert "Traceback" not in scripted.output


async def test_teardown_waits_for_the_turn_then_cleans_up():
    async with adapter(*program(NOTING + "serve(agent)")) as running:
        lease = await running.open()
        call = lease.begin("")
        await call.read()
        await lease.close()
        assert (running.folder / "notes").read_text() == "stopped cleanup teardown "
        assert (await Reply.of(call)).end.status == pb.TURN_STATUS_CANCELLED


async def test_teardown_outlasts_a_stuck_turn_and_a_failing_cleanup():
    source = """
import io, niceeval_sdk._attempt
niceeval_sdk._attempt.TURN_GRACE = 0.05
held = io.StringIO()
def send(input, ctx):
    ctx.session.hold(held)
    ctx.log("began")
    time.sleep(999)
hooks = dict(setup=lambda ctx: lambda: 1 / 0, teardown=lambda ctx: ctx.log(held.closed))
serve(define_agent(name="a", send=send, **hooks))
"""
    async with adapter(*program(source)) as running:
        lease = await running.open()
        call = lease.begin("")
        await call.read()
        log, failed = await lease.close()
        assert (log.log, failed.failure.message) == ("True", "ZeroDivisionError: division by zero")
        assert "did not stop" in (await Reply.of(call)).failure.message


async def test_a_bad_start_is_refused(scripted):
    lease = await scripted.open()
    assert await status_of(scripted.begin(attempt_id=lease.id).answer) == "ALREADY_EXISTS"
    assert await status_of(scripted.begin(attempt_id="").answer) == "INVALID_ARGUMENT"
    assert await status_of(scripted.begin(fixture_json="{").answer) == "INVALID_ARGUMENT"
    assert (await lease.send("unharmed")).texts == ["unharmed"]


async def test_a_full_adapter_is_busy_until_an_attempt_is_torn_down():
    async with adapter(SCRIPTED_MAX_CONCURRENCY="1") as running:
        assert (await running.describe()).max_concurrency == 1
        first, second = await running.open(), running.begin()
        assert (await second.answer).busy.retry_after_ms > 0
        await second.reader
        await first.teardown()
        await running.open()


async def test_sigterm_drains(scripted):
    lease = await scripted.open()
    watch = health_pb2_grpc.HealthStub(scripted.channel).Watch(health_pb2.HealthCheckRequest())
    assert (await watch.read()).status == health_pb2.HealthCheckResponse.SERVING
    scripted.process.terminate()
    assert (await watch.read()).status == health_pb2.HealthCheckResponse.NOT_SERVING
    assert (await scripted.begin().answer).HasField("busy")
    assert (await lease.send("still served")).texts == ["still served"]
    await lease.close()
    assert await lease.call.code() is (await lease.call.code()).OK
    assert await scripted.process.wait() == 0
    assert not (scripted.folder / "s").exists()


@pytest.mark.parametrize("how", ["interrupt", "runner died"])
async def test_stopping_tears_down_first(how):
    unread, output = os.pipe()
    source = NOTING + "import threading\nthreading.Thread(target=time.sleep, args=[999]).start()\n"
    source += "import niceeval_sdk._server as s\ns.EXIT_LIMIT = 0.1\nserve(agent)"
    async with adapter(*program(source), output=output, NICEEVAL_LAUNCHED="1") as running:
        os.close(output)
        await (await running.open()).begin("").read()
        if how == "interrupt":
            running.process.send_signal(signal.SIGINT)
        else:
            os.close(unread)
            running.process.stdin.close()
        assert await running.process.wait() == 0
        assert (running.folder / "notes").read_text() == "stopped cleanup teardown "
    if how == "interrupt":
        os.close(unread)


async def test_a_signal_that_another_thread_catches_is_heard():
    source = """
import signal, threading
async def send(input, ctx):
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    await asyncio.sleep(999)
serve(define_agent(name="a", send=send))
"""
    async with adapter(*program(source)) as running:
        turn = (await running.open()).begin("")
        assert await running.process.wait() == 0
        turn.cancel()


async def test_an_orphan_exits_even_if_its_teardown_hangs():
    source = """
import niceeval_sdk._server
niceeval_sdk._server.STOP_LIMIT = 0.1
async def hang(ctx):
    time.sleep(999)
serve(define_agent(name="a", send=print, teardown=hang))
"""
    async with adapter(*program(source), NICEEVAL_LAUNCHED="1") as running:
        await running.open()
        running.process.stdin.close()
        assert await running.process.wait() == 1
        assert "teardown did not end" in running.output


RUNNER = """
import asyncio, os, signal, sys
from sdk_python.tests.wire import Adapter, do, say
async def main():
    lease = await Adapter(None, sys.argv[1], None).open({"count": True}, attempt_id="frozen")
    await lease.begin([say("began"), do("sleep", seconds=1), do("big", bytes=int(sys.argv[2]))]).read()
    os.kill(os.getpid(), signal.SIGSTOP)
asyncio.run(main())
"""


@pytest.mark.parametrize("unsent", [1, 30_000_000])
async def test_pings_free_a_frozen_runners_leases_and_no_others(unsent):
    source = """
from niceeval_sdk import _transport, scripted
assert _transport.PING_EVERY + _transport.PING_TIMEOUT < 120
_transport.PING_EVERY, _transport.PING_TIMEOUT = 0.3, 4
scripted.main()
"""
    async with adapter(*program(source)) as running:
        idle = await running.open()
        runner = await asyncio.create_subprocess_exec(
            sys.executable, "-c", RUNNER, running.address, str(unsent), cwd=REPO
        )
        try:
            found = await counts(running, lambda found: found["teardowns"])
        finally:
            runner.kill()
            await runner.wait()
        assert (found["teardowns"], found["open"]) == ({"frozen": 1}, 2)
        assert (await idle.send("alive")).texts == ["alive"]


async def test_attempts_leave_nothing_behind():
    source = """
import gc
async def send(input, ctx):
    ctx.session.hold([0])
    if input.text == "hang":
        ctx.log("began")
        await asyncio.sleep(999)
    return Turn(data=input.text and (gc.collect(), len(gc.get_objects()))[1])
serve(define_agent(name="a", send=send, setup=lambda ctx: None))
"""

    async def objects_after(attempts):
        for n in range(attempts):
            lease = await running.open()
            if n % 4:
                await lease.send("")
                await lease.close()
            else:
                call = lease.begin("hang")
                await call.read()
                call.cancel()
                lease.call.cancel()
        return (await probe.send("count")).data

    async with adapter(*program(source)) as running:
        probe = await running.open()
        warm = await objects_after(40)
        assert await objects_after(600) - warm < 600


async def test_calls_cancelled_as_they_arrive_do_not_use_up_the_connection(scripted):
    """Each call and its reset come in one read. Together they are larger than the connection's window."""
    reader, writer = await asyncio.open_unix_connection(scripted.folder / "s")
    client = h2.connection.H2Connection()
    client.initiate_connection()
    path = "/niceeval.protocol.v1.AgentService/Send"
    headers = {":method": "POST", ":scheme": "http", ":authority": "a", ":path": path, "te": "trailers"}
    async with asyncio.timeout(60):
        for stream in range(1, 1200, 2):
            while client.outbound_flow_control_window < 16_000:
                client.receive_data(await reader.read(1 << 16))
            client.send_headers(stream, [*headers.items(), ("content-type", "application/grpc")])
            client.send_data(stream, bytes(16_000))
            client.reset_stream(stream)
            writer.write(client.data_to_send())
    writer.close()
    await scripted.describe()
    assert "Traceback" not in scripted.output
