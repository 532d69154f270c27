"""`breakpoint()`, `--pdb`, `--verbose` and `show`, while a run goes on."""

import json
import time

from tests.support.suites import wait_for
from tests.support.terminals import on_terminal

ADAPTER = """
    import os
    from niceeval_sdk import Turn, define_agent, events, serve

    def send(input, ctx):
        print("thinking with", os.environ.get("MY_API_KEY"), "\\x1b[2J")
        if input.text == "stop":
            breakpoint()
        return Turn(events=[events.message("pong")], coverage="complete")

    serve(define_agent(name="a", version="1", send=send))
"""


def test_a_breakpoint_has_the_terminal_and_stops_every_clock(suite):
    suite.evals("""
        stopped = asyncio.Event()
        @define_eval(timeout=2)
        async def stops(t):
            word = "sec" + "ond"
            breakpoint()
            stopped.set()
            t.check(word, equals("second"))
        @define_eval(timeout=2)
        async def waits(t):
            await stopped.wait()
            t.check(1, equals(1))
    """).experiment(agent="None")
    with on_terminal(suite, "exp") as user:
        user.read_until("(Pdb) ")
        before = len(user.raw)
        user.type("p wo")
        time.sleep(2.5)  # Past the timeouts, and past the watch for a blocked loop.
        user.type("rd\n")
        user.read_until("'second'\n(Pdb) ")
        assert b"\x1b[2K" not in user.raw[before:], "nothing erases the line"
        user.type("n\nc\n")
        assert user.exit_code() == 0, user.shown
    assert not suite.latest.summary.warnings


def test_pdb_stops_at_each_kind_of_miss_and_q_ends_the_run(suite):
    suite.evals("""
        @define_eval
        async def gate(t):
            (
                t.check(1, equals(2))
                .soft()
            )
            step = "at the miss"
            t.check(step, equals("x"))
            step = "later"
        @define_eval
        async def passes(t):
            t.check(1, equals(1))
        @define_eval
        async def last(t):
            step = "last line"
            t.check(step, equals("x"))
        @define_eval
        async def plain(t):
            step = "assert"
            assert step == "x"
        @define_eval
        async def never(t):
            t.check(1, equals(1))
    """).experiment(agent="None")
    with on_terminal(suite, "exp", "--pdb") as user:
        for where, value, key in (
            ("py(12)", "at the miss", "c"),
            ("py(20)", "last line", "c"),
            ("py(24)", "assert", "q"),
        ):
            shown = user.read_until("(Pdb) ")
            assert where in shown and value in shown
            user.type("p step.upper()\n")
            user.read_until(f"{value.upper()}'\n(Pdb) ")
            user.type(f"{key}\n")
        assert user.exit_code() == 130
    outcomes = {name: each.outcome for name, each in suite.results.items()}
    assert outcomes == {"a/gate": "failed", "a/passes": "passed", "a/last": "failed", "a/plain": "failed"}


def test_verbose_and_show_follow_a_run_and_breakpoints_without_a_terminal_say_so(suite, tmp_path):
    suite.write({"adapter.py": ADAPTER}).experiment(agent="launch('../adapter.py')").evals(f"""
        import os
        @define_eval
        async def talks(t):
            await t.send("ping")
            while not os.path.exists({str(tmp_path / "go")!r}):
                await asyncio.sleep(0.02)
            breakpoint()
        @define_eval
        async def in_adapter(t):
            await t.send("stop")
    """)
    log = tmp_path / "output"
    with log.open("w") as file:
        arguments = ("exp", "--verbose", "--max-concurrency", 1)
        process = suite.start(*arguments, stdout=file, env={"MY_API_KEY": "sk-0123456789abcdef"})
    try:
        process.stdin.close()
        wait_for(lambda: "a/talks | assistant: pong" in log.read_text() and "adapter |" in log.read_text())
        assert "a/talks | user: ping" in log.read_text()
        assert "adapter | thinking with [masked] \\x1b[2J" in log.read_text()
        shown = suite.run("show", code=0).stdout
        assert "… a/talks  running" in shown and "1 running, 1 not started" in shown and "never" not in shown
        assert json.loads(suite.run("show", "--json").stdout)["runningAttempts"] == [["local", "a/talks", 1]]
        (tmp_path / "go").touch()
        assert process.wait(120) == 3
    finally:
        process.kill()
        process.stderr.close()
    assert "breakpoint() found no input" in suite.results["a/talks"].error
    assert "Start the adapter yourself" in suite.results["a/in_adapter"].error


def test_a_blocked_loop_does_not_ask_for_an_await_that_is_there():
    from traceback import FrameSummary

    from niceeval.runner.blocked_loop import _advice

    inner = FrameSummary("/lib/client.py", 7, "post", line="")
    assert "client.py:7, in post" in _advice(("a.py:1", "await client.ask()"), inner)
    assert "await" not in _advice(("a.py:1", "time.sleep(2)"), inner).lower()
