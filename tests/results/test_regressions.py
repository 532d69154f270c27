import random

import pytest
from scipy.stats import fisher_exact

from niceeval.results import Side, compare
from niceeval.results.regressions import FALSE_ALARMS, collapsed
from niceeval.results.statistics import Tally
from tests.support.stored import attempts, summary_of


def side(pattern, selection=None, **plan):
    summary = summary_of(attempts(pattern), evals=[f"e{n}" for n in range(len(pattern.split()))], **plan)
    summary.selection = selection
    return Side(summary)


def test_one_broken_eval_among_a_thousand_fails():
    found = compare(side("PPPP " * 1000), side("FFFF " + "PPPP " * 999))
    assert (found.exit_code, found.verdict, found.collapsed) == (1, "worse", ["e0"])
    assert found.conclusion == "In B, 1 eval fell by more than chance explains."


@pytest.mark.parametrize(("runs", "flaky", "code"), [(3, 0, 0), (5, 0, 1), (6, 300, 0), (10, 300, 1)])
def test_more_flaky_evals_take_more_repeats(runs, flaky, code):
    rest = f" {'PF' * (runs // 2)}" * flaky + f" {'P' * runs}" * 30
    found = compare(side("P" * runs + rest), side("F" * runs + rest))
    assert found.exit_code == code
    assert any("too few attempts" in note for note in found.notes) == (not code)


def test_one_eval_alone_gets_fishers_exact_test():
    for runs_a, runs_b in ((4, 4), (5, 9), (12, 7)):
        for a, b in ((a, b) for a in range(runs_a + 1) for b in range(runs_b + 1)):
            chance = fisher_exact([[a, runs_a - a], [b, runs_b - b]], alternative="greater").pvalue
            found = collapsed({"e": (Tally(a, runs_a - a), Tally(b, runs_b - b))})
            assert bool(found) == (chance <= FALSE_ALARMS)


@pytest.mark.parametrize(
    ("first", "options", "code"),
    [
        ("FFFFE", {}, 1),
        ("EEEEE", {}, 3),
        ("FFEEE", {}, 3),
        ("PPPPE", {}, 0),
        ("FFFFF", {"max_drop": 0.1}, 1),
        ("FFFFF", {"max_drop": 1}, 0),
        ("FFFFF", {"max_regressed": 1}, 0),
        ("PPPPF", {"max_regressed": 0}, 1),
        ("PPPPE", {"max_regressed": 0}, 3),
    ],
)
def test_errors_and_allowances(first, options, code):
    assert compare(side("PPPPP " * 40), side(first + " PPPPP" * 39), **options).exit_code == code


def test_improvements_do_not_pay_for_regressions():
    found = compare(side("P P F F F"), side("F F P P P"), max_regressed=1)
    assert (found.exit_code, found.conclusion) == (
        1,
        "In B, 2 evals regressed, and --max-regressed allows 1.",
    )


@pytest.mark.parametrize(
    ("a", "b", "code"),
    [
        (side("P P P"), side("P P"), 0),
        (side("P P P", ["--tag smoke"]), side("P P", ["--tag smoke"]), 0),
        (side("P P P"), side("P P", ["--tag smoke"]), 3),
        (side("P P P", ["--failed"]), side("P P", ["--failed"]), 3),
        (side("P P P"), side("P P S"), 3),
        (side("P P P"), side("P P -"), 3),
    ],
)
def test_only_evals_that_are_gone_count_as_removed(a, b, code):
    found = compare(a, b, allow_removed=True)
    assert (found.exit_code, found.removed, found.only_a) == ((3, [], ["e2"]) if code else (0, ["e2"], []))
    assert compare(a, b).exit_code == 3


RATES = {
    "coin": lambda rng: 0.5,
    "even": lambda rng: rng.random(),
    "mostly sure": lambda rng: rng.betavariate(0.6, 0.15),
}


@pytest.mark.parametrize(
    ("evals", "runs", "rates", "trials"),
    [
        (30, 1, "coin", 400),
        (5, 4, "coin", 400),
        (15, 5, "coin", 400),
        pytest.param(20, 10, "even", 1000, marks=pytest.mark.slow),
        pytest.param(40, 5, "coin", 1000, marks=pytest.mark.slow),
        pytest.param(200, 5, "mostly sure", 400, marks=pytest.mark.slow),
    ],
)
def test_equal_agents_trip_the_default_gate_at_most_5_times_in_100(evals, runs, rates, trials):
    """The whole of `compare`, so the test of the pass rate and that of each eval count together."""
    rng = random.Random(f"{evals} {runs} {rates}")
    a, b = (side(f"{'P' * runs} " * evals) for _ in "ab")
    tripped = 0
    for _ in range(trials):
        chances = {f"e{n}": RATES[rates](rng) for n in range(evals)}
        for result in (*a.results, *b.results):
            result.outcome = "passed" if rng.random() < chances[result.id] else "failed"
        tripped += compare(a, b).exit_code != 0
    print(f"{evals} evals, {runs} runs, {rates}: {tripped} of {trials}")
    assert 0 < tripped <= 0.05 * trials
