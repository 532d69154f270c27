import random
from collections import Counter
from statistics import median

import pytest

from niceeval.results.anytime import Changes, anytime_mean_interval
from niceeval.results.estimators import mean_interval

EVALS = 1000


def race(draw, a, b, margin=0.05, errors=0.0):
    """What is found of agents with these pass rates, and after how many pairs. Errors hit B's failures."""
    changes = Changes()
    for pairs in range(1, EVALS + 1):
        before, after = draw.random() < a, draw.random() < b
        hidden = not after and draw.random() < errors
        changes.add((after - before, (after or hidden) - before))
        if finding := changes.finding(margin):
            return finding, pairs
    return None, EVALS


@pytest.mark.parametrize(("rate", "most"), [(0.6, 110), (0.7, 400)])
def test_a_fall_from_80_percent_is_found_early(rate, most):
    draw = random.Random(1)
    races = [race(draw, 0.8, rate) for _ in range(200)]
    assert median(pairs for _, pairs in races) <= most
    assert sum(finding == "worse" for finding, _ in races) >= 190


def test_equal_agents_are_called_different_at_most_5_times_in_100():
    draw = random.Random(2)
    found = [race(draw, 0.8, 0.8)[0] for _ in range(200)]
    assert found.count("worse") + found.count("better") <= 10


def test_agents_that_agree_on_every_eval_are_within_the_margin_after_109_pairs():
    assert race(random.Random(0), 1, 1) == ("within_margin", 109)


@pytest.mark.parametrize(
    ("seen", "low", "high"),
    [
        ({-1: 10}, -1, -0.174007),
        ({0: 100}, -0.054038, 0.054038),
        ({-1: 26, 0: 45, 1: 10}, -0.41555, 0.025421),
        ({-1: 160, 0: 680, 1: 160}, -0.060296, 0.060296),
        ({-0.5: 7, 0: 20, 0.25: 9, 1: 14}, 0.047936, 0.484953),
    ],
)
def test_the_interval_is_that_of_confseq(seen, low, high):
    """The bounds are where its `diversified_betting_mart` reaches 20, betting k/11 of the most allowed."""
    changes = Changes()
    for value in Counter(seen).elements():
        changes.add((value, value))
    assert (changes.interval().low, changes.interval().high) == pytest.approx((low, high), abs=1e-6)


@pytest.mark.parametrize("errors", [0, 1])
def test_a_fall_of_the_whole_margin_is_rarely_called_alike_even_if_errors_hide_each_failure(errors):
    draw = random.Random(3)
    found = [race(draw, 0.95, 0.9, errors=errors)[0] for _ in range(50)]
    assert found.count("within_margin") + found.count("better") <= 2


def test_findings_are_what_the_interval_says():
    draw = random.Random(4)
    for _ in range(150):
        changes, lean = Changes(), draw.uniform(-0.2, 0.2)
        for _ in range(draw.randrange(1, 300)):
            value = draw.choices([-1, -0.5, 0, 1], [0.2 - lean, 0.05, 1, 0.2 + lean])[0]
            changes.add((value, value if draw.random() < 0.98 else 1))
        low, high = changes.interval().low, changes.interval().high
        alike = "within_margin" if low > -0.2 and high < 0.2 else None
        assert changes.finding(0.2) == ("worse" if high < 0 else "better" if low > 0 else alike)


def test_the_interval_of_an_unbounded_figure_holds_at_every_look():
    draw, missed = random.Random(5), {anytime_mean_interval: 0, mean_interval: 0}
    for _ in range(200):
        values = [draw.gauss(0, 1) for _ in range(200)]
        for method in missed:
            looks = (method(values[:size]) for size in range(5, 201, 5))
            missed[method] += any(not each.low <= 0 <= each.high for each in looks)
    assert missed[anytime_mean_interval] <= 10 < missed[mean_interval]
