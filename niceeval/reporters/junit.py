"""A summary as JUnit XML. What the agent got wrong is a failure; what has no verdict is an error."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from niceeval.model import AttemptResult
from niceeval.model.sampling import Decision
from niceeval.model.text import printable, shorten
from niceeval.results import ExperimentSummary, Summary
from niceeval.results.pieces import batches
from niceeval.terminal.decision import sample_of
from niceeval.terminal.figures import number
from niceeval.terminal.lines import figures_of, misses_of, reasons, title_of

_FIGURES = ("tests", "errors", "failures", "skipped", "time")


class _Report:
    """A report that holds its cases as text, which takes a fraction of the memory of their elements."""

    def __init__(self, name: str) -> None:
        self._root = JUnitXml(name)
        self._root.update_statistics()  # type: ignore[no-untyped-call]
        self._suites: list[bytes] = []

    def add(self, suite: TestSuite, cases: Iterable[TestCase]) -> None:
        suite.update_statistics()  # type: ignore[no-untyped-call]
        texts = []
        for batch in batches(cases):
            (part := TestSuite()).add_testcases(batch)
            texts.append(_text(part).partition(b">")[2].removesuffix(b"</testsuite>"))
            for whole in (suite, self._root):
                for name in _FIGURES:
                    setattr(whole, name, round(getattr(whole, name) + getattr(part, name), 3))
        self._suites += [_opened(suite), *texts, b"</testsuite>"]

    def pieces(self) -> Iterator[bytes]:
        yield b'<?xml version="1.0" encoding="utf-8"?>\n'
        yield from (_opened(self._root), *self._suites, b"</testsuites>")


def _text(element: Any) -> bytes:
    return bytes(element.tostring())


def _opened(element: TestSuite | JUnitXml) -> bytes:
    """The element's text without its end tag."""
    text = _text(element)
    return text[:-2].rstrip() + b">" if text.endswith(b"/>") else text.rpartition(b"</")[0]


def junit_pieces(summary: Summary) -> Iterator[bytes]:
    """Yields `summary` as UTF-8 XML, with a suite for each experiment and a case for each attempt."""
    report = _Report(printable(summary.suite))
    for experiment in summary.experiments:
        suite = TestSuite(printable(experiment.id))
        suite.timestamp = summary.started_at.isoformat(timespec="seconds")
        suite.add_property("run", summary.run_id)
        for name, arguments in (("overridden", summary.overrides), ("partial", summary.selection)):
            if arguments:
                suite.add_property(name, printable(" ".join(arguments)))
        if sample := sample_of(experiment):
            suite.add_property("sample", sample)
        report.add(suite, _cases(summary, experiment))
    if summary.problems and not summary.unstarted:
        case = _without_verdict(TestCase("run", "niceeval"), "\n".join(summary.problems), "run")
        report.add(TestSuite("niceeval"), [case])
    if summary.decision:
        report.add(TestSuite("until-decided"), [_decided(summary.decision, summary.exit_code)])
    return report.pieces()


def _cases(summary: Summary, experiment: ExperimentSummary) -> Iterator[TestCase]:
    def case(name: str, attempt: int, seconds: float) -> TestCase:
        title = f"{name}/a{attempt}" if experiment.runs > 1 else name
        return TestCase(printable(title), printable(experiment.id), seconds)

    for result in summary.results:
        if result.experiment == experiment.id:
            yield _filled(case(result.id, result.attempt, result.duration_ms / 1000), result, summary.strict)
    state = "has no result" if experiment.lost or not summary.completed_at else "never started"
    why = shorten(" ".join([f"The attempt {state}.", *summary.problems]), 500)
    for name, attempt in experiment.unstarted_attempts:
        yield _without_verdict(case(name, attempt, 0), why, "unstarted")


def _decided(decision: Decision, exit_code: int) -> TestCase:
    case, text = TestCase("decision", "niceeval"), printable(decision.text)
    case.system_out = text
    if exit_code == 1:
        case.result = [Failure(shorten(text, 500), "worse")]
    return _without_verdict(case, text, "decision") if exit_code > 1 else case


def _filled(case: TestCase, result: AttemptResult, strict: bool) -> TestCase:
    details = "\n".join(str(line).removeprefix("  ") for line in reasons(result, strict))
    if result.outcome == "failed":
        first = next(each for each in misses_of(result, strict) if each.outcome == "failed")
        failure = Failure(title_of(first), "assertion")
        failure.text = f"{printable(first.location or '')}\n{details}".lstrip()
        case.result = [failure]
    elif result.outcome == "errored":
        _without_verdict(case, result.error or "", result.error_kind, details)
        if result.stack:
            case.system_err = printable(result.stack)
    elif result.outcome == "skipped":
        case.result = [Skipped(printable(result.skip_reason or ""))]
    units = result.metric_units or {}
    metrics = [
        f"{name}: {number(value)} {units.get(name, '')}".strip() for name, value in result.metrics.items()
    ]
    case.system_out = printable("\n".join([figures_of(result), *metrics, *result.warnings]))
    return case


def _without_verdict(case: TestCase, message: str, kind: str | None, details: str = "") -> TestCase:
    error = Error(printable(shorten(message.partition("\n")[0], 500)), kind)
    error.text = printable(details.strip() or message)
    case.result = [error]
    return case
