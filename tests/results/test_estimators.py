import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from niceeval.results.estimators import (
    difference_interval,
    mean,
    mean_interval,
    pass_at_k,
    pass_hat_k,
    rate_interval,
)

TRIALS = 1000
Z = stats.norm.ppf(0.975)


def binary(passed, evals):
    return [1.0] * passed + [0.0] * (evals - passed)


def changes(worse, better, evals):
    return [-1.0] * worse + [1.0] * better + [0.0] * (evals - worse - better)


def holds(interval, value):
    return interval.low - 1e-12 <= value <= interval.high + 1e-12


@pytest.mark.parametrize(("passed", "evals"), [(0, 1), (3, 10), (9, 10), (14, 14), (81, 263), (1, 1000)])
def test_single_runs_give_the_agresti_coull_interval(passed, evals):
    # It is the Wald interval around the middle of Wilson's, on z² more trials.
    wilson = stats.binomtest(passed, evals).proportion_ci(method="wilson")
    middle = (wilson.low + wilson.high) / 2
    low, high = stats.norm.interval(0.95, middle, (middle * (1 - middle) / (evals + Z**2)) ** 0.5)
    found = rate_interval(binary(passed, evals))
    assert (found.low, found.high) == pytest.approx((max(0, low), min(1, high)))


@pytest.mark.parametrize(("worse", "better", "evals"), [(7, 0, 14), (1, 7, 21), (0, 0, 5), (30, 41, 500)])
def test_single_runs_give_the_bonett_price_interval(worse, better, evals):
    up, down = (better + 1) / (evals + 2), (worse + 1) / (evals + 2)
    expected = stats.norm.interval(0.95, up - down, ((up + down - (up - down) ** 2) / (evals + 2)) ** 0.5)
    found = difference_interval(changes(worse, better, evals))
    assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 7, 12, 40, 1000])
def test_a_mean_has_students_interval(count):
    draw = random.Random(count)
    values = [draw.gauss(0, 2) for _ in range(count)]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    found = mean_interval(values)
    assert (found.low, found.high) == pytest.approx(
        tuple(expected), abs=2e-4 * (expected.high - expected.low)
    )


def test_one_value_has_no_interval():
    assert mean_interval([3.0]) is None


def test_with_many_evals_the_intervals_are_the_usual_ones():
    draw = random.Random(1)
    a, b = ([draw.randint(1, 5) / 5 for _ in range(3000)] for _ in "ab")
    rate, change = rate_interval(a), difference_interval([y - x for x, y in zip(a, b, strict=True)])
    assert (rate.low, rate.high) == pytest.approx(
        tuple(stats.ttest_1samp(a, 0).confidence_interval()), abs=1e-4
    )
    assert (change.low, change.high) == pytest.approx(
        tuple(stats.ttest_rel(b, a).confidence_interval()), abs=1e-4
    )


@pytest.mark.parametrize(
    ("attempts", "passed", "k"), [(5, 2, 1), (5, 2, 3), (10, 3, 5), (200, 7, 100), (4, 4, 4)]
)
def test_pass_k_is_hypergeometric(attempts, passed, k):
    drawn = stats.hypergeom(attempts, passed, k)
    assert pass_at_k(attempts, passed, k) == pytest.approx(drawn.sf(0))
    assert pass_hat_k(attempts, passed, k) == pytest.approx(drawn.pmf(k))


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.93])
def test_pass_k_is_unbiased(rate):
    chances = stats.binom(8, rate).pmf(range(9))
    assert sum(p * pass_at_k(8, n, 3) for n, p in enumerate(chances)) == pytest.approx(1 - (1 - rate) ** 3)
    assert sum(p * pass_hat_k(8, n, 3) for n, p in enumerate(chances)) == pytest.approx(rate**3)


@given(st.lists(st.integers(0, 7).map(lambda n: n / 7), min_size=1, max_size=40))
def test_a_rate_lies_in_its_interval_which_has_some_width(shares):
    interval = rate_interval(shares)
    assert 0 <= interval.low < interval.high <= 1
    assert holds(interval, mean(shares))


@given(st.lists(st.integers(-7, 7).map(lambda n: n / 7), min_size=1, max_size=40))
def test_a_difference_lies_in_its_interval_which_mirrors(differences):
    interval, mirrored = difference_interval(differences), difference_interval([-d for d in differences])
    assert -1 <= interval.low < interval.high <= 1
    assert holds(interval, mean(differences))
    assert (mirrored.low, mirrored.high) == pytest.approx((-interval.high, -interval.low))


def suite(draw, evals, rate, mixed):
    """Each eval's true chance of passing. Their mean over all possible evals is `rate`."""
    return [draw.betavariate(2 * rate, 2 * (1 - rate)) if mixed else rate for _ in range(evals)]


def share(draw, chance, runs):
    return sum(draw.random() < chance for _ in range(runs)) / runs


SHAPES = [(1, False), (5, False), (5, True)]


@pytest.mark.parametrize(("runs", "mixed"), SHAPES)
def test_the_interval_covers_the_true_rate_about_95_times_in_100(runs, mixed):
    draw = random.Random(7)
    coverage = {}
    for evals, rate in itertools.product((6, 14, 40), (0.02, 0.2, 0.5, 0.9, 0.98)):
        samples = ([share(draw, p, runs) for p in suite(draw, evals, rate, mixed)] for _ in range(TRIALS))
        coverage[evals, rate] = sum(holds(rate_interval(sample), rate) for sample in samples) / TRIALS
    assert min(coverage.values()) >= 0.92, coverage
    assert coverage[40, 0.5] <= 0.975, "it is wider than it has to be"


def differences(draw, chances, runs, change=lambda chance: chance):
    return [share(draw, change(p), runs) - share(draw, p, runs) for p in chances]


@pytest.mark.parametrize(("runs", "mixed"), SHAPES)
def test_equal_agents_are_called_different_at_most_about_5_times_in_100(runs, mixed):
    draw = random.Random(11)
    for evals, rate in itertools.product((4, 14, 40), (0.05, 0.5, 0.9)):
        samples = (differences(draw, suite(draw, evals, rate, mixed), runs) for _ in range(2 * TRIALS))
        assert mean([not holds(difference_interval(sample), 0) for sample in samples]) <= 0.065


@pytest.mark.parametrize(("runs", "mixed"), SHAPES)
@pytest.mark.parametrize("broken", [0.1, 0.5])
def test_the_interval_covers_a_real_drop(runs, mixed, broken):
    draw = random.Random(13)
    samples = (
        differences(draw, suite(draw, 14, 0.8, mixed), runs, lambda p: p * (draw.random() > broken))
        for _ in range(TRIALS)
    )
    assert sum(holds(difference_interval(sample), -0.8 * broken) for sample in samples) / TRIALS >= 0.92


def test_repeats_find_a_drop_that_single_runs_miss():
    draw = random.Random(17)

    def power(runs):
        samples = (differences(draw, [0.9] * 14, runs, lambda _: 0.6) for _ in range(TRIALS))
        return sum(difference_interval(sample).high < 0 for sample in samples) / TRIALS

    assert power(1) < 0.5
    assert power(5) > 0.85


@pytest.mark.parametrize(
    ("evals", "needed"), [(3, None), (4, 4), (6, 4), (7, 5), (14, 5), (48, 5), (49, 6), (5000, 6)]
)
def test_how_many_evals_must_break_for_a_clear_drop(evals, needed):
    clear = (n for n in range(evals + 1) if difference_interval(changes(n, 0, evals)).high < 0)
    assert next(clear, None) == needed
