"""The interface of a reporter."""

from __future__ import annotations

from collections.abc import Awaitable

from niceeval.model import AttemptResult, RunInfo
from niceeval.results.summary import Summary

CALLBACKS = ("on_run_start", "on_attempt_complete", "on_run_complete")


class Reporter:
    """Receives a run's results as they come. Any object with one or more of these methods will do.

    Each method may be plain or async. A reporter has its own thread and queue, so a slow one holds up no
    attempt. One that raises causes a warning, and changes no verdict.
    """

    def on_run_start(self, run: RunInfo) -> Awaitable[None] | None:
        """Called once with the run's plan, before any attempt is reported."""
        return None

    def on_attempt_complete(self, result: AttemptResult) -> Awaitable[None] | None:
        """Called with each attempt's result, once that is on disk with its secrets masked."""
        return None

    def on_run_complete(self, summary: Summary) -> Awaitable[None] | None:
        """Called once at the end, with the run's totals and verdict."""
        return None
