"""One attempt whose turns a person types."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

from niceeval.cli.talk.keyboard import INTERRUPTED, Interrupted, Keyboard
from niceeval.cli.talk.screen import Screen
from niceeval.client import Adapter, AdapterDown, Busy
from niceeval.context import Agent, EvalContext
from niceeval.model import AttemptError, InputOption, InputRequest, InputResponse, TurnRecord
from niceeval.model.turns import OpenCalls
from niceeval.project import Eval, define_eval
from niceeval.results.cost import PriceList
from niceeval.results.secret_names import secrets_in_dotenv
from niceeval.runner.attempt import run_attempt
from niceeval.runner.gateways import GatewayService
from niceeval.runner.live import LiveEnvironment, Shared
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job, PlannedExperiment
from niceeval.runner.services import Offer

BROKEN = 3
HELP = """\
/new   start another conversation
/diff  show what the agent has changed in its sandbox
/quit  leave, as Ctrl-D does
Ctrl-C cancels a turn, or leaves a question unanswered."""


class _ChatEnvironment(LiveEnvironment):
    """Takes its fixture from a flag, and lends out its agent, since a chat goes on after a broken turn."""

    value: Any
    live_agent: Agent

    def fixture(self) -> AbstractAsyncContextManager[Any]:
        return nullcontext(self.value)

    @asynccontextmanager
    async def agent(self, fixture: Any, offers: list[Offer]) -> AsyncIterator[Agent]:
        async with super().agent(fixture, offers) as self.live_agent:
            yield self.live_agent


class Conversation:
    """An attempt whose eval reads each turn from the keyboard."""

    def __init__(self, experiment: PlannedExperiment, root: Path, fixture: Any, verbose: bool) -> None:
        prices = PriceList(experiment.config.pricing)
        self.keyboard, self._screen = Keyboard(), Screen(prices.cost, verbose)
        self._screen.secrets.add_for_run([*experiment.secrets(), *secrets_in_dotenv(root / ".env")])
        notifier = Notifier(self._screen.on_warning, self._screen.say)
        self._shared = Shared(root, prices, notifier, services=[GatewayService()])
        talk = define_eval(self._talk)
        self._job = Job(experiment, Eval("", "", talk, (), talk.options), 1)
        self._fixture = fixture
        self._adapter = Adapter(experiment.agent, self._screen.on_warning)
        self._session, self._open_calls = 1, OpenCalls()
        self._pending: list[InputRequest] = []
        self._answers: list[tuple[InputResponse, str]] = []
        self._printed = self._exit_code = 0

    async def run(self) -> int:
        """Holds the chat, and returns the exit code."""
        try:
            self._identity = await self._adapter.describe()
            self._job.experiment.agent.check_trust(self._identity)
            await self._attempt()
            if not (error := self._env.recorder.fatal_error or self._env.recorder.eval_error):
                return self._exit_code
            self._show_error(error)
        except AdapterDown as down:
            self._screen.secrets.add_for_run(self._adapter.tokens)
            self._screen.say(str(down), "red", "✗")
        finally:
            await self._adapter.close()
            for service in self._shared.services:
                await service.close()
            self._show_output()
        return BROKEN

    async def _attempt(self) -> None:
        told = False
        while True:
            self._screen.secrets.add_for_run(self._adapter.tokens)
            self._env = _ChatEnvironment(self._job, self._adapter, self._identity, self._shared)
            self._env.value = self._fixture
            self._screen.follow(self._env.recorder.transcript)
            try:
                await run_attempt(self._job, self._env)
                return
            except Busy as busy:
                if not told:
                    self._screen.say("The adapter is busy. Waiting for room.")
                told = True
                await asyncio.sleep(busy.retry_after)

    async def _talk(self, t: EvalContext) -> None:
        name = f"{self._identity.name} {self._identity.version}".strip()
        self._screen.say(f"Talking to {name}. /help lists the commands, and Ctrl-D leaves.")
        while True:
            self._show_output()
            try:
                line = await self.keyboard.read("answer> " if self._pending else "> ")
            except EOFError:
                print()
                return
            except Interrupted:
                print()
                if not (self._pending and self.keyboard.is_terminal):
                    self._exit_code = INTERRUPTED
                    return
                self._pending, self._answers = [], []
                continue
            match line.strip():
                case "":
                    pass
                case "/quit":
                    return
                case "/help":
                    self._screen.say(HELP)
                case "/diff":
                    self._show_diff(t)
                case "/new":
                    self._session, self._open_calls = self._session + 1, OpenCalls()
                    self._pending, self._answers = [], []
                    self._screen.say("This is a new conversation.")
                case answer if self._pending:
                    await self._answer(answer)
                case text:
                    await self._send(text, [])

    async def _answer(self, text: str) -> None:
        request = self._pending[0]
        if not request.options:
            self._answers.append((InputResponse(request_id=request.id, text=text), text))
        elif option := choose(request.options, text):
            response = InputResponse(request_id=request.id, option_id=option.id)
            self._answers.append((response, option.label or option.id))
        else:
            offered = ", ".join(option.id for option in request.options)
            self._screen.on_warning(f"Answer with one of {offered}, or its number.")
            return
        del self._pending[0]
        if self._pending:
            self._screen.ask(self._pending[0])
        else:
            answers, self._answers = self._answers, []
            await self._send("\n".join(words for _, words in answers), [each for each, _ in answers])

    async def _send(self, text: str, responses: list[InputResponse]) -> None:
        recorder = self._env.recorder
        number = len(recorder.transcript.turns) + 1
        record = TurnRecord(turn=number, session=f"s{self._session}", text=text, responses=responses)
        turn = recorder.transcript.begin_turn(record, self._open_calls)
        sending = asyncio.create_task(self._env.live_agent.send(turn, (), lambda: False))
        self.keyboard.on_interrupt = sending.cancel
        try:
            await sending
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
        except AttemptError as error:
            if record.status == "lost":
                recorder.stop(error)
            self._show_error(error)
            self._exit_code = BROKEN
        finally:
            self.keyboard.on_interrupt = None
        if record.status == "waiting":
            asked = (event.request for event in turn.events if event.type == "input.requested")
            self._pending = list({request.id: request for request in asked}.values())
            self._screen.ask(self._pending[0])

    def _show_error(self, error: AttemptError) -> None:
        self._screen.say(f"{error}\n{error.stack}".rstrip(), "red", "✗")

    def _show_diff(self, t: EvalContext) -> None:
        if self._identity.kind != "sandbox":
            self._screen.say("This agent has no sandbox.")
        elif not (diff := t.sandbox.diff):
            self._screen.say("Nothing has changed.")
        else:
            for change in diff:
                self._screen.say(f"{change.path}\n{change.patch}".rstrip(), "", change.change)

    def _show_output(self) -> None:
        """Prints the adapter's new output, in whole lines only, since half a secret could not be masked."""
        output = self._adapter.log.rpartition("\n")[0] if self._screen.verbose else ""
        if fresh := output[self._printed :].strip("\n"):
            self._screen.say(fresh, mark="output:")
        self._printed = len(output)


def choose(options: list[InputOption], text: str) -> InputOption | None:
    """The one option that has this id; else this id or label in any letter case; else this number."""
    for fitting in (
        [each for each in options if text == each.id],
        [each for each in options if text.casefold() in (each.id.casefold(), each.label.casefold())],
        [each for number, each in enumerate(options, 1) if text == str(number)],
    ):
        if fitting:
            return fitting[0] if len(fitting) == 1 else None
    return None
