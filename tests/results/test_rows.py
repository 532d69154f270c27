import csv
import io
import subprocess
import sys
from typing import get_type_hints

import pandas as pd
import pytest
from pydantic import TypeAdapter

from niceeval.model import Assertion
from niceeval.results import AssertionRow, AttemptRow, MetricRow, open_results
from tests.support.stored import START, attempt, attempts, store_run
from tests.support.system import REPO

KEY = ["run", "experiment", "eval_id", "attempt"]


@pytest.fixture
def results(tmp_path):
    miss = Assertion(name="called_tool(refund)", outcome="failed", score=0, detail="no such call")
    full = {"tokens": 10, "estimated_cost_usd": 0.5, "started_at": START, "duration_ms": 30}
    store_run(tmp_path, "r1", attempts("PP", **full, metrics={"steps": 2}, metric_units={"steps": "calls"}))
    store_run(tmp_path, "r2", [attempt("e0", "failed", assertions=[miss])])
    return open_results(tmp_path)


def test_rows_load_into_pandas_with_unknowns_missing(results):
    table = pd.DataFrame(results.attempt_rows())
    assert table[KEY].values.tolist() == [
        ["r2", "local", "e0", 1],
        ["r1", "local", "e0", 1],
        ["r1", "local", "e0", 2],
    ]
    assert (table.cost_usd.mean(), table.total_tokens.mean()) == (0.5, 10)
    assert table.cost_complete.tolist() == table.usage_complete.tolist() == [False, True, True]
    assert table.started_at.dt.year.max() == START.year


def test_the_kinds_of_row_join(results):
    table = pd.DataFrame(results.attempt_rows())
    missed = pd.DataFrame(results.assertion_rows()).merge(table, on=KEY, suffixes=("", "_attempt"))
    assert missed[["name", "detail", "outcome_attempt"]].values.tolist() == [
        ["called_tool(refund)", "no such call", "failed"]
    ]
    measured = pd.DataFrame(results.metric_rows()).merge(table, on=KEY)
    assert (
        measured[["name", "value", "unit", "duration_ms"]].values.tolist() == [["steps", 2, "calls", 30]] * 2
    )


@pytest.mark.parametrize(
    ("kind", "method"),
    [(AttemptRow, "attempt_rows"), (AssertionRow, "assertion_rows"), (MetricRow, "metric_rows")],
)
def test_rows_are_what_their_types_say(results, kind, method):
    rows, hints = list(getattr(results, method)()), get_type_hints(kind)
    csv.DictWriter(io.StringIO(), list(hints)).writerows(rows)
    for name, hint in hints.items():
        TypeAdapter(list[hint]).validate_python([row[name] for row in rows], strict=True)
    assert rows


def report(suite):
    script = REPO / "examples/custom-report/report.py"
    return subprocess.run([sys.executable, "-W", "error", script, suite], capture_output=True, text=True)


def test_the_custom_report(results, tmp_path):
    done = report(tmp_path)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr) == (0, "")
    assert {"r2 local 0.0 0.0 0.8325 unknown", "local e0 30.0", "local called_tool(refund) failed 1"} <= set(
        lines
    )


def test_the_custom_report_without_results(tmp_path):
    done = report(tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("There are no results")
