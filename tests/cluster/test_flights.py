import pytest

from tests.runner.test_flights import watch_and_kill
from tests.support.suites import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_a_nodes_record_reaches_the_runner_masked(net, tmp_path):
    watch_and_kill(net.suite("watched"), tmp_path, "ray")
    wait_for(lambda: not net.processes() and not net.leftovers())
