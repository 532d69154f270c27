"""`t`, the first argument of every eval."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NoReturn, SupportsFloat, TypeVar

from niceeval.context.handles import Finding, Handle, record
from niceeval.context.history import read_history
from niceeval.context.limits import Limits
from niceeval.context.reads import check_value
from niceeval.context.recorder import Agent, Recorder, awaited, group
from niceeval.context.sandbox import EvalSandbox
from niceeval.context.scope import Scope
from niceeval.context.session import Sending, Session, StrPath
from niceeval.context.talk import Talk, Until
from niceeval.expect.matcher import Matcher, require_matcher
from niceeval.expect.matchers import check_share
from niceeval.model import Exchange, ExperimentInfo, InputRequest, ModelUsage, UsageError
from niceeval.model.evidence import PASSES_AT
from niceeval.model.text import as_json, shorten, show
from niceeval.users import User, UserFunction

T = TypeVar("T")


class EvalContext(Scope):
    """An eval's `t`. It drives the agent through `t.session`, and its assertions cover every session."""

    def __init__(
        self,
        recorder: Recorder,
        agent: Agent,
        experiment: ExperimentInfo,
        limits: Limits | None = None,
        fixture: Any = None,
        sandbox: EvalSandbox | None = None,
        attempt: int = 1,
    ) -> None:
        self._recorder = recorder
        self._agent = agent
        self._limits = limits
        self._sandbox = sandbox
        self._sessions = 0
        self.flags: dict[str, Any] = copy.deepcopy(experiment.flags)
        """The experiment's flags. Each attempt has its own copy."""
        self.model = experiment.model
        """The experiment's model, or None."""
        self.reasoning_effort = experiment.reasoning_effort
        """The experiment's reasoning effort, or None."""
        self.attempt = attempt
        """Which attempt at this eval it is, from 1."""
        self.fixture = fixture
        """The value of the eval's fixture, or None."""
        self.session = self.new_session()
        """The `Session` that `t.send` and `t.respond` use."""
        self.require_input_request = self.session.require_input_request
        """`Session.require_input_request` on `t.session`."""

    def _exchanges(self) -> list[Exchange]:
        return self._recorder.transcript.turns

    def new_session(self, history: Sequence[Any] | Mapping[str, Any] | None = None) -> Session:
        """Opens another conversation with the same agent.

        Args:
            history: Earlier messages and tool calls, which the agent is given with the first turn: an OpenAI
                or Anthropic message list, or a logged conversation. No assertion sees them, and judges and
                simulated users see them as context. An adapter that takes no history errors the attempt.

        Raises:
            UsageError: A message cannot be read or holds an image, a tool call or a result stands alone, or
                the history is over 30 MiB.
        """
        seeded = [] if history is None else read_history(history)
        self._sessions += 1
        return Session(self._recorder, self._agent, self._limits, f"s{self._sessions}", seeded)

    def send(
        self,
        text: str,
        files: Sequence[StrPath] = (),
        may_fail: bool = False,
        *,
        timeout: float | None = None,
    ) -> Sending:
        """Sends one turn on `t.session`. Await it for the `Turn`. See `Session.send`."""
        return self.session.send(text, files, may_fail, timeout=timeout)

    def send_file(self, path: StrPath, text: str = "") -> Sending:
        """Sends one turn with one file on `t.session`. See `Session.send_file`."""
        return self.session.send_file(path, text)

    def replay(self, conversation: Sequence[Any] | Mapping[str, Any], *, may_fail: bool = False) -> Sending:
        """`Session.replay` on `t.session`: makes a logged conversation the attempt's turns."""
        return self.session.replay(conversation, may_fail=may_fail)

    def respond(
        self,
        option_id: str | Mapping[str, str] | None = None,
        *,
        text: str | None = None,
        may_fail: bool = False,
    ) -> Sending:
        """Answers a pending request of `t.session`. See `Session.respond`."""
        return self.session.respond(option_id, text=text, may_fail=may_fail)

    def respond_all(self, option_id: str, *, may_fail: bool = False) -> Sending:
        """Answers every pending request of `t.session` with one option. See `Session.respond_all`."""
        return self.session.respond_all(option_id, may_fail=may_fail)

    def simulate(
        self, user: User | UserFunction, *, max_turns: int = 20, until: Until | None = None
    ) -> Coroutine[Any, Any, Talk]:
        """Lets a simulated user talk on `t.session`. Await it for the `Talk`. See `Session.simulate`."""
        return self.session.simulate(user, max_turns=max_turns, until=until)

    @property
    def reply(self) -> str:
        """The message of the last turn of `t.session`, or ""."""
        return self.session.reply

    @property
    def pending_requests(self) -> list[InputRequest]:
        """The requests for input that `t.session` is waiting on."""
        return self.session.pending_requests

    @property
    def session_id(self) -> str | None:
        """The agent's own id for `t.session`, or None if it gave none."""
        return self.session.session_id

    @property
    def manifest(self) -> Any:
        """What the adapter says that it installed, or None."""
        return copy.deepcopy(self._recorder.transcript.evidence.manifest)

    @property
    def sandbox(self) -> EvalSandbox:
        """The attempt's sandbox. Raises `UsageError` if the agent is not a sandbox agent."""
        if self._sandbox is None:
            raise UsageError(
                "t.sandbox exists only for sandbox agents, and this experiment's agent is not one."
            )
        return self._sandbox

    def check(self, value: Any, matcher: Matcher) -> Handle:
        """Asserts that a value fits a matcher. The eval goes on if it does not.

        Args:
            value: Any value. One that you forgot to await raises `UsageError`.
            matcher: A matcher from `niceeval.expect`.
        """
        if inspect.isawaitable(value):
            raise UsageError("the value to check has not been awaited. Put `await` before it.")
        return check_value(self._recorder, value, require_matcher(matcher))

    def require(self, value: T, matcher: Matcher) -> T:
        """As `check`, but a failure stops the eval. Returns the value."""
        self.check(value, matcher).require()
        return value

    @contextmanager
    def group(self, title: str) -> Iterator[None]:
        """Groups the assertions of a `with` block under a title in reports. Groups can be nested."""
        outer = group.get()
        token = group.set(f"{outer} / {title}" if outer else str(title))
        try:
            yield
        finally:
            group.reset(token)

    def skip(self, reason: str) -> NoReturn:
        """Stops the eval and marks the attempt skipped, so that it counts in no pass rate.

        A gate that has already failed still fails the attempt, and an unavailable assertion still errors it.
        """
        self._recorder.skip_reason = str(reason)
        self._recorder.stop()

    def log(self, text: object) -> None:
        """Adds a line to the attempt's stored log. Any value is turned into text."""
        self._recorder.transcript.log("eval", str(text))

    def score(self, name: str, value: SupportsFloat | None, reason: str | None = None) -> Handle:
        """Records the result of any scorer, yours or a library's, as a soft assertion that is averaged.

        With `gate()` it fails the attempt below 0.5, or below the threshold that you give.

        Args:
            name: The score's name in reports.
            value: A number from 0 to 1, or a bool. None or NaN, which scorers give when they cannot tell,
                makes the assertion unavailable. Anything else raises `UsageError`.
            reason: The scorer's explanation.
        """
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"score needs a name first, not {name!r}.")
        if inspect.isawaitable(value):
            raise UsageError(f"the score {name!r} has not been awaited. Put `await` before it.")
        number = float(value) if isinstance(value, SupportsFloat) else value
        detail = None if reason is None else shorten(str(reason), 2000)
        if number is None or (isinstance(number, float) and math.isnan(number)):
            finding = Finding(None, detail or "the scorer gave no score")
        else:
            finding = Finding(check_share(number, f"the score {name!r}"), detail)
        return record(self._recorder, name, finding, f"score({show(name)})", PASSES_AT).soft()

    def metric(self, name: str, value: float, unit: str | None = None) -> None:
        """Records a number to report beside the verdict. It changes no verdict.

        Args:
            name: The metric's name. If it is recorded twice in an attempt, the last value is kept.
            value: A finite number. Anything else raises `UsageError`.
            unit: Text to show with it, such as "ms".
        """
        if not isinstance(value, Real) or not math.isfinite(value):
            raise UsageError(f"the metric {name!r} must be a finite number, not {value!r}.")
        self._recorder.metrics[str(name)] = float(value)
        if unit:
            self._recorder.metric_units[str(name)] = str(unit)

    def report_usage(
        self,
        *,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        requests: int | None = None,
        cost_usd: float | None = None,
        cache_write_1h_tokens: int | None = None,
    ) -> None:
        """Adds the eval's own model calls to the attempt's totals. Assertions see only the agent's.

        Every number must be finite and not negative. Without input or output, the totals are lower bounds.

        Args:
            model: The model to price the tokens by. By default, the experiment's.
            input_tokens: Input tokens, not counting cached ones.
            output_tokens: Output tokens, reasoning included.
            cache_read_tokens: Tokens read from the prompt cache.
            cache_write_tokens: Tokens written to the prompt cache.
            requests: The number of requests.
            cost_usd: The cost in dollars, if you know it. It is used in place of any price.
            cache_write_1h_tokens: The part of `cache_write_tokens` that is kept for an hour.
        """
        cached = (cache_read_tokens, cache_write_tokens, cache_write_1h_tokens)
        for value in (input_tokens, output_tokens, *cached, requests, cost_usd):
            if value is not None and not 0 <= value < math.inf:
                raise UsageError(f"report_usage takes finite numbers from 0, not {value!r}.")
        self._recorder.own_usage.append(
            ModelUsage(
                model=model or self.model,
                input_tokens=input_tokens,
                output_tokens=output_tokens,
                cache_read_tokens=cache_read_tokens,
                cache_write_tokens=cache_write_tokens,
                requests=requests,
                cost_usd=cost_usd,
                cache_write_1h_tokens=cache_write_1h_tokens,
            )
        )

    @awaited
    async def record(self, name: str, function: Callable[[], Any]) -> Any:
        """Calls a function and stores its value, so that `rescore` can replay it without calling it.

        Args:
            name: A name for the value, by which `rescore` finds it.
            function: A plain or async function with no arguments.

        Returns:
            The value as JSON gives it back, so a tuple becomes a list.

        Raises:
            UsageError: The value is not JSON.
        """

        async def find_out() -> Any:
            value = function()
            value = await value if inspect.isawaitable(value) else value
            try:
                return as_json(value)
            except ValueError as error:
                raise UsageError(f"record({name!r}) needs a JSON value: {error}.") from None

        return copy.deepcopy(await self._recorder.ask(f"record({name!r})", find_out))
