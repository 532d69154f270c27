"""Everything that one attempt has found so far."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, NoReturn, ParamSpec, Protocol, TypeVar

from niceeval.model import (
    Answer,
    Assertion,
    Attachment,
    AttemptError,
    Exchange,
    JudgeCall,
    JudgeQuestion,
    ModelUsage,
    Pricer,
    Spend,
    Transcript,
)
from niceeval.model.callers import caller, in_suite, outermost_caller
from niceeval.model.folds import Track
from niceeval.model.simulations import Simulation
from niceeval.model.tally import Tally, spend_in
from niceeval.users import User, UserFunction
from niceeval.users.players import Player

P = ParamSpec("P")
T = TypeVar("T")

group: ContextVar[str | None] = ContextVar("group", default=None)


class StopEval(BaseException):
    """Unwinds an eval whose outcome is recorded already. `except Exception` does not catch it."""


class Agent(Protocol):
    """What a session sends its turns to: an adapter, or a recording of one."""

    async def send(self, turn: Exchange, files: Sequence[Attachment], enough: Callable[[], bool]) -> None:
        """Fills in the turn as it streams, and cancels it once `enough` says so. Raises AttemptError."""


@dataclass(slots=True, eq=False)
class Recorder:
    """The state of one try: its transcript, its assertions and how it ended."""

    root: Path
    price: Pricer
    ask_judge: Callable[[JudgeQuestion, str | None], Coroutine[Any, Any, JudgeCall]]
    replayed: list[Answer] | None = None
    """When rescoring, the recorded answers that have not been asked for yet."""
    transcript: Transcript = field(default_factory=Transcript)
    assertions: list[Assertion] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    metric_units: dict[str, str] = field(default_factory=dict)
    own_usage: list[ModelUsage] = field(default_factory=list)
    judging: list[asyncio.Task[Any]] = field(default_factory=list)
    """The requests to judges and to simulated users' models, which the attempt waits for."""
    cast_user: Callable[[User | UserFunction, Simulation], Player] = field(init=False)
    """Finds who plays a user, and fills in the record's model and usage. Raises AttemptError."""
    fatal_error: AttemptError | None = None
    """What makes the attempt errored whatever its assertions say."""
    eval_error: AttemptError | None = None
    """What the eval raised, which makes the attempt errored unless a gate failed."""
    error_locations: dict[AttemptError, tuple[str, ...]] = field(default_factory=dict)
    """Where the suite's code was at each error, outermost line first."""
    skip_reason: str | None = None
    in_setup: bool = False
    stopped: bool = False
    """The eval has stopped, so a task that it left behind may send nothing more."""
    rechecks: list[Callable[[], None]] = field(default_factory=list)
    """What to do after Teardown, in case evidence came too late for an assertion."""
    reads: list[Any] = field(default_factory=list)
    """The eval's latest readings of the evidence."""
    provisional_bill: Callable[[], AbstractContextManager[None]] = nullcontext
    """Inside it, `spend` includes what a gateway has counted for the turns that still run."""
    _coroutines: list[tuple[Coroutine[Any, Any, Any], str, str | None]] = field(default_factory=list)
    _billed: list[Track] | None = None
    _tally: Tally | None = None

    def here(self) -> str | None:
        """The line of the suite that called into `t`."""
        file, line = caller()
        relative = in_suite(self.root, file)
        return f"{relative}:{line}" if relative else None

    def add(self, assertion: Assertion) -> Assertion:
        place, outermost = assertion.location or self.here(), outermost_caller(self.root)
        # One update, since pydantic is slow to assign.
        vars(assertion).update(location=place, group=group.get())
        if outermost != place:
            assertion.called_from = outermost
        self.assertions.append(assertion)
        return assertion

    def record_error(self, error: AttemptError | None) -> None:
        """Makes the attempt errored. Only the first error is kept, since later ones follow from it."""
        self.fatal_error = self.fatal_error or error

    def locate(self, error: AttemptError, frames: list[tuple[str, str]]) -> AttemptError:
        """Notes the outermost and innermost of the suite's frames at an error, and returns the error."""
        self.error_locations.setdefault(error, tuple(dict(frames[:1] + frames[-1:])))
        return error

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        """Records an AttemptError that ends the block, and goes on after it."""
        try:
            yield
        except AttemptError as error:
            self.record_error(error)

    def has_failed(self, strict: bool) -> bool:
        """Whether an assertion so far fails the attempt."""
        return any(assertion.fails_attempt(strict) for assertion in self.assertions)

    def stop(self, error: AttemptError | None = None) -> NoReturn:
        """Ends the eval here, with the error if one is given."""
        self.record_error(error)
        self.stopped = True
        raise StopEval

    def spend(self) -> Spend:
        """What the agent and the eval's own model calls have used so far."""
        transcript = self.transcript
        if self._billed is None:
            self._billed = [transcript.track(transcript.turns), transcript.track(transcript.late)]
        known = (spend_in(track.view(), self.price) for track in self._billed if track.exchanges)
        return Spend.total([*filter(None, known), *(Spend.of([each], self.price) for each in self.own_usage)])

    def tally(self, turn: Exchange | None = None) -> Tally:
        """The totals that limits are held against, with what is new in one running turn or in all."""
        self._tally = self._tally or Tally(self.transcript)
        self._tally.update(self.price, turn)
        return self._tally

    async def ask(self, question: str, find_out: Callable[[], Awaitable[Any]], state: str = "") -> Any:
        """A JSON value from outside the conversation: found out and kept, or replayed when rescoring."""
        after_turn = len(self.transcript.turns)
        value = await find_out() if self.replayed is None else self.recall(question, state)
        self.transcript.evidence.answers.append(
            Answer(question=question, after_turn=after_turn, state=state, value=value)
        )
        return value

    def recall(self, question: str, state: str = "") -> Any:
        """Takes the recorded answer to a question, or stops the eval if there is none."""
        after_turn = len(self.transcript.turns)
        alike = False
        for at, answer in enumerate(waiting := self.replayed or []):
            if answer.question == question:
                if (answer.after_turn, answer.state) == (after_turn, state):
                    return waiting.pop(at).value
                alike = True
        when = "was recorded at another point of the eval" if alike else "was not recorded"
        return self.stop(AttemptError("replay", f"the eval now asks for {question}, which {when}"))

    def expect_await(self, coroutine: Coroutine[Any, Any, T], name: str) -> Coroutine[Any, Any, T]:
        """Notes a coroutine that the eval must await, for `forgotten_await`."""
        self._coroutines.append((coroutine, name, self.here()))
        return coroutine

    def forgotten_await(self) -> AttemptError | None:
        """Closes each call that was never awaited, and names the first."""
        forgotten = [
            call for call in self._coroutines if inspect.getcoroutinestate(call[0]) == "CORO_CREATED"
        ]
        self._coroutines.clear()
        for coroutine, _, _ in forgotten:
            coroutine.close()
        if not forgotten:
            return None
        _, name, place = forgotten[0]
        return AttemptError("eval", f"{place}: {name}() was never awaited. Put `await` before it.")


class _Records(Protocol):
    _recorder: Recorder


R = TypeVar("R", bound=_Records)


def awaited(
    method: Callable[Concatenate[R, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[R, P], Coroutine[Any, Any, T]]:
    """Makes a forgotten `await` an error that names its line."""

    @functools.wraps(method)
    def tracked(self: R, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        return self._recorder.expect_await(method(self, *args, **kwargs), method.__name__)

    return tracked
