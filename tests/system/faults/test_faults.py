"""A few seeds of the fault test. `python -m benchmarks.faults` runs many."""

import pytest

from tests.support.sandboxes import docker_engine
from tests.support.system import need
from tests.system.faults.scenario import Scenario
from tests.system.faults.trial import run_trial

pytestmark = pytest.mark.timeout(900)


def check(seed, engine=None):
    report = run_trial(seed, engine)
    assert report["broken"] == [], Scenario.of(seed)
    assert report["faults"]
    assert len(report["outcomes"]) == Scenario.of(seed).cases


# Between them: a killed, frozen and interrupted runner and adapter, cut connections and a full disk.
@pytest.mark.parametrize("seed", [4, 8, 10])
def test_a_run_survives_its_faults(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [6, 7, 14, 26])
def test_a_run_with_sandboxes_survives_its_faults(seed):
    need("bwrap")
    assert Scenario.of(seed).sandbox in ("bubblewrap", "host")
    check(seed)


@pytest.mark.slow
def test_a_run_with_containers_survives_its_faults():
    seed = next(
        seed
        for seed in range(10_000)
        if (scenario := Scenario.of(seed)).sandbox == "docker" and scenario.faults[0].kind == "kill runner"
    )
    with docker_engine() as engine:
        check(seed, engine)
