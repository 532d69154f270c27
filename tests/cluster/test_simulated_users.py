import pytest

from tests.support.suites import Suite

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_a_worker_plays_the_user_and_seeds_the_history(net):
    suite = net.suite("desk")
    Suite.example("support-desk", suite.root)

    suite.on_ray("local", "desk/picks_up", code=0)

    result = suite.results["desk/picks_up"]
    evidence = suite.latest.evidence(result)
    assert result.user_model == "stand-in" and result.user_cost_usd > 0
    assert [each.ending for each in evidence.simulations] == ["done"] and len(evidence.turns[0].history) == 2
    suite.run("rescore", code=0)
