import json
import os
import pty
import re
from contextlib import suppress
from xml.etree import ElementTree

MIXED = """
    @define_eval
    async def good(t):
        await t.send(script(usage(1200, 0, costUSD=0.25), call("refund", {"order": 1}, "ok"), say("done")))
        t.metric("hops", 2)

    @define_eval
    async def bad(t):
        await t.send(script(call("refund", {"order": 1024})))
        t.called_tool("refund", input={"order": 1042})

    @define_eval
    async def broken(t):
        raise KeyError("x")

    @define_eval
    async def skipped(t):
        t.skip("not today")
"""
REPORTERS = """
    import asyncio, json, os, time
    from niceeval import Reporter

    class Notes(Reporter):
        def __init__(self, name):
            self.name, self.heard = name, []

        def on_run_start(self, run):
            self.heard.append(run.plan[0].evals)
            self.folder = f".niceeval/{run.id}"

        async def on_attempt_complete(self, result):
            await asyncio.sleep(0)
            assert result.id in open(f"{self.folder}/attempts.jsonl").read()
            # Slow: it goes on only once the run has ended.
            while not os.path.exists(f"{self.folder}/summary.json"):
                time.sleep(0.01)
            self.heard.append(result.id)
            result.outcome = "passed"

        def on_run_complete(self, summary):
            json.dump([*self.heard, summary.passed, summary.failed], open(self.name, "w"))

    class Faulty:
        def on_attempt_complete(self, result):
            raise OSError("no route")
"""


def test_plain_output_junit_and_show(suite):
    suite.evals(MIXED).experiment("", "down", "launch('absent')")
    out = suite.run("exp", "--junit", "junit.xml", code=3).stdout
    assert re.search(r"✓ local/a/good  \S+s  1.2k tokens  \$0.25\n", out)
    assert "✗ local/a/bad  evals/a_eval.py:13" in out
    assert (
        '\n  called_tool("refund", input={"order": 1042})\n'
        '  closest call: refund {"order": 1024}   order: expected 1042, got 1024\n'
    ) in out
    assert "\x1b" not in out and "Traceback" not in out
    report = ElementTree.parse(suite.root / "junit.xml").getroot()
    counts = [
        [each.get(key) for key in ("name", "tests", "failures", "errors", "skipped")] for each in report
    ]
    assert counts == [["down", "4", "0", "4", "0"], ["local", "4", "1", "1", "1"]]
    assert "✗ local/a/bad" in suite.run("show", code=0).stdout
    shown = suite.run("show", "a/good", code=0).stdout
    for line in ('→ refund {"order": 1}', '← refund completed "ok"', "assistant: done", "hops: 2"):
        assert line in shown
    attempt = json.loads(suite.run("show", "local/a/good/a1", "--json", code=0).stdout)
    assert (attempt["outcome"], attempt["events"][-1]["text"]) == ("passed", "done")
    quiet = suite.run("exp", "local", "--quiet", code=3).stdout
    assert "✓" not in quiet and "✗ a/bad" in quiet
    assert "Deleted 2 runs" in suite.run("clean", code=0).stdout


def test_a_terminal_gets_live_progress(suite):
    ours, theirs = pty.openpty()
    suite.evals("@define_eval\nasync def slow(t):\n    await t.send(script(do('sleep', seconds=1.5)))")
    seen = b""
    with suite.start("exp", stdout=theirs, env={"TERM": "xterm"}) as process, suppress(OSError):
        os.close(theirs)
        while data := os.read(ours, 65536):
            seen += data
    os.close(ours)
    assert process.returncode == 0
    assert b"1 running" in seen and b"Passed" in seen and b"\x1b[?25h" in seen


def test_reporters_hold_up_nothing_and_change_nothing(suite):
    suite.write({"mine.py": REPORTERS}).config(
        "reporters=[__import__('mine').Notes('run'), __import__('mine').Faulty()]"
    )
    suite.evals("""
        from mine import Notes

        @define_eval
        async def first(t):
            assert False

        @define_eval(reporters=[Notes("eval")])
        async def second(t):
            await t.send("hi")
    """)
    ran = suite.run("exp", "--max-concurrency", 1, code=1)
    assert json.loads((suite.root / "run").read_text()) == [
        ["a/first", "a/second"],
        "a/first",
        "a/second",
        1,
        1,
    ]
    assert json.loads((suite.root / "eval").read_text()) == [["a/second"], "a/second", 1, 0]
    assert ran.stderr == "Warning: The reporter Faulty failed in on_attempt_complete: OSError: no route\n"
