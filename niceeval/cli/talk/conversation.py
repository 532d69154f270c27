"""One attempt whose turns a person types."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from niceeval.cli.talk.keyboard import INTERRUPTED, Interrupted, Keyboard
from niceeval.cli.talk.screen import Screen
from niceeval.client import Adapter, AdapterDown, AttemptStart, Busy, Lease
from niceeval.model import (
    AttemptError,
    Endpoint,
    InputOption,
    InputRequest,
    InputResponse,
    Launch,
    Pricer,
    TurnRecord,
    UsageError,
)
from niceeval.model.turns import OpenCalls
from niceeval.sandbox import Provider, SandboxError, Workspace, open_workspace

BROKEN = 3
HELP = """\
/new   start another conversation
/diff  show what the agent has changed in its sandbox
/quit  leave, as Ctrl-D does
Ctrl-C cancels a turn, or leaves a question unanswered."""


@dataclass(frozen=True)
class Partner:
    """Whom to talk to, and on what terms."""

    agent: Launch | Endpoint
    start: AttemptStart
    price: Pricer
    sandbox: Provider | None
    root: Path


class Conversation:
    def __init__(self, partner: Partner, keyboard: Keyboard, screen: Screen) -> None:
        self._partner = partner
        self._keyboard = keyboard
        self._screen = screen
        self._adapter = Adapter(partner.agent, screen.warn)
        self._workspace: Workspace | None = None
        self._session, self._open_calls = 1, OpenCalls()
        self._pending: list[InputRequest] = []
        self._answers: list[tuple[InputResponse, str]] = []
        self._lost: AttemptError | None = None
        self._printed = self._exit_code = 0

    async def run(self) -> int:
        try:
            async with AsyncExitStack() as stack:
                stack.callback(self._show_output)
                stack.push_async_callback(self._adapter.close)
                return await self._talk(await self._open(stack))
        except AdapterDown as error:
            # The advice names an experiment's options, which this command has flags for.
            advice = str(error).replace("token_env=", "--token-env").replace("tls=True", "--tls")
            self._screen.say(advice.replace("launch(...)", "the command"), "red", "✗")
        except (AttemptError, SandboxError) as error:
            self._show_error(error)
        return BROKEN

    async def _open(self, stack: AsyncExitStack) -> Lease:
        partner, screen = self._partner, self._screen
        try:
            identity = await self._adapter.describe()
        finally:
            screen.secrets += self._adapter.tokens
        if identity.kind == "sandbox":
            if isinstance(partner.agent, Endpoint) and not partner.agent.allow_sandbox:
                raise UsageError(
                    f"the adapter at {partner.agent} would run commands in a sandbox on this machine. "
                    "If you trust it, pass --allow-sandbox."
                )
            sandbox = open_workspace(partner.sandbox, on_progress=screen.say, project=partner.root)
            self._workspace = await stack.enter_async_context(sandbox)
        lease = await self._lease(stack, replace(partner.start, workspace=self._workspace))
        name = f"{identity.name} {identity.version}".strip()
        screen.say(f"Talking to {name}. /help lists the commands, and Ctrl-D leaves.")
        return lease

    async def _lease(self, stack: AsyncExitStack, start: AttemptStart) -> Lease:
        told = False
        while True:
            try:
                async with AsyncExitStack() as held:
                    server = await held.enter_async_context(self._adapter.server())
                    lease = await held.enter_async_context(Lease(server, start, self._screen, self._on_lost))
                    stack.push_async_exit(held.pop_all())
                    return lease
            except Busy as busy:
                if not told:
                    self._screen.say("The adapter is busy. Waiting for room.")
                told = True
                await asyncio.sleep(busy.retry_after)

    def _on_lost(self, error: AttemptError) -> None:
        self._lost = error

    async def _talk(self, lease: Lease) -> int:
        while True:
            self._show_output()
            try:
                line = await self._keyboard.read("answer> " if self._pending else "> ")
            except EOFError:
                print()
                return self._exit_code
            except Interrupted:
                print()
                if not (self._pending and self._keyboard.is_terminal):
                    return INTERRUPTED
                self._pending, self._answers = [], []
                continue
            if self._lost:
                raise self._lost
            match line.strip():
                case "":
                    pass
                case "/quit":
                    return self._exit_code
                case "/help":
                    self._screen.say(HELP)
                case "/diff":
                    self._show_diff()
                case "/new":
                    self._session, self._open_calls = self._session + 1, OpenCalls()
                    self._pending, self._answers = [], []
                    self._screen.say("This is a new conversation.")
                case answer if self._pending:
                    await self._answer(lease, answer)
                case text:
                    await self._send(lease, text, [])

    async def _answer(self, lease: Lease, text: str) -> None:
        request = self._pending[0]
        if not request.options:
            self._answers.append((InputResponse(request_id=request.id, text=text), text))
        elif option := choose(request.options, text):
            response = InputResponse(request_id=request.id, option_id=option.id)
            self._answers.append((response, option.label or option.id))
        else:
            self._screen.warn(
                f"Answer with one of {', '.join(o.id for o in request.options)}, or its number."
            )
            return
        del self._pending[0]
        if self._pending:
            self._screen.ask(self._pending[0])
        else:
            answers, self._answers = self._answers, []
            await self._send(lease, "\n".join(words for _, words in answers), [each for each, _ in answers])

    async def _send(self, lease: Lease, text: str, responses: list[InputResponse]) -> None:
        screen = self._screen
        number = len(screen.turns) + 1
        record = TurnRecord(turn=number, session=f"s{self._session}", text=text, responses=responses)
        turn = screen.begin_turn(record, self._open_calls)
        try:
            async with AsyncExitStack() as stack:
                if self._workspace:
                    await stack.enter_async_context(self._workspace.turn())
                sending = asyncio.create_task(lease.send(turn))
                self._keyboard.on_interrupt = sending.cancel
                await sending
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
        except AttemptError as error:
            if record.status == "lost":
                raise
            self._show_error(error)
            self._exit_code = BROKEN
        finally:
            self._keyboard.on_interrupt = None
            screen.end_turn(turn, self._partner.price)
        if record.status == "waiting":
            asked = (event.request for event in turn.events if event.type == "input.requested")
            self._pending = list({request.id: request for request in asked}.values())
            screen.ask(self._pending[0])

    def _show_error(self, error: Exception) -> None:
        stack = error.stack if isinstance(error, AttemptError) else ""
        self._screen.say(f"{error}\n{stack}".rstrip(), "red", "✗")

    def _show_diff(self) -> None:
        if self._workspace is None:
            self._screen.say("This agent has no sandbox.")
        elif not self._workspace.diff:
            self._screen.say("Nothing has changed.")
        for change in self._workspace.diff if self._workspace else ():
            self._screen.say(f"{change.path}\n{change.patch}".rstrip(), "", change.change)

    def _show_output(self) -> None:
        """Whole lines only, since half of a secret could not be masked."""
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
