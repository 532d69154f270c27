"""All that needs the SDKs' real ping times. It is one test, so that the two minutes are spent once."""

import asyncio
import signal

import pytest

from niceeval.conformance import Settings, check
from tests.client.helpers import GATED_EVAL, endpoint, open_gate, point, wait_at_gate
from tests.client.nginx import nginx
from tests.conformance.broken import SDK_BUGS, with_sdk_bug
from tests.support.sdks import SDKS, scripted_command
from tests.support.suites import Suite, finish, wait_for

CASE = "runner/frozen"


async def play(adapter):
    [result] = [each async for each in check(adapter, Settings(scripted=True, slow=True, only=(CASE,)))]
    return result


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_frozen_runner_loses_its_attempts_and_a_quiet_one_does_not(
    suite, serve, start, stack, pem, tmp_path
):
    adapters = {sdk: serve(sdk) for sdk in SDKS}
    agents = {sdk: endpoint(adapter) for sdk, adapter in adapters.items()}
    # nginx's own timeouts would end a silent stream after a minute.
    proxy = stack.enter_context(nginx(tmp_path / "nginx", pem, serve("go"), serve("go")))
    quiet_suite = point(Suite.scripted(tmp_path / "quiet").evals(GATED_EVAL), agents | {"nginx": proxy.agent})
    quiet = start(quiet_suite, "exp")
    frozen = start(point(suite.evals(GATED_EVAL), agents, "runs=2"), "exp")
    wait_at_gate(quiet_suite, quiet, 4)
    wait_at_gate(suite, frozen, 6)
    frozen.send_signal(signal.SIGSTOP)
    assert [adapter.counts()["open"] for adapter in adapters.values()] == [3] * 3

    options = ("conformance", "--scripted", "--slow", "--only", CASE, "--")
    checks = [start(suite, *options, *scripted_command(sdk)) for sdk in SDKS]
    without_pings = asyncio.run(play(with_sdk_bug(CASE, tmp_path / "bug")))
    assert without_pings.outcome == "failed" and SDK_BUGS[CASE]["miss"] in without_pings.detail
    assert [finish(each).stdout for each in checks] == [f"✓ {CASE}\n\n1 passed\n"] * 3

    wait_for(lambda: [adapter.counts()["open"] for adapter in adapters.values()] == [1] * 3)
    open_gate(quiet_suite)
    ran = finish(quiet)
    assert (ran.code, quiet_suite.latest.summary.passed) == (0, 4), ran.output
    frozen.send_signal(signal.SIGCONT)
    assert (finish(frozen).code, suite.latest.summary.errored) == (3, 6)
