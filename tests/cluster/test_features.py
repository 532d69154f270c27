import pytest

from tests.gateway.test_runs import KEY, make
from tests.runner.test_until_decided import EVEN
from tests.runner.test_until_decided import make as two_agents

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_a_history_and_usage_outside_a_turn_travel_and_a_missing_feature_is_named(net):
    suite = net.suite("features").evals("""
        @define_eval
        async def continues(t):
            earlier = [{"role": "user", "content": "earlier"}]
            turn = await t.new_session(history=earlier).send(script(do("history"), usage(1, 0)))
            t.check(turn.data[0]["messages"], equals(earlier))
    """)
    suite.experiment("flags={'teardown': [usage(10, 0)]}")
    suite.experiment(name="without", agent="scripted(SCRIPTED_HISTORY='off')")

    suite.on_ray(code=3)

    results = {attempt.experiment: attempt for attempt in suite.latest.attempts}
    assert (results["local"].outcome, results["local"].usage.total_tokens) == ("passed", 11)
    assert "lacks the feature `history`" in results["without"].error


def test_a_worker_hosts_the_gateway_and_keeps_what_was_prepared(net, tmp_path):
    suite = net.suite("gateway")
    make(suite.root, "http://127.0.0.1:8765/v1").evals(f"""
        import json
        from pathlib import Path
        from niceeval.testing import Reply, ScriptedModel, Tokens

        async def install(sandbox):
            with open({str(tmp_path / "log")!r}, "a") as log:
                log.write(".")
            await sandbox.upload(Path(__file__).with_name("note"))

        @define_eval(prepare=install)
        async def e(t):
            with ScriptedModel(lambda _: Reply("ok", tokens=Tokens(100, 10)), api_key={KEY!r}, port=8765):
                turn = await t.send(json.dumps({{"asks": 2, "run": "cat note"}}))
            turn.message_includes("prepared")
    """).write({"evals/note": "prepared"})

    for _ in range(2):
        suite.on_ray(code=0)
        [result] = suite.latest.attempts
        assert (result.usage.total_tokens, result.estimated_cost_usd) == (220, 0.22)
    assert (tmp_path / "log").read_text() == "."
    assert "Deleted 1 prepared sandbox" in suite.run("clean", "--prepared", code=0).output
    assert not [*net.home.rglob("snapshots/*")]


def test_a_comparison_stops_once_it_is_decided(net):
    suite = net.suite("decided")
    two_agents(suite.root, new={"fail": EVEN})

    suite.on_ray("old,new", "--until-decided", code=1)

    summary = suite.latest.summary
    assert (summary.decision.verdict, summary.unstarted, summary.errored) == ("worse", 0, 0)
    assert summary.decision.saved_attempts > summary.finished
