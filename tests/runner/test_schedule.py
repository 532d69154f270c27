import json

import pytest

from niceeval.model import AttemptResult
from niceeval.runner.budget import Budget

WIDTH = """
    from collections import Counter
    now, peak = Counter(), Counter()

    @define_eval(cases=[{"id": n} for n in range(8)])
    async def e(t, case):
        for key in (t.flags["name"], "all"):
            now[key] += 1
            peak[key] = max(peak[key], now[key])
        while peak["all"] < 4:
            await asyncio.sleep(0.01)
        await t.send(script(do("sleep", seconds=0.05)))
        t.metric("own", peak[t.flags["name"]])
        t.metric("all", peak["all"])
        now.subtract([t.flags["name"], "all"])
"""
COUNTED = """
    import itertools
    tries = itertools.count(1)

    @define_eval
    async def e(t):
        n = next(tries)
"""
DEAR = """
    @define_eval(cases=[{{"id": n}} for n in range(40)])
    async def e(t, case):
        await t.send(script(usage(costUSD={cost}), do("sleep", seconds=0.05)))
"""


def test_a_serial_experiment_leaves_the_rest_of_the_width_to_others(suite):
    suite.evals(WIDTH).experiment("flags={'name': 'wide'}")
    suite.experiment("flags={'name': 'serial'}, max_concurrency=1", "a-serial")
    suite.run("exp", "--max-concurrency", 4, code=0)
    attempts = suite.latest.attempts
    assert max(each.metrics["all"] for each in attempts) == 4
    assert max(each.metrics["own"] for each in attempts if each.experiment == "a-serial") == 1


def test_queueing_does_not_count_against_the_timeout(suite):
    suite.experiment("runs=10, timeout=4, max_concurrency=1")
    suite.evals(
        "@define_eval(timeout=0.01)\nasync def e(t):\n    await t.send(script(do('sleep', seconds=0.45)))"
    )
    suite.run("exp", code=0)
    suite.run("exp", "--runs", 1, "--timeout", 0.2, code=3)
    assert "timed out after 0.2 s" in suite.latest.attempts[0].error


def test_early_exit_is_for_each_experiment_apart(suite):
    suite.experiment("flags={'on': 2}, runs=4").experiment("flags={'on': 9}, runs=4", "never").evals("""
        from collections import Counter
        tries = Counter()

        @define_eval
        async def e(t):
            tries[t.flags["on"]] += 1
            t.check(tries[t.flags["on"]], equals(t.flags["on"]))
    """)
    suite.run("exp", "--early-exit", code=1)
    rows = [
        (each.passed, each.failed, each.unstarted, each.statistics.pass_rate)
        for each in suite.latest.summary.experiments
    ]
    assert rows == [(1, 1, 0, 1), (0, 4, 0, 0)]


@pytest.mark.parametrize(
    ("body", "options", "flags", "code"),
    [
        ("assert n > 1; t.check(1, equals(1))", "runs=4, pass_rate=0.75", (), 0),
        ("assert n > 2; t.check(1, equals(1))", "runs=4, pass_rate=0.75", (), 1),
        ("t.check(1 / (n - 1), is_defined)", "runs=4, pass_rate=0.5", (), 3),
        ("t.check(1 / (n - 1), is_defined)", "runs=4, pass_rate=0.75, max_error_rate=0.25", (), 0),
        ("t.check(1 / (n - 1), is_defined)", "runs=4, max_error_rate=0.25", (), 1),
        ("t.check(1, equals(2)).soft(1)", "", ("--strict",), 1),
        ("t.skip('no')", "", (), 3),
    ],
)
def test_exit_codes(suite, body, options, flags, code):
    suite.evals(f"{COUNTED}        {body}").experiment(options).run("exp", *flags, code=code)
    assert suite.latest.summary.exit_code == code


def test_an_evals_own_pass_rate_is_a_floor(suite):
    suite.experiment("pass_rate=0").evals("@define_eval(pass_rate=1)\nasync def e(t):\n    assert False")
    assert "a/e passed 0% of its attempts and needs 100%" in suite.run("exp", code=1).output


def test_a_retry_starts_afresh_and_all_its_spend_counts(suite):
    throw = "[do('throw', message='rate limit', retryable=True)] * (n < 3)"
    suite.evals(f"{COUNTED}        await t.send(script(usage(costUSD=1), {throw}))").run("exp", code=0)
    run = suite.latest
    (result,) = run.attempts
    assert (len(result.retried), result.estimated_cost_usd, result.usage.total_tokens) == (2, 3, 45)
    for name, status in (("try1", "errored"), ("try2", "errored"), ("", "completed")):
        assert json.loads((run.folder_of(result) / name / "turns.json").read_text())[0]["status"] == status
    assert len((run.folder / "attempts.jsonl").read_text().splitlines()) == 1
    suite.experiment("retries=1").run("exp", code=3)
    assert "rate limit" in suite.latest.attempts[0].error


def test_a_retry_cannot_erase_a_miss(suite):
    throw = "[do('throw', message='429', retryable=True)] * (n == 1)"
    suite.evals(f"{COUNTED}        t.check(n, equals(2)); await t.send(script({throw}))").run("exp", code=3)
    assert suite.latest.attempts[0].retried == ()


def test_a_rate_limit_does_not_end_a_run_under_a_budget(suite):
    step = "do('throw', message='429', retryable=True) if n == 1 else usage(costUSD=1)"
    suite.evals(f"{COUNTED}        await t.send(script({step}))").run(
        "exp", "--budget", 9, "--runs", 3, code=0
    )
    assert (suite.latest.summary.estimated_cost_usd, suite.latest.summary.cost_covers) == (3, 2)


def test_a_fixture_is_always_left_after_teardown(suite):
    suite.experiment("flags={'count': True}, timeout=3, max_concurrency=1").evals("""
        from contextlib import asynccontextmanager

        @asynccontextmanager
        async def marked(case):
            yield case["id"]
            open("left", "a").write(case["id"])
            assert case["id"] != "d"

        @define_eval(cases=[{"id": name} for name in "abcd"], fixture=marked)
        async def e(t, case):
            turn = await t.send(script(do("counts"), do("sleep", seconds=600 * (t.fixture == "b"))))
            assert t.fixture != "c" and turn.data[0]["open"] == 1
    """)
    suite.run("exp", code=3)
    assert (suite.root / "left").read_text() == "abcd"
    assert [each.outcome for each in suite.latest.attempts] == ["passed", "errored", "failed", "errored"]


def test_a_wide_run_overshoots_its_budget_by_at_most_one_attempt(suite):
    ran = suite.evals(DEAR.format(cost=1)).run("exp", "--budget", 10.5, "--max-concurrency", 40, code=3)
    summary = suite.latest.summary
    assert (summary.estimated_cost_usd, summary.passed, summary.unstarted) == (11, 11, 29)
    assert "budget of $10.5 is spent" in ran.output
    suite.run("exp", "--resume", "--budget", 20, code=3)
    assert suite.latest.summary.estimated_cost_usd == 20


def test_an_experiments_budget_stops_only_that_experiment(suite):
    suite.evals(DEAR.format(cost=1)).experiment("budget=40").experiment("budget=2", "thrifty").run(
        "exp", code=3
    )
    assert [(each.passed, each.gaps != []) for each in suite.latest.summary.experiments] == [
        (40, False),
        (2, True),
    ]


def test_a_budget_cannot_hold_once_a_cost_is_unknown(suite):
    ran = suite.evals(DEAR.format(cost=None)).experiment("budget=100, model='unheard-of'").run("exp", code=3)
    assert (suite.latest.summary.passed, suite.latest.summary.estimated_cost_usd) == (1, None)
    assert "cannot hold" in ran.output
    assert ran.output.count("no price for unheard-of") == 1


def test_a_cost_whose_tier_is_in_doubt_is_charged_at_its_ceiling(suite):
    long = DEAR.replace("costUSD={cost}", "10**6, 0, requests=9").format()
    ran = suite.evals(long).experiment("budget=10, model='claude-sonnet-4-5'").run("exp", code=3)
    costs = [(a.estimated_cost_usd, a.cost_complete, a.cost_ceiling_usd) for a in suite.latest.attempts]
    assert costs == [(3, False, 6)] * 2
    assert "is spent" in ran.output


def test_one_cheap_attempt_does_not_open_a_budget_wide():
    budget = Budget(2, "it")
    facts = {"id": "a", "experiment": "x", "attempt": 1, "outcome": "passed", "artifacts_dir": ""}
    budget.charge(AttemptResult(**facts, estimated_cost_usd=0.001))
    admitted = 0
    while budget.has_room("x"):
        budget.reserve("x")
        admitted += 1
    assert admitted == 2


def test_an_eval_that_blocks_the_loop_is_named(suite):
    suite.evals("import time\n@define_eval\nasync def e(t):\n    time.sleep(4)\n    await t.send('hi')").run(
        "exp", code=0
    )
    (warning,) = suite.latest.summary.warnings
    assert warning.startswith("evals/a_eval.py:8 blocked the event loop")
