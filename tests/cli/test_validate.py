"""`oracle()`, `nop()` and `niceeval validate`, on evals that are no Harbor tasks."""

import pytest

from tests.support.suites import Suite
from tests.support.system import need

EVALS = """
    async def done(t):
        await t.send("Write done.txt")
        t.check(await t.sandbox.exists("done.txt"), equals(True))

    @define_eval(solution="solve.sh")
    async def sound(t):
        await done(t)

    @define_eval(solution="wrong")
    async def unsolved(t):
        await done(t)

    @define_eval(solution="solve.sh")
    async def lax(t):
        await t.send("Write done.txt")

    @define_eval(solution="solve.sh")
    async def flaky(t):
        await done(t)
        t.check(t.attempt, equals(1))

    @define_eval
    async def chat(t):
        await t.send(script(do("context")))
"""


@pytest.fixture
def suite(tmp_path, monkeypatch):
    need("bwrap")
    monkeypatch.setenv("NICEEVAL_CACHE", str(tmp_path / "cache"))
    files = {"evals/solve.sh": "touch done.txt", "evals/wrong/solve.sh": "echo no luck; exit 3"}
    return (
        Suite.scripted(tmp_path / "suite")
        .config("sandbox=bubblewrap(network=False)")
        .write(files)
        .evals(EVALS)
    )


def test_each_broken_eval_is_named(suite):
    ran = suite.run("validate", "--runs", 2, code=1)
    assert [line for line in ran.stdout.splitlines() if line.startswith(("✗", "?"))] == [
        "✗ a/unsolved: the solution fails",
        "✗ a/lax: an idle agent passes",
        "✗ a/flaky: flaky: the solution fails in 1 of 2 attempts",
    ]
    assert "4 evals: 1 sound, 3 broken." in ran.stdout
    run = suite.latest
    assert {(each.estimated_cost_usd, each.cost_complete) for each in run.attempts} == {(0, True)}
    unsolved = next(each for each in run.attempts if each.key == ("validate/oracle", "a/unsolved", 1))
    results = [(e.output, e.code) for e in run.evidence(unsolved).events if e.type == "action.result"]
    assert results == [("no luck\n", 3)]


def test_a_sound_eval_exits_0_and_one_without_a_solution_is_not_called_sound(suite):
    suite.run("validate", "a/sound", "--runs", 1, code=0)
    suite.evals(
        """
        async def seed(sandbox):
            await sandbox.write_files({"a.txt": "a"})

        @define_eval(setup=seed)
        async def open(t):
            t.check(1, equals(2))
    """,
        "b",
    )
    assert "? b/open: it has no solution" in suite.run("validate", "b", "--runs", 1, code=3).stdout


def test_no_other_agent_is_told_of_the_solution(suite):
    suite.evals("""
        @define_eval(solution="solve.sh")
        async def told(t):
            t.check((await t.send(script(do("context")))).data[0]["fixture"], equals(None))
    """).run("exp", code=0)
