import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval.model import Assertion, UsageError
from niceeval.results import Side, compare
from niceeval.results.gates import parse_gates
from niceeval.terminal.comparison import comparison_markdown
from tests.support.stored import attempt, store_run, summary_of


def scored(value, name="faithfulness"):
    outcome = "unavailable" if value is None else "passed"
    return [Assertion(name="similarity", label=name, severity="soft", outcome=outcome, score=value)]


def results(**columns):
    """A passed attempt for each row. A `faithfulness` column is a soft score."""
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for row in rows:
        row |= {"assertions": scored(row.pop("faithfulness"))} if "faithfulness" in row else {}
    return [attempt(f"e{n}", **row) for n, row in enumerate(rows)]


def gated(gate, a, b):
    return compare(Side(summary_of(a)), Side(summary_of(b)), gates=gate)


@pytest.mark.parametrize(
    ("gate", "field", "before", "after", "code"),
    [
        ("faithfulness>=-0.05", "faithfulness", 1.0, 0.1, 1),
        ("faithfulness>=-0.05", "faithfulness", 1.0, 0.95, 0),
        ("score:faithfulness >= -5%", "faithfulness", 0.5, 0.47, 1),
        ("faithfulness>=0", "faithfulness", 0.3, 0.3, 0),
        ("faithfulness>=+0.1", "faithfulness", 0.3, 0.3, 1),
        ("cost<=+20%", "estimated_cost_usd", 0.01, 0.012, 0),
        ("cost<=+20%", "estimated_cost_usd", 0.01, 0.0121, 1),
        ("cost<=+20%", "estimated_cost_usd", 0, 1e-12, 1),
        ("cost<=+$0.01", "estimated_cost_usd", 0.01, 0.03, 1),
        ("time<=+500ms", "duration_ms", 1000, 1501, 1),
        ("time<=+2s", "duration_ms", 1000, 2900, 0),
        ("tokens<=+100", "tokens", 1000, 1101, 1),
        ("output_tokens<=+0", "tokens", 1000, 2000, 0),
        ("gain>=-10%", "metrics", {"gain": -10}, {"gain": -10.5}, 0),
        ("gain>=-10%", "metrics", {"gain": -10}, {"gain": -12}, 1),
        ("metric:cost<=+1", "metrics", {"cost": 1}, {"cost": 3}, 1),
        ("judge_cost<=+20%", "judge_cost_usd", 1, 2, 1),
        ("user_cost<=+20%", "user_cost_usd", 1, 1, 0),
    ],
)
def test_a_gate_holds_any_figure(gate, field, before, after, code):
    found = gated(gate, results(**{field: [before] * 6}), results(**{field: [after] * 6}))
    assert (found.exit_code, found.gates[0].outcome) == (code, ["passed", "failed"][code])
    assert (found.verdict == "worse") == bool(code)


def test_points_are_the_figure_called_score():
    a, b = (results(score=[points] * 4, max_score=[5] * 4) for points in (5, 3))
    assert gated("score>=-1", a, b).gates[0].reason == "5 → 3, -2 (95% CI -2 to -2)"


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ([0.5, 0.5], "a gate needs 3 evals"),
        ([0.1, 0.9, 0.5, 0.6], "spans the bound"),
        ([None] * 4, "a gate needs 3 evals"),
        ([0.5] * 8 + [None], "lack it could fail the gate"),
    ],
)
def test_too_little_evidence_is_no_pass(after, reason):
    found = gated(
        "faithfulness>=-0.05", results(faithfulness=[0.5] * len(after)), results(faithfulness=after)
    )
    assert (found.exit_code, found.verdict) == (3, "incomplete")
    assert reason in found.gates[0].reason


def test_a_stray_error_passes_if_its_worst_score_would():
    a, b = (results(faithfulness=[0.9] * 100) for _ in "ab")
    b[0] = attempt("e0", "errored")
    assert gated("faithfulness>=-0.05", a, b).exit_code == 0
    assert gated("faithfulness>=-0.01", a, b).exit_code == 3


@pytest.mark.parametrize("gate", ["cost<=+20%", "cost>=-99%", "tokens<=+20%"])
@pytest.mark.parametrize("flawed", ["a", "b", "errored", "lost"])
def test_a_lower_bound_never_satisfies_a_gate(gate, flawed):
    a, b = (results(estimated_cost_usd=[1] * 50, tokens=[10] * 50) for _ in "ab")
    assert gated(gate, a, b).exit_code == 0
    if flawed != "lost":
        one = (a if flawed == "a" else b)[0]
        one.cost_complete = one.usage_complete = False
        one.outcome = "errored" if flawed == "errored" else "passed"
    found = compare(Side(summary_of(a)), Side(summary_of(b, lost=int(flawed == "lost"))), gates=gate)
    assert (found.exit_code, found.gates[0].reason) == (
        3,
        "it is unknown, or only a lower bound, in 1 attempt",
    )


def test_a_lower_bound_in_b_can_fail_a_gate_and_one_in_a_cannot():
    def costs(each, complete):
        return results(estimated_cost_usd=[each] * 5, cost_complete=[complete] * 5)

    assert gated("cost<=+20%", costs(1, True), costs(2, False)).exit_code == 1
    assert gated("cost<=+20%", costs(1, False), costs(2, True)).exit_code == 3


def test_what_errored_attempts_spent_counts():
    a, b = (results(estimated_cost_usd=[1] * 50) for _ in "ab")
    b[0] = attempt("e0", "errored", estimated_cost_usd=500)
    assert gated("cost<=+20%", a, b).exit_code == 3


@given(st.lists(st.tuples(st.sampled_from([0, 0.5, 0.8, 1]), st.booleans()), min_size=3, max_size=20))
def test_losing_scores_never_turns_a_failed_gate_into_a_pass(rows):
    a, whole = results(faithfulness=[0.9] * len(rows)), results(faithfulness=[value for value, _ in rows])
    holed = results(faithfulness=[None if lost else value for value, lost in rows])
    if gated("faithfulness>=-0.2", a, whole).exit_code == 1:
        assert gated("faithfulness>=-0.2", a, holed).exit_code != 0


def test_a_change_at_the_bound_is_rarely_called_either_way():
    rng, outcomes = random.Random(18), []
    for _ in range(300):
        sizes = [rng.lognormvariate(0, 0.5) for _ in range(25)]
        a, b = (
            results(estimated_cost_usd=[each * k * rng.uniform(0.7, 1.3) for each in sizes]) for k in (1, 1.2)
        )
        outcomes.append(gated("cost<=+20%", a, b).gates[0].outcome)
    assert max(outcomes.count("passed"), outcomes.count("failed")) <= 15


def test_an_undecided_gate_does_not_hide_a_proven_drop():
    assert (
        gated("cost<=+20%", results(outcome=["passed"] * 9), results(outcome=["failed"] * 9)).exit_code == 1
    )


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("faithfulnes>=-0.05", "Did you mean 'faithfulness'"),
        ("score>=-1", "neither side has such a figure"),
        ("pass_rate>=-0.05", "use --max-drop"),
        ("both>=-1", "write score:both or metric:both"),
        ("faithfulness>=0.8", "needs a sign"),
        ("cost<=+2s", "wrong unit"),
        *((text, "in quotes") for text in ("cost", "cost<+1", ">=-1", "cost<=+nan", "cost<=+1e999", "")),
    ],
)
def test_a_bad_gate_is_refused(gate, message):
    both = [attempt(assertions=scored(1) + scored(1, "both"), metrics={"both": 1})]
    with pytest.raises(UsageError, match=message):
        gated(gate, both, both)


@given(st.text("a >=<+-$%.019ems", max_size=12))
def test_a_gate_that_parses_reads_back_the_same(text):
    try:
        gates = parse_gates(text)
    except UsageError:
        return
    assert parse_gates(gates[0].text) == gates


def test_a_gates_name_stays_text_in_markdown():
    a, b = (results(metrics=[{"@all <b>": value}] * 3) for value in (1, 2))
    report = comparison_markdown(gated("@all <b><=+0", a, b))
    assert report.startswith("**B fails the gate `@all <b><=+0`.**")
    assert "- ✗ `@all <b><=+0` 1 → 2, +1 (95% CI +1 to +1)" in report


def test_gates_in_the_config_and_on_the_command_line(suite):
    for name, score in (("good", 1.0), ("poor", 0.1)):
        store_run(suite.root, name, results(faithfulness=[score] * 5))
    suite.config("gates=print('loading') or ['faithfulness>=-0.05']")
    report = json.loads(suite.run("compare", "good", "poor", "--json", code=1).stdout)
    assert [(each["gate"], each["outcome"]) for each in report["gates"]] == [
        ("faithfulness>=-0.05", "failed")
    ]
    ran = suite.run("compare", "good", "poor", "--gate", "faithfulness>=-1", "--gate", "cost<=+20%", code=3)
    assert "✓ faithfulness>=-1  1 → 0.1, -0.9" in ran.stdout
    suite.config("gates=['faithfulness']")
    assert "--no-config" in suite.run("compare", "good", "poor", code=2).stderr
    suite.run("compare", "good", "poor", "--no-config", code=0)
    suite.config("name=undefined")
    assert "does not load" in suite.run("compare", "good", "poor", code=0).stderr
