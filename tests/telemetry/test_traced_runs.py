"""Traces through the command line, from OpenTelemetry's own SDK in a real adapter."""

import json
import socket

from tests.support import pages
from tests.support.otlp import real_exporter
from tests.support.system import free_port

ADAPTER = """
    import asyncio, contextlib, os, urllib.request

    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.propagate import extract
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from niceeval_sdk import Turn, define_agent, events, serve

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=20))
    tracer, waiting = provider.get_tracer("agent"), set()

    async def send(input, ctx):
        telemetry = ctx.telemetry
        if input.text == "garbage" and telemetry:
            junk = urllib.request.Request(telemetry.endpoint, b"{", {"content-type": "application/json"})
            with contextlib.suppress(OSError):
                urllib.request.urlopen(junk)
        elif telemetry:
            parent = None if ctx.flags.get("forgetful") else extract(telemetry.headers)
            with tracer.start_as_current_span(f"{ctx.eval_id} {input.text}", parent):
                tracer.start_span(f"{ctx.eval_id} tool", attributes={"gen_ai.tool.name": "rm"}).end()
                if input.text == "together":
                    waiting.add(ctx.eval_id)
                    while len(waiting) < 50:
                        await asyncio.sleep(0.01)
            await asyncio.to_thread(provider.force_flush)
        return Turn(events=[events.message("ok")])

    serve(define_agent(name="traced", send=send))
"""


def service(suite, port, options=""):
    """Its exporter is set up once, as a service's is."""
    env = {"PYTHONPATH": real_exporter(), "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"}
    suite.write({"adapter.py": ADAPTER}).experiment(options, agent=f'launch("../adapter.py", env={env})')
    return suite.config(f"telemetry=Telemetry(port={port}), max_concurrency=50")


def names(suite):
    run = suite.latest
    return {each.id: [(span.turn, span.name) for span in run.evidence(each).trace] for each in run.attempts}


def test_the_documented_example(suite):
    suite.write(pages.files("traces.md"))
    pages.check_commands("traces.md", suite, {"PYTHONPATH": real_exporter()})
    root, model, tool = json.loads((suite.latest.folder / "local/weather/today/a1/trace.json").read_text())
    fields = {"traceId", "spanId", "parentSpanId", "name", "kind", "startMs", "endMs", "turn", "attributes"}
    assert set(root) == fields
    assert [(span["kind"], span["turn"], span["parentSpanId"]) for span in (model, tool)] == [
        ("model", 1, root["spanId"]),
        ("tool", 1, root["spanId"]),
    ]


def test_fifty_attempts_at_once_on_one_receiver_get_their_own_spans_and_no_others(suite):
    service(suite, free_port()).evals("""
        @define_eval(cases=[{"id": n} for n in range(50)], timeout=150)
        async def e(t, case):
            await t.send("alone")
            await t.send("together")  # It ends only when all fifty are in it.
            t.used_no_tools()  # A span is no evidence.
    """).run("exp", code=0)
    assert names(suite) == {
        name: [(1, f"{name} alone"), (1, f"{name} tool"), (2, f"{name} together"), (2, f"{name} tool")]
        for name in (f"a/e/{n}" for n in range(50))
    }


def test_with_no_traceparent_spans_go_by_time_and_a_bad_export_only_warns(suite):
    suite = service(suite, free_port(), 'flags={"forgetful": True}').evals("""
        @define_eval(cases=[{"id": n} for n in range(4)])
        async def e(t, case):
            await t.send("garbage")
            await t.send("hi")
    """)
    output = " ".join(suite.run("exp", code=0).output.split())
    assert names(suite) == {f"a/e/{n}": [(2, f"a/e/{n} hi"), (2, f"a/e/{n} tool")] for n in range(4)}
    assert "its turns run one at a time" in output
    assert "An export of spans was refused" in output
    assert len(suite.latest.summary.warnings) == 2


def test_a_port_that_is_taken_costs_the_trace_and_no_attempt(suite):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        suite = service(suite, taken.getsockname()[1]).evals("""
            @define_eval
            async def e(t):
                await t.send("hi")
        """)
        assert "Spans cannot be received" in suite.run("exp", code=0).output
    assert names(suite) == {"a/e": []}
