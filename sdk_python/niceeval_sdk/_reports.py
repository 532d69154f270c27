"""Carries what the author reports to the stream that it belongs on."""

import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from . import _wire
from ._outbox import Outbox
from ._proto import PIECE, pb
from ._session import Session


class TurnStream:
    """The reply to one Send."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.outbox = Outbox(merge=True)
        self.cut = False
        self._usage: dict[str, pb.Usage] = {}

    def sum_usage(self, model: str, counts: Mapping[str, float | None]) -> None:
        """Sends the totals by model, which is all that a runner of revision 1 takes."""
        self._usage[model] = _wire.add_usage(self._usage.get(model, pb.Usage(model)), counts)
        # Each list replaces the one before, so two must not be merged.
        self.outbox.put(pb.SendResponse(usage=list(self._usage.values())), ends_batch=True)

    def add_artifact(self, name: str, mime_type: str, data: bytes) -> None:
        for start in range(0, len(data) or 1, PIECE):
            part = pb.Attachment(name, mime_type, data[start : start + PIECE])
            self.outbox.put(pb.SendResponse(artifacts=[part]))

    def add_secrets(self, secrets: list[str]) -> None:
        self.outbox.put(pb.SendResponse(secrets=secrets), ends_batch=True)


class Reports:
    """Routes an attempt's events, logs, usage and files to the right stream.

    A report goes to its session's running turn, whichever turn's `ctx` made it. With no such turn, it goes on
    the lease (the Setup stream) or the Teardown stream. Those carry no artifacts, and for a runner of
    revision 1 no usage, so these wait for the next turn.
    """

    def __init__(self, runner_revision: int) -> None:
        self._runner_revision = runner_revision
        self._keys: dict[Session, str] = {}
        self._torn_down = self._has_warned = False
        self.lease = Outbox()
        self.teardown: Outbox | None = None
        self._lock = threading.RLock()
        self._turns: dict[Session, TurnStream] = {}
        self._secrets: list[str] = []
        self._deferred: list[tuple[str, Callable[[TurnStream], None]]] = []

    def turn_of(self, session: Session) -> TurnStream | None:
        return self._turns.get(session)

    def begin(self, session: Session, key: str, turn: TurnStream) -> None:
        with self._lock:
            self._turns[session], self._keys[session] = turn, key
            if self._secrets:  # this stream may overtake the one that first carried them
                turn.add_secrets(self._secrets)
            deferred, self._deferred = self._deferred, []
            for _, add in deferred:
                add(turn)

    def end(self, session: Session, last: pb.SendResponse) -> None:
        with self._lock:
            if turn := self._turns.pop(session, None):
                if turn.cut and last.end is not None:
                    notes = (last.end.coverage_note, "a value over 64 MiB was cut")
                    last.end.coverage = pb.Coverage.PARTIAL
                    last.end.coverage_note = "; ".join(filter(None, notes))
                turn.outbox.close(last)

    def event(self, session: Session, event: _wire.EncodedEvent) -> None:
        with self._lock:
            if turn := self._open_turn(session):
                turn.cut |= event.cut
                turn.outbox.put(pb.SendResponse(events=[event.message]))
            else:
                if event.cut:  # an empty event makes the runner take coverage as partial
                    self._outside_turn(session, event=pb.StreamEvent())
                self._outside_turn(session, event=event.message)

    def usage(self, session: Session, model: str, counts: Mapping[str, float | None]) -> None:
        usage = _wire.add_usage(pb.Usage(model), counts)  # a bad count raises here, even if it must wait
        with self._lock:
            if self._runner_revision < 2:
                what = f"usage {usage.to_json()}, which this runner takes only in a turn (upgrade niceeval),"
                self.for_turn(session, what, lambda turn: turn.sum_usage(model, counts))
            elif turn := self._open_turn(session):
                turn.outbox.put(pb.SendResponse(added_usage=[usage]))
            else:
                self._outside_turn(session, usage=usage)

    def log(self, session: Session | None, text: str) -> None:
        with self._lock:
            if session and (turn := self._open_turn(session)):
                turn.outbox.put(pb.SendResponse(logs=[text]))
            elif self.teardown:
                self.teardown.put(pb.TeardownResponse(log=self.masked(text)))
            else:
                self.lease.put(pb.SetupResponse(log=text))

    def secret(self, secret: str) -> None:
        """Announces a secret on every open stream, because one stream can overtake another."""
        with self._lock:
            if secret and secret not in self._secrets:
                self._secrets.append(secret)
                self.lease.put(pb.SetupResponse(secret=secret))
                for turn in self._turns.values():
                    turn.add_secrets([secret])

    def masked(self, text: str) -> str:
        """Hides the secrets in text for the Teardown stream or stderr, which cannot announce them."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def for_turn(self, session: Session, what: str, add: Callable[[TurnStream], None]) -> None:
        with self._lock:
            if turn := self._open_turn(session):
                add(turn)
            elif self._torn_down:
                self._warn(f"{what} was reported after the last turn, so it is not stored")
            else:
                self._deferred.append((what, add))

    def log_undelivered(self) -> None:
        with self._lock:
            self._torn_down = True
            for what, _ in self._deferred:
                text = f"{what} was reported after the last turn, so it is not stored"
                self.log(None, text)
                self._warn(text)
            self._deferred.clear()

    def _open_turn(self, session: Session) -> TurnStream | None:
        """The session's running turn, unless the runner has hung up on it."""
        turn = self._turns.get(session)
        return turn if turn and not turn.outbox.closed else None

    def _outside_turn(self, session: Session, **report: Any) -> None:
        key = self._keys.get(session, "")
        if self.teardown and not self.teardown.closed:
            self.teardown.put(pb.TeardownResponse(**report, session_key=key))
        elif not self.lease.closed:
            self.lease.put(pb.SetupResponse(**report, session_key=key))
        else:
            self._warn("events or usage came after their attempt had ended. Await that work in teardown")

    def _warn(self, text: str) -> None:
        """Tells stderr of the attempt's first loss only, because a stray task may report without end."""
        if not self._has_warned:
            self._has_warned = True
            print(self.masked(f"niceeval: {text}"), file=sys.stderr)
