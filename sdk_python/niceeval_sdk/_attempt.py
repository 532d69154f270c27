"""One attempt's life: setup, turns, teardown. It runs on the transport's loop."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from grpclib import GRPCError, Status

from . import _wire
from ._agent import Agent
from ._context import AgentContext, AttemptState
from ._job import Job
from ._outbox import Outbox
from ._proto import REVISION, pb
from ._reports import TurnStream
from ._session import Session
from ._turn import Turn
from ._values import repair

TURN_GRACE = 5.0  # how long teardown waits for a cancelled turn to stop


class Attempt(AttemptState):
    def __init__(self, agent: Agent, start: pb.AttemptStart, author_loop: asyncio.AbstractEventLoop) -> None:
        try:
            super().__init__(start, agent.tracing.env if agent.tracing else None)
        except (ValueError, RecursionError) as error:
            raise GRPCError(Status.INVALID_ARGUMENT, f"flags or fixture are not JSON: {error}") from None
        self.agent = agent
        self.stopped = False
        self._author_loop = author_loop
        self._hook_session = Session()
        self._sessions: dict[str, Session] = {}
        self._jobs: set[Job] = set()
        self._turns: dict[int, Job] = {}
        self._cancelled_early: set[int] = set()
        self._cleanup: Callable[[], object] | None = None
        self._ending = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    def end(self) -> None:
        """Starts the teardown, which `task` carries out once, whoever asks and however often."""
        self._ending.set()
        for job in list(self._jobs):
            job.cancel()

    async def _run(self) -> list[pb.Failure]:
        error = await self._set_up()
        if error is None:
            self.ready = True
            ready = pb.AttemptReady(
                self.manifest_json, repair(self.agent.version), REVISION, self.agent.features
            )
            self.reports.lease.put(pb.SetupResponse(ready=ready))
            await self._ending.wait()
        failures = await self._tear_down()
        if not self.reports.teardown:
            for failure in failures:
                self._warn(f"teardown of attempt {self.start.attempt_id} failed:\n{failure.stack}")
        if error is not None:
            # Last, because it ends the stream that the teardown's sandbox calls need.
            self.reports.lease.close(pb.SetupResponse(failure=_wire.failure(error)))
        return failures

    async def _set_up(self) -> BaseException | None:
        if self.agent.setup:
            cleanup, error = await self._hook(self.agent.setup, cancellable=True)
            if error is not None:
                return error
            if not (cleanup is None or callable(cleanup)):
                return TypeError(f"setup must return a cleanup function or None, not {cleanup!r:.80}")
            self._cleanup = cleanup
        if self.start.otlp_endpoint and self.agent.tracing and self.agent.tracing.configure:
            await self._configure_tracing(self.agent.tracing.configure)
        return None

    async def _configure_tracing(self, configure: Callable[..., object]) -> None:
        _, error = await self._hook(
            lambda ctx: configure(None if self.start.sandbox is None else ctx.sandbox, ctx), cancellable=True
        )
        if error is not None:  # broken tracing never fails an attempt
            self.reports.log(None, f"tracing.configure failed:\n{_wire.failure(error).stack}")

    async def _tear_down(self) -> list[pb.Failure]:
        if running := [asyncio.wrap_future(job.outcome) for job in list(self._jobs)]:
            await asyncio.wait(running, timeout=TURN_GRACE)
        closers = []
        for session in (*self._sessions.values(), self._hook_session):
            if self.reports.turn_of(session):
                stuck = pb.Failure("send was cancelled but did not stop: a plain def must poll ctx.cancelled")
                self.reports.end(session, pb.SendResponse(failure=stuck))
            held = session.take()
            closers.append(getattr(held, "aclose", None) or getattr(held, "close", None))
        outcomes = [await Job(self._author_loop).run(f) for f in (*closers, self._cleanup) if callable(f)]
        if self.agent.teardown:
            outcomes.append(await self._hook(self.agent.teardown, cancellable=False))
        self.reports.log_undelivered()
        return [_wire.failure(error) for _, error in outcomes if error is not None]

    async def _hook(self, hook: Callable[..., Any], *, cancellable: bool) -> tuple[Any, BaseException | None]:
        job = Job(self._author_loop)
        if cancellable:
            self._jobs.add(job)
            if self._ending.is_set():
                job.cancel()
        outcome = await job.run(hook, AgentContext(self, self._hook_session, job.cancelled, {}))
        self._jobs.discard(job)
        return outcome

    def _warn(self, text: str) -> None:
        self.reports.log(None, text)
        print(self.reports.masked(text), file=sys.stderr)

    def begin_turn(self, request: pb.SendRequest) -> tuple[Job, Outbox]:
        if self._ending.is_set():
            raise GRPCError(Status.NOT_FOUND, "this attempt has ended")
        if not self.ready:
            raise GRPCError(Status.FAILED_PRECONDITION, "this attempt is not ready yet")
        if request.history and not self.agent.accepts_history:
            raise GRPCError(Status.FAILED_PRECONDITION, "this agent lacks the feature `history`")
        try:
            input = _wire.turn_input(request)
        except (ValueError, RecursionError) as error:
            raise GRPCError(Status.INVALID_ARGUMENT, f"a call in the history is not JSON: {error}") from None
        session = self._sessions.setdefault(request.session_key, Session())
        if self.reports.turn_of(session):
            raise GRPCError(Status.FAILED_PRECONDITION, "this session is in the middle of a turn")
        job, turn = Job(self._author_loop), TurnStream(request.turn)
        ctx = AgentContext(self, session, job.cancelled, request.trace_headers)
        self.reports.begin(session, request.session_key, turn)
        self._jobs.add(job)
        self._turns[turn.number] = job

        def finish(outcome: Future[tuple[Any, BaseException | None]]) -> None:
            last = _last_message(ctx, *outcome.result())
            if self.stopped and ctx.cancelled:  # only the runner may have a turn end as cancelled
                last = pb.SendResponse(failure=pb.Failure("the adapter was told to stop"))
            self._turns.pop(turn.number, None)
            self.reports.end(session, last)
            self._jobs.discard(job)

        job.outcome.add_done_callback(finish)
        if turn.number in self._cancelled_early:
            job.cancelled.set()
            job.outcome.set_result((None, asyncio.CancelledError()))
        else:
            job.start(self.agent.send, input, ctx)
        return job, turn.outbox

    def cancel_turn(self, number: int) -> None:
        if job := self._turns.get(number):
            job.cancel()
        else:
            self._cancelled_early.add(number)


def _last_message(ctx: AgentContext, turn: Any, error: BaseException | None) -> pb.SendResponse:
    cancelled, end = ctx.cancelled, pb.TurnEnd()
    if error is None and not (cancelled and turn is None):
        try:
            if not isinstance(turn, Turn):
                raise TypeError(f"send must return a Turn, not {turn!r:.80}")
            ctx.emit(*turn.events)
            end = _wire.turn_end(turn)
        except Exception as invalid:
            error = invalid
    if cancelled:
        if isinstance(error, Exception):
            ctx.log(f"after it was cancelled, send raised:\n{_wire.failure(error).stack}")
        end.status = pb.TurnStatus.CANCELLED
    elif error is not None:
        return pb.SendResponse(failure=_wire.failure(error))
    end.session_id = _wire.line(ctx.session.id or "", 4096)
    return pb.SendResponse(end=end)
