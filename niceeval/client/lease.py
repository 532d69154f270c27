"""One attempt on an adapter: its Setup stream, its turns and its Teardown."""

from __future__ import annotations

import asyncio
import json
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import grpc

from niceeval.client import wire
from niceeval.client.outbox import Outbox
from niceeval.client.sandbox_calls import SandboxCalls
from niceeval.client.servers import Server
from niceeval.client.unanswered import echoes_teardown
from niceeval.model import (
    Attachment,
    AttemptError,
    Exchange,
    ExperimentInfo,
    ModelUsage,
    Transcript,
)
from niceeval.model.text import repair, shorten
from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1 import events_pb2, sandbox_pb2
from niceeval.sandbox import Workspace

CANCEL_SECONDS = 3
TEARDOWN_SECONDS = 60
# Teardown waits for what still runs, which is no use when that has ignored a cancellation already.
HURRIED_TEARDOWN_SECONDS = 5
# The lease may lag behind Teardown, with events and usage still on it.
LAST_REPORTS_SECONDS = 5

_NETWORKS = {
    "open": sandbox_pb2.SANDBOX_NETWORK_UNSPECIFIED,
    "model": sandbox_pb2.SANDBOX_NETWORK_MODEL,
    "none": sandbox_pb2.SANDBOX_NETWORK_NONE,
}


class Busy(Exception):
    """The adapter is full or draining. Nothing was spent, so the attempt just queues again."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(retry_after)
        self.retry_after = retry_after


class Gateways(Protocol):
    """The model gateways that an attempt's adapter may ask for."""

    cancel_turns: Callable[[], None]
    """The lease sets it, for when a limit is reached."""

    async def open(self, url: str, key: str, headers: dict[str, str]) -> tuple[str, str]:
        """Gives the URL and the token of a gateway to this API."""

    def bill_late(self, usage: ModelUsage) -> list[ModelUsage]:
        """What is left to bill of a report from outside a turn, which a gateway may have billed already."""


@dataclass(frozen=True, slots=True)
class AttemptStart:
    """What Setup tells the adapter of an attempt."""

    experiment: ExperimentInfo
    suite: str = ""
    run_id: str = ""
    eval_id: str = ""
    fixture: Any = None
    workspace: Workspace | None = None
    otlp_endpoint: str = ""
    gateways: Gateways | None = None
    network: str = "open"


class Lease:
    """An attempt's hold on an adapter: entering calls Setup, and leaving calls Teardown.

    All that arrives goes in the transcript. `on_lost` hears if the Setup stream breaks in between.
    Errors are AttemptError, or Busy on entering.
    """

    def __init__(
        self,
        server: Server,
        start: AttemptStart,
        transcript: Transcript,
        on_lost: Callable[[AttemptError], None] = lambda error: None,
    ) -> None:
        self.version = ""
        self._served_by = pb.AttemptReady()
        self._server = server
        self._start = start
        self._transcript = transcript
        self._on_lost = on_lost
        self._id = secrets.token_hex(16)
        self._outbox = Outbox()
        self._sandbox_calls = SandboxCalls(
            start.workspace, self._outbox.reply, start.gateways.open if start.gateways else None
        )
        if start.gateways:
            start.gateways.cancel_turns = self._cancel_turns
        self._turns: dict[int, asyncio.Task[None]] = {}
        self._cancelled: dict[int, asyncio.Task[None]] = {}
        self._has_sent = self._closing = self._hurry = False

    async def __aenter__(self) -> Self:
        requests = self._outbox.requests(_attempt_start(self._id, self._start))
        self._connection = self._server.take_connection()
        self._metadata = (*self._connection.auth, ("niceeval-attempt", self._id))
        self._ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._setup = self._connection.stub.Setup(requests, metadata=self._metadata)
        self._reader = asyncio.create_task(self._read_lease())
        try:
            await self._ready
        except BaseException:
            self._hurry = True
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing = True
        try:
            if self._turns or self._cancelled:
                await asyncio.gather(*map(self._cancel, {*self._turns, *self._cancelled}))
            if not self._reader.done():
                self._sandbox_calls.frozen = False
                await self._teardown()
                self._outbox.close()
                await self._take_last_reports()
        finally:
            self._outbox.close()
            self._setup.cancel()
            self._reader.cancel()
            self._connection.attempts -= 1
            await self._sandbox_calls.close()

    def require(self, feature: str) -> None:
        """Raises AttemptError, which names the feature, if the process behind this lease lacks it."""
        wire.require(feature, self._served_by, str(self._server))

    async def send(
        self,
        turn: Exchange,
        files: Sequence[Attachment] = (),
        enough: Callable[[], bool] = lambda: False,
        headers: dict[str, str] | None = None,
    ) -> None:
        """Runs a turn, asking `enough` after each message. If cancelled, it first collects what it can."""
        number = turn.record.turn
        if turn.record.history:
            self.require("history")
        request = wire.send_request(self._id, turn.record, files, headers or {})
        self._has_sent = True
        self._sandbox_calls.frozen = False
        # Its own task, because cancelling a read would end the call before its usage has come.
        task = self._turns[number] = asyncio.create_task(self._read_turn(request, turn, enough))
        try:
            await asyncio.wait([task], timeout=turn.record.timeout)
            turn.record.timed_out = not task.done() and number not in self._cancelled
        finally:
            if not task.done() or number in self._cancelled:
                await asyncio.shield(self._cancel(number))
            self._turns.pop(number, None)
            error = None if not task.done() or task.cancelled() else task.exception()
        if turn.record.timed_out:
            await self._close_timed_out(turn, error)
        elif error is not None:
            raise error

    async def _close_timed_out(self, turn: Exchange, error: BaseException | None) -> None:
        """Stops the agent's work. An error that the cut has caused is no fault of the adapter's."""
        record = turn.record
        note = f"it was cut at its timeout of {record.timeout:g} s"
        record.status, record.coverage, record.coverage_note = "cancelled", "partial", note
        self._transcript.warn(f"Turn {record.turn} was cut at its timeout of {record.timeout:g} s.")
        if error:
            self._transcript.log("adapter", f"after turn {record.turn} was cut: {error}")
        if not self._turns:
            await self._sandbox_calls.freeze()

    async def _take_last_reports(self) -> None:
        reports_late = wire.revision(self._served_by) >= 2 and not self._hurry
        # A second at a time, so that an eval which blocks the loop does not use up the wait.
        for _ in range(LAST_REPORTS_SECONDS if reports_late else 1):
            await asyncio.wait([self._reader], timeout=1)
            if self._reader.done():
                return
        if reports_late:
            self._broke_off(f"the Setup stream did not end within {LAST_REPORTS_SECONDS} s of Teardown")

    def _broke_off(self, why: str) -> None:
        """Records that a stream for reports outside a turn stopped, perhaps with events and usage unsent."""
        self._transcript.warn(why)
        if self._has_sent:
            self._transcript.lose(why)
            self._transcript.add_unknown_usage()

    def _cancel_turns(self) -> None:
        for number, task in self._turns.items():
            if not task.done():
                self._cancel(number)

    def _cancel(self, number: int) -> asyncio.Task[None]:
        async def cancel(task: asyncio.Task[None]) -> None:
            self._outbox.cancel_turn(number)
            await self._sandbox_calls.cancel_turn(number)
            await asyncio.wait([task], timeout=CANCEL_SECONDS)
            if task.cancel():
                self._hurry = True
            await asyncio.gather(task, return_exceptions=True)

        if number not in self._cancelled:
            self._cancelled[number] = asyncio.create_task(cancel(self._turns[number]))
        return self._cancelled[number]

    async def _read_turn(self, request: pb.SendRequest, turn: Exchange, enough: Callable[[], bool]) -> None:
        record, began = turn.record, time.monotonic()
        call = self._connection.stub.Send(request, metadata=self._metadata)
        end = None
        try:
            async for update in call:
                if end is not None:
                    raise wire.ProtocolError(f"turn {record.turn} went on after its end")
                self._transcript.receive(update.ByteSize())
                wire.take_update(update, self._transcript, turn, self._start.experiment.model or "")
                if update.HasField("failure"):
                    record.status = "errored"
                    raise wire.failure(update.failure)
                if update.HasField("end"):
                    end = update.end
                if enough() and end is None:
                    self._cancel(record.turn)
            if end is None:
                raise wire.ProtocolError(
                    f"the stream of turn {record.turn} stopped with no TurnEnd or Failure"
                )
            wire.take_end(end, turn, was_cancelled=record.turn in self._cancelled)
            self._server.made_progress()
        except grpc.aio.AioRpcError as error:
            raise await self._rpc_error(error, "Send") from None
        finally:
            call.cancel()
            record.duration_ms = round((time.monotonic() - began) * 1000, 1)
            if record.status in ("running", "errored"):
                record.status = "lost" if record.status == "running" else "errored"
                record.mark_partial("it did not reach its end")

    async def _read_lease(self) -> None:
        error: Exception
        try:
            async for message in self._setup:
                self._take(message)
            if self._closing and self._ready.done():
                return
            error = self._lost("the adapter ended the attempt's Setup stream early")
        except grpc.aio.AioRpcError as status:
            error = await self._rpc_error(status, "Setup")
        except (AttemptError, Busy) as raised:
            error = raised
            self._setup.cancel()
        if not self._ready.done():
            self._ready.set_exception(error)
        elif isinstance(error, AttemptError):
            if self._has_sent:
                self._broke_off(f"the Setup stream broke: {shorten(str(error), 300)}")
            if not self._closing:
                self._on_lost(error)

    def _take(self, message: pb.SetupResponse) -> None:
        kind = message.WhichOneof("kind")
        if kind == "sandbox":
            self._sandbox_calls.handle(message.sandbox)
        elif kind == "ready" and not self._ready.done():
            self._transcript.evidence.manifest = wire.json_field(message.ready.manifest_json, "manifest_json")
            self.version, self._served_by = message.ready.version, message.ready
            self._ready.set_result(None)
        elif kind == "busy":
            if self._ready.done():
                raise self._lost("the adapter said that it is busy after it was ready")
            wait = min(message.busy.retry_after_ms / 1000 or 0.2, wire.MAX_RETRY_AFTER)
            self._server.busy_until = time.monotonic() + max(wait, 1)
            raise Busy(wait)
        elif kind == "failure":
            raise wire.failure(message.failure)
        elif kind == "secret":
            self._transcript.secrets.append(message.secret)
        else:
            self._take_report(message)

    def _take_report(self, message: pb.SetupResponse | pb.TeardownResponse) -> None:
        """Records a log line, usage or an event from outside a turn."""
        self._transcript.receive(message.ByteSize())
        session = message.session_key or None
        if message.HasField("log"):
            self._transcript.log("adapter", message.log)
        elif message.HasField("usage"):
            usage = wire.usage(message.usage, self._start.experiment.model or "")
            gateways = self._start.gateways
            self._transcript.add_usage(gateways.bill_late(usage) if gateways else [usage], session)
        elif message.HasField("event"):
            self._take_late(message.event, session)

    def _take_late(self, sent: events_pb2.StreamEvent, session: str | None) -> None:
        if (event := wire.event(sent, session)) is None:
            # An empty event stands for one that could not be sent whole.
            what = "this niceeval does not know" if sent.ByteSize() else "was cut or left out"
            why = f"the adapter sent an event that {what}"
            self._transcript.warn(f"outside a turn, {why}")
            self._transcript.lose(why, session)
        elif self._closing and echoes_teardown(event, self._transcript.turns):
            self._transcript.log("adapter", f"on giving up an unanswered request: {event.model_dump_json()}")
        else:
            self._transcript.add(event)

    async def _teardown(self) -> None:
        seconds = HURRIED_TEARDOWN_SECONDS if self._hurry else TEARDOWN_SECONDS
        request = pb.TeardownRequest(attempt_id=self._id)
        call = self._connection.stub.Teardown(request, metadata=self._metadata, timeout=seconds)
        try:
            async for message in call:
                if message.HasField("failure"):
                    self._transcript.warn(f"Teardown failed: {wire.failure(message.failure)}")
                else:
                    self._take_report(message)
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                self._broke_off(f"Teardown did not finish within {seconds} s")
            elif error.code() == grpc.StatusCode.UNIMPLEMENTED:
                self._transcript.warn("the adapter does not implement Teardown")
            else:
                self._broke_off(f"Teardown failed: {await self._rpc_error(error, 'Teardown')}")
        except AttemptError as error:
            self._broke_off(f"Teardown failed: {error}")
        finally:
            call.cancel()

    async def _rpc_error(self, error: grpc.aio.AioRpcError, call: str) -> AttemptError:
        details = shorten(error.details() or "no reason given", 1000)
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            self._server.suspect(self._connection)
            return self._lost(await self._server.explain_loss(details))
        message = f"the adapter answered {call} with {error.code().name}: {details}"
        # Proxies and stopping servers break a stream in these ways.
        broken = error.code() in (grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL)
        return self._lost(message) if broken else AttemptError("adapter", message)

    def _lost(self, message: str) -> AttemptError:
        """The error for a lost connection. A retry is safe only while no turn has been sent."""
        return AttemptError("adapter", message, retry_after=None if self._has_sent else 0)


def _attempt_start(attempt_id: str, start: AttemptStart) -> pb.AttemptStart:
    experiment, workspace = start.experiment, start.workspace
    message = pb.AttemptStart(
        attempt_id=attempt_id,
        experiment_id=repair(experiment.id),
        model=experiment.model or "",
        reasoning_effort=experiment.reasoning_effort or "",
        flags_json=json.dumps(experiment.flags),
        otlp_endpoint=start.otlp_endpoint,
        suite=repair(start.suite),
        run_id=start.run_id,
        eval_id=repair(start.eval_id),
        fixture_json="" if start.fixture is None else json.dumps(start.fixture),
        revision=wire.REVISION,
    )
    if workspace is not None:
        info = sandbox_pb2.SandboxInfo(id=workspace.id, workdir=workspace.workdir, home=workspace.home)
        info.network = _NETWORKS[start.network]
        message.sandbox.CopyFrom(info)
    return message
