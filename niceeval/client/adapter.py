"""An adapter as the runner sees it: its replicas, and which of them takes the next attempt."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from niceeval.client.channels import targets
from niceeval.client.servers import AdapterDown, LaunchedServer, RemoteServer, Server
from niceeval.model import Endpoint, Identity, Launch

__all__ = ["Adapter", "AdapterDown"]


class Adapter:
    def __init__(self, reach: Launch | Endpoint, warn: Callable[[str], None] = lambda text: None) -> None:
        """Raises UsageError for a token or certificate that cannot be used. Nothing is contacted yet."""
        self._servers: list[Server]
        self._tokens: list[str]
        self._launched: LaunchedServer | None = None
        if isinstance(reach, Launch):
            self._launched = LaunchedServer(reach)
            self._servers, self._tokens = [self._launched], self._launched.tokens
        else:
            replicas = targets(reach)
            self._servers = [RemoteServer(target, reach.token_env) for target in replicas]
            self._tokens = [target.token for target in replicas if target.token]
        self._warn = warn
        self._connecting: dict[Server, asyncio.Task[None]] = {}
        self._failures: dict[Server, str] = {}
        self._down: AdapterDown | None = None
        self._identity: Identity | None = None

    @property
    def tokens(self) -> list[str]:
        return self._tokens

    @property
    def log(self) -> str:
        return self._launched.log.text() if self._launched else ""

    async def describe(self) -> Identity:
        """Starts it if need be. Raises AdapterDown."""
        if self._identity is None:
            await self._live()
            # Replicas that answer about as quickly as the first get their share of the first attempts.
            if self._connecting:
                await asyncio.wait(self._connecting.values(), timeout=0.5)
        assert self._identity is not None
        limit = self._identity.max_concurrency * len(self._servers)
        return self._identity.model_copy(update={"max_concurrency": limit})

    @asynccontextmanager
    async def server(self) -> AsyncIterator[Server]:
        """The live replica with the least to do, those that were just busy coming last. Raises AdapterDown."""
        now = time.monotonic()
        server = min(await self._live(), key=lambda each: (each.busy_until > now, each.attempts))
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
            self._compare(server)
        except AdapterDown as error:
            self._failures[server] = str(error)
            if len(self._failures) == len(self._servers):
                self._down = AdapterDown("\n".join(dict.fromkeys(self._failures.values())))
            else:
                if any(each.identity for each in self._servers):
                    self._warn(f"A replica is down: {str(error).splitlines()[0]}")
                await asyncio.sleep(1)
        finally:
            del self._connecting[server]

    def _compare(self, server: Server) -> None:
        first = self._identity = self._identity or server.identity
        if first and (this := server.identity):
            if (this.name, this.kind) != (first.name, first.kind):
                server.identity = None
                raise AdapterDown(f"one address serves the agent {first.name!r} and another {this.name!r}.")
            if this.version != first.version:
                self._warn(
                    f"{first.name} answers as both version {first.version} and version {this.version}."
                )
