import asyncio
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
from pydantic import ValidationError

from niceeval.model import Tracing, UsageError
from niceeval.telemetry import Telemetry, collection
from niceeval.telemetry.hub import PATIENCE
from tests.support.otlp import send, span
from tests.support.system import free_port

SHARED = Tracing(shared_receiver=True)


def seen(traces):
    return [(span.name, span.turn) for span in traces.spans]


def test_tracing_that_is_off_gives_nothing_and_loads_nothing():
    program = """
import asyncio, sys
from niceeval.telemetry import TraceHub
async def main():
    hub = TraceHub(None, sys.exit)
    async with hub.attempt(None, "bot") as traces, traces.turn(1) as headers:
        assert (traces.endpoint, headers, traces.spans) == ("", {}, [])
    await hub.close()
asyncio.run(main())
assert not {"aiohttp", "opentelemetry", "google.protobuf"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_a_receiver_of_its_own_takes_every_span_and_ends_with_the_attempt(open_hub, warnings):
    async with open_hub().attempt(Tracing(), "bot") as traces:
        await send(traces.endpoint, span("setup"))
        async with traces.turn(1) as first:
            timed = span("timed")
        async with traces.turn(2):
            await send(traces.endpoint, timed, span("late", first), span("second"))
            await send(traces.endpoint, timed)
    assert seen(traces) == [("setup", None), ("timed", 1), ("late", 1), ("second", 2)]
    assert urlsplit(traces.endpoint).hostname == "127.0.0.1"
    assert not warnings
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", urlsplit(traces.endpoint).port)


async def test_fifty_attempts_at_once_share_a_port_and_get_their_own_spans(open_hub, warnings):
    port = free_port()
    hub = open_hub(port=port)
    everyone = asyncio.Barrier(50)

    async def attempt(n):
        async with hub.attempt(None, "bot") as traces:
            assert traces.endpoint == f"http://127.0.0.1:{port}/v1/traces"
            for turn in (1, 2):
                async with traces.turn(turn) as headers:
                    await send(traces.endpoint, span("stray"), span(f"of {n}", headers))
                    await everyone.wait()
        return seen(traces)

    assert await asyncio.gather(*map(attempt, range(50))) == [
        [(f"of {n}", 1), (f"of {n}", 2)] for n in range(50)
    ]
    assert not warnings


async def test_without_a_traceparent_turns_run_one_at_a_time_and_go_by_time(open_hub, warnings):
    hub = open_hub()
    running = []

    async def attempt(n):
        made = []
        async with hub.attempt(SHARED, "bot") as traces:
            for turn in (1, 2):
                async with traces.turn(turn):
                    running.append(n)
                    made.append(span(f"of {n}", start=time.time_ns() // 1_000_000 * 1_000_000))
                    await asyncio.sleep(0)
                    assert running == [n]
                    running.clear()
            await send(traces.endpoint, *made)
        return seen(traces)

    assert await asyncio.gather(*map(attempt, range(8))) == [
        [(f"of {n}", 1), (f"of {n}", 2)] for n in range(8)
    ]
    [warning] = warnings
    assert "bot" in warning
    assert "one at a time" in warning


async def test_the_guard_holds_only_its_own_agent_and_doubtful_spans_go_to_nobody(open_hub, warnings):
    hub = open_hub()
    async with hub.attempt(SHARED, "a") as a, hub.attempt(SHARED, "b") as b, a.turn(1), b.turn(1):
        await send(a.endpoint, span("whose"))
    assert a.spans == b.spans == []
    assert "several agents" in warnings[0]


async def test_a_late_span_lifts_the_guard_and_goes_to_no_other_attempt(open_hub, warnings):
    hub = open_hub()
    async with hub.attempt(SHARED, "bot") as first, first.turn(1) as headers:
        pass
    async with hub.attempt(SHARED, "bot") as second, second.turn(1):
        await send(second.endpoint, span("late", headers))
        async with second.turn(2):
            pass
    assert first.spans == second.spans == []
    assert "after their attempt had ended" in warnings[0]


async def test_spans_that_come_just_after_a_queued_turn_earn_no_warning(open_hub, warnings):
    hub, both_ended = open_hub(), asyncio.Barrier(2)

    async def attempt():
        async with hub.attempt(Tracing(shared_receiver=True), "bot") as traces:
            async with traces.turn(1) as headers:
                await asyncio.sleep(0.01)
            await both_ended.wait()
            await send(traces.endpoint, span("late", headers))
        return len(traces.spans)

    assert (await asyncio.gather(attempt(), attempt()), warnings) == ([1, 1], [])


async def test_cancelling_keeps_the_spans_frees_the_guard_and_does_not_wait(open_hub):
    hub = open_hub(wait=60)
    sent = asyncio.Event()
    opened = []

    async def attempt():
        async with hub.attempt(SHARED, "bot") as traces, traces.turn(1):
            opened.append(traces)
            await send(traces.endpoint, span("so far") | {"parentSpanId": "ab" * 8})
            sent.set()
            await asyncio.Event().wait()

    for _ in range(2):
        sent.clear()
        tasks = [asyncio.create_task(attempt()) for _ in range(3)]
        await sent.wait()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=30)
        assert all(task.cancelled() for task in tasks)
    assert [seen(traces) for traces in opened] == [[("so far", 1)]] * 2


async def test_late_spans_are_waited_for_until_the_trace_is_whole(open_hub):
    async def export_later(endpoint, headers):
        root = span("root", headers)
        for part in (span("child", parent=root), root):
            await asyncio.sleep(collection.QUIET * 2)
            await send(endpoint, part)

    with pytest.raises(KeyError):
        async with open_hub(wait=60).attempt(None, "bot") as traces, traces.turn(1) as headers:
            exporting = asyncio.create_task(export_later(traces.endpoint, headers))
            raise KeyError
    await exporting
    assert seen(traces) == [("root", 1), ("child", 1)]


async def test_an_agent_that_never_sends_spans_is_not_waited_for_each_time(open_hub, warnings, monkeypatch):
    waits = []

    async def settle(self, seconds):
        waits.append(seconds)

    monkeypatch.setattr(collection.Collection, "settle", settle)
    hub = open_hub(wait=2)
    for _ in range(PATIENCE + 2):
        async with hub.attempt(None, "bot") as traces, traces.turn(1):
            pass
    assert waits == [2] * PATIENCE
    assert ["sent no spans" in warning for warning in warnings] == [True]


async def test_a_port_in_use_warns_once_and_turns_tracing_off(open_hub, warnings):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        hub = open_hub(port=port)
        for _ in range(2):
            async with hub.attempt(None, "bot") as traces, traces.turn(1) as headers:
                assert (traces.endpoint, headers) == ("", {})
    assert [f"127.0.0.1:{port}" in warning for warning in warnings] == [True]


async def test_a_sandbox_gets_a_receiver_of_its_own_through_its_forward(open_hub):
    ports = []

    @asynccontextmanager
    async def forward(port):
        ports.append(port)
        yield "inside:9"
        ports.clear()

    fixed = free_port()
    async with open_hub(port=fixed).attempt(None, "bot", forward) as traces:
        assert traces.endpoint == "http://inside:9/v1/traces"
        assert ports != [fixed]
        await send(f"http://127.0.0.1:{ports[0]}/v1/traces", span("a"))
    assert (len(traces.spans), ports) == (1, [])


@pytest.mark.parametrize("opens", [False, True])
async def test_a_broken_forward_only_warns(open_hub, warnings, opens):
    @asynccontextmanager
    async def forward(port):
        if opens:
            yield "inside:9"
        raise RuntimeError("no relay")

    async with open_hub().attempt(None, "bot", forward) as traces:
        assert bool(traces.endpoint) == opens
    assert ["no relay" in warning for warning in warnings] == [True]


async def test_a_flood_of_plumbing_does_not_push_out_what_matters(open_hub, warnings, monkeypatch):
    monkeypatch.setattr(collection, "MAX_SPANS", 500)
    async with open_hub().attempt(None, "bot") as traces:
        await send(traces.endpoint, *(span("poll") for _ in range(600)))
        await send(traces.endpoint, span("chat", **{"gen_ai.operation.name": "chat"}))
    assert [span.name for span in traces.spans] == ["poll"] * 200 + ["chat"]
    assert ["were left out" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(
    "url", ["https://runner.test", "https://runner.test/", "https://runner.test/v1/traces"]
)
async def test_the_agent_is_given_the_url_that_reaches_the_receiver(open_hub, url):
    async with open_hub(port=free_port(), url=url).attempt(None, "bot") as traces:
        assert traces.endpoint == "https://runner.test/v1/traces"


@pytest.mark.parametrize(
    "options",
    [{"port": 70000}, {"host": "0.0.0.0"}, {"url": "http://a"}, {"port": 1, "url": "a:1"}, {"prot": 1}],
)
def test_settings_that_cannot_work_are_refused(options):
    with pytest.raises((ValidationError, UsageError)):
        Telemetry(**options)
