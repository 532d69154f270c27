"""Notes each try on disk before it is made, so that one that is never stored still shows in the totals."""

from __future__ import annotations

from dataclasses import replace

from niceeval.client import AdapterDown, Busy
from niceeval.runner.executor import Executor, Try
from niceeval.runner.plan import Job
from niceeval.runner.run_writer import RunWriter

_ENDING = ("error", "error_kind", "duration_ms")


class JournaledExecutor:
    """An executor that tells the run's writer of each try that `inner` begins."""

    def __init__(self, inner: Executor, writer: RunWriter) -> None:
        self._inner, self._writer = inner, writer
        self.open, self.describe = inner.open, inner.describe
        self.interrupt, self.close = inner.interrupt, inner.close

    async def run(self, job: Job) -> Try:
        if not self._writer.begin_try(job.key):
            # The writer is broken now, so the scheduler will not ask again.
            raise Busy(0)
        try:
            tried = await self._inner.run(job)
        except (Busy, AdapterDown):
            self._writer.cancel_try(job.key)
            raise
        if tried.lost and (flight := self._writer.flight(job.key)):
            result = flight.result.model_copy(update={name: getattr(tried.result, name) for name in _ENDING})
            return replace(tried, result=result, files=tried.files | flight.files())
        return tried
