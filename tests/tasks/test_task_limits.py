"""The limits that docs/harbor.md states, from both sides, on a real Docker engine."""

import uuid

import pytest

from niceeval.sandbox import SandboxError
from niceeval.sandbox.archives import pack
from niceeval.sandbox.providers.container_options import RUN_LABEL
from tests.support.limits import run_capped
from tests.support.sandboxes import BUSYBOX, processes_with, wait_for
from tests.support.suites import Suite, finish
from tests.tasks.task_files import REWARD, bench, task

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PASS = f"echo 1 >{REWARD}"
OUT = 'artifacts = ["/out"]\n'
APART = 'verifier.environment_mode = "separate"\n'
STEP = {"steps/one/instruction.md": "One.", "steps/one/workdir/data": ""}
HUGE = ["huge-tests/tests/data", "huge-solution/solution/data", "huge-workdir/steps/one/workdir/data"]


def padded_reward(size):
    return f"{{ printf 1; head -c {size - 1} /dev/zero | tr '\\0' ' '; }} >{REWARD}"


def files(count):
    return f"mkdir /out; for n in $(seq {count}); do echo $n >/out/$n; done"


def grow(path, size):
    with path.open("wb") as file:
        file.truncate(size)


TASKS = [
    task("full-reward", test=padded_reward(2**20)),
    task("huge-reward", test=padded_reward(2**20 + 1)),
    task("huge-tests"),
    task("huge-solution"),
    task("huge-workdir", 'steps = [{name = "one"}]', **STEP),
    task("huge-artifact", OUT, PASS, "truncate -s 257M /out"),
    task("needed-artifact", OUT + APART, PASS, "truncate -s 257M /out"),
    task("most-files", OUT, PASS, files(1000)),
    task("more-files", OUT, PASS, files(1001)),
    task("storage", "environment.storage_mb = 1", solve="head -c 3000000 /dev/zero >big && touch done"),
]


@pytest.fixture(scope="module")
def run(on_engine, tmp_path_factory):
    suite = bench(Suite(tmp_path_factory.mktemp("limits")), *TASKS)
    for name in HUGE:
        grow(suite.root / "tasks" / name, 2**30 + 1)
    run_capped(suite, "exp", "oracle", "--max-concurrency", 2, env=on_engine, code=3)
    return suite.latest


@pytest.fixture(scope="module")
def results(run):
    return {attempt.id.removeprefix("bench/t/"): attempt for attempt in run.attempts}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("huge-reward", "reward.txt is over the limit of 1 MiB"),
        ("huge-tests", "tests is over 1 GiB"),
        ("huge-solution", "solution is over 1 GiB"),
        ("huge-workdir", "workdir is over 1 GiB"),
        ("needed-artifact", "/out is over the limit of 256 MiB"),
    ],
)
def test_a_limit_errors_the_attempt(results, name, cause):
    assert (results[name].outcome, results[name].metrics) == ("errored", {})
    assert cause in results[name].error


@pytest.mark.parametrize(
    ("name", "stored", "warnings"),
    [
        ("full-reward", 0, []),
        ("storage", 0, []),
        ("most-files", 1000, []),
        ("more-files", 1000, ["Of the 1,001 files in /out, 1,000 were stored."]),
        ("huge-artifact", 0, ["An artifact was not stored: the artifact /out is over the limit of 256 MiB."]),
    ],
)
def test_the_verdict_stands(run, results, name, stored, warnings):
    assert (results[name].outcome, list(results[name].warnings)) == ("passed", warnings)
    assert sum(path.name.startswith("out") for path in run.artifacts(results[name])) == stored


def test_the_size_of_tests_is_that_of_all_their_files(tmp_path):
    grow(tmp_path / "a", 2**29)
    grow(tmp_path / "b", 2**29 + 1)
    with pytest.raises(SandboxError, match="over 1 GiB"):
        pack([tmp_path])


@pytest.mark.parametrize("buildkit", ["0", "1"])
def test_a_build_is_ended_at_its_timeout(on_engine, engine, tmp_path, buildkit):
    # The last task waits until the builds' commands are gone, so the runner's exit is not what ends them.
    mark = uuid.uuid4().hex
    endless = f"FROM {BUSYBOX}\nRUN sleep 200; echo {mark}"
    short = "environment.build_timeout_sec = 1.5\n"
    compose = {
        "environment/docker-compose.yaml": "services: {db: {build: db}}",
        "environment/db/Dockerfile": endless,
    }
    suite = bench(
        Suite(tmp_path),
        task("agent", short, **{"environment/Dockerfile": endless}),
        task("service", short, **compose),
        task("verifier", f"[verifier]\n{short}", **{"tests/Dockerfile": endless}),
        task("waits", solve="for n in $(seq 600); do [ -e /go ] || sleep 0.1; done; touch done"),
        arguments="timeout_multiplier=2",
    )
    running = suite.start(
        "exp", "oracle", "--max-concurrency", 1, env=on_engine | {"DOCKER_BUILDKIT": buildkit}
    )
    wait_for(lambda: any(tmp_path.glob(".niceeval/*/run.json")), "the run")
    wait_for(lambda: len(suite.latest.attempts) == 3, "three attempts")
    wait_for(lambda: not processes_with(mark), "the builds to end", 30)
    (waiting,) = wait_for(lambda: engine.api.containers(filters={"label": RUN_LABEL}), "the last task")
    engine.api.exec_start(engine.api.exec_create(waiting["Id"], ["touch", "/go"])["Id"])
    assert finish(running).code == 3
    *late, last = suite.latest.attempts
    assert ["within the build timeout of 3 s" in each.error for each in late] == [True] * 3
    assert last.outcome == "passed"
