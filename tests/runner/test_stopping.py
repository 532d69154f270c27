"""Ctrl-C, kill -9, a full disk, and `--resume`."""

import json
import resource
import signal
import time
from pathlib import Path

import pytest

from niceeval.results import find_sides, open_results
from niceeval.view.live import Pulses
from tests.support.suites import finish, wait_for

HALTING = """
    import os

    @define_eval(cases=[{"id": n} for n in range(6)])
    async def e(t, case):
        open("began", "a").write(str(case["id"]))
        await t.send(script(usage(costUSD=1)))
        if case["id"] == 3 and not os.path.exists("halted"):
            endless = script(say("so far"), usage(costUSD=1), do("sleep", seconds=600))
            sending = asyncio.create_task(t.send(endless))
            while t.usage.input_tokens < 20:
                await asyncio.sleep(0.01)
            open("halted", "w").close()
            await sending
"""


def processes_marked(mark):
    def has_mark(file):
        try:
            return f"MARK={mark}\0".encode() in file.read_bytes()
        except OSError:
            return False

    return [file.parent.name for file in Path("/proc").glob("[0-9]*/environ") if has_mark(file)]


@pytest.fixture
def halted(suite):
    """A run that is in the middle of its fourth attempt."""
    process = suite.evals(HALTING).experiment("max_concurrency=1").start("exp", env={"MARK": str(suite.root)})
    try:
        wait_for((suite.root / "halted").exists)
        yield process
    finally:
        process.kill()
    wait_for(lambda: not processes_marked(suite.root))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_evidence_and_resumes(suite, halted, number):
    halted.send_signal(number)
    ran = finish(halted)
    assert (ran.code, ran.stderr, processes_marked(suite.root)) == (130, "", [])
    run = suite.latest
    assert (run.summary.passed, run.summary.errored, run.summary.unstarted) == (3, 1, 2)
    assert run.evidence(run.attempts[3]).events[-1].text == "so far"
    assert "3 attempts would run, and 3 would not" in suite.run("exp", "--resume", "--dry", code=0).stdout
    suite.run("exp", "--resume", code=0)
    resumed = suite.latest
    assert (resumed.id, resumed.summary.passed, resumed.summary.estimated_cost_usd) == (run.id, 6, 8)
    assert (resumed.folder_of(resumed.attempts[3]) / "try1/events.json").exists()
    assert (suite.root / "began").read_text() == "0123345"


def test_a_killed_run_leaves_nothing_running_and_resumes(suite, halted):
    assert "still going on" in suite.run("exp", "--resume", code=2).stderr
    assert "Deleted 0 runs" in suite.run("clean", code=0).stdout
    halted.kill()
    finish(halted)
    wait_for(lambda: not processes_marked(suite.root))
    with (suite.latest.folder / "attempts.jsonl").open("a") as lines:
        lines.write('{"id": "torn')
    assert "It was killed" in suite.run("show", code=0).stdout
    suite.write({"steps.py": (steps := (suite.root / "steps.py").read_text()) + "\nCHANGED = 1\n"})
    assert "plan has changed" in suite.run("exp", "--resume", code=2).stderr
    suite.write({"steps.py": steps})
    assert "plan has changed" in suite.run("exp", "--resume", "--runs", 2, code=2).stderr
    suite.run("exp", "--resume", code=0)
    assert (suite.latest.summary.passed, suite.latest.notices) == (6, [])
    assert (suite.root / "began").read_text() == "0123345"


def test_a_run_stays_unfinished_while_its_lost_attempts_are_repeated(suite):
    suite.evals("""
        import os
        @define_eval
        async def e(t):
            await t.send("hi")
            if mark := os.environ.get("HALT"):
                open(mark, "w").close()
                await asyncio.sleep(600)
    """).run("exp", code=0)
    full, results = suite.latest.id, open_results(suite.root)
    for mark, flags in (("first", ()), ("second", ("--resume",))):
        with suite.start("exp", *flags, env={"HALT": mark}) as process:
            try:
                wait_for((suite.root / mark).exists)
                during = find_sides(results, "local", "local")[0].summary.run_id
                [progress] = Pulses(results.folder, None).document()["running"]
            finally:
                process.kill()
        assert (during, progress["outcomes"]) == (full, {})
    assert find_sides(results, "local", "local")[0].summary.run_id == full
    assert (suite.latest.summary.errored, suite.latest.summary.cut_off) == (1, 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_between_tries_keeps_the_spend_and_the_retry(suite, number):
    suite.evals("""
        import os
        @define_eval
        async def e(t):
            throw = do("throw", message="429", retryable=True, retryAfterMs=200_000)
            await t.send(script(usage(costUSD=1), [] if os.path.exists("calm") else throw))
    """)
    process = suite.start("exp")
    wait_for(lambda: any(file.stat().st_size for file in suite.root.glob(".niceeval/*/*/*/*/*/result.json")))
    process.send_signal(number)
    finish(process)
    suite.write({"calm": ""}).run("rescore", code=3)
    suite.run("exp", "--resume", code=0)
    (result,) = list(open_results(suite.root))[-1].attempts
    assert (result.estimated_cost_usd, len(result.retried)) == (2, 1)


def test_an_eval_that_spins_is_broken_off_and_its_turn_is_kept(suite):
    source = (
        "@define_eval\nasync def e(t):\n    await t.send('hi')\n    open('began', 'w')\n    while 1: pass"
    )
    process = suite.evals(source).start("exp")
    wait_for((suite.root / "began").exists)
    process.terminate()
    assert finish(process).code == 130
    suite.run("exp", "--resume", "--timeout", 3, code=3)
    (result,) = suite.latest.attempts
    assert result.error == "timed out after 3 s in the eval, blocked at evals/a_eval.py:9"
    assert suite.latest.evidence(result).events[-1].text == "hi"


def test_a_second_interrupt_leaves_an_eval_that_never_yields(suite):
    suite.evals("""
        import contextlib, time
        @define_eval
        async def e(t):
            while open("began", "w"):
                with contextlib.suppress(BaseException):
                    time.sleep(600)
    """)
    process = suite.start("exp", env={"MARK": str(suite.root)})
    wait_for((suite.root / "began").exists)
    wait_for(lambda: process.send_signal(signal.SIGINT) or time.sleep(0.2) or process.poll() is not None)
    assert finish(process).code == 130
    wait_for(lambda: not processes_marked(suite.root))


def test_when_results_cannot_be_stored_nothing_more_is_paid_for(suite):
    suite.experiment("max_concurrency=1").evals("""
        @define_eval(cases=[{"id": n} for n in range(5)])
        async def e(t, case):
            await t.send(script(do("big", bytes=500_000 * (case["id"] == 2))))
    """)
    process = suite.start("exp", "--json", "out.json")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
    ran = finish(process)
    assert (ran.code, "could not be stored" in ran.output) == (3, True)
    written = json.loads((suite.root / "out.json").read_text())
    assert (written["passed"], written["unstarted"], suite.latest.summary.passed) == (3, 2, 2)
    suite.run("exp", "--resume", code=0)


def test_a_results_folder_that_cannot_be_made(suite):
    ran = suite.evals(HALTING).write({".niceeval": "a file"}).run("exp", code=3)
    assert "cannot be stored" in ran.stderr and not (suite.root / "began").exists()


def test_a_run_outlives_the_reader_of_its_output(suite):
    process = suite.evals("@define_eval\nasync def e(t):\n    await t.send('hi')").start("exp")
    process.stdout.close()
    with process:
        assert (process.wait(200), process.stderr.read()) == (0, "")
    assert suite.latest.summary.passed == 1
