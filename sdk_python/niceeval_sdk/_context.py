"""`ctx`: what an adapter's functions know of the attempt, and how they report to the runner."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _wire
from ._process import Calls, SandboxError
from ._proto import pb
from ._reports import Reports
from ._sandbox import Sandbox
from ._session import Session
from ._values import repair, to_bytes
from .events import Event


@dataclass(frozen=True)
class Telemetry:
    """Where the agent should send its traces.

    Args:
        endpoint: The receiver's OTLP/HTTP URL.
        env: Variables that make a child process export there.
        headers: This turn's trace context, to add to requests to the agent. Empty outside a turn.
    """

    endpoint: str
    env: dict[str, str]
    headers: dict[str, str]


@dataclass(frozen=True)
class Gateway:
    """What an agent is given in place of a model API's base `url` and its key. Both end with the attempt."""

    url: str
    token: str


class AttemptState:
    """The data that all the contexts of one attempt share."""

    def __init__(
        self, start: pb.AttemptStart, tracing_env: Callable[[str], Mapping[str, str]] | None
    ) -> None:
        self.start = start
        self.tracing_env = tracing_env
        self.flags = json.loads(start.flags_json or "{}")
        self.fixture = json.loads(start.fixture_json or "null")
        self.state: dict[str, Any] = {}
        self.reports = Reports(start.revision)
        self.calls = Calls(self.reports.lease)
        self.manifest_json = ""
        self.ready = False


class AgentContext:
    """The `ctx` that `send`, `setup` and `teardown` get. It is safe to use from any thread.

    It has the experiment's `model`, `reasoning_effort` and `flags`, the eval's `fixture`, the conversation's
    `session`, and the ids `attempt_id`, `experiment_id`, `suite`, `run_id` and `eval_id`. An unset value is
    None, except that `flags` is always a dict.
    """

    def __init__(
        self, attempt: AttemptState, session: Session, cancelled: threading.Event, headers: Mapping[str, str]
    ) -> None:
        start = attempt.start
        self.attempt_id = start.attempt_id
        self.experiment_id = start.experiment_id or None
        self.suite = start.suite or None
        self.run_id = start.run_id or None
        self.eval_id = start.eval_id or None
        self.model = start.model or None
        self.reasoning_effort = start.reasoning_effort or None
        self.flags: dict[str, Any] = attempt.flags
        self.fixture: Any = attempt.fixture
        self.session = session
        self._attempt = attempt
        self._reports = attempt.reports
        self._cancelled = cancelled
        self._headers = headers

    @property
    def state(self) -> dict[str, Any]:
        """A dict for your own use, shared by the attempt's setup, sessions and teardown."""
        return self._attempt.state

    @property
    def sandbox(self) -> Sandbox:
        """The attempt's sandbox. Raises `SandboxError` if the attempt has none."""
        info = self._attempt.start.sandbox
        if info is None:
            raise SandboxError("this attempt has no sandbox: use define_sandbox_agent", "unsupported")
        return Sandbox(info, self._attempt.calls, self._turn_number)

    @property
    def telemetry(self) -> Telemetry | None:
        """Where to send traces, or None when tracing is off."""
        endpoint, extra_env = self._attempt.start.otlp_endpoint, self._attempt.tracing_env
        if not endpoint:
            return None
        env = {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": endpoint,
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
            **{name.upper(): value for name, value in self._headers.items()},
            **(extra_env(endpoint) if extra_env else {}),
        }
        return Telemetry(endpoint, env, dict(self._headers))

    @property
    def cancelled(self) -> bool:
        """Whether this call was cancelled. A plain `def` must poll it; an async one is interrupted."""
        return self._cancelled.is_set()

    def wait_cancelled(self, timeout: float | None = None) -> bool:
        """Blocks for `timeout` seconds or until cancelled, in place of `time.sleep` in a plain `def`.

        Returns:
            True if the call was cancelled.
        """
        return self._cancelled.wait(timeout)

    async def gateway(self, url: str, key: str = "", *, headers: Mapping[str, str] | None = None) -> Gateway:
        """Has the runner stand between the agent and a model API, to keep the key and count the tokens.

        Report usage as before: the larger figure is billed, never both. A plain `def` calls this through
        `asyncio.run`. With no sandbox, the gateway is on the runner's loopback.

        Args:
            url: The API's base URL, such as "https://api.openai.com/v1".
            key: The real key. It is masked.
            headers: More headers, for the runner to add to each request.

        Raises:
            SandboxError: The URL is not valid, the sandbox has `network=False`, or the runner is too old.
        """
        if key:
            self.mask(key)
        added = {repair(name): repair(value) for name, value in (headers or {}).items()}
        request = pb.OpenGateway(repair(url), repair(key), added)
        call = self._attempt.calls.open(pb.SandboxCall(open_gateway=request))
        await call.until()
        if call.gateway is None:
            raise SandboxError("the runner gave no gateway", "unsupported")
        return Gateway(call.gateway.url, call.gateway.token)

    def emit(self, *events: Event) -> None:
        """Sends events now, so that they are kept even if the turn fails later.

        An event sent after its turn has ended still counts for the session. A value over 64 MiB is cut, and
        the turn's coverage becomes partial. A malformed event raises TypeError or ValueError.
        """
        for event in events:
            self._reports.event(self.session, _wire.EncodedEvent(event))

    def report_usage(
        self,
        *,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cache_write_1h_tokens: int | None = None,
        requests: int | None = None,
        cost_usd: float | None = None,
    ) -> None:
        """Adds to the turn's usage. Call it once for each request to a model.

        Leave out what you do not know: 0 means none, not unknown.
        Usage reported outside a turn, as in `setup` or by a background task, is billed to the attempt.

        Args:
            model: The model that was used. The default is the experiment's.
            input_tokens: Input tokens, without those read from or written to the cache.
            output_tokens: Output tokens, with reasoning.
            cache_read_tokens: Input tokens read from the cache.
            cache_write_tokens: Input tokens written to the cache.
            cache_write_1h_tokens: The part of `cache_write_tokens` that is kept for an hour.
            requests: The number of requests to the model.
            cost_usd: The cost in dollars. It is used in place of any price table, for this report alone.
                With `requests=0`, or with no counts at all, it is the model's total for the turn.

        Raises:
            TypeError: A count is not a whole number.
            ValueError: A value is negative or not finite.
        """
        name = repair(model or "")
        counts = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cache_read_tokens": cache_read_tokens,
            "cache_write_tokens": cache_write_tokens,
            "cache_write_1h_tokens": cache_write_1h_tokens,
            "requests": requests,
            "cost_usd": cost_usd,
        }
        self._reports.usage(self.session, name, counts)

    def log(self, text: object) -> None:
        """Adds `str(text)` to the attempt's log. Very long text is cut."""
        self._reports.log(self.session, _wire.line(str(text)))

    def attach(self, name: str, data: str | bytes, mime_type: str = "") -> None:
        """Stores a file with the attempt. Outside a turn, it goes with the next turn, if there is one.

        Args:
            name: The file's name. A second call with the same name appends.
            data: Its text or bytes.
            mime_type: The default is `text/plain` for text, and `application/octet-stream` for bytes.
        """
        kind = mime_type or ("text/plain" if isinstance(data, str) else "application/octet-stream")
        file = repair(name), repair(kind), to_bytes(data)
        self._reports.for_turn(self.session, f"artifact {file[0]}", lambda turn: turn.add_artifact(*file))

    def mask(self, secret: str) -> None:
        """Makes the runner hide `secret` in all that it stores or prints. Call it before the first use."""
        self._reports.secret(repair(secret))

    def report_manifest(self, manifest: Any) -> None:
        """Records what `setup` installed, such as skills or MCP servers.

        Args:
            manifest: Any JSON value. It must hold no secret.

        Raises:
            RuntimeError: Setup is already over.
        """
        if self._attempt.ready:
            raise RuntimeError("report_manifest works only during setup")
        self._attempt.manifest_json = _wire.whole_json("the manifest", manifest)

    def _turn_number(self) -> int:
        turn = self._reports.turn_of(self.session)
        return turn.number if turn else 0
