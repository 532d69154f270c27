"""AgentService: its four calls, the token and admission."""

import asyncio
import hashlib
import hmac
from typing import TypeVar

import betterproto2
from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler

from ._agent import Agent
from ._attempt import Attempt
from ._launched import mute_broken_output
from ._outbox import Outbox
from ._proto import REVISION, pb
from ._transport import Stream, receive
from ._values import repair

M = TypeVar("M", bound=betterproto2.Message)

SERVICE = "niceeval.protocol.v1.AgentService"
_FULL = bytes(pb.SetupResponse(busy=pb.Busy(retry_after_ms=100)))
_DRAINING = bytes(pb.SetupResponse(busy=pb.Busy(retry_after_ms=1000)))


class Service:
    def __init__(self, agent: Agent, token: str, author_loop: asyncio.AbstractEventLoop) -> None:
        self.draining = asyncio.Event()
        self.drained = asyncio.Event()
        self._agent = agent
        self._description = bytes(_description(agent))
        self._credential = _token_hash(f"Bearer {token}") if token else None
        self._author_loop = author_loop
        self._attempts: dict[str, Attempt] = {}
        self._leases: set[Attempt] = set()

    def __mapping__(self) -> dict[str, Handler]:
        return {
            f"/{SERVICE}/Describe": Handler(self._describe, Cardinality.UNARY_UNARY, bytes, bytes),
            f"/{SERVICE}/Setup": Handler(self._setup, Cardinality.STREAM_STREAM, bytes, bytes),
            f"/{SERVICE}/Send": Handler(self._send, Cardinality.UNARY_STREAM, bytes, bytes),
            f"/{SERVICE}/Teardown": Handler(self._teardown, Cardinality.UNARY_STREAM, bytes, bytes),
        }

    def drain(self) -> None:
        """Takes no more attempts, and lets the open ones finish."""
        self.draining.set()
        self._check_drained()

    def stop(self) -> None:
        """Takes no more attempts, and tears the open ones down."""
        for attempt in self._leases:
            attempt.stopped = True
            _end_with_lease(attempt)
        self.drain()

    def _check_drained(self) -> None:
        if self.draining.is_set() and not self._attempts and not self._leases:
            self.drained.set()

    async def _request(self, stream: Stream, kind: type[M]) -> M:
        """A call's first message, read only once the caller has shown the token."""
        if self._credential:
            given = stream.metadata.get("authorization", "") if stream.metadata else ""
            if not hmac.compare_digest(_token_hash(str(given)), self._credential):
                raise GRPCError(Status.UNAUTHENTICATED, "the token is missing, or is not the NICEEVAL_TOKEN")
        request = await receive(stream, kind)
        if request is None:
            raise GRPCError(Status.INVALID_ARGUMENT, f"the call ended without a {kind.__name__}")
        return request

    async def _describe(self, stream: Stream) -> None:
        await self._request(stream, pb.DescribeRequest)
        await stream.send_message(self._description)

    async def _setup(self, stream: Stream) -> None:
        start = (await self._request(stream, pb.SetupRequest)).start
        if start is None or not start.attempt_id:
            raise GRPCError(Status.INVALID_ARGUMENT, "Setup must begin with `start` and an attempt id")
        if start.attempt_id in self._attempts:
            raise GRPCError(Status.ALREADY_EXISTS, "an attempt with this id is already open")
        if self.draining.is_set() or 0 < (self._agent.max_concurrency or 0) <= len(self._attempts):
            await stream.send_message(_DRAINING if self.draining.is_set() else _FULL)
            return
        attempt = self._attempts[start.attempt_id] = Attempt(self._agent, start, self._author_loop)
        attempt.task.add_done_callback(lambda _: self._forget(attempt))
        self._leases.add(attempt)
        reader = asyncio.create_task(_read_lease(stream, attempt))
        try:
            await _write(stream, attempt.reports.lease)
            if reader.done():
                reader.result()
        finally:
            reader.cancel()
            _abandon(attempt)
            self._leases.remove(attempt)
            self._check_drained()

    def _forget(self, attempt: Attempt) -> None:
        del self._attempts[attempt.start.attempt_id]
        self._check_drained()

    async def _send(self, stream: Stream) -> None:
        request = await self._request(stream, pb.SendRequest)
        attempt = self._attempts.get(request.attempt_id)
        if attempt is None:
            raise GRPCError(Status.NOT_FOUND, "no attempt with this id is open here")
        job, outbox = attempt.begin_turn(request)
        try:
            await _write(stream, outbox)
        finally:
            job.cancel()

    async def _teardown(self, stream: Stream) -> None:
        attempt = self._attempts.get((await self._request(stream, pb.TeardownRequest)).attempt_id)
        if attempt is None:
            return
        outbox = Outbox()
        attempt.reports.teardown = attempt.reports.teardown or outbox
        attempt.task.add_done_callback(lambda _: outbox.close())
        attempt.end()
        await _write(stream, outbox)
        if failures := attempt.task.result():
            message = attempt.reports.masked("\n".join(failure.message for failure in failures))
            stack = attempt.reports.masked("\n".join(failure.stack for failure in failures))
            await stream.send_message(bytes(pb.TeardownResponse(failure=pb.Failure(message, stack))))


def _description(agent: Agent) -> pb.DescribeResponse:
    described = pb.DescribeResponse(
        name=repair(agent.name),
        version=repair(agent.version),
        kind=pb.AgentKind[agent.kind.upper()],
        max_concurrency=agent.max_concurrency or 0,
        revision=REVISION,
        features=agent.features,
    )
    if agent.tracing:
        rules = [
            pb.SpanRule(rule.name, list(rule.has_attributes), rule.operation, dict(rule.copy_attributes))
            for rule in agent.tracing.span_rules
        ]
        described.tracing = pb.Tracing(agent.tracing.shared_receiver, rules)
    return described


async def _write(stream: Stream, outbox: Outbox) -> None:
    try:
        async for message in outbox:
            await stream.send_message(message)
    finally:
        outbox.close()


async def _read_lease(stream: Stream, attempt: Attempt) -> None:
    try:
        while (request := await receive(stream, pb.SetupRequest)) is not None:
            if request.sandbox is not None:
                attempt.calls.feed(request.sandbox)
            elif request.cancel_turn is not None:
                attempt.cancel_turn(request.cancel_turn.turn)
    finally:
        _abandon(attempt)


def _end_with_lease(attempt: Attempt) -> None:
    attempt.end()
    attempt.task.add_done_callback(lambda _: attempt.reports.lease.close())


def _abandon(attempt: Attempt) -> None:
    if not attempt.task.done():
        mute_broken_output()
    attempt.calls.close()
    _end_with_lease(attempt)


def _token_hash(text: str) -> bytes:
    """Hashes a token to a fixed length, so that the time of a comparison does not reveal its length."""
    return hashlib.sha256(text.encode(errors="replace")).digest()
