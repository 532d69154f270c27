"""Builds and posts OTLP exports."""

import secrets
import sys
import time

import aiohttp

from tests.support.toolchains import install_once, run_installer

EXPORTER = ("opentelemetry-sdk==1.46.2", "opentelemetry-exporter-otlp-proto-http==1.46.1")


def real_exporter():
    """A PYTHONPATH with OpenTelemetry's own SDK and exporter, whose pins differ from the runner's."""

    def install(folder):
        run_installer(
            sys.executable, "-m", "uv", "pip", "install", "--compile", "--target", folder, *EXPORTER
        )

    return str(install_once("otel-1.46", install))


def span(name, headers=None, *, parent=None, start=None, ms=1, **attributes):
    """A span as OTLP's JSON has it: under `parent`, else in the trace of `headers`, else in a new one."""
    trace_id, parent_id = secrets.token_hex(16), ""
    if headers:
        _, trace_id, parent_id, _ = headers["traceparent"].split("-")
    if parent:
        trace_id, parent_id = parent["traceId"], parent["spanId"]
    start = start or time.time_ns()
    return {
        "traceId": trace_id,
        "spanId": secrets.token_hex(8),
        "parentSpanId": parent_id,
        "name": name,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + ms * 1_000_000),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


async def post(url, **request):
    async with aiohttp.ClientSession() as session, session.post(url, **request) as response:
        return response.status, await response.read()


async def send(url, *spans):
    assert await post(url, json=export(*spans)) == (200, b"{}")
