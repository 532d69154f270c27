"""Rates by slice, and how rarely chance alone marks one."""

import json
import random

import pytest
from scipy import stats

from niceeval.results import slices
from niceeval.results.slicing import _against_the_rest, _sign_test


def test_show_and_compare_find_the_one_slice_that_broke(suite):
    suite.experiment(name="old", agent="None").experiment("flags={'broken': True}", name="new", agent="None")
    suite.evals("""
        TOPICS = ["billing"] * 12 + ["shipping"] * 20 + ["a | b"] + [None]
        CASES = [{"id": n, "about": {"topic": topic}} for n, topic in enumerate(TOPICS)]

        @define_eval(cases=CASES, tags=lambda case: [f"parity:{case['id'] % 2}"])
        async def e(t, case):
            t.check(bool(t.flags) and case["about"]["topic"] in ("billing", "a | b"), equals(False))
    """)
    suite.run("exp", code=1)
    shown = json.loads(suite.run("show", "--by", "about.topic", "--json", code=0).stdout)["slices"]
    new = {s["value"]: (s["evals"], s["passRate"], s["standsOut"]) for s in shown if s["experiment"] == "new"}
    assert new == {
        "a | b": (1, 0, None),
        "billing": (12, 0, "lower"),
        "shipping": (20, 1, "higher"),
        "(none)": (1, 1, None),
    }

    compared = json.loads(suite.run("compare", "old", "new", "--by", "about.topic", "--json", code=1).stdout)
    changes = {s["value"]: (s["passRate"]["difference"], s["standsOut"]) for s in compared["slices"]}
    assert changes == {
        "a | b": (-1, None),
        "billing": (-1, "worse"),
        "shipping": (0, None),
        "(none)": (0, None),
    }
    table = suite.run("compare", "old", "new", "--by", "about.topic", "--markdown", code=1).stdout
    assert r"a \| b" in table and "Only a marked slice differs" in table

    assert [(each.value, each.evals) for each in slices(suite.latest, "parity")][:2] == [("0", 17), ("1", 17)]
    assert "Did you mean 'about'?" in suite.run("show", "--by", "abuot", code=2).stderr


@pytest.mark.parametrize(("worse", "better"), [(0, 0), (5, 0), (3, 9), (400, 480)])
def test_the_sign_test_agrees_with_scipy(worse, better):
    assert _sign_test(worse, better) == pytest.approx(
        stats.binom.cdf(min(worse, better), worse + better, 0.5)
    )


@pytest.mark.parametrize(("rate", "runs"), [(0.5, 1), (0.97, 1), (0.8, 3)])
def test_chance_alone_marks_under_one_table_in_twenty(rate, runs):
    dice, sizes, marked = random.Random(1), [1, 2, 3, 5, 8, 13, 21, 34] * 3, 0
    for _ in range(200):
        groups = [[sum(dice.random() < rate for _ in range(runs)) / runs for _ in range(n)] for n in sizes]
        every = [share for group in groups for share in group]
        marked += any(_against_the_rest(group, every, len(groups)) for group in groups)
    assert marked <= 10
