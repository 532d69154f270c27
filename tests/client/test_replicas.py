"""Several addresses for one agent."""

import asyncio
from collections import Counter
from pathlib import Path

import pytest

from niceeval.client import Adapter, AdapterDown
from niceeval.model import Endpoint
from tests.client.helpers import GATED_EVAL, came, endpoint, open_gate, point, wait_at_gate
from tests.support.sdks import SDKS
from tests.support.suites import finish, wait_for

CASES = 30
# Case n holds its lease until the test has let n + 1 through.
TURNSTILE = f"""
from pathlib import Path

@define_eval(cases=[{{"id": n}} for n in range({CASES})])
async def held(t, case):
    await t.send("hello")
    with open("held.came", "a") as file:
        file.write(".")
    while Path("through").stat().st_size <= case["id"]:
        await asyncio.sleep(0.05)
    await t.send("again")
    t.succeeded()
"""


def is_connected(served):
    """Whether the kernel lists an established connection to the agent's port."""
    port = f":{int(served.address.rpartition(':')[2]):04X}"
    tables = [path.read_text() for path in Path("/proc/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()]
    return any(row[1].endswith(port) and row[3] == "01" for row in rows)


def test_attempts_are_spread_over_the_live_replicas_as_one_dies_and_comes_back(suite, serve, start):
    pairs = {sdk: (serve(sdk), serve(sdk)) for sdk in SDKS}
    through = suite.write({"through": ""}).root / "through"
    point(suite.evals(TURNSTILE), {sdk: endpoint(*pair) for sdk, pair in pairs.items()}, "max_concurrency=4")
    runner = start(suite, "exp", "--quiet")
    wait_at_gate(suite, runner, 12)

    def held():
        return [[each.counts()["open"] for each in pair] for pair in pairs.values()]

    def let_one_through():
        number = through.stat().st_size + 1
        assert number <= CASES - 6, f"the attempts are still spread as {held()}"
        through.write_text("." * number)
        ids = {f"a/held/{n}" for n in range(number)}
        wait_for(lambda: sum(attempt.id in ids for attempt in suite.latest.attempts) == number * len(SDKS))
        wait_at_turnstile()

    def wait_at_turnstile():
        wait_for(lambda: came(suite) == len(suite.latest.attempts) + 4 * len(SDKS))

    def wait_until_spread():
        wait_for(lambda: all(is_connected(each) for pair in pairs.values() for each in pair))
        while held() != [[2, 2]] * len(SDKS):
            let_one_through()

    wait_until_spread()
    for doomed, _ in pairs.values():
        doomed.kill()
    wait_for(lambda: all(survivor.counts()["open"] == 4 for _, survivor in pairs.values()))
    wait_at_turnstile()

    pairs = {sdk: (serve(sdk, doomed.address), survivor) for sdk, (doomed, survivor) in pairs.items()}
    wait_until_spread()
    through.write_text("." * CASES)

    assert finish(runner).code == 3
    run = suite.latest
    for sdk, (doomed, _) in pairs.items():
        own = [attempt for attempt in run.attempts if attempt.experiment == sdk]
        assert Counter(attempt.outcome for attempt in own) == {"passed": CASES - 2, "errored": 2}
        for attempt in own:
            assert attempt.retried == ()
            assert attempt.error is None or f"the connection to {doomed.address} was lost" in attempt.error
        assert sum(doomed.address in warning for warning in run.info.warnings) == 1


def test_a_draining_replica_and_a_dead_one_cost_no_attempt(suite, serve, start):
    draining, live, dead = map(serve, SDKS)
    dead.kill()
    suite.evals(GATED_EVAL).experiment("retries=0", agent=endpoint(draining))
    holder = start(suite, "exp")
    wait_at_gate(suite, holder, 1)
    draining.process.terminate()
    wait_for(lambda: draining.health() == "NOT_SERVING")

    suite.experiment("retries=0, runs=6", "all", endpoint(dead, draining, live))
    runner = start(suite, "exp", "all")
    wait_at_gate(suite, runner, 7)
    assert live.counts()["open"] == 6
    open_gate(suite)
    ran = finish(runner)
    assert (ran.code, finish(holder).code, draining.process.wait(60)) == (0, 0, 0)
    assert ran.output.count(f"{dead.address} gets no attempts until it answers (connection refused)") == 1


async def test_replicas_must_serve_one_agent(serve):
    adapter = Adapter(Endpoint((serve("go").address, serve("go", SCRIPTED_KIND="sandbox").address)))
    try:
        with pytest.raises(
            AdapterDown, match=r"served the \w+ agent 'scripted', and .* serves the \w+ agent"
        ):
            while True:  # until the slower one has answered too
                await adapter.describe()
                async with adapter.server():
                    await asyncio.sleep(0.02)
    finally:
        await adapter.close()
