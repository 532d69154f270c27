import asyncio
import gzip
import json
from urllib.parse import urlsplit

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from niceeval.model import Tracing
from niceeval.telemetry.receiver import MAX_BODY_BYTES
from tests.support.otlp import export, post, send, span

JSON = {"content-type": "application/json"}
PROTOBUF = {"content-type": "application/x-protobuf"}
GZIP = {"content-encoding": "gzip"}


@pytest.mark.parametrize("compression", list(Compression))
async def test_the_real_exporter_is_understood(open_hub, warnings, compression):
    def work(endpoint, headers):
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, compression=compression)))
        tracer = provider.get_tracer("agent")
        attributes = {"gen_ai.operation.name": "chat", "n": 2**60 + 1, "stops": ["a"], "hot": 0.5, "ok": True}
        with (
            pytest.raises(KeyError),
            tracer.start_as_current_span("run", TraceContextTextMapPropagator().extract(headers)),
        ):
            tracer.start_span("chat", attributes=attributes).end()
            raise KeyError("order")
        provider.shutdown()
        return attributes

    before = trace.get_tracer_provider()
    async with open_hub().attempt(Tracing(shared_receiver=True), "bot") as traces, traces.turn(1) as headers:
        attributes = await asyncio.to_thread(work, traces.endpoint, headers)

    run, chat = traces.spans
    assert headers["traceparent"] == f"00-{run.trace_id}-{run.parent_span_id}-01"
    assert (chat.kind, chat.turn, chat.parent_span_id, chat.attributes) == (
        "model",
        1,
        run.span_id,
        attributes,
    )
    assert (run.attributes["otel.status_code"], run.attributes["exception.type"]) == ("ERROR", "KeyError")
    assert not warnings
    assert trace.get_tracer_provider() is before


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
    assert (status, Status.FromString(body).message) == (404, "it went to /, and spans go to /v1/traces")


async def test_an_exporter_that_stalls_does_not_hold_up_the_attempt(open_hub):
    async with open_hub().attempt(None, "bot") as traces:
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(traces.endpoint).port)
        writer.write(
            b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{"
        )
        await send(traces.endpoint, span("good"))
    assert await reader.read() == b""
    writer.close()
    assert len(traces.spans) == 1
