"""Builds and posts OTLP exports."""

import secrets
import time

import aiohttp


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
