"""The environment of an experiment that has no agent, whose evals replay logs or check values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from niceeval.client import Adapter
from niceeval.client.servers import OnSilence, Server, servers_for
from niceeval.context import Agent
from niceeval.model import Attachment, AttemptError, Exchange, Identity, Transcript
from niceeval.model.adapters import NO_AGENT, NoAgent
from niceeval.runner.live import LiveEnvironment
from niceeval.runner.services import Offer


@servers_for.register
def _no_servers(spec: NoAgent, on_silence: OnSilence) -> list[Server]:
    return []


class NoAdapter(Adapter):
    """An adapter with no servers, which describes itself."""

    def __init__(self) -> None:
        super().__init__(NO_AGENT)

    async def describe(self) -> Identity:
        # With a version, `--cached` can reuse the judges' work on an unchanged log.
        return Identity(name=str(NO_AGENT), version="1")


class NoAgentEnvironment(LiveEnvironment):
    """Has a real fixture, and refuses every turn."""

    def services(self) -> AbstractAsyncContextManager[list[Offer]]:  # type: ignore[override]
        return nullcontext([])

    def agent(self, fixture: Any, offers: list[Offer]) -> AbstractAsyncContextManager[Agent]:  # type: ignore[override]
        return nullcontext(_Nobody(self.recorder.transcript))


class _Nobody:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript

    async def send(self, turn: Exchange, files: Sequence[Attachment], enough: Callable[[], bool]) -> None:
        self._transcript.end_turn(turn)
        raise AttemptError("eval", "the eval sends a turn, and this experiment has no agent. Give it agent=.")
