import pytest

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
