"""Launched adapters that stay up from one run of a watch to the next."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from niceeval.client import Adapter, AdapterDown
from niceeval.model import AdapterSpec, Identity


class KeptAdapter(Adapter):
    """An adapter that outlives its run. `source` stands for all that it was started from."""

    def __init__(self, spec: AdapterSpec, source: object) -> None:
        super().__init__(spec)
        self.source = source
        self._is_worth_keeping = False

    @property
    def is_reusable(self) -> bool:
        return self._is_worth_keeping and self._down is None

    async def describe(self) -> Identity:
        identity = await super().describe()
        # One that exports traces may have been set up for a receiver that ends with its run.
        self._is_worth_keeping = identity.tracing is None
        return identity

    async def close(self) -> None:
        if not self.is_reusable:
            await self.stop()

    async def stop(self) -> None:
        await super().close()


class KeptAdapters:
    """The launched adapters of a watch. Each starts when it is first needed."""

    def __init__(self) -> None:
        self._kept: dict[AdapterSpec, KeptAdapter] = {}

    async def renew(self, sources: Mapping[AdapterSpec, object]) -> dict[AdapterSpec, Adapter]:
        """Stops the adapters whose source has changed, or that are not wanted, and returns those to use."""
        old = [
            self._kept.pop(spec)
            for spec, adapter in list(self._kept.items())
            if sources.get(spec) != adapter.source or not adapter.is_reusable
        ]
        await asyncio.gather(*(adapter.stop() for adapter in old))
        for spec, source in sources.items():
            self._kept.setdefault(spec, KeptAdapter(spec, source)).clear_log()
        return dict(self._kept)


async def ask_identity(spec: AdapterSpec) -> Identity | None:
    """Who an endpoint is now, since it may have been deployed again. None if it does not answer."""
    adapter = Adapter(spec)
    try:
        return await adapter.describe()
    except AdapterDown:
        return None
    finally:
        await adapter.close()
