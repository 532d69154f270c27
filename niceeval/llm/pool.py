"""A run's connections to models, with their queues and retries."""

from __future__ import annotations

import asyncio
import random
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from niceeval.llm.errors import ModelError
from niceeval.llm.messages import Message, Receipt, Reply, Tool
from niceeval.llm.options import Model
from niceeval.llm.routes import Route, find_route, renamed
from niceeval.llm.throttle import Throttle
from niceeval.model.text import count

if TYPE_CHECKING:
    from niceeval.llm.connection import Connection, Request

FIRST_BACKOFF = 0.5
MAX_BACKOFF = 20
MAX_WAIT = 180
"""The most seconds to wait for a rate limit that lets no request through."""

_NO_FORCING = re.compile(r"tool.?choice|forced? tool|forces tool", re.IGNORECASE)


@dataclass(slots=True)
class _Endpoint:
    """A model's connection, and what its server has shown that it refuses."""

    connection: Connection
    can_force: bool = True


class Models:
    """Holds one connection pool and one queue for each distinct `Model`. Call `close` at the end."""

    def __init__(self) -> None:
        self._endpoints: dict[Model, _Endpoint] = {}
        self._throttles: dict[Model, Throttle] = {}
        self._connections: list[Connection] = []
        self._opening = asyncio.Lock()
        self._filters = ExitStack()

    async def complete(
        self,
        model: Model,
        messages: Sequence[Message | Reply],
        *,
        tools: Sequence[Tool] = (),
        answer: Tool | None = None,
        name: str | None = None,
        receipt: Receipt | None = None,
    ) -> Reply:
        """Gets a model's whole reply, waiting out rate limits and retrying temporary failures.

        Args:
            model: The model and its settings.
            messages: The conversation so far.
            tools: Tools that the model may call.
            answer: The form of its answer, which comes back as a call among the reply's `calls`, whichever
                way the provider gives it. With neither this nor `tools`, the reply has text.
            name: Another model's name, to ask with the same settings and in the same queue.
            receipt: Gets the usage and the raw response, even if the call fails or is cancelled.

        Raises:
            ModelError: There is no whole reply. The model's `retries` have been used by then.
        """
        receipt = Receipt() if receipt is None else receipt
        before = len(receipt.usage)
        try:
            endpoint = await self._endpoint(renamed(model, name) if name else model)
            from niceeval.llm.connection import Request

            throttle = self._throttles.setdefault(model, Throttle(model.max_concurrency))
            reply = await self._retry(endpoint, throttle, Request(messages, tools, answer), receipt)
            if not (tools or answer or reply.text.strip()):
                raise ModelError("bad_reply", f"{endpoint.connection.route.subject} gave an empty reply.")
        except ModelError as error:
            error.usage = receipt.usage[before:]
            raise
        return replace(reply, usage=receipt.usage[before:])

    def warnings(self) -> list[str]:
        """What the user should know about the requests so far."""
        lost = {each.route.model.model for each in self._connections if each.lost_temperature}
        return [
            f"{name} takes no temperature with these settings, so none was sent." for name in sorted(lost)
        ]

    async def close(self) -> None:
        """Closes every connection."""
        self._filters.close()
        self._endpoints.clear()
        while self._connections:
            await self._connections.pop().close()

    async def _retry(
        self, endpoint: _Endpoint, throttle: Throttle, request: Request, receipt: Receipt
    ) -> Reply:
        retries, sent, failures = endpoint.connection.route.model.retries, 0, 0
        while True:
            async with throttle.slot(again=sent > 0):
                try:
                    sent += 1
                    reply = await self._send(endpoint, request, receipt)
                except ModelError as error:
                    if not error.retryable:
                        raise
                    limited = error.cause == "rate_limit" and retries > 0
                    failures += not limited
                    # With no word from the provider, each wait for a rate limit is as long as all before it.
                    backoff = throttle.limited_for if limited else FIRST_BACKOFF * 2 ** (failures - 1)
                    backoff = min(max(backoff, FIRST_BACKOFF), MAX_BACKOFF) * random.uniform(0.75, 1)
                    delay = error.retry_after or backoff
                    if delay > MAX_WAIT:
                        error.text += f" It asks for a wait of over {MAX_WAIT} s."
                    elif limited and throttle.limited_for + delay > MAX_WAIT:
                        error.text += f" Its rate limit did not clear in {MAX_WAIT} s."
                    elif limited:
                        throttle.slow_down(delay)
                        continue
                    elif failures > retries:
                        error.text += f" Gave up after {count(sent, 'request')}."
                    else:
                        # The slot is held while backing off, so an outage slows the whole queue.
                        await asyncio.sleep(delay)
                        continue
                    raise
                throttle.succeeded()
                return reply

    async def _send(self, endpoint: _Endpoint, request: Request, receipt: Receipt) -> Reply:
        """Sends a request, and again in another form if the server says that it does not take this one."""
        while True:
            connection, force = endpoint.connection, endpoint.can_force
            route = connection.route
            try:
                return await connection.send(replace(request, force=force), receipt)
            except ModelError as error:
                if error.cause != "rejected":
                    raise
                if route.api == "chat" and not route.model.api and "/v1/responses" in error.text:
                    async with self._opening:
                        if endpoint.connection is connection:
                            endpoint.connection = await self._connect(replace(route, api="responses"))
                elif request.answer and force and _NO_FORCING.search(error.text):
                    endpoint.can_force = False
                else:
                    raise

    async def _endpoint(self, model: Model) -> _Endpoint:
        if model not in self._endpoints:
            route = find_route(model)
            async with self._opening:
                if model not in self._endpoints:
                    self._endpoints[model] = _Endpoint(await self._connect(route))
        return self._endpoints[model]

    async def _connect(self, route: Route) -> Connection:
        # On a thread, since loading the libraries would stall every attempt in flight.
        self._connections.append(connection := await asyncio.to_thread(_open, route))
        if len(self._connections) == 1:
            self._filters.enter_context(_quiet_about_sampling())
        return connection


@contextmanager
def _quiet_about_sampling() -> Iterator[None]:
    """Hides the library's warning about a dropped temperature, which `Models.warnings` gives in our words."""
    warnings.filterwarnings("ignore", "Sampling parameters", UserWarning, "pydantic_ai")
    ours = warnings.filters[0]
    try:
        yield
    finally:
        # Not catch_warnings, which would also undo what others have set meanwhile.
        with suppress(ValueError):
            warnings.filters.remove(ours)  # type: ignore[attr-defined]


def _open(route: Route) -> Connection:
    try:
        from niceeval.llm.connection import Connection

        return Connection(route)
    except ModelError:
        raise
    except Exception as error:
        cause = route.mask(f"{type(error).__name__}: {error}")
        raise ModelError("setup", f"{route.subject} could not be set up: {cause}") from error
