import random
from itertools import product

import pytest

from niceeval.calibration.agreement import Matrix, Pair, corrected_rate, judged_rate


def pairs(true_pass, false_pass, false_fail, true_fail):
    kinds = [(True, True)] * true_pass + [(True, False)] * false_pass
    kinds += [(False, True)] * false_fail + [(False, False)] * true_fail
    return [Pair(case, *kind) for case, kind in enumerate(kinds)]


@pytest.mark.parametrize(
    ("counts", "kappa"),
    [
        ((20, 5, 10, 15), 0.4),
        ((45, 15, 25, 15), 0.1304),
        ((0, 5, 5, 0), -1),
        ((9, 1, 0, 0), 0),
        ((9, 0, 0, 0), None),
    ],
)
def test_kappa(counts, kappa):
    assert Matrix.of(pairs(*counts)).kappa() == pytest.approx(kappa, abs=1e-4)


def test_a_verdict_with_no_label_leaves_the_corrected_rate_unknown():
    assert corrected_rate([*pairs(5, 1, 0, 0), Pair("x", False, None)]) is None
    assert corrected_rate(pairs(20, 5, 10, 15)).value == pytest.approx(0.6)


@pytest.mark.parametrize("errors", [0.1, 0.5])
def test_the_corrected_interval_covers_the_true_rate_where_attempts_error(errors):
    draw = random.Random(19)
    for rate, hits in product((0.2, 0.9), (0.95, 0.5)):
        covered = []
        for _ in range(200):
            drawn = simulate(draw, rate, hits, 0.8, evals=100, runs=1, labels=60, by_verdict=False)
            errored = {pair.case for pair in drawn if draw.random() < errors}
            if found := corrected_rate([pair for pair in drawn if pair.case not in errored], [*errored]):
                covered.append(found.interval.low <= rate * (1 - errors) <= found.interval.high)
        assert sum(covered) / len(covered) >= 0.92


def simulate(draw, rate, hits, rejects, *, evals, runs, labels, by_verdict):
    """An eval's attempts are alike: most repeat its first, the judge's error included."""

    def attempt():
        good = draw.random() < rate
        return draw.random() < (hits if good else 1 - rejects), good

    drawn = []
    for case in range(evals):
        first = attempt()
        drawn += [(case, *(first if draw.random() < 0.7 else attempt())) for _ in range(runs)]
    draw.shuffle(drawn)
    room = {True: labels // 4, False: labels - labels // 4} if by_verdict else None
    found = []
    for at, (case, judged, good) in enumerate(drawn):
        if room:
            room[judged] -= 1
        found.append(Pair(case, judged, good if (room[judged] >= 0 if room else at < labels) else None))
    return found


@pytest.mark.parametrize(
    "design",
    [
        {"evals": 100, "runs": 1, "labels": 30, "by_verdict": False},
        {"evals": 100, "runs": 1, "labels": 100, "by_verdict": False},
        {"evals": 150, "runs": 1, "labels": 40, "by_verdict": True},
        {"evals": 30, "runs": 4, "labels": 60, "by_verdict": False},
    ],
    ids=["some", "all", "mostly failures", "repeated attempts"],
)
def test_the_corrected_interval_covers_the_true_rate(design):
    draw, cells, naive = random.Random(19), [], []
    for rate, (hits, rejects) in product((0.2, 0.6, 0.9), ((0.95, 0.6), (0.75, 0.9))):
        samples = [simulate(draw, rate, hits, rejects, **design) for _ in range(250)]
        intervals = [found.interval for each in samples if (found := corrected_rate(each))]
        cells.append(sum(each.low <= rate <= each.high for each in intervals) / len(intervals))
        naive += [(own := judged_rate(each).interval).low <= rate <= own.high for each in samples]
        assert sum(each.high - each.low for each in intervals) / len(intervals) < 0.45
    assert min(cells) >= 0.91
    assert sum(cells) / len(cells) >= 0.945
    assert sum(naive) / len(naive) < 0.7
