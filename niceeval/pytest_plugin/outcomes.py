"""Attempts as a test's outcome: a miss is a failure, and a gap is an error."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from niceeval.model import AttemptResult, RunInfo
from niceeval.results.statistics import shares
from niceeval.runner.plan import Job
from niceeval.terminal.lines import headline, reasons

REPORTED = pytest.StashKey[str]()
"""The text that stands in place of a traceback."""

_ROUNDING = 1e-9


class NoVerdict(Exception):
    """An attempt errored, or never started."""


def raise_outcome(
    item: pytest.Item, jobs: Sequence[Job], found: Sequence[AttemptResult | None], run: RunInfo
) -> None:
    """Returns if the attempts of one eval pass, as `niceeval exp` counts them, and raises if they do not."""
    info, needed = jobs[0].experiment.info, jobs[0].eval.options.pass_rate
    results = [each for each in found if each]
    outcomes = {each.outcome for each in results}
    lines = [
        str(line)
        for each in results
        if each.outcome in ("failed", "errored")
        for line in (headline(each, run), *reasons(each, run.settings.strict))
    ]
    if len(results) < len(jobs) and not (info.early_exit and "passed" in outcomes):
        lines += ["An attempt never started.", *run.problems]
        outcomes.add("errored")
    if outcomes == {"skipped"}:
        pytest.skip(results[0].skip_reason or "")
    share = shares(results, early_exit=info.early_exit).get(jobs[0].eval.id, 0)
    if "errored" in outcomes or share < (1 if needed is None else needed) - _ROUNDING:
        item.stash[REPORTED] = text = "\n".join(lines)
        raise NoVerdict(text) if "errored" in outcomes else AssertionError(text)


def amend(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
    """Shows a report without our traceback, and one with no verdict as an error, whatever `xfail` says."""
    if not call.excinfo or call.when != "call":
        return
    if isinstance(call.excinfo.value, NoVerdict):
        # Every reporter tells an error from a failure by the phase alone.
        report.when, report.outcome = "setup", "failed"
        vars(report).pop("wasxfail", None)
    if report.failed and REPORTED in item.stash:
        report.longrepr = item.stash[REPORTED]
