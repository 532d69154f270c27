import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from niceeval.telemetry.otlp import MAX_SPANS, decode
from tests.support.otlp import export, span

VALUES = {
    "text": {"stringValue": "é\ud800"},
    "big": {"intValue": "9007199254740993"},
    "nan": {"doubleValue": "NaN"},
    "bytes": {"bytesValue": "AAE="},
    "list": {"arrayValue": {"values": [{"boolValue": True}, {}]}},
    "map": {"kvlistValue": {"values": [{"key": "spanId", "value": {"intValue": 1}}]}},
}
SPAN = span("a", start=5) | {
    "traceId": "ab" * 16,
    "spanId": "cd" * 8,
    "attributes": [{"key": key, "value": value} for key, value in VALUES.items()],
    "status": {"code": 2, "message": "no"},
    "links": [{"traceId": "ab" * 16, "spanId": "cd" * 8}],
    "events": [{"name": "exception"}],
}


def test_every_type_of_value_becomes_json():
    [(decoded, _)] = decode(json.dumps(export(SPAN)).encode(), json=True)
    assert decoded.attributes == {
        "text": "é\ufffd",
        "big": 9007199254740993,
        "nan": "nan",
        "bytes": "AAE=",
        "list": [True, None],
        "map": {"spanId": 1},
        "otel.status_code": "ERROR",
        "otel.status_description": "no",
    }


def binary(count=1):
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for _ in range(count):
        added = spans.add(trace_id=b"t" * 16, span_id=b"s" * 8, name="a", start_time_unix_nano=5)
        added.attributes.add(key="k").value.array_value.values.add(double_value=1.5)
    return request.SerializeToString()


def test_too_many_spans_in_one_export_are_refused():
    with pytest.raises(ValueError, match="more than 50,000 spans"):
        decode(binary(MAX_SPANS + 1), json=False)


def is_stored_or_refused(body, *, json):
    spans = []
    with suppress(ValueError):
        spans = decode(body, json=json)
    for decoded, _ in spans:
        assert decoded.end_ms >= decoded.start_ms
        assert type(decoded).model_validate_json(decoded.model_dump_json()) == decoded


@settings(max_examples=300)
@given(
    st.dictionaries(st.integers(0, len(binary()) - 1), st.integers(0, 255), max_size=4), st.binary(max_size=4)
)
def test_damaged_protobuf(changes, tail):
    is_stored_or_refused(bytes(changes.get(n, byte) for n, byte in enumerate(binary())) + tail, json=False)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


ODD = [None, True, -1, 10**400, 1.5, 1e300, "", "é", "1e999", "9" * 30, [], [None], [[]], ["a"], {}, {"": {}}]


@pytest.mark.filterwarnings("ignore:Bool value:FutureWarning")
@pytest.mark.parametrize("odd", ODD, ids=lambda odd: repr(odd)[:12])
def test_an_odd_value_anywhere_in_json(odd):
    content = copy.deepcopy(export(SPAN))
    for holder, key in list(places(content)):
        holder[key], original = odd, holder[key]
        is_stored_or_refused(json.dumps(content).encode(), json=True)
        holder[key] = original
