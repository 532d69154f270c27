"""A conversation between a simulated user and the agent."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass

from niceeval.context.handles import Handle
from niceeval.context.recorder import Recorder
from niceeval.context.scope import Scope
from niceeval.context.turn import Turn
from niceeval.model import AttemptError, Exchange, InputRequest, InputResponse, UsageError
from niceeval.model.history import HistoryMessage
from niceeval.model.simulations import Ending, Simulation, UserMove
from niceeval.model.text import repair, show
from niceeval.users import User, UserFunction, UserView
from niceeval.users.view import Line, alternating, describe_request, lines_of

MAX_TURNS = 1000

Until = Callable[[Turn], object]


class Talk(Scope):
    """A finished conversation with a simulated user. Its assertions and judges cover its turns alone."""

    def __init__(self, recorder: Recorder, simulation: Simulation) -> None:
        self._recorder = recorder
        self._simulation = simulation
        self._turns = [recorder.transcript.turns[number - 1] for number in simulation.turns]

    def _exchanges(self) -> list[Exchange]:
        return self._turns

    @property
    def ending(self) -> Ending:
        """Why it ended: "done", "gave_up", "max_turns", "until" or "agent_failed".

        "done" and "gave_up" are the user's opinion. No ending but "agent_failed" fails the attempt by itself.
        """
        assert self._simulation.ending
        return self._simulation.ending

    @property
    def reason(self) -> str:
        """The user's own words on why they ended it, or ""."""
        return self._simulation.reason

    @property
    def turns(self) -> list[Turn]:
        """The agent's turns, in order."""
        return [Turn(self._recorder, turn) for turn in self._exchanges()]

    @property
    def reply(self) -> str:
        """The last turn's message, or "" if the user ended it before any turn."""
        return Turn(self._recorder, self._turns[-1]).message if self._turns else ""


@dataclass(frozen=True, slots=True)
class Channel:
    """A session, as a simulated user takes part in it."""

    history: list[HistoryMessage]
    turns: list[Exchange]
    requests: Callable[[], list[InputRequest]]
    send: Callable[[str, list[InputResponse]], Awaitable[Turn]]


def describe_user(user: object, session: str) -> Simulation:
    """The start of a simulation's record. Raises UsageError unless `user` is a `User` or a function."""
    if isinstance(user, User):
        return Simulation(session=session, goal=repair(user.goal), persona=repair(user.persona))
    if not _takes_one_argument(user):
        raise UsageError(
            f"simulate takes User(goal=...) or a function of one argument, not {show(user, 80)}."
        )
    return Simulation(session=session, function=getattr(user, "__name__", type(user).__name__))


def check_ends(max_turns: object, until: object) -> None:
    """Raises UsageError for a `max_turns` or an `until` that `simulate` cannot use."""
    if type(max_turns) is not int or not 1 <= max_turns <= MAX_TURNS:
        raise UsageError(f"max_turns is a whole number from 1 to {MAX_TURNS:,}, not {max_turns!r}.")
    if until is not None and not _takes_one_argument(until):
        raise UsageError(f"until takes a function of the agent's latest turn, not {show(until, 80)}.")


def _takes_one_argument(function: object) -> bool:
    if not callable(function) or isinstance(function, type):
        return False
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        return False
    return True


class Simulator:
    """Lets a simulated user and the agent take turns, and keeps the record."""

    def __init__(
        self, recorder: Recorder, channel: Channel, user: User | UserFunction, simulation: Simulation
    ) -> None:
        self._recorder = recorder
        self._channel = channel
        self._simulation = simulation
        try:
            self._ask = recorder.cast_user(user, simulation)
        except AttemptError as error:
            recorder.stop(error)
        recorder.transcript.evidence.simulations.append(simulation)

    async def run(self, max_turns: int, until: Until | None) -> Talk:
        self._simulation.ending = await self._converse(max_turns, until)
        if self._simulation.ending in ("done", "gave_up"):
            self._simulation.reason = self._simulation.moves[-1].reason
        if not self._channel.turns:
            # Whatever the eval checks next would fail an agent that was never asked.
            why = self._simulation.explain_ending()
            self._recorder.stop(AttemptError("user", f"the simulated user sent no message ({why})"))
        return Talk(self._recorder, self._simulation)

    async def _converse(self, max_turns: int, until: Until | None) -> Ending:
        turns = self._simulation.turns
        while True:
            requests, over = self._channel.requests(), len(turns) >= max_turns
            if over and requests:
                return "max_turns"
            # The user reads the last allowed turn too, since that may be the one that met the goal.
            move, text, responses = await self._compose(requests)
            if move.ending and (over or not move.text):
                return move.ending
            if over:
                return "max_turns"
            turns.append(len(self._recorder.transcript.turns) + 1)
            turn = await self._channel.send(text, responses)
            if turn.status == "failed":
                return "agent_failed"
            if until and await self._holds(until, turn):
                return "until"
            # "Yes, go ahead. [DONE]" must not hang up on an agent that has yet to act.
            if move.ending and turn.status != "waiting":
                return move.ending

    async def _compose(self, requests: list[InputRequest]) -> tuple[UserMove, str, list[InputResponse]]:
        """The user's latest move, with the text and the responses of the turn that it leads to."""
        lines = self._lines()
        if not requests:
            move = await self._move(lines, None)
            return move, move.text, []
        responses, words = [], []
        for request in requests:
            lines.append(("assistant", describe_request(request)))
            move = await self._move(lines, request)
            if not move.text:
                break
            if request.options:
                labels = {option.id: option.label for option in request.options}
                responses.append(InputResponse(request_id=request.id, option_id=move.text))
                words.append(labels.get(move.text) or move.text)
            else:
                responses.append(InputResponse(request_id=request.id, text=move.text))
                words.append(move.text)
            lines.append(("user", words[-1]))
        return move, "\n".join(words), responses

    def _lines(self) -> list[Line]:
        """What has been said, with what the agent added between its turns."""
        session = self._simulation.session
        late = [each for each in self._recorder.transcript.late if each.record.session == session]
        turns = sorted([*self._channel.turns, *late], key=lambda each: each.record.turn)
        return list(lines_of(self._channel.history, turns))

    async def _move(self, lines: list[Line], request: InputRequest | None) -> UserMove:
        recorder = self._recorder
        if recorder.stopped:
            recorder.stop()
        messages = [{"role": role, "content": text} for role, text in alternating(lines)]
        view = UserView(messages, deepcopy(request), len(self._simulation.turns))
        try:
            move = await self._ask(view)
        except AttemptError as error:
            recorder.stop(error)
        if recorder.stopped:
            recorder.stop()
        move.position = position(recorder)
        self._simulation.moves.append(move)
        return move

    async def _holds(self, until: Until, turn: Turn) -> bool:
        before = len(self._recorder.assertions)
        found = until(turn)
        if isinstance(found, Handle):
            # Left in, the assertion would fail an agent that has only not got there yet.
            del self._recorder.assertions[before:]
            raise UsageError(
                "until must not be an assertion, which would fail the attempt at each earlier turn. "
                'Write a plain test, such as `any(call.name == "refund" for call in turn.tool_calls)`.'
            )
        return bool(await found if inspect.isawaitable(found) else found)


def position(recorder: Recorder) -> int:
    """How far an attempt has come: its turns begun, its turns ended and its users' moves."""
    transcript = recorder.transcript
    ended = sum(turn.record.ended_after > 0 for turn in transcript.turns)
    return len(transcript.turns) + ended + sum(len(each.moves) for each in transcript.evidence.simulations)
