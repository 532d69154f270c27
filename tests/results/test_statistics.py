import subprocess
import sys

import pytest

from niceeval.model import Assertion
from niceeval.results import Mean, Statistics
from niceeval.results.statistics import describe
from tests.support.stored import attempt, attempts


def stats(results, early_exit=False):
    return describe(attempts(results) if isinstance(results, str) else results, early_exit=early_exit)


def test_each_eval_weighs_the_same_and_errors_count_but_skips_do_not():
    found = stats("PPPP F PE PS SS")
    assert found.pass_rate == pytest.approx((1 + 0 + 0.5 + 1) / 4)
    assert (found.evals, found.attempts) == (4, 8)


def test_nothing_but_skips_has_no_figures():
    assert stats("SS S") == Statistics()
    assert Statistics().pass_rate is None


def test_repeating_a_settled_eval_adds_no_confidence():
    once, often = stats("P P P F").interval, stats(" ".join(letter * 50 for letter in "PPPF")).interval
    assert often == once


def test_pass_k():
    found = stats("PPP PFF FFF PPE")
    assert [each.k for each in found.pass_k] == [1, 2, 3]
    assert [each.pass_at_k for each in found.pass_k] == pytest.approx([0.5, (1 + 2 / 3 + 1) / 4, 0.75])
    assert [each.pass_hat_k for each in found.pass_k] == pytest.approx([0.5, (1 + 1 / 3) / 4, 0.25])
    assert found.pass_k_withheld is None


def test_pass_k_stops_at_the_eval_with_the_fewest_attempts():
    found = stats("PPP PFS")
    assert [each.k for each in found.pass_k] == [1, 2]
    assert found.pass_k_withheld == "an eval has only 2 attempts"


def test_many_runs_give_a_short_list_of_k():
    assert [each.k for each in stats("PF" * 30).pass_k] == [*range(1, 11), 20, 50, 60]


def test_early_exit_settles_an_eval_and_withholds_pass_k():
    found = stats("FP P FFF", early_exit=True)
    assert found.pass_rate == pytest.approx(2 / 3)
    assert found.pass_k == []
    assert "early exit" in found.pass_k_withheld


def test_flaky_evals_both_passed_and_failed():
    assert [(each.id, each.passed, each.attempts) for each in stats("PPP PFE FFF PEP").flaky] == [
        ("e1", 1, 3)
    ]


def test_unknown_and_partial_spend_is_left_out_of_means_and_never_zero():
    found = stats(
        [
            attempt("a", tokens=100, estimated_cost_usd=0.5),
            attempt("b", "failed", tokens=300, estimated_cost_usd=1.5),
            attempt("c", tokens=7, estimated_cost_usd=0.01, usage_complete=False, cost_complete=False),
            attempt("d"),
        ]
    )
    assert found.tokens == Mean(value=200, covers=2, of=4)
    assert found.cost_usd == Mean(value=1, covers=2, of=4)
    assert found.passes_per_dollar == Mean(value=0.5, covers=2, of=4)


def test_no_known_spend():
    found = stats("P P")
    assert found.tokens == found.cost_usd == found.passes_per_dollar == Mean(value=None, covers=0, of=2)


def test_a_free_agent_costs_zero_and_has_no_passes_per_dollar():
    found = stats([attempt(estimated_cost_usd=0)])
    assert (found.cost_usd.value, found.passes_per_dollar.value) == (0, None)


def test_time():
    found = stats([attempt(str(ms), duration_ms=ms) for ms in (400, 100, 200, 1300)])
    assert (found.duration_ms.value, found.median_duration_ms) == (500, 300)
    assert found.p95_duration_ms == pytest.approx(1165)


def test_score_and_metrics_say_what_they_cover():
    found = stats(
        [
            attempt("a", score=2, max_score=4, metrics={"steps": 3}, metric_units={"steps": "calls"}),
            attempt("b", score=0, max_score=2, metrics={"steps": 0}),
            attempt("c", max_score=9, metrics={"steps": float("nan")}),
        ]
    )
    assert (found.score, found.max_score.value) == (Mean(value=1, covers=2, of=3), 3)
    assert found.metrics == {"steps": Mean(value=1.5, covers=2, of=3)}
    assert found.metric_units == {"steps": "calls"}


def test_a_judge_that_fails_on_three_cases_of_four_covers_one():
    def judged(score):
        outcome = "unavailable" if score is None else "passed"
        return [Assertion(name="judge.rubric", outcome=outcome, score=score, judge_call=0)]

    results = [attempt(str(n), assertions=judged(score)) for n, score in enumerate([0.8, None, None, None])]
    assert stats([*results, attempt("unjudged")]).soft_scores == {
        "judge.rubric": Mean(value=0.8, covers=1, of=4)
    }


def test_soft_scores_go_by_label_and_count_an_attempt_once():
    def soft(score, **more):
        return Assertion(name="similarity", severity="soft", outcome="passed", score=score, **more)

    gate = Assertion(name="succeeded", outcome="passed", score=1)
    found = stats(
        [
            attempt("a", assertions=[soft(1), soft(0), soft(0.2, label="tone"), gate]),
            attempt("b", assertions=[soft(1)]),
        ]
    )
    assert found.soft_scores == {
        "similarity": Mean(value=0.75, covers=2, of=2),
        "tone": Mean(value=0.2, covers=1, of=1),
    }


def test_statistics_survive_storage():
    found = stats(attempts("PF PP", tokens=5, estimated_cost_usd=0.1, metrics={"a_b": 1}))
    assert Statistics.model_validate_json(found.model_dump_json()) == found


def test_reading_results_loads_no_heavy_library():
    code = "import sys, niceeval.results, niceeval.reporters.braintrust; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"scipy", "pandas", "numpy", "braintrust"} & set(loaded.split())


def test_a_soft_score_says_that_it_leaves_out_errors():
    def scored(name, score, outcome="passed"):
        quality = Assertion(name="quality", severity="soft", outcome="passed", score=score)
        return attempt(name, outcome=outcome, assertions=[quality])

    results = [scored("f/e/a", 1), scored("f/e/b", 0.5, "errored"), attempt("f/e/d")]
    results += [attempt(name, outcome="errored") for name in ("f/e/c/1", "f/other")]
    assert stats(results).soft_scores == {"quality": Mean(value=0.75, covers=2, of=3)}


def test_an_interrupted_attempt_has_no_time():
    cut = attempt("b", outcome="errored", error_kind="interrupted", duration_ms=0)
    found = stats([attempt("a", duration_ms=800), cut])
    assert (found.duration_ms, found.median_duration_ms) == (Mean(value=800, covers=1, of=2), 800)
