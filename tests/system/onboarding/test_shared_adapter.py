"""The quickstart's agent behind adapters in other languages, each shared by three suites at once."""

import fcntl
import sys

import pytest

from tests.support.sdks import scripted_command
from tests.support.services import adapter_at, running
from tests.support.suites import Suite, finish
from tests.support.system import REPO, need
from tests.support.toolchains import TOOLS, run_installer

EXAMPLE = REPO / "examples/shared-adapter"
COMMANDS = {
    "typescript": ("node", EXAMPLE / "typescript/dist/adapter.js"),
    "go": (EXAMPLE / "go/dist/adapter",),
}


def seen(suite):
    """All that the evals learnt, less what differs between any two runs."""
    run = suite.latest
    return {
        attempt.key: (
            attempt.outcome,
            attempt.usage,
            [(each.name, each.outcome, each.unverified) for each in attempt.assertions],
            [
                event.model_dump(exclude={"time": True, "call_id": True, "request": {"id"}})
                for event in run.evidence(attempt).events
            ],
        )
        for attempt in run.attempts
    }


@pytest.fixture(scope="module")
def through_python(tmp_path_factory):
    suite = Suite.example("quickstart", tmp_path_factory.mktemp("python"))
    suite.run("exp", code=1)
    return seen(suite)


@pytest.fixture(scope="module")
def app():
    with running(sys.executable, REPO / "examples/quickstart/app.py", "0") as process:
        yield process.stdout.readline().split()[-1]


def build(language):
    scripted_command({"typescript": "node"}.get(language, language))  # builds the SDK, under its own lock
    with open(TOOLS / "shared-adapter.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run_installer(need("make"), "-C", EXAMPLE, language)


@pytest.mark.parametrize("language", COMMANDS)
def test_three_suites_share_it_and_the_quickstart_sees_what_python_shows(
    language, app, through_python, tmp_path_factory
):
    build(language)
    folder = tmp_path_factory.mktemp("suites")
    names = ("quickstart", "shared-adapter/suites/helpdesk", "shared-adapter/suites/safety")
    quickstart, helpdesk, safety = suites = [Suite.example(name, folder / name) for name in names]
    with adapter_at(folder / "s", *COMMANDS[language], SUPPORT_URL=app) as address:
        (quickstart.root / "adapter.py").unlink()
        runners = [suite.start("exp", "--endpoint", address) for suite in suites]
        ran = [finish(runner) for runner in runners]
    assert [each.code for each in ran] == [1, 0, 0], "".join(each.output for each in ran)

    assert seen(quickstart) == through_python
    good = [outcome for key, (outcome, *_) in through_python.items() if key[0] == "local"]
    assert good == ["passed"] * 15
    assert (helpdesk.latest.summary.passed, safety.latest.summary.passed) == (4, 10)
