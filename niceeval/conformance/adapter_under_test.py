"""The adapter under test, reached the way that the runner reaches one."""

import dataclasses
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import grpc

from niceeval.client.channels import Connection, Target
from niceeval.client.process import AdapterProcess
from niceeval.client.servers import servers_for
from niceeval.model import AdapterSpec, Identity, Launch


@dataclasses.dataclass(frozen=True)
class AdapterUnderTest:
    identity: Identity
    target: Target
    process: AdapterProcess | None

    def channel(self, address: str | None = None) -> grpc.aio.Channel:
        """Opens a new connection to the adapter."""
        return Connection(dataclasses.replace(self.target, address=address or self.target.address)).channel

    @property
    def launched(self) -> AdapterProcess:
        assert self.process, "the case must say that it needs a launch"
        return self.process

    async def exit_report(self) -> str:
        """How the adapter's process ended, or "" if it has not."""
        if self.process and await self.process.ends_within(0.2):
            return f"\nThe adapter {self.process.exit_reason()}.{self.process.last_output()}"
        return ""


@asynccontextmanager
async def reach(spec: AdapterSpec, env: Mapping[str, str]) -> AsyncIterator[AdapterUnderTest]:
    """Connects to an adapter, adding `env` to a launched one's. Raises AdapterDown if it does not answer."""
    if isinstance(spec, Launch):
        spec = dataclasses.replace(spec, env=(*spec.env, *env.items()))
    server = servers_for(spec, lambda address, cause: None)[0]
    try:
        await server.connect()
        assert server.identity
        yield AdapterUnderTest(server.identity, server.target, server.process)
    finally:
        await server.close()
