"""Decodes the body of an OTLP trace export."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Iterable
from typing import Any

from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from niceeval.model import Span
from niceeval.model.text import parse_json

MAX_SPANS = 50_000
DROPPED_ATTRIBUTES = "otel.dropped_attributes_count"

_ID_KEYS = ("traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id")
_HEX_ID = re.compile(r"([0-9a-fA-F]{16}){1,2}")


def decode(body: bytes, *, json: bool) -> list[tuple[Span, int]]:
    """Each span with its size in bytes. Raises ValueError if the body is malformed."""
    try:
        request = _from_json(body) if json else ExportTraceServiceRequest.FromString(body)
    # `ParseDict` lets the last three out for values of the wrong shape.
    except (DecodeError, ParseError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(str(error)) from None
    lists = [scope.spans for resource in request.resource_spans for scope in resource.scope_spans]
    if sum(map(len, lists)) > MAX_SPANS:
        raise ValueError(f"it holds more than {MAX_SPANS:,} spans")
    return [(_span(span), span.ByteSize()) for spans in lists for span in spans]


def _from_json(body: bytes) -> ExportTraceServiceRequest:
    content = parse_json(body.decode("utf-8-sig"))
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    _rewrite_ids(content)
    return ParseDict(content, ExportTraceServiceRequest(), ignore_unknown_fields=True)


def _rewrite_ids(value: Any) -> None:
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""
    if isinstance(value, list):
        for item in value:
            _rewrite_ids(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _ID_KEYS and isinstance(item, str) and _HEX_ID.fullmatch(item):
                value[key] = base64.b64encode(bytes.fromhex(item)).decode()
            elif key != "attributes":
                _rewrite_ids(item)


def _span(span: trace_pb2.Span) -> Span:
    if len(span.trace_id) != 16 or len(span.span_id) != 8:
        raise ValueError("a span needs a trace id of 16 bytes and a span id of 8")
    attributes = _attributes(span.attributes)
    if span.status.code == trace_pb2.Status.STATUS_CODE_ERROR:
        attributes.setdefault("otel.status_code", "ERROR")
        if span.status.message:
            attributes.setdefault("otel.status_description", span.status.message)
    if span.dropped_attributes_count:
        attributes[DROPPED_ATTRIBUTES] = span.dropped_attributes_count
    for event in span.events:
        if event.name == "exception":
            attributes = _attributes(event.attributes) | attributes
    return Span(
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_span_id=span.parent_span_id.hex() if any(span.parent_span_id) else None,
        name=span.name,
        start_ms=span.start_time_unix_nano / 1_000_000,
        end_ms=max(span.start_time_unix_nano, span.end_time_unix_nano) / 1_000_000,
        attributes=attributes,
    )


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case "double_value" if not math.isfinite(value.double_value):
            return str(value.double_value)
        case field:
            return getattr(value, field)
