"""One process that serves the contract: launched here, or running at an address."""

from __future__ import annotations

import asyncio
import os
import time
from abc import ABC, abstractmethod

import grpc

from niceeval.client import wire
from niceeval.client.channels import ATTEMPTS_PER_CONNECTION, Connection, Target
from niceeval.client.process import AdapterProcess, Output
from niceeval.model import Identity, Launch
from niceeval.model.text import shorten
from niceeval.protocol.v1 import agent_pb2 as pb

CONNECT_SECONDS = 5
DESCRIBE_SECONDS = 15
MAX_RESTARTS_IN_A_ROW = 5
MAX_RESTARTS = 50

Code = grpc.StatusCode
_TLS_WORDS = ("ssl", "tls", "handshake", "certificate", "verification", "security")


class AdapterDown(Exception):
    """No attempt can start on this adapter. The text names it, the cause and the next step."""


class Server(ABC):
    def __init__(self) -> None:
        self.identity: Identity | None = None
        """None until Describe has answered, and again from when it seems to be lost."""
        self.attempts = 0
        self.busy_until = 0.0
        self._target = Target("")
        self._connections: list[Connection] = []
        self._retired: list[Connection] = []

    @abstractmethod
    async def connect(self) -> None:
        """Makes it ready, or raises AdapterDown."""

    @abstractmethod
    async def explain_loss(self, cause: str) -> str: ...

    def made_progress(self) -> None:  # noqa: B027 - only a launched one cares
        """A turn was served to its end."""

    def take_connection(self) -> Connection:
        for connection in self._connections:
            if connection.attempts < ATTEMPTS_PER_CONNECTION:
                break
        else:
            self._connections.append(connection := Connection(self._target))
        connection.attempts += 1
        return connection

    def suspect(self, connection: Connection) -> None:
        """Takes it out of use until it answers again. News of an earlier life is ignored."""
        if connection in self._connections:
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
        self._target, self._connections, self.identity = target, [connection], wire.identity(described)


class RemoteServer(Server):
    def __init__(self, target: Target, token_env: str | None) -> None:
        super().__init__()
        self._target = target
        self._token_env = token_env

    async def connect(self) -> None:
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                return await self._describe(self._target, DESCRIBE_SECONDS)
            except grpc.aio.AioRpcError as error:
                if refusal := self._refusal(error):
                    raise AdapterDown(refusal) from None
                if time.monotonic() > deadline:
                    raise AdapterDown(self._silence(error)) from None
            await asyncio.sleep(0.25)

    async def explain_loss(self, cause: str) -> str:
        return f"the connection to {self._target.address} was lost ({cause})"

    def _refusal(self, error: grpc.aio.AioRpcError) -> str | None:
        """An answer that waiting will not change."""
        address, details = self._target.address, error.details() or ""
        if error.code() in (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED):
            if self._token_env:
                return f"the adapter at {address} refused the token in {self._token_env}. Check its value."
            return f"the adapter at {address} wants a token. Name its variable with token_env=."
        if error.code() not in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED):
            return f"the server at {address} {_not_an_adapter(error)}"
        if self._target.credentials and any(word in _cause(details).lower() for word in _TLS_WORDS):
            return (
                f"TLS with {address} failed ({_cause(details)}). Check that it serves TLS, that its "
                "certificate names this host, and the files in Tls(ca=, cert=, key=)."
            )
        return None

    def _silence(self, error: grpc.aio.AioRpcError) -> str:
        cause = _cause(error.details() or "")
        late = error.code() == Code.DEADLINE_EXCEEDED
        advice = "Start it there, or pass --endpoint to use another address."
        if any(word in cause.lower() for word in ("closed", "reset", "broken pipe", "end of")):
            needs = "a client certificate: Tls(cert=, key=)" if self._target.credentials else "TLS: tls=True"
            advice = f"Something there hangs up. It may be no gRPC server, or want {needs}."
        seconds = DESCRIBE_SECONDS if late else CONNECT_SECONDS
        return f"no adapter answered at {self._target.address} within {seconds} s ({cause}).\n{advice}"


class LaunchedServer(Server):
    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.log = Output()
        self.tokens: list[str] = []
        self._launch = launch
        self._process: AdapterProcess | None = None
        self._restarts = self._restarts_in_a_row = 0

    async def connect(self) -> None:
        if self._process is None or await self._process.ends_within(0.1) or not await self._answers():
            await self._start()

    async def explain_loss(self, cause: str) -> str:
        process = self._process
        if process is not None and await process.ends_within(1):
            return f"`{self._launch}` {process.ending()}.{process.last_words()}"
        return f"the connection to `{self._launch}` was lost ({cause})"

    def made_progress(self) -> None:
        self._restarts_in_a_row = 0

    async def close(self) -> None:
        try:
            await super().close()
            if self._process is not None:
                await self._process.stop()
        finally:
            if self._process is not None:
                self._process.kill()

    async def _answers(self) -> bool:
        try:
            await self._describe(self._target, CONNECT_SECONDS)
        except grpc.aio.AioRpcError:
            return False
        return True

    async def _start(self) -> None:
        if (last := self._process) is not None:
            self._restarts += 1
            self._restarts_in_a_row += 1
            if self._restarts > MAX_RESTARTS or self._restarts_in_a_row > MAX_RESTARTS_IN_A_ROW:
                raise AdapterDown(
                    f"`{self._launch}` keeps dying, so it is not started again.{last.last_words()}"
                )
            await last.stop()
        try:
            self._process = process = AdapterProcess(self._launch, self.log)
            self.tokens.append(process.target.token or "")
            await process.start()
        except (OSError, ValueError) as error:
            raise AdapterDown(f"`{self._launch}` could not be started: {error}. Check launch(...).") from None
        await self._wait_until_ready(process)

    async def _wait_until_ready(self, process: AdapterProcess) -> None:
        deadline = time.monotonic() + self._launch.ready_timeout
        while (left := deadline - time.monotonic()) > 0:
            if process.exited.is_set() and await process.ends_within(1):
                raise AdapterDown(
                    f"`{self._launch}` {process.ending()} before it was ready.{process.last_words()}"
                )
            try:
                if os.path.exists(process.socket):
                    return await self._describe(process.target, left)
            except grpc.aio.AioRpcError as error:
                if error.code() not in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED):
                    raise AdapterDown(
                        f"`{self._launch}` {_not_an_adapter(error)}{process.last_words()}"
                    ) from None
            await asyncio.sleep(0.01)
        raise AdapterDown(
            f"`{self._launch}` did not answer within {self._launch.ready_timeout:g} s. It must listen at the "
            f"address in NICEEVAL_LISTEN; if it is only slow, raise ready_timeout.{process.last_words()}"
        )


def _not_an_adapter(error: grpc.aio.AioRpcError) -> str:
    return (
        f"answered Describe with {error.code().name} ({shorten(error.details() or 'no reason', 300)}). "
        "It must serve niceeval.protocol.v1.AgentService."
    )


def _cause(details: str) -> str:
    """gRPC's text ends with the cause, after the list of what it tried."""
    for known in ("Connection refused", "No such file or directory"):
        if known in details:
            return known.lower()
    return shorten(details.rpartition("last error: ")[2].removeprefix("UNKNOWN: "), 300) or "no answer"
