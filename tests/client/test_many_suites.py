"""Three suites at once, with 500 attempts in flight on one adapter."""

import socket

import pytest
from h2.connection import H2Connection

from tests.client.helpers import GATE, endpoint, open_gate, wait_at_gate
from tests.client.nginx import nginx
from tests.support.sdks import SDKS
from tests.support.suites import Suite, finish, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

WIDTHS = {"one": 167, "two": 167, "three": 166}
# Three turns at once for each of a connection's 30 attempts are more than its 100 streams, so some queue.
EVAL = f"""{GATE}
import secrets

async def talk(t, session):
    word = secrets.token_hex(8)
    await session.send(script(do("commit", items=[word]), do("sleep", seconds=1)))
    turn = await session.send(script(say(word), do("session"), do("context")))
    memory, context = turn.data
    assert (turn.message, memory["history"]) == (word, [word])
    assert (context["suite"], context["flags"]) == (Path.cwd().name, t.flags)
    return context["attemptId"]

@define_eval
async def crowd(t):
    await gate("set_up")
    ids = await asyncio.gather(*(talk(t, t.new_session()) for _ in range(3)))
    assert len(set(ids)) == 1
    if t.flags["doomed"]:
        asyncio.create_task(t.send(script(do("sleep", seconds=3600))))
    await gate("talked")
    await talk(t, t.session)
    t.succeeded()
"""


def crowd(folder, start, agent, adapters, doomed=None):
    def held():
        return sum(adapter.counts()["open"] for adapter in adapters)

    runs = {}
    for name, width in WIDTHS.items():
        options = f"runs={width}, retries=0, flags={ {'count': True, 'of': name, 'doomed': name == doomed} }"
        suite = Suite.scripted(folder / name).evals(EVAL).experiment(options, agent=agent)
        runs[name] = suite, start(suite, "exp", "--quiet", "--max-concurrency", width)
    for gate in ("set_up", "talked"):
        for name, (suite, runner) in runs.items():
            wait_at_gate(suite, runner, WIDTHS[name], gate)
        assert held() == 500
        if gate == "talked" and doomed:
            runs.pop(doomed)[1].kill()
            wait_for(lambda: held() == 500 - WIDTHS[doomed])
        for suite, _ in runs.values():
            open_gate(suite, gate)
    for name, (suite, runner) in runs.items():
        ran = finish(runner)
        assert (ran.code, suite.latest.summary.passed) == (0, WIDTHS[name]), ran.output
    assert held() == 0
    for hook in ("cleanups", "teardowns"):
        assert [times for adapter in adapters for times in adapter.counts()[hook].values()] == [1] * 500


def streams_allowed(address):
    host, port = address.split(":")
    client = H2Connection()
    client.initiate_connection()
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        connection.sendall(client.data_to_send())
        client.receive_data(connection.recv(4096))
    return client.remote_settings.max_concurrent_streams


@pytest.mark.parametrize("sdk", SDKS)
def test_killing_one_runner_leaves_the_others_green(sdk, serve, start, tmp_path):
    adapter = serve(sdk)
    if sdk == "python":
        assert streams_allowed(adapter.address) == 100
    crowd(tmp_path, start, endpoint(adapter), [adapter], doomed="two")


def test_all_pass_behind_a_proxy_that_allows_100_streams(serve, start, tmp_path, pem):
    adapters = [serve("node"), serve("go")]
    with nginx(tmp_path / "nginx", pem, *adapters) as proxy:
        crowd(tmp_path, start, proxy.agent, adapters)
    assert all(adapter.counts()["teardowns"] for adapter in adapters)
