"""The nginx configuration of docs/endpoints.md."""

import pytest

from tests.client.helpers import GATED_EVAL, HELLO_EVAL, wait_at_gate
from tests.client.nginx import nginx
from tests.support.suites import wait_for


@pytest.mark.slow
def test_the_contract_holds_through_it(suite, serve, pem, tmp_path):
    adapters = [serve(sdk, NICEEVAL_TOKEN="the-token") for sdk in ("python", "node")]
    with nginx(tmp_path / "nginx", pem, *adapters) as proxy:
        # The hooks' cases ask one attempt about another, which may be on the other replica.
        groups = (
            "describe",
            "attempt",
            "send",
            "teardown",
            "lease",
            "serving",
            "events",
            "failure",
            "cancel",
        )
        options = ["--endpoint", proxy.address, "--tls-ca", pem.ca, "--token-env", "T", "--scripted"]
        suite.run("conformance", *options, *(f"--only={g}" for g in groups), env={"T": "the-token"}, code=0)


def test_attempts_reach_both_replicas_and_a_killed_runner_frees_them(suite, serve, start, pem, tmp_path):
    adapters = [serve("python"), serve("go")]
    with nginx(tmp_path / "nginx", pem, *adapters) as proxy:
        suite.evals(GATED_EVAL).experiment("runs=40, retries=0", agent=proxy.agent)
        runner = start(suite, "exp", "--max-concurrency", 40)
        wait_at_gate(suite, runner, 40)
        first, second = (adapter.counts()["open"] for adapter in adapters)
        assert first + second == 40 and first and second
        runner.kill()
        wait_for(lambda: not any(adapter.counts()["open"] for adapter in adapters))

        for adapter in adapters:
            adapter.kill()
        ran = suite.evals(HELLO_EVAL).run("exp", code=3)
        assert ran.output.count("(HTTP status 502).\nA proxy answers there.") == 1, ran.output


@pytest.mark.slow
def test_a_proxy_that_recycles_connections_loses_no_turn_and_repeats_none(suite, serve, pem, tmp_path):
    suite.evals("""
        @define_eval
        async def chatty(t):
            for number in range(10):
                turn = await t.send(script(do("commit", items=[number]), do("session")))
            t.check(turn.data[0]["history"], equals(list(range(10))))
    """)
    often = {"keepalive_requests 1000000000": "keepalive_requests 40"}
    with nginx(tmp_path / "nginx", pem, serve("go"), serve("go"), often) as proxy:
        suite.experiment("runs=16, retries=0", agent=proxy.agent).run("exp", code=0)
