import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval.model import Assertion, UsageError
from niceeval.results import Comparison, ResultsError, Side, compare
from tests.support.stored import attempt, attempts, summary_of

GOOD = "P " * 14


def side(results, **plan):
    if isinstance(results, str):
        plan = {"evals": [f"e{n}" for n in range(len(results.split()))], **plan}
        results = attempts(results)
    return Side(summary_of(results, **plan))


def verdict(a, b, max_drop=0.0):
    found = compare(side(a), side(b), max_drop)
    return found.verdict, found.exit_code


def test_half_of_a_small_suite_breaking_is_worse():
    found = compare(side(GOOD), side("F " * 7 + "P " * 7))
    assert (found.verdict, found.exit_code, found.pairs) == ("worse", 1, 14)
    assert (found.pass_rate.a, found.pass_rate.b, found.pass_rate.difference) == (1, 0.5, -0.5)
    assert [flip.id for flip in found.regressed] == [f"e{n}" for n in range(7)]
    assert found.conclusion == "B is worse than A, by 50 points."
    assert Comparison.model_validate_json(found.model_dump_json()) == found


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (GOOD, GOOD, ("no_clear_difference", 0)),
        (GOOD, "F " + "P " * 13, ("no_clear_difference", 0)),
        ("F " * 7 + "P " * 7, GOOD, ("better", 0)),
        ("P P P", "F F F", ("too_little_data", 0)),
        ("P" * 50, "F" * 50, ("worse", 1)),
        ("PPPPP " * 20, "PPPPF " * 20, ("worse", 1)),
    ],
)
def test_verdicts(a, b, expected):
    assert verdict(a, b) == expected


def test_too_little_data_is_said_plainly():
    assert compare(side("P P"), side("F F")).conclusion.startswith("Too little data to tell: with 2 evals")
    assert "too little data to rule out" in compare(side(GOOD), side(GOOD)).conclusion


def test_max_drop_must_be_clearly_passed():
    flawed = "F " * 7 + "P " * 7
    assert verdict(GOOD, flawed, 0.1) == ("worse", 1)
    allowed = compare(side(GOOD), side(flawed), 0.3)
    assert allowed.exit_code == 0
    assert allowed.conclusion.endswith("but not clearly more than the 30 points allowed.")


@pytest.mark.parametrize("max_drop", [-0.1, 5, float("nan")])
def test_max_drop_is_a_share(max_drop):
    with pytest.raises(UsageError, match="from 0 to 1"):
        verdict(GOOD, GOOD, max_drop)


@pytest.mark.parametrize("b", ["P " * 13, "P " * 13 + "S", "P " * 13 + "-"])
def test_an_eval_that_b_left_out_skipped_or_never_started_is_a_gap(b):
    found = compare(side(GOOD), side(b))
    assert (found.verdict, found.exit_code, found.only_a) == ("incomplete", 3, ["e13"])


def test_a_gap_wins_over_a_drop_which_is_still_told():
    found = compare(side(GOOD), side("F " * 13))
    assert found.exit_code == 3
    assert found.conclusion.endswith("B is worse.")


def test_new_evals_and_evals_that_both_skip_are_no_gap():
    found = compare(side(GOOD + "S"), side(GOOD + "S F"))
    assert (found.exit_code, found.pairs, found.only_b) == (0, 14, ["e15"])


def test_sides_with_nothing_in_common():
    assert verdict("S S", "P P") == ("incomplete", 3)


def test_an_outage_is_neither_a_drop_nor_a_pass():
    assert verdict(GOOD, "E " * 14) == ("incomplete", 3)
    assert verdict("E " * 14, GOOD) == ("incomplete", 3)
    assert verdict(GOOD, "E " * 3 + "P " * 11) == ("incomplete", 3)
    assert verdict("P P " + "- " * 12, GOOD) == ("incomplete", 3)


def test_a_stray_error_is_left_out_and_told():
    found = compare(side(GOOD), side("E " + "P " * 13))
    assert (found.exit_code, found.pairs, found.unpaired, found.regressed) == (0, 13, ["e0"], [])
    assert "Left out of B: 1 attempt that errored." in found.notes


@pytest.mark.parametrize(
    ("a", "b"),
    [("PPPPP " * 14, "PEEEE " * 14), (GOOD, "F F F F E E " + "P " * 8), ("P " * 100, "E " * 10 + "P " * 90)],
)
def test_errors_that_could_hide_a_drop_are_a_gap(a, b):
    found = compare(side(a), side(b))
    assert (found.exit_code, found.gaps) == (3, ["the attempts that errored could hide a drop"])


def test_flips_are_ordered_by_size():
    found = compare(side("PPP PPP FFF FFF PF"), side("PPF FFF PFF PPP FPPF"))
    assert [(flip.id, flip.a_passed, flip.b_passed) for flip in found.regressed] == [
        ("e1", 3, 0),
        ("e0", 3, 2),
    ]
    assert [flip.id for flip in found.improved] == ["e3", "e2"]


def test_early_exit_on_one_side_is_told():
    found = compare(side("P P F"), side("FFP P FFF", early_exit=True))
    assert found.pass_rate.difference == 0
    assert "Early exit favours B: one pass in 3 attempts settles an eval." in found.notes


def test_other_figures_pair_the_evals_that_have_them_on_both_sides():
    def figures(name, n, **more):
        soft = [Assertion(name="tone", severity="soft", outcome="passed", score=n / 10)]
        return attempt(name, duration_ms=n, score=n, metrics={"steps": n}, assertions=soft, **more)

    a = [figures("x", 1, estimated_cost_usd=1), figures("y", 3, estimated_cost_usd=9, tokens=5)]
    b = [figures("x", 2, estimated_cost_usd=3), figures("y", 6, estimated_cost_usd=1, cost_complete=False)]
    found = compare(side(a), side(b))
    assert found.duration_ms == found.score == found.metrics["steps"]
    assert (found.score.a, found.score.b, found.score.difference, found.score.evals) == (2, 4, 2, 2)
    assert found.score.interval.high == pytest.approx(2 + 12.7062, abs=1e-4)
    assert found.soft_scores["tone"].difference == pytest.approx(0.2)
    assert (found.cost_usd.difference, found.cost_usd.evals, found.cost_usd.interval) == (2, 1, None)
    assert found.tokens is None


def test_a_question_that_differs_by_case_is_compared_as_one_mean():
    def judged(*scores):
        fixed = {"location": "e.py:3", "severity": "soft", "outcome": "passed"}
        found = [Assertion(name=f"judge.factuality({n})", score=s, **fixed) for n, s in enumerate(scores)]
        return side([attempt(f"e/{n}", assertions=[item]) for n, item in enumerate(found)])

    [(name, mean)] = compare(judged(1, 1, 1), judged(1, 0.5, 0)).soft_scores.items()
    assert (name, mean.a, mean.b, mean.evals) == ("judge.factuality", 1, 0.5, 3)


def test_a_side_names_the_experiments_there_are():
    summary = summary_of([attempt(experiment="x"), attempt(experiment="y")])
    for name in (None, "z"):
        with pytest.raises(ResultsError, match="It has: x, y"):
            Side(summary, name)


words = st.lists(st.text("PPPFES", min_size=1, max_size=3), min_size=1, max_size=12).map(" ".join)


@given(words, words)
def test_swapping_the_sides_mirrors_the_figures(a, b):
    there, back = compare(side(a), side(b)), compare(side(b), side(a))
    assert [flip.id for flip in there.regressed] == [flip.id for flip in back.improved]
    assert {there.exit_code, back.exit_code} != {1}


@given(st.lists(st.sampled_from("PFFE"), min_size=4, max_size=30).map(" ".join))
def test_turning_failures_into_errors_never_opens_the_gate(b):
    a = "P " * len(b.split())
    if verdict(a, b.replace("E", "F"))[1] == 1:
        assert verdict(a, b)[1] != 0


def timeouts(pattern):
    """As `attempts`, where each E ran out of time."""
    results = attempts(pattern)
    for each in results:
        each.error_kind = "timeout" if each.outcome == "errored" else None
    return side(results)


def test_an_attempt_that_ran_out_of_time_has_failed():
    found = compare(side("PPPFF " * 20), timeouts("PPEEE " * 20))
    assert (found.verdict, found.exit_code, found.improved, found.pass_rate.b) == ("worse", 1, [], 0.4)
    assert found.notes == ["Counted as failed in B: 60 attempts that ran out of time."]
    assert compare(side(GOOD), timeouts("E " * 14)).exit_code == 1
    assert compare(timeouts("E " * 14), side(GOOD)).verdict == "better"


def with_floor(word, floor):
    found = side(f"{word} " + ("P" * len(word) + " ") * 40)
    found.experiment.eval_pass_rates = floor and {"e0": floor}
    return found


@pytest.mark.parametrize(
    ("a", "b", "code"),
    [
        (("P", 1), ("F", 1), 1),
        (("P", 1), ("F", None), 1),
        (("P", None), ("F", 1), 1),
        (("PE", 1), ("FE", 1), 1),
        (("F", 1), ("F", 1), 0),
        (("PP", 0.5), ("PF", 0.5), 0),
        (("PP", 0.5), ("PE", 0.5), 0),
        (("PP", 1), ("PE", 1), 3),
        (("PP", 1), ("P-", 1), 3),
        (("P", 1), ("E", 1), 3),
        (("E", 1), ("F", 1), 3),
    ],
)
def test_an_evals_own_pass_rate_is_a_gate(a, b, code):
    found = compare(with_floor(*a), with_floor(*b))
    assert (found.exit_code, found.broken) == (code, ["e0"] if code == 1 else [])


def test_a_summary_of_the_first_release_names_its_pass_rates_in_words():
    old = with_floor("F", None)
    old.experiment.shortfalls = ["e0 passed 0% of its attempts and needs 100%"]
    assert compare(with_floor("P", None), old).broken == ["e0"]


def test_edits_are_listed_where_both_sides_can_tell():
    before, after = (side(attempts("P F", eval_digest="one")) for _ in "ab")
    after.results[1].eval_digest = "two"
    found = compare(before, after)
    assert found.edited == ["e1"]
    assert "1 eval edited" in found.conclusion
    found = compare(side("P F"), after)
    assert not found.edited
    assert "changes to the evals cannot be seen" in found.notes[-1]
