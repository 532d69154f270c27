"""Comparisons of samples, and the verdict of the run that drew them."""

import pytest

from niceeval.model import Settings
from niceeval.model.sampling import drawn_order
from niceeval.results import Side, compare
from niceeval.results.compare import judge
from niceeval.results.sampled import deciding_pairs
from niceeval.results.summary import summarize
from tests.support.stored import OUTCOMES, attempt, info_for

SIZE = 150
ORDER = drawn_order([f"e{n}" for n in range(SIZE)], 0)
GOOD, FLAWED = "P" * SIZE, "P" * 24 + "FPPPP" * 25 + "P"


def side(letters, margin=0.3):
    """From a letter for each eval in the drawn order. A dash never started, and the rest are left out."""
    results = [attempt(key, OUTCOMES[each]) for key, each in zip(ORDER, letters, strict=False) if each != "-"]
    info = info_for(results, evals=ORDER[: len(letters)], left_out=ORDER[len(letters) :] or None)
    info.settings = Settings(until_decided=True, margin=margin)
    return Side(summarize(info, results))


def decided(a, b):
    return judge(a, b, deciding_pairs(a, b, b.summary.sampling))


@pytest.mark.parametrize(("max_drop", "code"), [(0, 3), (0.05, 3), (0.3, 0), (0.5, 0)])
def test_a_samples_margin_does_not_loosen_a_later_comparison(max_drop, code):
    a, b = side(GOOD[:48]), side(FLAWED[:48])
    assert (decided(a, b).verdict, decided(a, b).exit_code) == ("within_margin", 0)
    assert compare(a, b, max_drop).exit_code == code


def test_a_run_that_left_nothing_out_is_compared_on_every_eval():
    found = compare(side(GOOD), side(FLAWED), 0.05)
    assert (found.exit_code, found.pass_rate.evals, found.margin) == (1, SIZE, None)


@pytest.mark.parametrize(
    ("a", "most", "code"),
    [(GOOD[:48], 4, 1), (GOOD[:48], 106, 3), (GOOD[:48], 107, 0), ("P" * 50 + "F" * 100, 7, 0)],
)
def test_max_regressed_counts_each_unseen_eval_that_could_have_regressed(a, most, code):
    """Five regressed, and B left out 102."""
    assert compare(side(a), side(FLAWED[:48]), 0.3, max_regressed=most).exit_code == code


@pytest.mark.parametrize(("a", "b", "verdict", "code"), [("F", "P", "better", 0), ("P", "F", "worse", 1)])
@pytest.mark.parametrize("beyond", ["", "S", "PS", "EEEEEE", "P--", "F" * 20])
def test_what_ran_beyond_the_proof_does_not_change_the_verdict(a, b, verdict, code, beyond):
    sides = side(a * 8 + "P" * len(beyond)), side(b * 8 + beyond)
    for found in decided(*sides), compare(*sides):
        assert (found.verdict, found.exit_code, found.pass_rate.evals) == (verdict, code, 8)


def test_a_skip_counts_at_its_worst_but_not_for_a_gate_or_an_own_pass_rate():
    a, b = side("F" * 20), side("S" + "P" * 19)
    assert (decided(a, b).verdict, decided(a, b).exit_code) == ("better", 0)
    assert compare(a, b, gates="time<=+1s").gaps[0] == "B lacks 1 of A's 20 evals"
    b.experiment.eval_pass_rates = {ORDER[0]: 1.0}
    assert decided(a, b).exit_code == 3


def test_a_run_that_stopped_short_has_no_verdict():
    found = decided(side("P" * 149 + "-", margin=0), side(GOOD, margin=0))
    assert (found.exit_code, found.gaps) == (3, ["the run stopped before anything was proven"])


def test_skips_are_not_called_errors():
    found = decided(side(GOOD), side("SP" * 75))
    assert found.gaps[1] == "the attempts that were skipped could hide a drop"
