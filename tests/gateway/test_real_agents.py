"""Real agents with network="model": in Docker, and over ACP. tests/agents has the six in bubblewrap."""

import pytest

from tests.agents import real
from tests.gateway.images import GLIBC, import_glibc
from tests.support.sandboxes import docker_engine

pytestmark = real.SLOW


@pytest.fixture(scope="module")
def engine():
    with docker_engine() as running:
        import_glibc(running)
        yield running


@pytest.mark.parametrize(("agent", "as_root"), [("claude_code", False), ("codex", True)])
def test_the_shared_eval_passes_in_docker(engine, tmp_path, agent, as_root):
    real.install(agent)
    env = {"NETWORK": "model", "IMAGE": GLIBC, "DOCKER_HOST": engine.host, "NICEEVAL_RELAY_IMAGE": GLIBC}
    # A runner that may not join the container's network, as on a Mac, needs the relay's containers.
    prefix = [] if as_root else ["setpriv", "--bounding-set", "-sys_admin"]
    suite = real.copy_suite(tmp_path)
    finished = real.offline(suite, *prefix, "niceeval", "exp", f"all/{agent}", "basics", env=env)
    [result] = real.open_results(suite).run().attempts
    assert (result.outcome, result.warnings, result.refused_connections) == ("passed", (), ()), result
    assert real.counts(result) == real.sent(finished.requests)
    assert not engine.containers()


def test_an_agent_over_acp_gets_its_usage(tmp_path):
    real.install("opencode")
    ran = real.exp(real.copy_suite(tmp_path), "all/acp", env={"NETWORK": "model"})
    result = ran.result("acp/converse")
    assert (result.outcome, result.usage_complete, result.cost_complete) == ("passed", True, True), result
    assert real.counts(result) == real.sent(ran.finished.requests)
