"""One process that serves the contract: launched here, or running at an address."""

from __future__ import annotations

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import singledispatch

import grpc

from niceeval.client import advice, wire
from niceeval.client.channels import ATTEMPTS_PER_CONNECTION, Connection, Target, targets
from niceeval.client.process import AdapterProcess, Output
from niceeval.model import AdapterSpec, Endpoint, Identity, Launch
from niceeval.protocol.v1 import agent_pb2 as pb

CONNECT_SECONDS = 5
# An endpoint that has answered before may be restarting.
RECONNECT_SECONDS = 30
DESCRIBE_SECONDS = 15
MAX_RESTARTS_IN_A_ROW = 5
MAX_RESTARTS = 50

OnSilence = Callable[[str, str], None]
"""Hears the address of a replica that does not answer yet, and the cause."""


class AdapterDown(Exception):
    """No attempt can start on this adapter. The text names it, the cause and the next step."""


class Server(ABC):
    """One replica of an adapter, and the connections to it."""

    def __init__(self) -> None:
        self.identity: Identity | None = None
        """None until Describe has answered, and again from when it seems to be lost."""
        self.attempts = 0
        self.busy_until = 0.0
        self.target = Target("")
        self.tokens: list[str] = []
        """Every token that it has been given, to be masked."""
        self.log = Output()
        self.process: AdapterProcess | None = None
        self._connections: list[Connection] = []
        self._retired: list[Connection] = []

    @abstractmethod
    async def connect(self) -> None:
        """Makes the server ready, or raises AdapterDown."""

    @abstractmethod
    async def explain_loss(self, cause: str) -> str: ...

    def made_progress(self) -> None:  # noqa: B027 - only a launched one cares
        """Notes that a turn was served to its end."""

    def take_connection(self) -> Connection:
        for connection in self._connections:
            if connection.attempts < ATTEMPTS_PER_CONNECTION:
                break
        else:
            self._connections.append(connection := Connection(self.target))
        connection.attempts += 1
        return connection

    def suspect(self, connection: Connection) -> None:
        """Takes the server out of use until it answers again, unless the connection is an old one."""
        if connection in self._connections:
            self._retire()

    def check_connection(self) -> None:
        """Notices a server that went away while idle, before a new attempt is lost to it."""
        if self._connections and self._connections[0].channel.get_state() != grpc.ChannelConnectivity.READY:
            self._retire()

    async def close(self) -> None:
        self._retire()
        for connection in self._retired:
            await connection.channel.close()

    def _retire(self) -> None:
        # Fresh channels connect at once, where the old would back off. Their open attempts may yet finish.
        self.identity = None
        self._retired += self._connections
        self._connections = []

    async def _describe(self, target: Target, seconds: float) -> None:
        for idle in [each for each in self._retired if not each.attempts]:
            self._retired.remove(idle)
            await idle.channel.close()
        connection = Connection(target)
        try:
            request = pb.DescribeRequest(revision=wire.REVISION)
            described = await connection.stub.Describe(request, metadata=connection.auth, timeout=seconds)
        except BaseException:
            await connection.channel.close()
            raise
        self.target, self._connections, self.identity = target, [connection], wire.identity(described)


class RemoteServer(Server):
    """A server that someone else runs."""

    def __init__(self, endpoint: Endpoint, target: Target, on_silence: OnSilence) -> None:
        super().__init__()
        self.target = target
        self.tokens += [target.token] if target.token else []
        self._endpoint = endpoint
        self._on_silence = on_silence
        self._patience = CONNECT_SECONDS

    def __str__(self) -> str:
        return self.target.address

    async def connect(self) -> None:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                await self._describe(self.target, DESCRIBE_SECONDS)
            except grpc.aio.AioRpcError as error:
                if refusal := advice.refusal(error, self.target, self._endpoint):
                    raise AdapterDown(refusal) from None
                if time.monotonic() > deadline:
                    late = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
                    seconds = max(self._patience, DESCRIBE_SECONDS if late else 0)
                    names = self._endpoint.option_names
                    raise AdapterDown(advice.silence(error, self.target, seconds, names)) from None
                self._on_silence(str(self), advice.cause(error))
                await asyncio.sleep(0.25)
            else:
                self._patience = RECONNECT_SECONDS
                return

    async def explain_loss(self, cause: str) -> str:
        return f"the connection to {self} was lost ({cause})"


class LaunchedServer(Server):
    """A server that the runner starts, and starts again when it dies."""

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self._launch = launch
        self._restarts = self._restarts_in_a_row = 0

    def __str__(self) -> str:
        return f"`{self._launch}`"

    async def connect(self) -> None:
        if self.process is None or await self.process.ends_within(0.1) or not await self._answers():
            await self._start()

    async def explain_loss(self, cause: str) -> str:
        process = self.process
        if process is not None and await process.ends_within(1):
            return f"{self} {process.exit_reason()}.{process.last_output()}"
        return f"the connection to {self} was lost ({cause})"

    def made_progress(self) -> None:
        self._restarts_in_a_row = 0

    async def close(self) -> None:
        try:
            await super().close()
            if self.process is not None:
                await self.process.stop()
        finally:
            if self.process is not None:
                self.process.kill()

    async def _answers(self) -> bool:
        try:
            await self._describe(self.target, CONNECT_SECONDS)
        except grpc.aio.AioRpcError:
            return False
        return True

    async def _start(self) -> None:
        if (last := self.process) is not None:
            self._restarts += 1
            self._restarts_in_a_row += 1
            if self._restarts > MAX_RESTARTS or self._restarts_in_a_row > MAX_RESTARTS_IN_A_ROW:
                raise AdapterDown(f"{self} keeps dying, so it is not started again.{last.last_output()}")
            await last.stop()
        try:
            self.process = process = AdapterProcess(self._launch, self.log)
            self.tokens.append(process.target.token or "")
            await process.start()
        except (OSError, ValueError) as error:
            command = self._launch.option_names.command
            raise AdapterDown(f"{self} could not be started: {error}. Check {command}.") from None
        await self._wait_until_ready(process)

    async def _wait_until_ready(self, process: AdapterProcess) -> None:
        deadline = time.monotonic() + self._launch.ready_timeout
        while (left := deadline - time.monotonic()) > 0:
            if process.exited.is_set() and await process.ends_within(1):
                raise AdapterDown(
                    f"{self} {process.exit_reason()} before it was ready.{process.last_output()}"
                )
            try:
                if os.path.exists(process.socket):
                    return await self._describe(process.target, left)
            except grpc.aio.AioRpcError as error:
                if not advice.is_silence(error):
                    raise AdapterDown(
                        f"{self} {advice.not_an_adapter(error)}{process.last_output()}"
                    ) from None
            await asyncio.sleep(0.01)
        raise AdapterDown(
            f"{self} did not answer within {self._launch.ready_timeout:g} s. It must listen at the "
            f"address in NICEEVAL_LISTEN; if it is only slow, "
            f"raise {self._launch.option_names.ready_timeout}.{process.last_output()}"
        )


@singledispatch
def servers_for(spec: AdapterSpec, on_silence: OnSilence) -> list[Server]:
    """An adapter's replicas, not yet contacted. Raises UsageError for a bad token or certificate."""
    raise NotImplementedError(spec)


@servers_for.register
def _launched(spec: Launch, on_silence: OnSilence) -> list[Server]:
    return [LaunchedServer(spec)]


@servers_for.register
def _remote(spec: Endpoint, on_silence: OnSilence) -> list[Server]:
    return [RemoteServer(spec, target, on_silence) for target in targets(spec)]
