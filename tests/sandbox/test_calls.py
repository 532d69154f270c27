"""The rules of sandbox.proto, from the runner's side."""

import asyncio
from collections import defaultdict

import pytest

from niceeval.client import sandbox_calls
from niceeval.client.sandbox_calls import SandboxCalls
from niceeval.protocol.v1 import sandbox_pb2 as pb


class Adapter:
    def __init__(self, workspace):
        self.replies = defaultdict(asyncio.Queue)
        self.listening = asyncio.Event()
        self.listening.set()
        self.calls = SandboxCalls(workspace, self.receive)

    async def receive(self, reply):
        await self.listening.wait()
        assert reply.ByteSize() <= 2**20
        self.replies[reply.id].put_nowait(reply)

    def send(self, id, **kind):
        self.calls.handle(pb.SandboxCall(id=id, **kind))

    def shell(self, id, script, **options):
        self.send(id, exec=pb.Exec(argv=["sh", "-c", script], **options))

    async def result(self, id):
        got = defaultdict(bytes)
        while True:
            reply = await self.replies[id].get()
            kind = reply.WhichOneof("kind")
            if kind not in ("stdout", "stderr", "data"):
                return {**got, kind: True if kind == "done" else getattr(reply, kind)}
            got[kind] += getattr(reply, kind)

    async def pid(self, id):
        return (await self.replies[id].get()).stdout.decode().strip()


@pytest.fixture
async def adapter(ws):
    adapter = Adapter(ws)
    yield adapter
    await adapter.calls.close()


async def alive(ws, pid):
    return (await ws.run("grep", "^State:.[^ZX]", f"/proc/{pid}/status")).exit_code == 0


async def test_exec_streams_input_and_output(adapter):
    adapter.shell(1, 'cat; echo "$A" >&2; pwd; exit 4', env={"A": "b"}, cwd="/tmp", open_stdin=True)
    adapter.send(1, stdin=pb.Stdin(data=b"one"))
    assert (await adapter.replies[1].get()).stdout == b"one"
    adapter.send(1, stdin=pb.Stdin(data=b"two", close=True))
    adapter.send(1, stdin=pb.Stdin(data=b"too late"))
    assert await adapter.result(1) == {"stdout": b"two/tmp\n", "stderr": b"b\n", "exit_code": 4}
    adapter.send(1, stdin=pb.Stdin(data=b"x"))
    adapter.send(1, kill=pb.Kill())
    adapter.shell(2, "cat")
    assert await adapter.result(2) == {"exit_code": 0}
    assert adapter.replies[1].empty()


async def test_pieces_with_one_id_are_written_in_order(adapter, ws):
    parts = [bytes([n]) * 2**20 for n in range(4)]
    for n, data in enumerate(parts):
        adapter.send(1, write_file=pb.WriteFile(path="new/file", data=data, append=n > 0, executable=True))
    adapter.send(1, read_file=pb.ReadFile(path="new/file"))
    assert [await adapter.result(1) for _ in parts] == [{"done": True}] * 4
    assert await adapter.result(1) == {"data": b"".join(parts), "done": True}
    assert (await ws.run("test", "-x", "new/file")).exit_code == 0


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ({"read_file": pb.ReadFile(path="absent")}, pb.SANDBOX_ERROR_CODE_NOT_FOUND),
        ({"exec": pb.Exec(argv=["absent"])}, pb.SANDBOX_ERROR_CODE_NOT_FOUND),
        ({}, pb.SANDBOX_ERROR_CODE_UNSUPPORTED),
        ({"exec": pb.Exec()}, pb.SANDBOX_ERROR_CODE_UNSPECIFIED),
        ({"read_file": pb.ReadFile(path="/dev/zero")}, pb.SANDBOX_ERROR_CODE_UNSPECIFIED),
        ({"write_file": pb.WriteFile(path="/usr/x")}, pb.SANDBOX_ERROR_CODE_UNSPECIFIED),
        ({"write_file": pb.WriteFile(path="x", data=bytes(2**20 + 1))}, pb.SANDBOX_ERROR_CODE_UNSPECIFIED),
    ],
)
async def test_errors(adapter, call, code):
    adapter.send(1, **call)
    error = (await adapter.result(1))["error"]
    assert error.code == code and error.message


async def test_with_no_sandbox_calls_are_unsupported():
    adapter = Adapter(None)
    adapter.shell(1, "true")
    assert (await adapter.result(1))["error"].code == pb.SANDBOX_ERROR_CODE_UNSUPPORTED


async def test_kill_ends_children_and_does_not_wait_behind_unread_input(adapter, ws):
    adapter.shell(1, "setsid sleep 600 & echo $!; wait", open_stdin=True)
    child = await adapter.pid(1)
    adapter.send(1, stdin=pb.Stdin(data=bytes(2**20)))
    adapter.send(1, kill=pb.Kill())
    assert (await adapter.result(1))["exit_code"] == 137
    assert not await alive(ws, child)


async def test_kill_at_any_point_of_the_start(adapter):
    for id, delay in enumerate((0, 0.0001, 0.001, 0.003, 0.01)):
        adapter.shell(id, "sleep 600")
        await asyncio.sleep(delay)
        adapter.send(id, kill=pb.Kill())
        assert await adapter.result(id) == {"exit_code": 137}


async def test_cancelling_a_turn_ends_its_processes_and_no_others(adapter, ws):
    for id, (turn, then) in enumerate([(1, "wait"), (1, "exit"), (2, "wait"), (0, "wait")]):
        adapter.shell(id, f"sleep 600 & echo $!; {then}", turn=turn)
    pids = [await adapter.pid(id) for id in range(4)]
    assert await adapter.result(1) == {"exit_code": 0}
    await adapter.calls.cancel_turn(1)
    assert [await alive(ws, pid) for pid in pids] == [False, False, True, True]
    adapter.shell(9, "touch late", turn=1)
    assert (await adapter.result(9), await ws.exists("late")) == ({"exit_code": 137}, False)
    await adapter.calls.close()
    assert [await alive(ws, pid) for pid in pids] == [False] * 4


async def test_a_slow_adapter_holds_the_process_back_and_cannot_block_cleanup(adapter, ws):
    adapter.listening.clear()
    adapter.shell(1, "touch up; head -c 50000000 /dev/zero; touch finished", turn=1)
    await ws.shell("until [ -e up ]; do sleep 0.05; done; sleep 0.5")
    await adapter.calls.cancel_turn(1)
    await adapter.calls.close()
    assert not await ws.exists("finished")


async def test_input_that_is_never_read_fails_that_call_alone(adapter, monkeypatch):
    monkeypatch.setattr(sandbox_calls, "MAX_WAITING_BYTES", 2**21)
    adapter.shell(1, "sleep 600", open_stdin=True)
    for _ in range(4):
        adapter.send(1, stdin=pb.Stdin(data=bytes(2**20)))
    assert "waiting" in (await adapter.result(1))["error"].message
    adapter.send(2, write_file=pb.WriteFile(path="x", data=bytes(2**20)))
    assert await adapter.result(2) == {"done": True}
