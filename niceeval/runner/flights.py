"""Makes the records of tries in flight. It samples on a timer, so a fast try costs only a dict entry."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context

from niceeval.model import TurnRecord
from niceeval.model.events import Event
from niceeval.results.lost import lost_try
from niceeval.results.redact import redact_line
from niceeval.results.secrets import Secrets
from niceeval.results.split_secrets import SplitMasker
from niceeval.runner.attempt import Environment
from niceeval.runner.notifier import Progress
from niceeval.runner.verdict import spend_of

FIRST_SAMPLE_SECONDS = 1
SAMPLE_SECONDS = 0.4
MAX_RECORD_BYTES = 8 << 20
"""Past this a record gets no more events or turns. It still gets the spend."""


class FlightRecorder:
    """Sends `progress` the masked lines that each slow try has added since the last sample."""

    def __init__(self, secrets: Secrets, progress: Progress, learn_secrets: Callable[[], None]) -> None:
        self._secrets, self._progress, self._learn_secrets = secrets, progress, learn_secrets
        self._began: dict[Environment, float] = {}
        self._records: dict[Environment, _Record] = {}
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def following(self, env: Environment) -> Iterator[None]:
        self._began[env] = time.monotonic()
        self._schedule()
        try:
            yield
        finally:
            del self._began[env]
            self._records.pop(env, None)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _schedule(self) -> None:
        if self._began and not self._timer:
            # An empty context, so that the samples belong to no attempt.
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(SAMPLE_SECONDS, self._sample, context=Context())

    def _sample(self) -> None:
        self._timer = None
        self._schedule()
        self._learn_secrets()
        due = time.monotonic() - FIRST_SAMPLE_SECONDS
        for env in [env for env, began in self._began.items() if began <= due]:
            record = self._records.get(env)
            if anew := record is None or record.may_hold_a_secret():
                record = self._records[env] = _Record(env, self._secrets)
            if record and (lines := record.news()):
                self._progress(env.job.key, lines, anew)


class _Record:
    """What has been sent of one try."""

    def __init__(self, env: Environment, secrets: Secrets) -> None:
        self._env, self._secrets, self._transcript = env, secrets, env.recorder.transcript
        self._named = len(self._transcript.secrets)
        self._revision = secrets.revision
        self._masker = SplitMasker(secrets, growing=True)
        self._sent = bytearray()
        self._events = 0
        self._statuses: dict[int, str] = {}
        self._spend: dict[str, object] = {}
        self._full = False

    def may_hold_a_secret(self) -> bool:
        """Whether a secret that has been named since could be in what was sent, which must then go."""
        revision, self._revision = self._revision, self._secrets.revision
        if len(self._transcript.secrets) > self._named:
            return True
        return revision != self._revision and self._secrets.may_be_in(bytes(self._sent))

    def news(self) -> bytes:
        env, start = self._env, len(self._sent)
        events = self._transcript.evidence.events[self._events :]
        self._events += len(events)
        turns = [
            each for each in self._transcript.evidence.turns if self._statuses.get(each.turn) != each.status
        ]
        self._statuses |= {each.turn: each.status for each in turns}
        with env.recorder.provisional_bill():
            spend = spend_of(env.recorder, env.recorder.spend())
        if not (events or turns or spend != self._spend):
            return b""
        # Other attempts' secrets may have pushed this one's out.
        self._secrets.add_for_attempt(self._transcript.secrets)
        lines = b""
        if spend != self._spend:
            facts = {name: env.facts.get(name) for name in ("agent", "agent_version", "started_at")}
            result = lost_try(env.job.key, model=env.job.experiment.info.model, **facts, **spend)
            self._spend, lines = spend, redact_line("result", result, self._secrets)
        if not self._full:
            self._add(turns, events)
        return lines + self._sent[start:]

    def _add(self, turns: list[TurnRecord], events: list[Event]) -> None:
        for kind, values in (("turn", turns), ("event", self._masker.mask(events))):
            for value in values:
                self._sent += redact_line(kind, value, self._secrets)
                if len(self._sent) > MAX_RECORD_BYTES:
                    self._full = True
                    self._sent += b'{"full":true}\n'
                    return
