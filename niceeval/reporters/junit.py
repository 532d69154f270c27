"""A summary as JUnit XML. What the agent got wrong is a failure; what has no verdict is an error."""

from __future__ import annotations

from collections.abc import Iterator

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from niceeval.model import AttemptResult
from niceeval.model.sampling import Decision
from niceeval.model.text import printable, shorten
from niceeval.results import ExperimentSummary, Summary
from niceeval.terminal.decision import sample_of
from niceeval.terminal.figures import number
from niceeval.terminal.lines import figures_of, misses_of, reasons, title_of


def junit_xml(summary: Summary) -> bytes:
    """Returns `summary` as UTF-8 XML, with a suite for each experiment and a case for each attempt."""
    report = JUnitXml(printable(summary.suite))
    for experiment in summary.experiments:
        suite = TestSuite(printable(experiment.id))
        suite.timestamp = summary.started_at.isoformat(timespec="seconds")
        suite.add_property("run", summary.run_id)
        for name, arguments in (("overridden", summary.overrides), ("partial", summary.selection)):
            if arguments:
                suite.add_property(name, printable(" ".join(arguments)))
        if sample := sample_of(experiment):
            suite.add_property("sample", sample)
        suite.add_testcases(list(_cases(summary, experiment)))
        report.add_testsuite(suite)
    if summary.problems and not summary.unstarted:
        suite = TestSuite("niceeval")
        suite.add_testcase(_without_verdict(TestCase("run", "niceeval"), "\n".join(summary.problems), "run"))
        report.add_testsuite(suite)
    if summary.decision:
        suite = TestSuite("until-decided")
        suite.add_testcase(_decided(summary.decision, summary.exit_code))
        report.add_testsuite(suite)
    report.update_statistics()  # type: ignore[no-untyped-call]
    return b'<?xml version="1.0" encoding="utf-8"?>\n' + bytes(report.tostring())  # type: ignore[no-untyped-call]


def _cases(summary: Summary, experiment: ExperimentSummary) -> Iterator[TestCase]:
    def case(name: str, attempt: int, seconds: float) -> TestCase:
        title = f"{name}/a{attempt}" if experiment.runs > 1 else name
        return TestCase(printable(title), printable(experiment.id), seconds)

    for result in summary.results:
        if result.experiment == experiment.id:
            yield _filled(case(result.id, result.attempt, result.duration_ms / 1000), result, summary.strict)
    why = shorten(" ".join(["The attempt never started.", *summary.problems]), 500)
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
