"""The adapter under test, reached the way that the runner reaches one."""

import dataclasses
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import grpc

from niceeval.client.channels import Connection, Target, targets
from niceeval.client.process import AdapterProcess
from niceeval.client.servers import LaunchedServer, RemoteServer
from niceeval.model import Endpoint, Identity, Launch


@dataclasses.dataclass(frozen=True)
class Subject:
    identity: Identity
    target: Target
    process: AdapterProcess | None

    def channel(self, address: str | None = None) -> grpc.aio.Channel:
        """A connection of its own."""
        return Connection(dataclasses.replace(self.target, address=address or self.target.address)).channel

    @property
    def launched(self) -> AdapterProcess:
        assert self.process, "the case must say that it needs a launch"
        return self.process

    async def obituary(self) -> str:
        """Empty unless its process has ended."""
        if self.process and await self.process.ends_within(0.2):
            return f"\nThe adapter {self.process.ending()}.{self.process.last_words()}"
        return ""


@asynccontextmanager
async def reach(adapter: Launch | Endpoint, env: Mapping[str, str]) -> AsyncIterator[Subject]:
    """Raises AdapterDown if Describe is not answered."""
    server: LaunchedServer | RemoteServer
    if isinstance(adapter, Launch):
        server = LaunchedServer(dataclasses.replace(adapter, env=(*adapter.env, *env.items())))
    else:
        server = RemoteServer(targets(adapter)[0], adapter.token_env)
    try:
        await server.connect()
        assert server.identity
        process = server.process if isinstance(server, LaunchedServer) else None
        yield Subject(server.identity, server.target, process)
    finally:
        await server.close()
