"""A few seeds of the fault test. `python -m benchmarks.faults` runs many."""

import pytest

from tests.support.sandboxes import docker_engine
from tests.support.system import need
from tests.system.faults.scenario import Scenario
from tests.system.faults.seeds import run_trial

pytestmark = pytest.mark.timeout(900)


def check(seed, kinds, sandbox="", engine=None):
    """Only a seed's first fault is sure to strike, since its run may end before the others."""
    scenario = Scenario.of(seed)
    assert ([fault.kind for fault in scenario.faults], scenario.sandbox) == (kinds, sandbox), (
        "pick a new seed"
    )
    report = run_trial(seed, engine)
    assert report["broken"] == [], scenario
    assert report["faults"][0] == kinds[0]
    assert len(report["outcomes"]) == scenario.cases
    return report


@pytest.mark.parametrize(
    ("seed", "kinds"),
    [(1562, ["kill runner", "fill results disk"]), (7627, ["reset connections", "interrupt runner"])],
)
def test_a_run_survives_its_faults(seed, kinds):
    check(seed, kinds)


@pytest.mark.parametrize(
    ("seed", "kind"),
    [
        (3141, "close connections"),
        pytest.param(3542, "kill adapter", marks=pytest.mark.slow),
        pytest.param(5166, "freeze adapter", marks=pytest.mark.slow),
    ],
)
def test_a_run_survives_a_fault_in_its_adapter_while_its_model_replies(seed, kind):
    assert check(seed, [f"{kind} mid-request"])["adapter_hits"] == [kind]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "kinds", "sandbox"),
    [
        (26266, ["kill sandbox", "freeze runner"], "bubblewrap"),
        (12098, ["reset model mid-reply"], "bubblewrap"),
        (143, ["kill runner", "kill adapter"], "host"),
    ],
)
def test_a_run_with_sandboxes_survives_its_faults(seed, kinds, sandbox):
    need("bwrap")
    check(seed, kinds, sandbox)


@pytest.fixture(scope="module")
def engine():
    with docker_engine() as engine:
        yield engine


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "kinds", "sandbox"),
    [
        (795, ["kill tunnel mid-request", "kill runner"], "docker"),
        (111, ["kill service mid-command", "kill runner"], "compose"),
    ],
)
def test_a_run_with_containers_survives_its_faults(seed, kinds, sandbox, engine):
    check(seed, kinds, sandbox, engine)
