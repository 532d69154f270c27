import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval_sdk import streams
from niceeval_sdk._values import dumps, repair
from niceeval_sdk.streams import Deltas, Frame, sse_sync
from sdk_python.tests.wire import adapter, pb, program
from tests.support.system import REPO

VECTORS = json.loads((REPO / "tests/vectors/sse.json").read_text())


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_sse_vectors(vector):
    frames = [Frame(**frame) for frame in vector["frames"]]
    assert list(sse_sync(vector["chunks"])) == frames
    assert list(sse_sync(bytes([byte]) for byte in "".join(vector["chunks"]).encode())) == frames


@given(
    st.lists(
        st.sampled_from([b"data:", b"id: ", b"event:", b"\r", b"\n", b"\n", b"\xc3", b"\xa9", b"a", b""])
    )
)
def test_how_a_stream_is_split_makes_no_difference(chunks):
    assert list(sse_sync(chunks)) == list(sse_sync([b"".join(chunks)]))


def test_a_frame_has_a_limit_but_a_stream_has_none(monkeypatch):
    monkeypatch.setattr(streams, "MAX_FRAME", 100)
    assert len(list(sse_sync(["data: a\n\n" * 100]))) == 100
    for endless in ("x", "data: a\n"):
        with pytest.raises(ValueError, match="over the limit"):
            list(sse_sync([endless] * 101))


def test_deltas_are_joined_by_key():
    deltas = Deltas()
    for piece, key in (("a", 1), ("x", 2), (None, 1), ("b", 1)):
        deltas.add(piece, key)
    assert [deltas.take(1), deltas.take(1), deltas.take(2)] == ["ab", "", "x"]


@given(st.text(st.characters(categories=["Cs", "L"])), st.integers(-(2**200), 2**200))
def test_any_text_and_integer_survive_the_wire(text, number):
    assert json.loads(dumps([text, number]).encode()) == [repair(text), number]
    assert repair(repair(text)) == repair(text)


async def test_the_driver_reads_on_from_the_same_stream():
    source = """
from niceeval_sdk.streams import drive
log = []

async def agent(words):
    try:
        for word in words.split():
            yield word
    finally:
        log.append(words)

def step(word):
    if word == "ask":
        return Turn(status="waiting", events=[events.input_requested("q")])
    return Turn(data=log) if word == "end" else events.message(word)

async def send(input, ctx):
    return await drive(input, ctx, lambda: agent(input.text), step)
serve(define_agent(name="a", send=send, teardown=lambda ctx: ctx.log(log[-1])))
"""
    answer = [pb.InputResponse(request_id="q", option_id="approve")]
    async with adapter(*program(source)) as running:
        lease = await running.open()
        assert (await lease.send("a ask b end")).texts == ["a"]
        assert (await lease.send("yes", responses=answer)).texts == ["b"]
        await lease.send("ask dropped")
        assert (await lease.send("end")).data == ["a ask b end", "ask dropped", "end"]
        broken = await lease.send("half")
        assert (broken.texts, "ended before its turn" in broken.failure.message) == (["half"], True)
        await lease.send("ask forever")
        assert (await lease.close())[0].log == "ask forever"
