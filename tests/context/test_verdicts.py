"""Runs the evals in suite/. An eval's name says how it ends, and each line of its docstring is shown."""

import ast
import shutil
from pathlib import Path

import pytest

from niceeval.terminal.lines import reasons
from tests.support.suites import Suite

EVALS = Path(__file__).parent / "suite/evals"
OUTCOMES = {"passes": "passed", "fails": "failed", "errors": "errored", "skips": "skipped"}
CASES = {
    f"{file.stem.removesuffix('_eval')}/{node.name}": ast.get_docstring(node) or ""
    for file in sorted(EVALS.glob("*_eval.py"))
    for node in ast.parse(file.read_text()).body
    if isinstance(node, ast.AsyncFunctionDef) and node.name.partition("_")[0] in OUTCOMES
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    suite = Suite.scripted(tmp_path_factory.mktemp("verdicts"))
    shutil.copytree(EVALS, suite.root / "evals")
    suite.experiment('model="m", reasoning_effort="low", flags={"style": "terse"}')
    suite.config('pricing={"m": Price(input=1000, output=2000)}')
    output = suite.run("exp", code=3)
    assert not output.stderr
    return suite, suite.results


@pytest.mark.parametrize("name", CASES)
def test_verdict(ran, name):
    result = ran[1][name]
    shown = "\n".join(map(str, [*reasons(result, strict=False), *result.warnings, result.skip_reason]))
    assert result.outcome == OUTCOMES[name.partition("/")[2].partition("_")[0]], shown
    for line in CASES[name].splitlines():
        assert line in shown


def test_absence_is_unverified_unless_coverage_is_complete(ran):
    assert [each.unverified for each in ran[1]["evidence/passes_absence"].assertions] == [True, False]


def test_unknown_usage_is_null_and_partial_usage_is_marked(ran):
    unknown, partial = ran[1]["evidence/errors_no_usage"], ran[1]["evidence/errors_one_turn_without_usage"]
    assert (unknown.usage, unknown.estimated_cost_usd) == (None, None)
    assert (partial.usage.total_tokens, partial.usage_complete, partial.cost_complete) == (15, False, False)


def test_parallel_groups_stay_apart(ran):
    found = {each.label: each.group for each in ran[1]["control/passes_groups"].assertions}
    assert found == {"a": "outer / a", "b": "outer / b", "after": None}


def test_points_and_metrics(ran):
    result = ran[1]["control/passes_points"]
    assert (result.score, result.max_score) == (3.5, 6)
    assert (result.metrics, result.metric_units) == ({"hops": 3}, {"hops": "calls"})


def test_the_evals_own_usage_is_in_the_totals(ran):
    result = ran[1]["control/passes_own_usage"]
    assert (result.usage.total_tokens, result.estimated_cost_usd) == (115, 0.12)


def test_a_timeout_keeps_events_usage_and_logs(ran):
    suite, results = ran
    result = results["control/errors_timeout"]
    evidence = suite.latest.evidence(result)
    assert (result.error_kind, result.usage.total_tokens) == ("timeout", 15)
    assert [event.text for event in evidence.events][1:] == ["so far"]
    assert [line.text for line in evidence.logs] == ["last words"]


def test_a_limit_cancels_the_turn(ran):
    suite, results = ran
    for name in ("calls", "tokens", "cost"):
        assert suite.latest.evidence(results[f"control/fails_limit_on_{name}"]).turns[0].status == "cancelled"


def test_rescoring_reproduces_every_verdict(ran, tmp_path):
    suite = Suite(shutil.copytree(ran[0].root, tmp_path / "copy")).experiment(agent='launch("absent")')
    suite.run("rescore", code=3)

    def verdicts(results):
        return {name: (each.outcome, each.score, each.usage) for name, each in results.items()}

    assert verdicts(suite.results) == verdicts(ran[1])
