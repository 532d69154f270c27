"""Opening a sandbox, and removing it whatever happens."""

import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.ignores import Ignores
from niceeval.sandbox.interface import Provider, Sandbox, SandboxRequest, shared_folder
from niceeval.sandbox.limited import LimitedWorkspace
from niceeval.sandbox.providers.bubblewrap import Bubblewrap, BubblewrapSandbox
from niceeval.sandbox.providers.docker import Docker
from niceeval.sandbox.waiting import finish
from niceeval.sandbox.workspace import Workspace


@asynccontextmanager
async def open_workspace(
    provider: Provider | None,
    *,
    run_id: str = "",
    on_progress: Callable[[str], None] = lambda text: None,
    project: Path | None = None,
    snapshot: str = "",
) -> AsyncIterator[Workspace]:
    """Opens a fresh sandbox for an `async with` block, and removes it afterwards, even if cancelled.

    Args:
        provider: The kind of sandbox. With None, bubblewrap if it works, or else Docker.
        run_id: A run's id to label the sandbox with.
        on_progress: Called with a line of text about each slow step.
        project: The folder to hide from the sandbox. By default, the current one.
        snapshot: The name that `Workspace.save` stored a sandbox of this provider under, to start from it.

    Raises:
        SandboxError: The sandbox cannot start.
    """
    id = _new_id()
    hidden = (project or Path.cwd()).resolve()
    request = SandboxRequest(id, run_id, hidden, shared_folder(), on_progress, snapshot)
    ignores = Ignores(provider.ignore if provider else ())
    stack = AsyncExitStack()
    try:
        sandbox = await stack.enter_async_context(provider.open(request) if provider else _default(request))
        workspace = (Workspace if sandbox.network.open else LimitedWorkspace)(id, sandbox, ignores)
        stack.callback(workspace.close)
        if isinstance(workspace, LimitedWorkspace):
            await stack.enter_async_context(workspace.serve_proxy())
        yield workspace
    finally:
        await finish(stack.aclose(), f"removing the sandbox {id}")


async def default_provider(project: Path) -> Provider:
    """The provider that `open_workspace(None)` uses on this machine. Raises SandboxError if none works."""
    request = SandboxRequest(_new_id(), "", project, shared_folder(), lambda text: None)
    async with _default(request) as sandbox:
        return Bubblewrap() if isinstance(sandbox, BubblewrapSandbox) else Docker()


def _new_id() -> str:
    return f"niceeval-{secrets.token_hex(6)}"


@asynccontextmanager
async def _default(request: SandboxRequest) -> AsyncIterator[Sandbox]:
    causes = []
    async with AsyncExitStack() as stack:
        for name, provider in (("bubblewrap()", Bubblewrap()), ("docker()", Docker())):
            try:
                sandbox = await stack.enter_async_context(provider.open(request))
            except SandboxError as error:
                causes.append(f"  {name}: {error}\n")
            else:
                yield sandbox
                return
    raise SandboxError(
        f"this agent needs a sandbox, and neither kind works here.\n{''.join(causes)}"
        "Mend one of them, or choose sandbox=host() to run with no isolation."
    )
