"""The longest simulation and the largest history, under a memory cap."""

import pytest

from tests.support.limits import limit, run_capped


@pytest.mark.slow
@limit("the agent's turns in one simulation", "1,000")
def test_the_longest_simulation(suite):
    suite.evals("""
        @define_eval(cases=[{"id": 1000}, {"id": 1001}])
        async def e(t, case):
            talk = await t.simulate(lambda view: "More", max_turns=case["id"])
            t.check((talk.ending, len(talk.turns)), equals(("max_turns", 1000)))
    """)
    for command in ("exp", "rescore"):
        run_capped(suite, command, code=3)
        assert suite.results["a/e/1000"].outcome == "passed"
        assert "from 1 to 1,000" in suite.results["a/e/1001"].error


@pytest.mark.slow
@limit("a session's history, as JSON", "30 MiB")
def test_the_largest_history(suite):
    suite.experiment("max_concurrency=1").evals("""
        @define_eval(cases=[{"id": "fits", "spare": 100}, {"id": "over", "spare": 0}])
        async def e(t, case):
            text = "x" * ((1 << 20) - case["spare"])
            session = t.new_session(history=[{"role": "user", "content": text}] * 30)
            turn = await session.send(script(do("history")))
            t.check([each["content"] == text for each in turn.data[0]["messages"]], equals([True] * 30))
    """)
    run_capped(suite, "exp", code=3)
    assert suite.results["a/e/fits"].outcome == "passed"
    assert "30 MiB at most" in suite.results["a/e/over"].error
