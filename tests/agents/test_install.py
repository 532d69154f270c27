"""The shared install and streaming code, on shell scripts that stand for npm and for the agent."""

import json

import pytest

from tests.agents import transcripts
from tests.support.suites import Suite

NPM = """#!/bin/sh
echo "$3" >>"{0}/installs"
case "$*" in *@7.0.0) echo "no such release" >&2; exit 1;; esac
case "$*" in *@6.0.0) case "$3" in *shared*) exit 1;; esac;; esac
mkdir -p "$3/node_modules/.bin"
for package; do :; done
sed "s/1.0.0/${{package##*@}}/" "{0}/claude" >"$3/node_modules/.bin/claude"
chmod +x "$3/node_modules/.bin/claude"
"""
CLAUDE = """#!/bin/sh
[ "$1" = --version ] && exec echo "1.0.0 (Claude Code)"
read -r prompt
case "$prompt" in
  *noise*) echo "Update available!";;
  *crash*) head -n 12 "{0}/turn"; echo "out of memory" >&2; exit 5;;
esac
cat "{0}/turn"
"""
EVALS = """
@define_eval(cases=[{"id": word} for word in ("clean", "noise", "crash")])
async def turn(t, case):
    await t.send(case["id"])
    t.called_tool("file_write", target=re.compile("hello.txt"))
    t.not_called_tool("web_fetch")
"""
VERSIONS = {"present": "1.0.0", "absent": "1.0.1", "inside": "6.0.0", "unknown": "7.0.0"}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    for name, script in {"npm": NPM, "claude": CLAUDE}.items():
        (folder / name).write_text(script.format(folder))
        (folder / name).chmod(0o755)
    steps = transcripts.steps("claude_code.work")
    (folder / "turn").write_text(
        "".join(json.dumps(step[1]) + "\n" for step in steps[: steps.index(["end"])])
    )

    path = f"{folder}:/usr/bin:/bin"
    suite = (
        Suite(folder / "suite").write({"steps.py": "from niceeval.agents import claude_code"}).evals(EVALS)
    )
    for name, version in VERSIONS.items():
        runs = "" if name == "present" else "evals=['a/turn/clean'], runs=3"
        suite.experiment(
            f"sandbox=host(), {runs}", name, f"claude_code(version={version!r}, env={{'PATH': {path!r}}})"
        )
    env = {"PATH": path, "NICEEVAL_CACHE": str(folder / "cache"), "ANTHROPIC_API_KEY": "not-a-real-key"}
    suite.run("exp", code=3, env=env)
    return suite.latest, (folder / "installs").read_text().splitlines()


def attempts(ran, experiment):
    return [attempt for attempt in ran[0].attempts if attempt.experiment == experiment]


@pytest.mark.parametrize(("experiment", "installs"), [("present", 0), ("absent", 1)])
def test_an_agent_is_installed_at_most_once(ran, experiment, installs):
    assert {attempt.outcome for attempt in attempts(ran, experiment) if "clean" in attempt.id} == {"passed"}
    assert sum(VERSIONS[experiment] in place for place in ran[1]) == installs


def test_the_sandbox_installs_what_this_machine_cannot(ran):
    assert [attempt.outcome for attempt in attempts(ran, "inside")] == ["passed"] * 3
    assert sum(place.endswith("/.niceeval/claude-6.0.0") for place in ran[1]) == 3


def test_a_failed_install_quotes_the_installer(ran):
    assert [attempt.outcome for attempt in attempts(ran, "unknown")] == ["errored"] * 3
    error = attempts(ran, "unknown")[0].error
    assert "claude-code 7.0.0 could not be installed" in error
    assert "no such release" in error
    assert "niceeval.agents" not in error


def test_an_unreadable_line_leaves_absence_unproven(ran):
    noise = attempts(ran, "present")[1]
    assert [assertion.outcome for assertion in noise.assertions] == ["passed", "unavailable"]
    assert ran[0].artifacts(noise)[0].read_text().startswith("Update available!\n")


def test_an_agent_that_dies_is_errored_and_its_work_is_kept(ran):
    crash = attempts(ran, "present")[2]
    assert (crash.outcome, "It exited with 5: out of memory" in crash.error) == ("errored", True)
    assert "action.called" in [event.type for event in ran[0].evidence(crash).events]
    assert crash.usage.input_tokens > 0
