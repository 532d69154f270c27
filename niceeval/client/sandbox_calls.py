"""Carries out an adapter's sandbox calls, by the rules in sandbox.proto."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from niceeval.protocol.v1 import sandbox_pb2 as pb
from niceeval.sandbox import SandboxError, Workspace
from niceeval.sandbox.process import Command, Process
from niceeval.sandbox.waiting import STEP_SECONDS

MAX_PIECE = 2**20
MAX_OPEN_CALLS = 4096
MAX_WAITING_BYTES = 512 * 2**20
KILLED = 137

OpenGateway = Callable[[str, str, dict[str, str]], Awaitable[tuple[str, str]]]
"""Takes a model API's URL, key and headers, and gives a gateway's URL and token."""


@dataclass(eq=False)
class _Exec:
    """An exec from its call to its last reply."""

    turn: int
    input: asyncio.Queue[pb.Stdin] = field(default_factory=asyncio.Queue)
    process: Process | None = None
    starting: asyncio.Lock = field(default_factory=asyncio.Lock)
    killed: bool = False
    failure: str = ""


class SandboxCalls:
    """The calls of one attempt. `reply` may wait: the process that is writing then waits too."""

    def __init__(
        self,
        workspace: Workspace | None,
        reply: Callable[[pb.SandboxReply], Awaitable[None]],
        open_gateway: OpenGateway | None = None,
    ) -> None:
        self._workspace, self._reply, self._open_gateway = workspace, reply, open_gateway
        self._tasks: set[asyncio.Task[None]] = set()
        self._latest: dict[int, asyncio.Task[None]] = {}
        self._execs: dict[int, _Exec] = {}
        # Ended ones too, since their children may live on.
        self._by_turn: dict[int, list[_Exec]] = defaultdict(list)
        self._cancelled: set[int] = set()
        self._waiting_bytes = 0
        self._closed = False
        self._writes: set[asyncio.Task[None]] = set()
        self.frozen = False
        """While it is set, the adapter can start no process and write no file."""

    def handle(self, call: pb.SandboxCall) -> None:
        """Takes a call, and returns at once."""
        if self._closed:
            return
        kind = call.WhichOneof("kind")
        if kind in ("stdin", "kill"):
            if running := self._execs.get(call.id):
                self._steer(running, call)
            return
        refusal = self._refusal(len(call.write_file.data))
        if len(self._tasks) >= MAX_OPEN_CALLS:
            refusal = f"over {MAX_OPEN_CALLS} sandbox calls are open. Await some before making more."
        if self.frozen and kind in ("exec", "write_file"):
            refusal = "the turn's time ran out, so the sandbox takes no changes until the next turn."
        if refusal:
            call = pb.SandboxCall(id=call.id)
        self._waiting_bytes += len(call.write_file.data)
        execution = _Exec(call.exec.turn)
        if call.HasField("exec"):
            self._execs[call.id] = execution
        earlier = self._latest.get(call.id)
        self._latest[call.id] = self._spawn(self._answer(call, execution, earlier, refusal))
        if call.HasField("write_file"):
            self._writes.add(write := self._latest[call.id])
            write.add_done_callback(self._writes.discard)

    async def freeze(self) -> None:
        """Ends every process that the adapter still waits for, of any turn or none, and refuses more."""
        self.frozen = True
        await self._kill([*self._execs.values()])
        if self._writes:
            await asyncio.wait(self._writes, timeout=STEP_SECONDS)

    async def cancel_turn(self, turn: int) -> None:
        """Ends the turn's processes and their children. Those that it asks for later never start."""
        if turn:
            self._cancelled.add(turn)
            await self._kill(self._by_turn.pop(turn, []))

    async def close(self) -> None:
        """Ends every call that is still open, and its processes. Nothing more is replied."""
        self._closed = True
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Awaitable[None]) -> asyncio.Task[None]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _refusal(self, size: int) -> str:
        if size > MAX_PIECE:
            return f"a piece of {size} bytes is over the limit of 1 MiB. Send it in smaller pieces."
        if size and self._waiting_bytes + size > MAX_WAITING_BYTES:
            return f"over {MAX_WAITING_BYTES >> 20} MiB of input is waiting for the sandbox to read it."
        return ""

    def _steer(self, execution: _Exec, call: pb.SandboxCall) -> None:
        if execution.killed:
            return
        execution.failure = self._refusal(len(call.stdin.data))
        if call.HasField("kill") or execution.failure:
            # Not behind the input: the process may never read that.
            execution.killed = True
            self._spawn(self._kill([execution]))
        else:
            self._waiting_bytes += len(call.stdin.data)
            execution.input.put_nowait(call.stdin)

    async def _kill(self, executions: list[_Exec]) -> None:
        for execution in executions:
            execution.killed = True
        started = []
        for execution in executions:
            async with execution.starting:
                started += [execution.process] if execution.process else []
        if self._workspace and started:
            with suppress(SandboxError):  # the sandbox has stopped, which each exec reports itself
                await self._workspace.processes.kill(started)

    async def _answer(
        self, call: pb.SandboxCall, execution: _Exec, earlier: asyncio.Task[None] | None, refusal: str
    ) -> None:
        last = pb.SandboxReply(id=call.id)
        try:
            if earlier:
                await asyncio.wait([earlier])
            if refusal:
                raise SandboxError(refusal)
            await self._perform(call, execution, last)
        except Exception as error:
            last.error.message = str(error).encode(errors="replace").decode() or type(error).__name__
            if isinstance(error, FileNotFoundError):
                last.error.code = pb.SANDBOX_ERROR_CODE_NOT_FOUND
            elif isinstance(error, NotImplementedError):
                last.error.code = pb.SANDBOX_ERROR_CODE_UNSUPPORTED
        finally:
            if self._execs.get(call.id) is execution:
                del self._execs[call.id]
            self._waiting_bytes -= len(call.write_file.data)
            while not execution.input.empty():
                self._waiting_bytes -= len(execution.input.get_nowait().data)
        with suppress(Exception):  # the stream is gone, and its owner knows
            await self._reply(last)
        if self._latest.get(call.id) is asyncio.current_task():
            del self._latest[call.id]

    async def _perform(self, call: pb.SandboxCall, execution: _Exec, last: pb.SandboxReply) -> None:
        workspace = self._workspace
        if call.HasField("open_gateway"):
            if self._open_gateway is None:
                raise NotImplementedError("this command of niceeval's hosts no gateway.")
            asked = call.open_gateway
            last.gateway.url, last.gateway.token = await self._open_gateway(
                asked.url, asked.key, dict(asked.headers)
            )
            return
        if workspace is None:
            raise NotImplementedError("this attempt has no sandbox. Describe the agent as a sandbox agent.")
        match call.WhichOneof("kind"):
            case "exec":
                last.exit_code = await self._exec(workspace, call, execution)
            case "read_file":
                await workspace.files.read(
                    call.read_file.path, lambda data: self._reply(pb.SandboxReply(id=call.id, data=data))
                )
                last.done.SetInParent()
            case "write_file":
                file = call.write_file
                await workspace.files.write(
                    file.path, file.data, append=file.append, executable=file.executable
                )
                last.done.SetInParent()
            case _:
                raise NotImplementedError("the runner does not know this kind of sandbox call. Upgrade it.")

    async def _exec(self, workspace: Workspace, call: pb.SandboxCall, execution: _Exec) -> int:
        asked = call.exec
        code = KILLED
        if not (execution.killed or asked.turn in self._cancelled):
            if asked.turn:
                self._by_turn[asked.turn].append(execution)
            command = Command(list(asked.argv), asked.cwd, dict(asked.env), asked.as_root, asked.open_stdin)
            async with execution.starting:
                execution.process = process = await workspace.processes.start(command)
            feeder = asyncio.create_task(self._feed(process, execution.input))
            try:
                code = await process.wait(
                    lambda data: self._reply(pb.SandboxReply(id=call.id, stdout=data)),
                    lambda data: self._reply(pb.SandboxReply(id=call.id, stderr=data)),
                )
            finally:
                feeder.cancel()
                await workspace.processes.release(process)
        if execution.failure:
            raise SandboxError(execution.failure)
        return code

    async def _feed(self, process: Process, input: asyncio.Queue[pb.Stdin]) -> None:
        while True:
            piece = await input.get()
            self._waiting_bytes -= len(piece.data)
            if process.command.open_stdin:
                await process.write(piece.data)
                if piece.close:
                    process.close_stdin()
