"""A line of conversation with the agent."""

from __future__ import annotations

import hashlib
import math
import mimetypes
from collections.abc import Coroutine, Mapping, Sequence
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from niceeval.context import checks
from niceeval.context.handles import HOLDS, Finding, record
from niceeval.context.limits import Limits, breached
from niceeval.context.log_replay import LoggedAgent
from niceeval.context.recorder import Agent, Recorder
from niceeval.context.scope import ANY, Scope, given
from niceeval.context.talk import Channel, Simulator, Talk, Until, check_ends, describe_user
from niceeval.context.turn import Turn as Turn
from niceeval.expect.compare import differences
from niceeval.model import (
    Attachment,
    AttemptError,
    Exchange,
    InputRequest,
    InputResponse,
    TurnRecord,
    UsageError,
)
from niceeval.model.callers import caller
from niceeval.model.history import HistoryMessage
from niceeval.model.logged import logged_turns
from niceeval.model.text import repair, show
from niceeval.model.turns import FileDigest, OpenCalls
from niceeval.users import User, UserFunction

MAX_SEND_BYTES = 60 << 20

StrPath = str | PathLike[str]
Sending = Coroutine[Any, Any, Turn]


class Session(Scope):
    """One conversation with the agent. Sessions may run at once; each runs one turn at a time."""

    def __init__(
        self,
        recorder: Recorder,
        agent: Agent,
        limits: Limits | None,
        key: str,
        history: Sequence[HistoryMessage] = (),
    ) -> None:
        self._recorder = recorder
        self._agent = agent
        self._limits = limits
        self._key = key
        self._history = list(history)
        self._turns: list[Exchange] = []
        self._last: Turn | None = None
        self._open_calls = OpenCalls()
        self._simulating = False

    def _exchanges(self) -> list[Exchange]:
        return self._turns

    @property
    def reply(self) -> str:
        """The last turn's message, or "" before the first turn."""
        return self._last._read("reply", checks.last_reply) if self._last else ""

    @property
    def session_id(self) -> str | None:
        """The agent's own id for the conversation, if it gave one."""
        return next((turn.record.session_id for turn in self._turns if turn.record.session_id), None)

    @property
    def pending_requests(self) -> list[InputRequest]:
        """Copies of the requests for input that the last turn made. Empty unless it is waiting."""
        if not self._turns or self._turns[-1].record.status != "waiting":
            return []
        asked = (event.request for event in self._turns[-1].events if event.type == "input.requested")
        return deepcopy(list({request.id: request for request in asked}.values()))

    def send(
        self,
        text: str,
        files: Sequence[StrPath] = (),
        may_fail: bool = False,
        *,
        timeout: float | None = None,
    ) -> Sending:
        """Sends one turn. Await it for the `Turn`. Any pending requests are dropped.

        Args:
            text: The user's message.
            files: Files to attach. A relative path starts at the calling file.
            may_fail: Whether the turn may fail. If not, a failed turn fails the attempt, though the eval goes
                on.
            timeout: Seconds for this turn, which then does not count towards the attempt's timeout. When they
                run out, the turn and its processes are ended and the eval goes on. That fails nothing: the
                turn is `timed_out`, its coverage is partial and its cost is a lower bound.

        Raises:
            UsageError: A file cannot be read, the text and files are over 60 MiB, or the session is in the
                middle of a turn.
        """
        if not isinstance(text, str):
            raise UsageError(f"send takes text, not a {type(text).__name__}.")
        if timeout is not None and (type(timeout) not in (int, float) or not 0 < timeout < math.inf):
            raise UsageError(f"send takes a timeout in seconds above 0, not {timeout!r}.")
        # Read now: a task that runs the turn later no longer knows which file named them.
        attachments = _read([files] if isinstance(files, str | PathLike) else files)
        return self._start("send", text, attachments, [], may_fail, timeout)

    def send_file(self, path: StrPath, text: str = "") -> Sending:
        """Sends one turn with the file at `path` attached. It is short for `send(text, [path])`."""
        return self.send(text, [path])

    def replay(self, conversation: Sequence[Any] | Mapping[str, Any], *, may_fail: bool = False) -> Sending:
        """Makes a logged conversation this session's turns, and returns the last. No agent is called.

        Every assertion and judge then applies. A turn that the log is known to hold only in part has partial
        coverage, and usage that it does not give is unknown. A log with no answer errors the attempt.

        Args:
            conversation: A case from `load_conversations`, or an OpenAI or Anthropic message list.
            may_fail: Lets a logged turn end in an error without failing the attempt.

        Raises:
            UsageError: A message cannot be read, or the session has begun already.
        """
        if self._turns or self._history:
            raise UsageError("replay needs a session with no turns yet. Use t.new_session().replay(...).")
        recorder, turns, place = self._recorder, logged_turns(conversation), self._recorder.here()
        # A rescore grades the turns as they were stored.
        if recorder.replayed is None:
            self._agent = LoggedAgent(turns, recorder.transcript)

        async def replay() -> Turn:
            if not turns:
                recorder.stop(AttemptError("evidence", "the log holds no answer of the agent's"))
            return [await self._run(turn.text, [], [], may_fail, place) for turn in turns][-1]

        return recorder.expect_await(replay(), "replay")

    def require_input_request(
        self,
        id: Any = ANY,
        prompt: Any = ANY,
        display: Any = ANY,
        action: Any = ANY,
        input: Any = ANY,
        option_ids: Sequence[str] | None = None,
    ) -> InputRequest:
        """Returns the one pending request that matches. With none or several, the attempt fails and stops.

        Arguments are matched as `called_tool` matches `input`. One that is left out matches anything. It is
        unavailable if the turn's coverage is partial, since a second request may have been lost.

        Args:
            id: The request's id.
            prompt: The question that it asks.
            display: The text that it shows with the question.
            action: The tool that it asks to run.
            input: That tool's arguments.
            option_ids: The ids of all the options that it offers, in any order.
        """
        fields = given(id=id, prompt=prompt, display=display, action=action, input=input)
        wanted = fields if option_ids is None else fields | {"option_ids": sorted(option_ids)}

        def missed(request: InputRequest) -> list[str]:
            options = sorted(each.id for each in request.options)
            return differences(wanted, dict(request) | {"option_ids": options})

        pending, asked_in, nothing = self.pending_requests, self._turns[-1:], self._nothing_pending()

        def check(turns: checks.Turns) -> Finding:
            if not pending:
                return nothing
            since = checks.since(turns, asked_in[0].record.turn)
            events = checks.events_of(since)
            requests = {e.request.id: e.request for e in events if e.type == "input.requested"}
            mismatches = [missed(deepcopy(request)) for request in requests.values()]
            found = mismatches.count([])
            if not found:
                return Finding(0, f"closest request: {'; '.join(min(mismatches, key=len)[:3])}")
            return Finding(0, f"{found} pending requests match") if found > 1 else checks.lost(since) or HOLDS

        self._assert("require_input_request", check, **wanted).require()
        matching = [request for request in pending if not missed(request)]
        if not matching:
            raise UsageError("the matching request arrived outside a turn, so it cannot be answered.")
        return matching[0]

    def respond(
        self,
        option_id: str | Mapping[str, str] | None = None,
        *,
        text: str | None = None,
        may_fail: bool = False,
    ) -> Sending:
        """Answers a pending request, which starts a turn. Await it for the `Turn`.

        If no request is pending, the attempt fails and the eval stops.

        Args:
            option_id: The option to choose. With several requests pending, a dict from request id to option
                id.
            text: A free-text answer, in place of `option_id`.
            may_fail: As for `send`.

        Raises:
            UsageError: Both or neither of `option_id` and `text` are given, the request or option does not
                exist, or several requests are pending and no dict is given.
        """
        if (option_id is None) == (text is None):
            raise UsageError("respond takes an option's id, a dict of them by request id, or text=.")
        pending = self._require_pending()
        if isinstance(option_id, Mapping):
            for key in option_id:
                if key not in pending:
                    raise UsageError(f"no request {key!r} is pending. These are: {', '.join(pending)}.")
            if not option_id:
                raise UsageError("respond({}) answers nothing.")
            answers = [_choose(pending[key], choice) for key, choice in option_id.items()]
        elif len(pending) > 1:
            raise UsageError(
                f"{len(pending)} requests are pending ({', '.join(pending)}). "
                "Use respond({request_id: option_id}) or respond_all(option_id)."
            )
        elif option_id is None:
            words = repair(str(text))
            answers = [(InputResponse(request_id=next(iter(pending)), text=words), words)]
        else:
            answers = [_choose(next(iter(pending.values())), option_id)]
        readable = "\n".join(words for _, words in answers)
        return self._start("respond", readable, [], [response for response, _ in answers], may_fail)

    def respond_all(self, option_id: str, *, may_fail: bool = False) -> Sending:
        """Answers every pending request with the same option, which each must offer. See `respond`."""
        return self.respond(dict.fromkeys(self._require_pending(), option_id), may_fail=may_fail)

    def simulate(
        self, user: User | UserFunction, *, max_turns: int = 20, until: Until | None = None
    ) -> Coroutine[Any, Any, Talk]:
        """Lets a simulated user talk to the agent, from where the session stands. Await it for the `Talk`.

        The user sees only what a person would, answers approvals, and ends when its goal is met or hopeless.
        A turn that fails ends it too, and fails the attempt. If the user's model gives no usable answer, the
        attempt is errored.

        Args:
            user: A `User`, whom a model plays. Or a plain or async function of a `UserView`, which returns
                the next message, the id of an option, or None when it is done.
            max_turns: The most turns that the agent may take, from 1 to 1,000. Answering an approval starts
                a turn too.
            until: A plain or async function of the agent's latest `Turn`. It ends the talk by returning true.

        Raises:
            UsageError: No model is set for a `User`, the session is in the middle of a turn or of another
                `simulate`, or `until` returns an assertion.
        """
        simulation, place = describe_user(user, self._key), self._recorder.here()
        check_ends(max_turns, until)

        def send(text: str, responses: list[InputResponse]) -> Sending:
            self._check_size(text, [])
            return self._run(text, [], responses, False, place)

        async def talk() -> Talk:
            self._check_not_simulating()
            self._check_no_turn_runs()
            channel = Channel(self._history, self._turns, lambda: self.pending_requests, send)
            self._simulating = True
            try:
                return await Simulator(self._recorder, channel, user, simulation).run(max_turns, until)
            finally:
                self._simulating = False

        return self._recorder.expect_await(talk(), "simulate")

    def _check_not_simulating(self) -> None:
        if self._simulating:
            raise UsageError("a simulated user is talking in this session. Await it, or use t.new_session().")

    def _check_no_turn_runs(self) -> None:
        if self._turns and self._turns[-1].record.status == "running":
            raise UsageError("this session is in the middle of a turn. Await it, or use t.new_session().")

    def _require_pending(self) -> dict[str, InputRequest]:
        # An agent that should have asked and did not has failed; that is no mistake of the author's.
        if not self.pending_requests:
            self._assert("respond", lambda _: self._nothing_pending()).require()
        return {request.id: request for request in self.pending_requests}

    def _nothing_pending(self) -> Finding:
        reply = checks.last_reply(self._turns[-1:])
        return Finding(0, "the agent is not waiting for input", actual=show(reply) if reply else None)

    def _check_size(self, text: str, files: list[Attachment]) -> None:
        seeded = len(to_json(self._history)) if self._history and not self._turns else 0
        if seeded + len(text.encode()) + sum(len(file.data) for file in files) > MAX_SEND_BYTES:
            what = "text, files and history" if seeded else "text and files"
            raise UsageError(f"a turn's {what} may take {MAX_SEND_BYTES >> 20} MiB at most.")

    def _start(
        self,
        name: str,
        text: str,
        files: list[Attachment],
        responses: list[InputResponse],
        may_fail: bool,
        timeout: float | None = None,
    ) -> Sending:
        self._check_not_simulating()
        text = repair(text)
        self._check_size(text, files)
        turn = self._run(text, files, responses, may_fail, self._recorder.here(), timeout)
        return self._recorder.expect_await(turn, name)

    async def _run(
        self,
        text: str,
        files: list[Attachment],
        responses: list[InputResponse],
        may_fail: bool,
        place: str | None,
        timeout: float | None = None,
    ) -> Turn:
        recorder = self._recorder
        if recorder.stopped:
            recorder.stop()
        self._check_no_turn_runs()
        sent = TurnRecord(
            turn=len(recorder.transcript.turns) + 1,
            session=self._key,
            text=text,
            files=[
                FileDigest(name=file.name, sha256=hashlib.sha256(file.data).hexdigest()) for file in files
            ],
            responses=responses,
            timeout=timeout,
            history=[] if self._turns else self._history,
        )
        turn = recorder.transcript.begin_turn(sent, self._open_calls)
        turn.attachments = files
        self._turns.append(turn)
        self._last = scope = Turn(recorder, turn)
        try:
            await self._agent.send(turn, files, lambda: breached(self._limits, recorder, turn))
        except AttemptError as error:
            recorder.stop(error)
        sent.ended_after = len(recorder.transcript.turns)
        if breached(self._limits, recorder, turn):
            recorder.stop()
        if sent.status == "failed" and not may_fail:
            record(recorder, "send()", Finding(0, checks.turn_failure(turn)))._assertion.location = place
        return scope


def _choose(request: InputRequest, option_id: str) -> tuple[InputResponse, str]:
    for option in request.options:
        if option.id == option_id:
            return InputResponse(request_id=request.id, option_id=option_id), option.label or option.id
    offered = ", ".join(option.id for option in request.options) or "no options; use respond(text=...)"
    raise UsageError(f"request {request.id} has no option {option_id!r}. It offers {offered}.")


def _read(paths: Sequence[StrPath]) -> list[Attachment]:
    attachments, room = [], MAX_SEND_BYTES + 1
    for each in paths:
        path = Path(caller()[0]).parent / each
        try:
            with path.open("rb") as file:
                data = file.read(room)
        except OSError as error:
            raise UsageError(f"{path} cannot be sent: {error.strerror}.") from None
        room -= len(data)
        kind = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
        attachments.append(Attachment(repair(path.name), data, kind))
    return attachments
