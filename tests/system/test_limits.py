"""Each row of docs/limits.md, under a memory cap. A wait is tested against something that never ends."""

import ast
import time

import pytest

from niceeval.client import lease
from niceeval.runner import evaluate
from tests.support.limits import limit, run_capped
from tests.support.system import REPO

BARE = f"launch({str(REPO / 'tests/runner/bare_adapter.py')!r})"
HELLO = "@define_eval\nasync def e(t):\n    await t.send('fine')"


def documented():
    lines = (REPO / "docs/limits.md").read_text().splitlines()
    rows = (line for line, below in zip(lines, [*lines[1:], ""], strict=True) if "|---" not in line + below)
    return {tuple(cell.strip() for cell in row.split("|")[1:3]) for row in rows if row.startswith("|")}


def marked():
    for file in (REPO / "tests").rglob("test_*.py"):
        source = file.read_text()
        for test in ast.parse(source).body if "@limit(" in source else ():
            for mark in getattr(test, "decorator_list", ()):
                if ast.unparse(mark).startswith("limit("):
                    assert "run_capped(" in ast.unparse(test), f"{test.name} runs under no memory cap"
                    yield tuple(map(ast.literal_eval, mark.args))


def test_each_row_has_a_test():
    assert documented() == set(marked()), (
        "Mark a test with @limit(WHAT, FIGURE), from tests/support/limits.py."
    )


def sending(suite, *texts, options=""):
    """An eval for each text, on an adapter that misbehaves as the text says."""
    cases = [{"id": f"{number:03}", "text": text} for number, text in enumerate(texts)]
    source = f"@define_eval(cases={cases})\nasync def e(t, case):\n    await t.send(case['text'])"
    return suite.experiment(options, agent=BARE).evals(source)


@limit("attempts in a run", "1,000,000")
def test_too_many_attempts(suite):
    ran = run_capped(suite.evals(HELLO), "exp", "--runs", 1_000_001, code=2)
    assert "a run may have 1,000,000" in ran.output


@pytest.mark.slow
@limit("attempts in a run", "1,000,000")
def test_the_most_attempts_can_be_planned_and_read(suite):
    run_capped(suite.experiment(agent="launch('absent')").evals(HELLO), "exp", "--runs", 1_000_000, code=3)
    assert "1,000,000" in run_capped(suite, "show", code=0).output


@limit("an id, escaped", "255 bytes a segment, 700 in all")
def test_long_ids(suite):
    source = "@define_eval(cases=[dict(id=id) for id in {}])\nasync def e(t, case):\n    await t.send('hi')"
    room = 700 - len("local/a/e/") - 2 * 251
    for ids, code in [
        ("['x' * 255, 'x' + ' x' * 63]", 0),
        ("[' x' * 64]", 2),
    ]:
        ran = run_capped(suite.evals(source.format(ids)), "exp", code=code)
        assert ("too long" in ran.output) == bool(code)
    (suite.root / "evals/a_eval.py").unlink()
    suite.evals(source.format(f"['x' * {room}, 'y' * {room + 1}]"), name=f"{'d' * 250}/{'d' * 250}/a")
    assert "too long" in run_capped(suite, "exp", code=2).output
    suite.evals(source.format(f"['x' * {room}]"), name=f"{'d' * 250}/{'d' * 250}/a")
    run_capped(suite, "exp", code=0)


@limit("a turn's text and files", "60 MiB")
def test_a_large_turn(suite):
    suite.experiment("max_concurrency=1").evals("""
        TEXT = script(do("input"))
        TURNS = {
            "fits": lambda: (TEXT, ["../most"]),
            "one byte more": lambda: (TEXT + " ", ["../most"]),
            "text": lambda: ("x" * ((60 << 20) + 1), []),
            "wide letters": lambda: ("日" * (21 << 20), []),
            "many files": lambda: ("", ["../most"] * 100),
            "endless file": lambda: ("", ["/dev/zero"]),
        }
        with open("most", "wb") as file:
            file.truncate((60 << 20) - len(TEXT))

        @define_eval(cases=[{"id": name} for name in TURNS])
        async def e(t, case):
            turn = await t.send(*TURNS[case["id"]]())
            assert turn.data[0]["files"][0]["size"] == (60 << 20) - len(TEXT)
    """)
    run_capped(suite, "exp", code=3)
    fits, *others = suite.latest.attempts
    assert fits.outcome == "passed", fits.error
    assert [each.id for each in others if "60 MiB at most" not in (each.error or "")] == []


@limit("one message from an adapter", "64 MiB")
def test_a_huge_message(suite):
    assert str(64 << 20) in run_capped(sending(suite, "huge message"), "exp", code=3).output


@limit("all that an adapter sends in one attempt", "512 MiB")
def test_endless_bytes(suite):
    assert "more than 512 MiB" in run_capped(sending(suite, "endless bytes"), "exp", code=3).output


@limit("events in one attempt", "250,000")
def test_endless_events(suite):
    assert "more than 250,000 events" in run_capped(sending(suite, "endless events"), "exp", code=3).output


@limit("nesting of a JSON value", "100 levels")
def test_deep_json(suite):
    sending(suite, "just deep enough", "deep").evals(
        """
        import json

        @define_eval
        async def e(t):
            await t.record("deep", lambda: json.loads("[" * 101 + "]" * 101))
        """,
        name="b",
    )
    run_capped(suite, "exp", code=3)
    fits, *others = suite.latest.attempts
    assert fits.outcome == "passed"
    assert ["nested more than 100 deep" in each.error for each in others] == [True, True]


@limit("a stored value", "its first 1 MiB; assertions see it whole")
def test_a_huge_value(suite):
    suite.evals("""
        @define_eval(cases=[1 << 20, (1 << 20) + 1, 50_000_000])
        async def e(t, size):
            await t.send(script(do("big", bytes=size)))
            t.called_tool("big", output=lambda text: len(text) == size)
    """)
    run_capped(suite, "exp", code=0)
    run = suite.latest
    stored = [run.evidence(each).events[-1] for each in run.attempts]
    assert [(event.cut, event.output.count("x")) for event in stored] == [(n > 0, 1 << 20) for n in range(3)]


@limit("an attempt's log", "the last 2,000 lines, of 16,000 characters each")
def test_an_endless_log(suite):
    suite.evals("""
        @define_eval
        async def e(t):
            await t.send("hi")
            for number in range(2100):
                t.log(f"{number:04}" + "x" * 100_000)
    """)
    run_capped(suite, "exp", code=0)
    logs = suite.latest.evidence(suite.latest.attempts[0]).logs
    assert [line.text for line in logs] == [f"{number:04}{'x' * 15_996}…" for number in range(100, 2100)]


@limit("what a launched adapter prints", "at least the last 1,000 KiB")
def test_an_adapter_that_prints_without_end(suite):
    adapter = """
        import os
        from niceeval_sdk import Turn, define_agent, serve

        async def send(input, ctx):
            for _ in range(int(input.text)):
                os.write(2, b"x" * (1 << 16))
            os.write(2, b"the end")
            return Turn()

        serve(define_agent(name="loud", send=send))
    """
    # 33 pieces end just after the older output is dropped, where the least is kept.
    for pieces in (33, 4000):
        suite.write({"adapter.py": adapter}).experiment(agent="launch('../adapter.py')")
        run_capped(suite.evals(HELLO.replace("'fine'", f"'{pieces}'")), "exp", code=0)
        (log,) = (file.read_text() for file in (suite.latest.folder / "_adapters").iterdir())
        assert log.endswith("the end") and 1000 << 10 <= len(log) < 3 << 20


@limit("failures and errors that the console explains", "the first 100; `niceeval show` has them all")
def test_many_failures(suite):
    suite.experiment("max_concurrency=1").evals("""
        @define_eval(cases=[{"id": str(n)} for n in range(105)])
        async def e(t, case):
            raise AssertionError(f"the reason of {case['id']}.")
    """)
    assert run_capped(suite, "exp", code=1).output.count("  the reason of") == 100
    assert "the reason of 104." in run_capped(suite, "show", "a/e/104", code=0).output


@limit("for a cancelled turn to send its usage", "3 s")
def test_a_turn_that_ignores_cancellation(suite):
    run_capped(sending(suite, "deaf", options="timeout=2"), "exp", code=3)
    (result,) = suite.latest.attempts
    assert (result.error_kind, result.cost_complete, lease.CANCEL_SECONDS) == ("timeout", False, 3)
    assert suite.latest.evidence(result).turns[0].coverage == "partial"


@pytest.mark.slow
@limit("for cancelled eval code to stop", "8 s")
def test_an_eval_that_ignores_cancellation(suite):
    suite.experiment("timeout=2").evals("""
        @define_eval
        async def e(t):
            while True:
                try:
                    await asyncio.sleep(600)
                except asyncio.CancelledError:
                    pass
    """)
    run_capped(suite, "exp", code=3)
    assert (suite.latest.attempts[0].error_kind, evaluate.GRACE_SECONDS) == ("timeout", 8)


@pytest.mark.slow
@limit("Teardown, and a fixture's cleanup", "60 s each")
def test_cleanups_that_never_end(suite):
    suite.experiment("flags={'teardown': [do('sleep', seconds=3600)]}, evals=['a']", name="teardown")
    suite.experiment("evals=['b']").evals(HELLO).evals(
        """
        from contextlib import asynccontextmanager

        @asynccontextmanager
        async def stuck():
            yield 1
            await asyncio.sleep(3600)

        @define_eval(fixture=stuck)
        async def e(t):
            await t.send("hi")
        """,
        name="b",
    )
    run_capped(suite, "exp", code=3)
    teardown, fixture = suite.results["a/e"], suite.results["b/e"]
    assert teardown.outcome == "passed" and "Teardown" in teardown.warnings[0], teardown.warnings
    assert lease.TEARDOWN_SECONDS == 60
    assert "leaving the fixture" in fixture.error and "60 s" in fixture.error, fixture.error


@pytest.mark.slow
@limit("for a reporter that makes no progress", "120 s")
def test_a_reporter_that_never_returns(suite):
    stuck = """
        import time

        class Stuck:
            def on_attempt_complete(self, result):
                time.sleep(3)

            def on_run_complete(self, summary):
                time.sleep(3600)
    """
    suite.write({"stuck.py": stuck}).config("reporters=[__import__('stuck').Stuck()]").evals(HELLO)
    began = time.monotonic()
    assert "did not answer for 120 s" in run_capped(suite, "exp", code=0).output
    # The wait counts from its last progress, and does not begin a second time.
    assert 120 < time.monotonic() - began < 240


@limit("restarts of a launched adapter", "5 in a row without serving a turn, 50 in all")
def test_an_adapter_that_keeps_dying(suite):
    ran = run_capped(sending(suite, "crash", options="max_concurrency=1, runs=20"), "exp", code=3)
    assert ran.output.count("keeps dying") == 1
    assert (suite.latest.summary.errored, suite.latest.summary.unstarted) == (1 + 5, 14)


@pytest.mark.slow
@limit("restarts of a launched adapter", "5 in a row without serving a turn, 50 in all")
def test_an_adapter_that_dies_now_and_then(suite):
    ran = run_capped(sending(suite, "fine", "crash", options="max_concurrency=1, runs=60"), "exp", code=3)
    summary = suite.latest.summary
    assert "keeps dying" in ran.output and (summary.passed, summary.errored) == (1 + 50, 1 + 50)
