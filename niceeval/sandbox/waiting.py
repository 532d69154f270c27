"""Steps that a cancellation must not cut in half."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from niceeval.sandbox.errors import SandboxError

T = TypeVar("T")

STEP_SECONDS = 60


async def finish(step: Awaitable[T], what: str, seconds: float = STEP_SECONDS) -> T:
    """Awaits `step` to its end or its time limit. A cancellation meanwhile is raised afterwards."""
    task = asyncio.ensure_future(asyncio.wait_for(step, seconds))
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from None if task.cancelled() else task.exception()
    try:
        return task.result()
    except TimeoutError:
        raise SandboxError(f"{what} took more than {seconds:g} s. The sandbox may be overloaded.") from None
