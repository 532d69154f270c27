"""An adapter as the runner sees it: its replicas, and which of them takes the next attempt."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from niceeval.client.servers import AdapterDown, Server, servers_for
from niceeval.model import AdapterSpec, Identity

__all__ = ["Adapter", "AdapterDown"]

# Longer than a refused attempt waits, or it would go straight back to a replica that is draining.
SHUN_SECONDS = 3


class Adapter:
    """The replicas of one adapter, connected when they are first needed."""

    def __init__(self, reach: AdapterSpec, warn: Callable[[str], None] = lambda text: None) -> None:
        """Raises UsageError for a token or certificate that cannot be used. Nothing is contacted yet."""
        self._servers = servers_for(reach, self._left_out)
        self._warn = warn
        self._connecting: dict[Server, asyncio.Task[None]] = {}
        self._failures: dict[Server, str] = {}
        self._down: AdapterDown | None = None
        self._identity: Identity | None = None
        self._first_address = ""
        self._absences: dict[str, str] = {}

    @property
    def tokens(self) -> list[str]:
        """Every token that the adapter has been given, to be masked."""
        return [token for server in self._servers for token in server.tokens]

    @property
    def log(self) -> str:
        """What the adapter has printed, if it was launched."""
        return "".join(server.log.text() for server in self._servers)

    def follow_output(self, listener: Callable[[bytes], None]) -> None:
        """Passes on what the adapter prints from now on, if it is launched."""
        for server in self._servers:
            server.log.listener = listener

    def clear_log(self) -> None:
        for server in self._servers:
            server.log.clear()

    async def describe(self) -> Identity:
        """Asks the adapter who it is, and starts it first if need be. Raises AdapterDown."""
        if self._identity is None:
            await self._live()
            # Replicas that answer about as quickly as the first get their share of the first attempts.
            if self._connecting:
                await asyncio.wait(self._connecting.values(), timeout=0.5)
            await self._live()
        assert self._identity is not None
        limit = self._identity.max_concurrency * len(self._servers)
        return self._identity.model_copy(update={"max_concurrency": limit})

    @asynccontextmanager
    async def server(self) -> AsyncIterator[Server]:
        """The live replica with the least to do; one that was just busy comes last. Raises AdapterDown."""
        live, now = await self._live(), time.monotonic()
        server = min(live, key=lambda each: (max(each.busy_until + SHUN_SECONDS, now), each.attempts))
        # Moving it to the back makes equals take turns.
        self._servers.remove(server)
        self._servers.append(server)
        server.attempts += 1
        try:
            yield server
        finally:
            server.attempts -= 1

    async def close(self) -> None:
        tasks = list(self._connecting.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(server.close() for server in self._servers))

    async def _live(self) -> list[Server]:
        for server in self._servers:
            server.check_connection()
        while self._down is None:
            for server in self._servers:
                if server.identity is None and server not in self._connecting:
                    self._connecting[server] = asyncio.create_task(self._connect(server))
            if live := [server for server in self._servers if server.identity]:
                return live
            await asyncio.wait(self._connecting.values(), return_when=asyncio.FIRST_COMPLETED)
        raise AdapterDown(str(self._down))

    async def _connect(self, server: Server) -> None:
        try:
            await server.connect()
            self._failures.pop(server, None)
            self._check_identity(server)
        except AdapterDown as error:
            self._failures[server] = str(error)
            if len(self._failures) == len(self._servers):
                self._down = AdapterDown("\n".join(dict.fromkeys(self._failures.values())))
            else:
                self._left_out(str(server), str(error).splitlines()[0].rstrip("."))
                await asyncio.sleep(1)
        finally:
            del self._connecting[server]

    def _left_out(self, address: str, cause: str) -> None:
        """Warns of a silent replica once, and only after another has answered: all may yet be down."""
        if address not in self._absences:
            self._absences[address] = f"{address} gets no attempts until it answers ({cause})."
            if self._identity:
                self._warn(self._absences[address])

    def _check_identity(self, server: Server) -> None:
        this = server.identity
        assert this
        if self._identity is None:
            self._identity, self._first_address = this, str(server)
            self._absences.pop(str(server), None)
            for absence in self._absences.values():
                self._warn(absence)
        first = self._identity
        if (this.name, this.kind) != (first.name, first.kind):
            # Which of the two was meant is anyone's guess, so neither goes on.
            self._down = AdapterDown(
                f"{self._first_address} served the {first.kind} agent {first.name!r}, and {server} "
                f"serves the {this.kind} agent {this.name!r}. Check the addresses."
            )
        elif this.version != first.version:
            self._warn(f"{first.name} answers as both version {first.version} and version {this.version}.")
        for feature in sorted(set(this.features) ^ set(first.features)):
            lacking = self._first_address if feature in this.features else server
            self._warn(
                f"The replica at {lacking} lacks the feature `{feature}`, which another has. "
                "Attempts that need it are errored there."
            )
