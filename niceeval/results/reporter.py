from __future__ import annotations

from collections.abc import Awaitable

from niceeval.model import AttemptResult, RunInfo
from niceeval.results.summary import Summary

CALLBACKS = ("on_run_start", "on_attempt_complete", "on_run_complete")


class Reporter:
    """Hears of a run as it goes. Any object with one or more of these methods will do.

    Each method may be plain or async. A reporter has a thread and a queue of its own, so a slow one
    holds up nothing, and one that raises earns a warning and changes no verdict.
    """

    def on_run_start(self, run: RunInfo) -> Awaitable[None] | None:
        return None

    def on_attempt_complete(self, result: AttemptResult) -> Awaitable[None] | None:
        """The attempt is on disk by now, with its secrets masked."""
        return None

    def on_run_complete(self, summary: Summary) -> Awaitable[None] | None:
        return None
