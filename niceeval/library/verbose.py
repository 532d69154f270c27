"""`--verbose`: prints each attempt's conversation, and what launched adapters print, as it happens."""

from __future__ import annotations

from collections.abc import Callable

from niceeval.client import Adapter
from niceeval.model import Event, Exchange, Subscriber, Transcript
from niceeval.model.text import shorten
from niceeval.runner.executor import LocalExecutor, Try
from niceeval.runner.live import LiveEnvironment
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job
from niceeval.terminal.transcript import describe_event

MAX_TEXT = 4000
MAX_LINE_BYTES = 1 << 16

_WHOLE = 1 << 30


class VerboseExecutor(LocalExecutor):
    """Says what happens in its attempts, masked. Each line starts with the name of its source."""

    async def open(self, run_id: str, notifier: Notifier) -> None:
        await super().open(run_id, notifier)
        self._say, self._several = notifier.note, len(self._plan.experiments) > 1
        for spec, adapter in self._adapters.items():
            names = [each.info.id for each in self._plan.experiments if each.agent == spec]
            self._follow_adapter(adapter, ", ".join(names))

    async def _run(self, job: Job, env: LiveEnvironment) -> Try:
        self._follow_attempt(job, env.recorder.transcript)
        return await super()._run(job, env)

    def _follow_attempt(self, job: Job, transcript: Transcript) -> None:
        info, known = job.experiment.info, 0
        name = f"{info.id}/" * self._several + job.eval.id + f"/a{job.attempt}" * (info.runs > 1)

        def say(text: str) -> None:
            nonlocal known
            self._secrets.add_for_attempt(transcript.secrets[known:])
            known = len(transcript.secrets)
            self._print(name, text)

        transcript.subscribers.append(_Conversation(say))

    def _follow_adapter(self, adapter: Adapter, experiment: str) -> None:
        name = f"adapter of {experiment}" if self._several else "adapter"
        unfinished = bytearray()

        def take(data: bytes) -> None:
            # Whole lines only, since a secret may be split between two reads.
            self._secrets.add_for_run(adapter.tokens)
            *lines, rest = (unfinished + data).split(b"\n")
            unfinished[:] = rest[:MAX_LINE_BYTES]  # Far more than is shown.
            for line in lines:
                self._print(name, line.decode(errors="replace").removesuffix("\r"))

        adapter.follow_output(take)

    def _print(self, name: str, text: str) -> None:
        lines = shorten(self._secrets.clean(text), MAX_TEXT).split("\n")
        self._say("\n".join(f"{name} | {line}" for line in lines))


class _Conversation(Subscriber):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._tools: dict[str, str] = {}

    def on_turn_start(self, turn: Exchange) -> None:
        self._say(f"user: {turn.record.text}")

    def on_event(self, event: Event) -> None:
        if event.type == "command":
            self._say(f"eval runs: {event.command}")
        else:
            self._say(describe_event(event, self._tools, _WHOLE)[0])

    def on_turn_end(self, turn: Exchange) -> None:
        if turn.record.status != "completed":
            self._say(f"turn {turn.record.turn} ended as {turn.record.status}")

    def on_log(self, source: str, text: str) -> None:
        self._say(f"{source} log: {text}")
