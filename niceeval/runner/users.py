"""Where an attempt's simulated users come from: live, or from a stored run."""

from __future__ import annotations

import asyncio
import math
import time
from collections import defaultdict, deque
from functools import partial

from niceeval.context import Recorder
from niceeval.context.talk import position
from niceeval.llm import Model, Models
from niceeval.model import AttemptError, UsageError
from niceeval.model.simulations import Simulation, UserMove
from niceeval.results.redact import redact
from niceeval.results.secrets import Secrets
from niceeval.runner.deadline import Deadline
from niceeval.runner.recordings import PATIENCE_SECONDS
from niceeval.users import User, UserFunction, UserView
from niceeval.users.players import Player, ask_function, ask_model

NO_MODEL = (
    'no model plays the simulated user. Add user_model=Model(model="…") to define_config() or '
    "define_experiment(), or model= to the User."
)


class LiveUsers:
    """Has models and functions play an attempt's users. A model's time is off the attempt's clock."""

    def __init__(self, recorder: Recorder, deadline: Deadline, models: Models, default: Model | None) -> None:
        # Not the recorder, which refers to us: a cycle would leave every attempt to the garbage collector.
        self._transcript, self._judging = recorder.transcript, recorder.judging
        self._deadline = deadline
        self._models = models
        self._default = default

    def cast(self, user: User | UserFunction, simulation: Simulation) -> Player:
        if not isinstance(user, User):
            return partial(ask_function, user)
        if (model := user.model or self._default) is None:
            raise UsageError(NO_MODEL)
        simulation.model = model.model
        self._transcript.secrets += model.secrets()

        async def play(view: UserView) -> UserMove:
            call = asyncio.create_task(ask_model(self._models, model, user, simulation.usage, view))
            # A request that the eval walks out on is paid for all the same, so the attempt waits for it.
            self._judging.append(call)
            call.add_done_callback(lambda _: call.cancelled() or call.exception())
            with self._deadline.paused():
                await asyncio.wait([call])
            return call.result()

        return play


class RecordedUsers:
    """Gives each session's users the moves that they made, provided that they are the same users."""

    def __init__(self, recorder: Recorder, stored: list[Simulation], secrets: Secrets) -> None:
        self._recorder = recorder
        self._secrets = secrets
        self._waiting: dict[str, deque[Simulation]] = defaultdict(deque)
        self._in_step = True
        for simulation in stored:
            self._waiting[simulation.session].append(simulation)

    def cast(self, user: User | UserFunction, simulation: Simulation) -> Player:
        if not self._waiting[simulation.session]:
            raise AttemptError("replay", "the eval now simulates a user who was not recorded")
        recorded, masked = self._waiting[simulation.session].popleft(), redact(simulation, self._secrets)
        for what in ("goal", "persona", "function"):
            if getattr(recorded, what) not in (getattr(simulation, what), getattr(masked, what)):
                raise AttemptError("replay", f"the simulated user now has another {what} than was recorded")
        simulation.model, simulation.usage = recorded.model, recorded.usage
        moves = deque(recorded.moves)

        async def play(view: UserView) -> UserMove:
            if not moves and recorded.ending is None:
                # The eval stopped or walked out while this user was thinking, and may do so again.
                await self._wait_for(math.inf)
                raise AttemptError("replay", "the conversation was cut short when it was recorded")
            if not moves:
                raise AttemptError("replay", "the conversation now goes on for longer than was recorded")
            await self._wait_for(moves[0].position)
            return moves.popleft().model_copy()

        return play

    async def _wait_for(self, wanted: float) -> None:
        """Keeps parallel sessions in their recorded order, unless the eval no longer runs them all."""
        reached, deadline = -1, 0.0
        while self._in_step and (now := position(self._recorder)) < wanted:
            if self._recorder.stopped:
                self._recorder.stop()
            if now > reached:
                reached, deadline = now, time.monotonic() + PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                self._in_step = False
            await asyncio.sleep(0.001)
