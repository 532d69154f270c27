"""What pytest finds of a marked test outside its attempt, which the stored run must not contradict."""

from __future__ import annotations

import pytest

from niceeval.model import Assertion, AttemptResult
from niceeval.model.text import shorten
from niceeval.results import layout
from niceeval.runner.plan import Key
from niceeval.runner.run_writer import RunWriter


class Findings:
    """Skips before an attempt, and failures in a subtest, another plugin or a fixture's teardown."""

    def __init__(self) -> None:
        self._skips: dict[Key, str] = {}
        self._failures: dict[Key, tuple[bool, str]] = {}

    def note(self, key: Key, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        """Takes the report on one phase of a test, or on one subtest."""
        error = call.excinfo and call.excinfo.value
        expected = hasattr(report, "wasxfail")
        if call.when == "setup":
            if report.skipped and isinstance(error, pytest.skip.Exception):
                self._skips[key] = error.msg or ""
        elif report.failed or (report.skipped and expected):
            text = call.excinfo.exconly() if call.excinfo else report.longreprtext
            missed = error is None or isinstance(error, AssertionError | pytest.fail.Exception)
            if not text.startswith("[XPASS"):
                where = "in a fixture's teardown: " * (call.when == "teardown")
                self._failures.setdefault(key, (missed and not where, where + text))

    def store(self, writer: RunWriter) -> None:
        """Adds the skips to the run, and takes back each pass that pytest did not grant."""

        def stored(text: str) -> str:
            return shorten(writer.secrets.clean(text), 2000)

        for key, reason in self._skips.items():
            if key not in writer.results:
                place = {"experiment": key[0], "id": key[1], "attempt": key[2]}
                skip = {"outcome": "skipped", "skip_reason": stored(reason)}
                writer.record(
                    AttemptResult.model_validate(place | skip | {"artifacts_dir": layout.attempt_dir(*key)})
                )
        for key, (missed, text) in self._failures.items():
            if (result := writer.results.get(key)) and result.outcome == "passed":
                changes: dict[str, object]
                if missed:
                    miss = Assertion(name="pytest", outcome="failed", score=0, detail=stored(text))
                    changes = {"outcome": "failed", "assertions": [*result.assertions, miss]}
                else:
                    changes = {"outcome": "errored", "error": stored(text), "error_kind": "eval"}
                writer.record(result.model_copy(update=changes))
