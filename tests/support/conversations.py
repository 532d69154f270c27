"""Runs an eval in this process, against an agent that a function plays."""

import asyncio
from pathlib import Path

from niceeval.context import EvalContext, Recorder, StopEval
from niceeval.model import ExperimentInfo
from niceeval.results.cost import Price, PriceList
from niceeval.runner.evaluate import recheck


class PlayedAgent:
    def __init__(self, transcript, play):
        self._transcript, self._play = transcript, play

    async def send(self, turn, files, enough):
        try:
            await self._play(self._transcript, turn, enough)
        finally:
            self._transcript.end_turn(turn)


def converse(evaluate, play, limits=None):
    """Runs `evaluate(t, recorder)`, with `play(transcript, turn, enough)` for each turn."""
    prices = PriceList({"priced": Price(input=3, output=7), "other": Price(input=1, output=1)})
    recorder = Recorder(Path("/nowhere"), prices.cost, None)
    t = EvalContext(recorder, PlayedAgent(recorder.transcript, play), ExperimentInfo(id="e"), limits)

    async def main():
        try:
            await evaluate(t, recorder)
        except StopEval:
            recorder.stopped = True

    asyncio.run(main())
    recheck(recorder)
    return recorder
