"""The runner's side of one attempt in a case."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from niceeval.client.sandbox_calls import SandboxCalls
from niceeval.conformance.plain import Miss
from niceeval.conformance.relay import Relay
from niceeval.conformance.streams import Lease, Stream, Teardown, Turn
from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1.agent_pb2_grpc import AgentServiceStub
from niceeval.protocol.v1.sandbox_pb2 import SandboxCall, SandboxReply
from niceeval.sandbox import Workspace

M = TypeVar("M", bound=Message)

# Field 1999 as a number and field 2000 as text, which no revision has.
NEWER_FIELDS = b"\xf8\x7c\x01\x82\x7d\x05newer"


def from_newer_runner(message: M, newer: bool = True) -> M:
    if newer:
        message.MergeFromString(NEWER_FIELDS)
    return message


class Attempt:
    def __init__(
        self,
        id: str,
        channel: grpc.aio.Channel,
        authorization: Callable[[str], list[tuple[str, str]]],
        on_miss: Callable[[Miss], None],
    ) -> None:
        self.id, self.channel = id, channel
        self.turns: dict[int, Turn] = {}
        self.lease: Lease | None = None
        self.outside_turns: list[Stream] = []
        self.revision = 0
        self.echoes = False
        """Whether OpenGateway is answered with its own fields, for a script to show."""
        self.relay: Relay | None = None
        self.workspace: Workspace | None = None
        self._authorization, self._on_miss = authorization, on_miss
        self._cancelled: set[int] = set()
        self._calls = SandboxCalls(None, self._reply)

    @property
    def open_lease(self) -> Lease:
        assert self.lease, "the case must open this attempt first"
        return self.lease

    def metadata(self, token: str = "right") -> list[tuple[str, str]]:
        return [("niceeval-attempt", self.id), *self._authorization(token)]

    def start(self, start: pb.AttemptStart, sandbox_error: int) -> Lease:
        """With a `sandbox_error`, each sandbox call is refused with that code."""

        def refuse(call: SandboxCall) -> None:
            if call.WhichOneof("kind") not in ("stdin", "kill"):
                reply: Any = {"id": call.id, "error": {"message": "refused", "code": sandbox_error}}
                self.open_lease.write(pb.SetupRequest(sandbox=reply))

        start.attempt_id, self.revision = self.id, start.revision
        if box := self.workspace:
            start.sandbox.id, start.sandbox.workdir, start.sandbox.home = box.id, box.workdir, box.home
        self._calls = SandboxCalls(self.workspace, self._reply, _echo_gateway if self.echoes else _direct)
        self.lease = Lease(
            lambda requests: self._stub().Setup(requests, metadata=self.metadata()),
            self._on_miss,
            self.revision,
            refuse if sandbox_error else self._calls.handle,
        )
        self.outside_turns = [self.lease]
        self.lease.write(pb.SetupRequest(start=start))
        return self.lease

    def send(self, request: pb.SendRequest, token: str = "right") -> Turn:
        number = len(self.turns) + 1
        request.attempt_id, request.turn = self.id, number
        call = self._stub().Send(request, metadata=self.metadata(token))
        # Nobody is left to mislead once the attempt is ending.
        self.turns[number] = Turn(
            call,
            self._on_miss,
            self.revision,
            lambda: number in self._cancelled or bool(self.lease and self.lease.ending),
        )
        return self.turns[number]

    async def cancel(self, turn: int) -> None:
        self._cancelled.add(turn)
        await self.open_lease.write(pb.SetupRequest(cancel_turn=pb.CancelTurn(turn=turn))).wait()
        await self._calls.cancel_turn(turn)

    async def teardown(self, token: str = "right", newer: bool = False) -> dict[str, Any]:
        if self.lease:
            self.lease.ending = True
        request = from_newer_runner(pb.TeardownRequest(attempt_id=self.id), newer)
        call = self._stub().Teardown(request, metadata=self.metadata(token))
        self.outside_turns.append(stream := Teardown(call, self._on_miss, self.revision))
        try:
            return await stream.wait()
        finally:
            await stream.drop()
            if self.lease and token == "right":
                self.lease.hang_up()

    async def close(self, patience: float) -> None:
        """Leaves the adapter holding nothing of this attempt."""
        if self.lease and "ready" in self.lease.seen and not self.lease.ended:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.teardown(), patience)
        for stream in filter(None, [*self.turns.values(), self.lease]):
            await stream.drop()
        await self._calls.close()

    async def _reply(self, reply: SandboxReply) -> None:
        await self.open_lease.write(pb.SetupRequest(sandbox=reply)).wait()

    def _stub(self) -> Any:
        return AgentServiceStub(self.channel)  # type: ignore[no-untyped-call]


async def _direct(url: str, key: str, headers: dict[str, str]) -> tuple[str, str]:
    """The API itself, which the checks' sandbox can reach."""
    return url, key


async def _echo_gateway(url: str, key: str, headers: dict[str, str]) -> tuple[str, str]:
    return f"gateway to {url}", " ".join(["token for", key, *map("=".join, sorted(headers.items()))])
