"""Counting a reply's tokens from its bytes."""

import itertools
import json
import random
import urllib.request

import pytest

from niceeval.gateway import meter as meters
from niceeval.gateway.meter import Meter
from niceeval.testing import Reply, ScriptedModel, Tokens

TOKENS = Tokens(input=100, output=30, cache_read=700, reasoning=12)
SAID = [{"role": "user", "content": "hi"}]
ASKS = {
    "anthropic": ("/v1/messages", {"messages": SAID, "max_tokens": 99}),
    "chat": ("/v1/chat/completions", {"messages": SAID, "stream_options": {"include_usage": True}}),
    "responses": ("/v1/responses", {"input": "hi"}),
    "gemini": (
        "/v1beta/models/m:generateContent",
        {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]},
    ),
}


@pytest.fixture(scope="module")
def reply():
    def ask(format, stream):
        path, body = ASKS[format]
        path = path.replace(":g", ":streamG") if stream else path
        data = json.dumps({"model": "m", "stream": stream} | body).encode()
        return (
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(model.url + path, data).read()
        )

    with ScriptedModel(
        lambda _: Reply('the "usage": {"output_tokens": 1}\n\ndata: [DONE]', tokens=TOKENS)
    ) as model:
        yield ask


def measured(format, *pieces, whole=True):
    meter = Meter(format, "m")
    for piece in pieces:
        meter.feed(piece)
    meter.end(whole=whole)
    return meter


def counts(meter):
    return meter.usage.input_tokens, meter.usage.output_tokens, meter.usage.cache_read_tokens


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("format", ASKS)
def test_the_count_is_exact_however_the_bytes_are_split(reply, format, stream):
    plain, chance = reply(format, stream), random.Random(1)
    for data in (plain, plain.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")):
        for many in (0, 1, 9, len(data) - 1):
            cuts = [0, *sorted(chance.sample(range(1, len(data)), many)), len(data)]
            meter = measured(format, *(data[start:end] for start, end in itertools.pairwise(cuts)))
            assert (counts(meter), meter.usage.requests, meter.unreadable) == ((100, 30, 700), 1, False)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("format", ASKS)
def test_a_reply_that_is_cut_anywhere_is_exact_or_a_lower_bound(reply, format, stream):
    data = reply(format, stream)
    found = [measured(format, data[:end], whole=False) for end in range(0, len(data), 7)]
    assert {counts(meter) for meter in found if meter.usage.complete} <= {(100, 30, 700)}
    assert not any(meter.usage.complete or meter.unreadable for meter in found[: len(found) // 3])
    assert all((meter.usage.total_tokens or 0) <= TOKENS.total for meter in found)


def test_a_chat_stream_without_include_usage_is_unknown_not_zero(reply):
    events = reply("chat", True).splitlines(keepends=True)
    meter = measured("chat", *(line for line in events if b"prompt_tokens" not in line))
    assert (meter.usage.total_tokens, meter.usage.requests, meter.unreadable) == (None, 1, False)


def test_a_running_count_is_not_final_until_the_model_has_finished():
    usage = b'"usage": {"prompt_tokens": 9, "completion_tokens": %d}'
    chunk = b'data: {"choices": [{"finish_reason": %s}], ' + usage + b"}\n\n"
    assert counts(measured("chat", chunk % (b"null", 1))) == (9, None, None)
    assert counts(measured("chat", chunk % (b"null", 1), chunk % (b'"stop"', 2))) == (9, 2, None)


def test_gemini_may_stream_a_json_array_and_leave_out_a_zero():
    parts = [{"candidates": [{}], "usageMetadata": {"promptTokenCount": 9}}] * 2
    assert counts(measured("gemini", json.dumps(parts).encode())) == (9, 0, 0)


@pytest.mark.parametrize("format", ASKS)
@pytest.mark.parametrize(
    "data", [b"\x1f\x8b\x08\x00\n\n", b"<html>", b'{"other": 1}', b"[" * 9999, b'data: {"a": 1}\n\n', b""]
)
def test_a_reply_in_another_form_is_unreadable(format, data):
    meter = measured(format, data)
    assert (meter.usage.total_tokens, meter.unreadable) == (None, True)


@pytest.mark.parametrize("count", ['"9"', "-1", "1.5", "NaN", "{}", "1e400"])
def test_a_count_that_makes_no_sense_is_unknown(count):
    usage = f'"usage": {{"input_tokens": {count}}}, "usageMetadata": {{"promptTokenCount": {count}}}'
    assert not any(measured(format, f"{{{usage}}}".encode()).usage.complete for format in ASKS)


def test_an_event_that_is_too_large_is_passed_over_and_not_held(reply, monkeypatch):
    monkeypatch.setattr(meters, "MAX_EVENT", 5000)
    meter = Meter("anthropic", "m")
    for piece in [b"data: ", *[b"x" * 999] * 50]:
        meter.feed(piece)
        assert len(meter._buffer) <= 5000
    meter.feed(b"\n\n" + reply("anthropic", True))
    assert (meter.over, counts(meter)) == (True, (100, 30, 700))
