"""Carries what the author reports to the stream that it belongs on."""

import threading
from collections.abc import Callable, Mapping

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

    def add_usage(self, model: str, counts: Mapping[str, float | None]) -> None:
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

    A report goes to its session's running turn, whichever turn's `ctx` made it. Outside a turn, events and
    logs go on the lease (the Setup stream) or the Teardown stream. Those carry no usage or artifacts, which
    wait for the next turn.
    """

    def __init__(self) -> None:
        self.lease = Outbox()
        self.teardown: Outbox | None = None
        self._lock = threading.RLock()
        self._turns: dict[Session, TurnStream] = {}
        self._secrets: list[str] = []
        self._deferred: list[tuple[str, Callable[[TurnStream], None]]] = []

    def turn_of(self, session: Session) -> TurnStream | None:
        return self._turns.get(session)

    def begin(self, session: Session, turn: TurnStream) -> None:
        with self._lock:
            self._turns[session] = turn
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
            if turn := self._turns.get(session):
                turn.cut |= event.cut
                turn.outbox.put(pb.SendResponse(events=[event.message]))
            elif self.teardown:
                self.teardown.put(pb.TeardownResponse(event=event.message))
            else:
                self.lease.put(pb.SetupResponse(event=event.message))

    def log(self, session: Session | None, text: str) -> None:
        with self._lock:
            if session and (turn := self._turns.get(session)):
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
            if turn := self._turns.get(session):
                add(turn)
            else:
                self._deferred.append((what, add))

    def log_undelivered(self) -> None:
        for what, _ in self._deferred:
            self.log(None, f"{what} was reported after the last turn, so it is not stored")
        self._deferred.clear()
