"""A small runner on grpcio, so that the SDK is tested against another gRPC than its own."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import sys
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import grpc

from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1 import sandbox_pb2
from niceeval.protocol.v1.agent_pb2_grpc import AgentServiceStub

TOKEN = "test-token"
AUTH = [("authorization", f"Bearer {TOKEN}")]
SCRIPTED = (sys.executable, "-m", "niceeval_sdk.scripted")
OPTIONS = [
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.enable_http_proxy", 0),
]
PRELUDE = "import asyncio, os, sys, time\nfrom pathlib import Path\nfrom niceeval_sdk import *\n"


async def until(condition, seconds=90):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.02)


def program(source):
    """The command for an adapter that is written in the test."""
    return sys.executable, "-c", PRELUDE + source


@dataclass
class Reply:
    messages: list

    def all(self, field):
        return [item for message in self.messages for item in getattr(message, field)]

    @property
    def end(self):
        assert self.messages[-1].HasField("end"), self.messages[-1]
        return self.messages[-1].end

    @property
    def failure(self):
        assert self.messages[-1].HasField("failure"), self.messages[-1]
        return self.messages[-1].failure

    @property
    def data(self):
        return json.loads(self.end.data_json)

    @property
    def texts(self):
        return [event.message.text for event in self.all("events") if event.HasField("message")]

    @property
    def usage(self):
        return next((list(message.usage) for message in reversed(self.messages) if message.usage), [])

    @classmethod
    async def of(cls, call):
        messages = []
        while (message := await call.read()) is not grpc.aio.EOF:
            messages.append(message)
        return cls(messages)


class Lease:
    def __init__(self, stub, flags, sandbox, **start):
        self.id = start.pop("attempt_id", uuid.uuid4().hex)
        self.stub = stub
        self.received = []
        self.sandbox = sandbox and HostSandbox(sandbox, self)
        self._turns = itertools.count(1)
        self._requests = asyncio.Queue()
        info = sandbox and sandbox_pb2.SandboxInfo(id="box", workdir=str(sandbox), home=str(sandbox))
        self.put(
            start=pb.AttemptStart(attempt_id=self.id, flags_json=json.dumps(flags), sandbox=info, **start)
        )
        self.call = stub.Setup(self._write(), metadata=AUTH)
        self.answer = asyncio.get_running_loop().create_future()
        self.reader = asyncio.create_task(self._read())

    def put(self, **request):
        self._requests.put_nowait(pb.SetupRequest(**request))

    async def _write(self):
        while (request := await self._requests.get()) is not None:
            yield request

    async def _read(self):
        try:
            async for message in self.call:
                self.received.append(message)
                if message.WhichOneof("kind") in ("ready", "busy", "failure"):
                    self.answer.set_result(message)
                elif message.HasField("sandbox"):
                    await self.sandbox.handle(message.sandbox)
        except grpc.RpcError as error:
            if not self.answer.done():
                self.answer.set_exception(error)

    def begin(self, script, session="main", **request):
        text = script if isinstance(script, str) else json.dumps(script)
        request = pb.SendRequest(
            attempt_id=self.id, session_key=session, text=text, turn=next(self._turns), **request
        )
        return self.stub.Send(request, metadata=AUTH)

    async def send(self, script, **request):
        return await Reply.of(self.begin(script, **request))

    def cancel_turn(self, turn):
        self.put(cancel_turn=pb.CancelTurn(turn=turn))

    async def teardown(self):
        return [m async for m in self.stub.Teardown(pb.TeardownRequest(attempt_id=self.id), metadata=AUTH)]

    async def hang_up(self):
        self._requests.put_nowait(None)
        await self.reader

    async def close(self):
        messages = await self.teardown()
        await self.hang_up()
        return messages


class HostSandbox:
    """Answers sandbox calls with real processes and files in a folder."""

    def __init__(self, folder, lease):
        self.folder = folder
        self.calls = []
        self.processes = {}
        self._lease = lease
        self._tasks = []

    def _reply(self, id, **reply):
        self._lease.put(sandbox=sandbox_pb2.SandboxReply(id=id, **reply))

    async def handle(self, call):
        self.calls.append(call)
        kind = call.WhichOneof("kind")
        try:
            await getattr(self, f"_{kind}")(call.id, getattr(call, kind))
        except OSError as error:
            # 99 stands for a code from a newer runner.
            code = sandbox_pb2.SANDBOX_ERROR_CODE_NOT_FOUND if isinstance(error, FileNotFoundError) else 99
            self._reply(call.id, error=sandbox_pb2.SandboxError(message=str(error), code=code))

    async def _exec(self, id, command):
        pipe = asyncio.subprocess.PIPE
        process = self.processes[id] = await asyncio.create_subprocess_exec(
            *command.argv,
            cwd=self.folder / command.cwd,
            env={"PATH": os.defpath, **command.env},
            stdin=pipe if command.open_stdin else asyncio.subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )

        async def pump(name):
            while data := await getattr(process, name).read(1 << 20):
                self._reply(id, **{name: data})

        async def watch():
            await asyncio.gather(pump("stdout"), pump("stderr"))
            code = await process.wait()
            self._reply(id, exit_code=code if code >= 0 else 128 - code)

        self._tasks.append(asyncio.create_task(watch()))

    async def _stdin(self, id, stdin):
        self.processes[id].stdin.write(stdin.data)
        if stdin.close:
            self.processes[id].stdin.close()

    async def _kill(self, id, _):
        if self.processes[id].returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.processes[id].pid, signal.SIGKILL)

    async def _read_file(self, id, file):
        data = (self.folder / file.path).read_bytes()
        for start in range(0, len(data), 1 << 20):
            self._reply(id, data=data[start : start + (1 << 20)])
        self._reply(id, done=sandbox_pb2.Done())

    async def _write_file(self, id, file):
        assert len(file.data) <= 1 << 20
        path = self.folder / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if file.append else "wb") as out:
            out.write(file.data)
        path.chmod(0o755 if file.executable else 0o644)
        self._reply(id, done=sandbox_pb2.Done())

    async def close(self):
        for id in self.processes:
            await self._kill(id, None)
        await asyncio.gather(*self._tasks)


class Adapter:
    def __init__(self, process, address, folder):
        self.process = process
        self.address = address
        self.folder = folder
        self.leases = []
        self.channel = grpc.aio.insecure_channel(address, OPTIONS)
        self.stub = AgentServiceStub(self.channel)

    @property
    def output(self):
        return (self.folder / "output").read_text()

    async def describe(self):
        return await self.stub.Describe(pb.DescribeRequest(), metadata=AUTH, wait_for_ready=True, timeout=120)

    def begin(self, flags=None, sandbox=None, **start):
        self.leases.append(Lease(self.stub, flags or {}, sandbox, **start))
        return self.leases[-1]

    async def open(self, flags=None, sandbox=None, **start):
        lease = self.begin(flags, sandbox, **start)
        assert (await lease.answer).HasField("ready"), lease.answer.result()
        return lease


@contextlib.asynccontextmanager
async def adapter(*argv, ready=True, output=None, **env):
    """Starts an adapter, by default the scripted one, in a folder of its own."""
    with tempfile.TemporaryDirectory() as name, open(Path(name, "output"), "w") as log:
        env = {**os.environ, "NICEEVAL_LISTEN": f"unix:{name}/s", "NICEEVAL_TOKEN": TOKEN, **env}
        streams = {"stdin": asyncio.subprocess.PIPE, "stdout": output or log, "stderr": output or log}
        process = await asyncio.create_subprocess_exec(*(argv or SCRIPTED), env=env, cwd=name, **streams)
        running = Adapter(process, env["NICEEVAL_LISTEN"], Path(name))
        try:
            if ready:
                described, exited = (
                    asyncio.create_task(running.describe()),
                    asyncio.create_task(process.wait()),
                )
                await asyncio.wait([described, exited], return_when=asyncio.FIRST_COMPLETED)
                exited.cancel()
                assert described.done(), running.output
                described.result()
            yield running
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()
            for lease in running.leases:
                lease.reader.cancel()
                if lease.sandbox:
                    await lease.sandbox.close()
            await running.channel.close()


def do(step, **fields):
    """A step of the scripted agent."""
    return {"do": step, **fields}


def say(text, **fields):
    return do("emit", event={"type": "message", "text": text}, **fields)


async def status_of(work):
    try:
        await work
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


async def counts(running, wanted=lambda _: True):
    """The scripted agent's counts, once they are as wanted. The attempt that asks is one of the open."""
    lease = await running.open()
    async with asyncio.timeout(90):
        while not wanted(found := (await lease.send([do("counts")])).data[0]):
            await asyncio.sleep(0.02)
    await lease.close()
    return found
