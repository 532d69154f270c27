"""A sandbox in use whose network is limited: its processes are given the runner's proxy."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from niceeval.model.connections import Refusals
from niceeval.sandbox.ignores import Ignores
from niceeval.sandbox.interface import Sandbox
from niceeval.sandbox.proxy import Proxy
from niceeval.sandbox.workspace import CommandResult, StrPath, Workspace


class LimitedWorkspace(Workspace):
    """A workspace with no network of its own. `run` is for the eval's commands, which may reach more."""

    def __init__(self, id: str, sandbox: Sandbox, ignores: Ignores) -> None:
        super().__init__(id, sandbox, ignores)
        self.network, self.refusals = sandbox.network, Refusals()
        self._proxy = Proxy(self.network, sandbox.local_hosts, self.refusals)
        # With only the model, the proxy lets nothing through, but it sees what was tried.
        self._proxied = self.network.mode == "model" or bool(self.network.eval_hosts)

    def serve_proxy(self) -> AbstractAsyncContextManager[None]:
        """Serves the proxy during an `async with` block, if the network has a use for one."""
        return self._serving() if self._proxied else nullcontext()

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        async with self._proxy.serve(self._sandbox.forward):
            self.processes.env = self._proxy.variables()
            yield

    def _beside(self, service: Sandbox) -> Workspace:
        if service.network != self.network:
            return super()._beside(service)
        # It is this sandbox as another user, so it has the same proxy.
        view = LimitedWorkspace(self.id, service, Ignores(()))
        view._proxy, view.processes.env = self._proxy, self.processes.env
        return view

    async def run(
        self, *argv: StrPath, env: Mapping[str, str] | None = None, **options: Any
    ) -> CommandResult:
        if not self._proxied:
            return await super().run(*argv, env=env, **options)
        with self._proxy.for_eval() as variables:
            return await super().run(*argv, env={**variables, **(env or {})}, **options)

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[str]:
        async with super().forward(port) as address:
            self._proxy.forwarded[address] = port
            try:
                yield address
            finally:
                del self._proxy.forwarded[address]
