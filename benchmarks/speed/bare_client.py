"""Starts the same adapter and makes each attempt's three calls, checking and storing nothing."""

import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import niceeval  # noqa: F401 - sets gRPC's variables, as the runner does

# isort: split
import grpc

from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1.agent_pb2_grpc import AgentServiceStub

CASES, WIDTH = int(os.environ["BENCH_CASES"]), int(os.environ["BENCH_WIDTH"])
PER_CONNECTION = 30
ADAPTER = os.environ.get("BENCH_ADAPTER") or [sys.executable, str(Path(__file__).parent / "suite/adapter.py")]


async def work(stub: AgentServiceStub, numbers: Iterator[int]) -> None:
    for number in numbers:
        setup = stub.Setup()
        await setup.write(pb.SetupRequest(start=pb.AttemptStart(attempt_id=str(number))))
        await setup.read()
        request = pb.SendRequest(attempt_id=str(number), session_key="s1", text=f"case {number}", turn=1)
        assert [update async for update in stub.Send(request)][-1].HasField("end")
        async for _ in stub.Teardown(pb.TeardownRequest(attempt_id=str(number))):
            pass
        await setup.done_writing()
        await setup.read()


async def main(socket: Path) -> None:
    while not socket.exists():
        await asyncio.sleep(0.005)
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.default_authority", "localhost")]
    channels = [grpc.aio.insecure_channel(f"unix:{socket}", options) for _ in range(0, WIDTH, PER_CONNECTION)]
    stubs, numbers = [AgentServiceStub(channel) for channel in channels], iter(range(CASES))
    await asyncio.gather(*(work(stubs[n // PER_CONNECTION], numbers) for n in range(WIDTH)))


with tempfile.TemporaryDirectory() as folder:
    env = os.environ | {"NICEEVAL_LISTEN": f"unix:{folder}/socket", "NICEEVAL_LAUNCHED": "1"}
    with subprocess.Popen(ADAPTER, env=env, stdin=subprocess.PIPE):
        asyncio.run(main(Path(folder, "socket")))
