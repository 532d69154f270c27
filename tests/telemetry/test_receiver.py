import asyncio
import gzip
import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from niceeval.model import Tracing
from niceeval.telemetry.receiver import MAX_BODY_BYTES
from tests.support.otlp import export, post, real_exporter, send, span

JSON = {"content-type": "application/json"}
PROTOBUF = {"content-type": "application/x-protobuf"}
GZIP = {"content-encoding": "gzip"}


ATTRIBUTES = {"gen_ai.operation.name": "chat", "n": 2**60 + 1, "stops": ["a"], "hot": 0.5, "ok": True}
AGENT = f"""
import os, contextlib
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

turn = TraceContextTextMapPropagator().extract(os.environ)
for compression in Compression:
    provider = TracerProvider()
    exporter = OTLPSpanExporter(os.environ["URL"], compression=compression)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    with contextlib.suppress(KeyError), tracer.start_as_current_span(compression.value, turn):
        tracer.start_span("chat", attributes={ATTRIBUTES}).end()
        raise KeyError("order")
    provider.shutdown()
"""


async def test_the_real_exporter_is_understood(open_hub, warnings):
    path = real_exporter()
    async with open_hub().attempt(Tracing(shared_receiver=True), "bot") as traces, traces.turn(1) as headers:
        env = {"PYTHONPATH": path, "URL": traces.endpoint, **headers}
        await asyncio.to_thread(subprocess.run, [sys.executable, "-c", AGENT], env=env, check=True)

    runs, chats = traces.spans[::2], traces.spans[1::2]
    assert {run.name for run in runs} == {"none", "gzip", "deflate"}
    for run, chat in zip(runs, chats, strict=True):
        assert headers["traceparent"] == f"00-{run.trace_id}-{run.parent_span_id}-01"
        assert (chat.kind, chat.turn, chat.parent_span_id) == ("model", 1, run.span_id)
        assert chat.attributes == ATTRIBUTES
        assert (run.attributes["otel.status_code"], run.attributes["exception.type"]) == ("ERROR", "KeyError")
    assert not warnings


async def test_json_may_be_chunked_and_compressed(open_hub):
    sent = span("a", start=1_700_000_000_000_000_000, ms=250) | {"fieldFromTheFuture": 1}
    sent["spanId"] = sent["spanId"].upper()
    body = gzip.compress(json.dumps(export(sent)).encode())

    async def chunks():
        yield body[:20]
        yield body[20:]

    async with open_hub().attempt(None, "bot") as traces:
        assert await post(traces.endpoint, data=chunks(), headers=JSON | GZIP, expect100=True) == (200, b"{}")
    [got] = traces.spans
    assert (got.trace_id, got.span_id, got.parent_span_id) == (sent["traceId"], sent["spanId"].lower(), None)
    assert (got.start_ms, got.end_ms) == (1_700_000_000_000, 1_700_000_000_250)


@pytest.mark.parametrize("signal", ["logs", "metrics"])
async def test_other_signals_are_accepted_and_dropped(open_hub, warnings, signal):
    async with open_hub().attempt(None, "bot") as traces:
        url = traces.endpoint.replace("traces", signal)
        assert await post(url, data=b"x" * 500_000, headers=PROTOBUF) == (200, b"")
    assert not traces.spans
    assert not warnings


BAD = {
    "torn json": (b'{"resourceSpans": [', JSON, 400),
    "not an object": (b"[]", JSON, 400),
    "wrong shape": (b'{"resourceSpans": 3}', JSON, 400),
    "short id": (json.dumps(export(span("a") | {"traceId": "abcd"})).encode(), JSON, 400),
    "deep": (b"[" * 100_000, JSON, 400),
    "not protobuf": (b"\xff\xff\xff", PROTOBUF, 400),
    "not gzip": (b"plain text", JSON | GZIP, 400),
    "other type": (b"{}", {"content-type": "text/plain"}, 415),
    "expands past the limit": (gzip.compress(b" " * (MAX_BODY_BYTES + 1), 1), JSON | GZIP, 413),
}


@pytest.mark.parametrize("name", BAD)
async def test_a_bad_export_is_refused_with_one_warning_and_harms_no_other(open_hub, warnings, name, caplog):
    body, headers, status = BAD[name]
    async with open_hub().attempt(None, "bot") as traces:
        for _ in range(2):
            assert (await post(traces.endpoint, data=body, headers=headers))[0] == status
        await send(traces.endpoint, span("good"))
    assert [span.name for span in traces.spans] == ["good"]
    assert len(warnings) == 1
    assert not caplog.records


async def test_a_refusal_is_a_status_that_exporters_can_read(open_hub):
    async with open_hub().attempt(None, "bot") as traces:
        status, body = await post(traces.endpoint.removesuffix("v1/traces"), data=b"", headers=PROTOBUF)
    [field] = UnknownFieldSet(Empty.FromString(body))  # google.rpc.Status has its message in field 2.
    assert (status, field.field_number, field.data) == (404, 2, b"it went to /, and spans go to /v1/traces")


async def test_an_exporter_that_stalls_does_not_hold_up_the_attempt(open_hub):
    async with open_hub().attempt(None, "bot") as traces:
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(traces.endpoint).port)
        writer.write(
            b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
            b"Content-Length: 9\r\n\r\n{"
        )
        await send(traces.endpoint, span("good"))
    assert await reader.read() == b""
    writer.close()
    assert len(traces.spans) == 1
