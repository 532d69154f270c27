"""One adapter's life under real runners. Each test has all three SDKs, as experiments of one run."""

import signal

from tests.client.helpers import GATED_EVAL, HELLO_EVAL, endpoint, open_gate, point, wait_at_gate
from tests.support.sdks import SDKS
from tests.support.suites import Suite, finish, wait_for
from tests.support.system import need

AFTER_A_RESTART = """
from contextlib import asynccontextmanager

@asynccontextmanager
async def restart():
    await gate("restart")
    yield

@define_eval(fixture=restart)
async def later(t):
    await t.send("hello")
    t.succeeded()
"""


def on_each(suite, adapters, options="", agent_options=""):
    agents = {sdk: endpoint(served, options=agent_options) for sdk, served in adapters.items()}
    return point(suite, agents, options)


def test_a_full_adapter_queues_attempts_until_a_killed_runner_frees_its_own(suite, serve, start, tmp_path):
    adapters = {sdk: serve(sdk, SCRIPTED_MAX_CONCURRENCY=2) for sdk in SDKS}
    holder = start(on_each(suite.evals(GATED_EVAL), adapters, "runs=2, flags={'count': True}"), "exp")
    wait_at_gate(suite, holder, 6)
    waiting = Suite.scripted(tmp_path / "waiting").evals("""
        @define_eval
        async def room(t):
            turn = await t.send(script(do("counts")))
            t.check(turn.data[0]["open"], satisfies(lambda open: open <= 2))
    """)
    with open(log := tmp_path / "output", "w") as output:
        waiter = start(on_each(waiting, adapters, "runs=5, retries=0"), "exp", stdout=output, stderr=output)
    wait_for(lambda: all(f"{sdk} is busy" in log.read_text() for sdk in SDKS))
    assert waiting.latest.attempts == []

    holder.kill()
    assert finish(waiter).code == 0, log.read_text()
    assert [(each.outcome, each.retried) for each in waiting.latest.attempts] == [("passed", ())] * 15
    for adapter in adapters.values():
        wait_for(lambda adapter=adapter: adapter.counts()["open"] == 0)
        counts = adapter.counts()
        assert [*counts["cleanups"].values(), *counts["teardowns"].values()] == [1] * 4


def test_sigterm_lets_open_attempts_finish_and_the_run_goes_on_after_a_restart(suite, serve, start):
    adapters = {sdk: serve(sdk) for sdk in SDKS}
    suite.evals(GATED_EVAL + AFTER_A_RESTART)
    runner = start(on_each(suite, adapters, "retries=0"), "exp")
    wait_at_gate(suite, runner, 3)
    for adapter in adapters.values():
        assert adapter.health() == "SERVING"
        adapter.process.terminate()
        wait_for(lambda adapter=adapter: adapter.health() == "NOT_SERVING")
    open_gate(suite)
    assert [adapter.process.wait(60) for adapter in adapters.values()] == [0] * 3

    open_gate(suite, "restart")
    for sdk, adapter in adapters.items():
        serve(sdk, adapter.address)
    ran = finish(runner)
    assert ran.code == 0, ran.output
    assert suite.latest.summary.passed == 6


def test_an_adapter_that_is_told_to_stop_errors_its_attempts_and_their_usage_is_kept(suite, serve, start):
    adapters = {sdk: serve(sdk) for sdk in SDKS}
    suite.evals("""
        from pathlib import Path

        @define_eval
        async def cut(t):
            turn = asyncio.create_task(t.send(script(usage(7, 3), say("working"), do("sleep", seconds=3600))))
            while not any(event.type == "message" and event.text == "working" for event in t.events):
                await asyncio.sleep(0.05)
            with open("held.came", "a") as file:
                file.write(".")
            await turn
    """)
    runner = start(on_each(suite, adapters), "exp")
    wait_at_gate(suite, runner, 3)
    for adapter in adapters.values():
        adapter.process.send_signal(signal.SIGINT)
    assert finish(runner).code == 3
    assert [adapter.process.wait(60) for adapter in adapters.values()] == [0] * 3
    for attempt in suite.latest.attempts:
        assert (attempt.outcome, attempt.retried, attempt.usage.input_tokens) == ("errored", (), 7)
        assert "adapter was told to stop" in attempt.error
    assert suite.latest.summary.errored == 3


def test_the_endpoint_flag_replaces_a_launch(suite, serve, tmp_path_factory):
    sockets = tmp_path_factory.mktemp("s")
    adapters = [serve(sdk, f"unix:{sockets}/{sdk}", NICEEVAL_TOKEN="from-the-environment") for sdk in SDKS]
    suite.evals(HELLO_EVAL).experiment(agent="launch('false')")
    addresses = ",".join(adapter.address for adapter in adapters)
    suite.run(
        "exp", "--runs", 6, "--endpoint", addresses, env={"NICEEVAL_TOKEN": "from-the-environment"}, code=0
    )
    assert (suite.latest.summary.passed, suite.latest.info.warnings) == (6, [])


def test_an_endpoint_works_in_a_sandbox_only_if_it_is_allowed(suite, serve):
    need("bwrap")
    adapters = {sdk: serve(sdk, SCRIPTED_KIND="sandbox") for sdk in SDKS}
    suite.evals("""
        async def seed(sandbox):
            await sandbox.write_files({"greet.sh": "echo helo\\n"})

        @define_eval(setup=seed)
        async def typo(t):
            await t.send(script(do("spawn", argv=["sh"]), do("stdin", text="right=hello\\n")))
            mend = 'sed -i "s/helo/$right/" greet.sh; echo mended\\n'
            turn = await t.send(script(do("stdin", text=mend), do("readline"), do("read", path=__file__)))
            t.check(turn.data[0], equals("mended"))
            t.check(list(turn.data[1]), equals(["error"]))
            t.sandbox.file_changed("greet.sh")
            t.check((await t.sandbox.run("sh", "greet.sh")).stdout, equals("hello\\n"))
    """)
    on_each(suite, adapters, "sandbox=bubblewrap()", "allow_sandbox=True")
    for sdk, adapter in adapters.items():
        suite.experiment("sandbox=bubblewrap(), flags={'count': True}", f"{sdk}_refused", endpoint(adapter))
    ran = suite.run("exp", code=3)
    outcomes = {attempt.experiment: attempt.outcome for attempt in suite.latest.attempts}
    assert outcomes == dict.fromkeys(SDKS, "passed"), ran.output
    assert ran.output.count("allow_sandbox=True") == 3
    assert [adapter.counts()["teardowns"] for adapter in adapters.values()] == [{}] * 3
