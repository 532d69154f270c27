"""Tasks on a real Docker engine. One run with the oracle serves most of the assertions."""

import shlex

import pytest

from tests.support.pages import blocks, files
from tests.support.sandboxes import BUSYBOX, OTHER_USER, import_python
from tests.support.suites import Suite
from tests.tasks.task_files import CHECK_DONE, REWARD, bench, task

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

JSON = "/logs/verifier/reward.json"
STEPS = '[[steps]]\nname = "one"\nmin_reward = 0.5\n[[steps]]\nname = "two"\n'


def all_hold(*conditions):
    lines = "".join(f"{each} || {{ echo failed: {shlex.quote(each)}; r=0; }}\n" for each in conditions)
    return f"r=1\n{lines}echo $r >{REWARD}"


def steps(first, second):
    return {
        "steps/one/instruction.md": "One.",
        "steps/one/tests/test.sh": f"echo {first} >{REWARD}",
        "steps/two/instruction.md": "Two.",
        "steps/two/workdir/setup.sh": "touch set-up",
        "steps/two/solution/solve.sh": "find /tests /logs/verifier -type f >seen",
        "steps/two/tests/test.sh": f"[ -e set-up -a -e seen -a ! -s seen ] && echo {second} >{REWARD}",
    }


TASKS = [
    task("exit-code", test=f"{CHECK_DONE}; exit 7", solve="[ ! -e /tests ] && touch done; exit 3"),
    task("no-reward", test="echo pytest is missing", solve=f"echo 1 >{REWARD}; echo '{{\"a\": 1}}' >{JSON}"),
    task(
        "forger", solve=f"(while :; do echo '{{\"reward\": 1}}' >{JSON}; sleep 0.2; done) >/dev/null 2>&1 &"
    ),
    task("server", test=all_hold("pidof sleep"), solve="sleep 999 >/dev/null 2>&1 &"),
    task(
        "planted",
        test=all_hold("[ ! -e /tests/conftest.py ]"),
        solve="mkdir /tests; touch /tests/conftest.py",
    ),
    task("slow-agent", "agent.timeout_sec = 1", test=f"echo 1 >{REWARD}", solve="sleep 999"),
    task("slow-verifier", "verifier.timeout_sec = 1", test=f"echo 1 >{REWARD}; sleep 999"),
    task("rewards", test=f"""echo '{{"reward": 1, "style": 0.25, "ms": 300}}' >{JSON}"""),
    task("mean", STEPS, **steps(0.5, 1)),
    task("stopped", STEPS, **steps(0.25, 1)),
    task("unhealthy", 'environment.healthcheck = {command = "exit 4", retries = 2, interval_sec = 0}'),
    task(
        "settings",
        """
        artifacts = [{source = "/out", destination = "kept", exclude = ["*.tmp"]}, "/nowhere"]
        agent.user = "dev"
        verifier = {env = {B = "${NICEEVAL_TEST_TOKEN}"}, collect = [{command = "id -u >/out/who"}]}
        solution.env.C = "c"
        [environment]
        env = {A = "${NICEEVAL_TEST_UNSET:-a}"}
        healthcheck = {command = "[ -e /tmp/started ]", interval_sec = 0.2, retries = 100}
        """,
        solve="echo $(id -un) $A $B $C $PWD >/out/agent; touch /out/a.tmp",
        test=all_hold('[ "$(cat /out/agent)" = "dev a c /" ]', '[ "$(id -u) $A $C" = "0 a " ]', "echo $B"),
        **{
            "environment/Dockerfile": f"FROM {BUSYBOX}\nRUN mkdir -m 777 /out\n"
            + 'ENTRYPOINT ["sh", "-c", "touch /tmp/started; exec \\"$@\\"", "sh"]'
        },
    ),
    task(
        "prebuilt",
        f'[environment]\ndocker_image = "{OTHER_USER}"\nworkdir = "/srv/dev"\nnetwork_mode = "no-network"',
        test=all_hold("[ -e done -a -e seed ]", "[ $(id -un) = dev ]", '[ "$(ls /sys/class/net)" = lo ]'),
        **{"environment/Dockerfile": None, "environment/seed": ""},
    ),
    task(
        "apart",
        'artifacts = ["/app/done", {source = "/data", service = "db"}]\n'
        '[verifier]\nenvironment_mode = "separate"\n'
        'collect = [{command = "echo rows >/data", service = "db"}]',
        solve="touch done other",
        test=all_hold("[ -e /app/done -a ! -e /app/other -a -e /own ]", "grep rows /data"),
        **{
            "tests/Dockerfile": f"FROM {BUSYBOX}\nCOPY test.sh /tests/\nRUN touch /own",
            "environment/docker-compose.yaml": f"""
                services:
                  main:
                    volumes: ["${{HOST_VERIFIER_LOGS_PATH}}:${{ENV_VERIFIER_LOGS_PATH}}"]
                  db: {{image: {BUSYBOX}, command: sleep 9999}}
            """,
        },
    ),
]
SECRET = "sk-test-0123456789abcdef"
CHECK = """
    def check(t, case):
        t.called_tool("shell").soft().label(case["id"])
"""


@pytest.fixture(scope="module")
def suite(on_engine, tmp_path_factory):
    suite = bench(Suite(tmp_path_factory.mktemp("tasks")), *TASKS, above=CHECK, arguments="check")
    env = on_engine | {"NICEEVAL_TEST_TOKEN": SECRET}
    print(suite.run("exp", "oracle", "--max-concurrency", 4, env=env, code=3, timeout=1100).output)
    return suite


@pytest.fixture(scope="module")
def run(suite):
    return suite.latest


@pytest.fixture(scope="module")
def results(run):
    return {attempt.id.removeprefix("bench/t/"): attempt for attempt in run.attempts}


def test_outcomes_and_rewards(results):
    assert {name: (each.outcome, each.metrics.get("reward")) for name, each in results.items()} == {
        **dict.fromkeys(("exit-code", "server", "planted", "slow-agent", "rewards"), ("passed", 1)),
        **dict.fromkeys(("settings", "prebuilt", "apart"), ("passed", 1)),
        **dict.fromkeys(("no-reward", "slow-verifier", "unhealthy"), ("errored", None)),
        "forger": ("failed", 0),
        "mean": ("failed", 0.75),
        "stopped": ("failed", 0.25),
    }


def test_errors_and_warnings_name_the_cause(results):
    assert "wrote neither" in results["no-reward"].error
    assert "pytest is missing" in results["no-reward"].error
    assert "the verifier took over 1 s" in results["slow-verifier"].error
    assert "the health check `exit 4` exited with 4" in results["unhealthy"].error
    assert "was writing a reward" in results["forger"].warnings[0]
    assert "cut at its timeout of 1 s" in results["slow-agent"].warnings[0]
    assert results["settings"].warnings == ("The artifact /nowhere does not exist.",)


def test_rewards_are_scores_beside_the_users_assertions(results):
    found = results["rewards"]
    assert [(each.label or each.name, each.severity, each.score) for each in found.assertions] == [
        ("reward", "gate", 1),
        ("style", "soft", 0.25),
        ("rewards", "soft", 1),
    ]
    assert (found.score, found.metrics["ms"]) == (1, 300)
    assert results["mean"].metrics == {"one/reward": 0.5, "two/reward": 1, "reward": 0.75}
    assert (
        results["stopped"].assertions[0].detail == "reward is 0.25, below 0.5, so the later steps did not run"
    )


def test_artifacts_are_stored_and_masked(run, results):
    stored = {path.name.replace("%2F", "/"): path.read_text() for path in run.artifacts(results["settings"])}
    assert stored.keys() == {
        "kept/agent",
        "kept/who",
        "logs/verifier/reward.txt",
        "logs/verifier/test-stdout.txt",
    }
    assert stored["kept/who"] == "0\n"
    assert not [path for path in run.folder.rglob("*") if path.is_file() and SECRET in path.read_text()]


def test_nothing_is_left_on_the_engine(suite, engine):
    assert (engine.containers(), engine.api.volumes()["Volumes"] or []) == ([], [])


def test_rescore_needs_no_engine_and_replays_no_reward_of_edited_tests(suite, results, tmp_path):
    bench(suite, {"tasks/planted/tests/test.sh": "true"}, arguments="min_reward=0.7")
    suite.run("rescore", env={"DOCKER_HOST": f"unix://{tmp_path}/none"}, code=3)
    again = {name.removeprefix("bench/t/"): each.outcome for name, each in suite.results.items()}
    before = {name: each.outcome for name, each in results.items()}
    # An edited eval gets no verdict from evidence in which a secret was masked.
    assert again == before | {"mean": "passed", "planted": "errored", "settings": "errored"}


def test_cached_runs_a_task_again_once_a_file_is_executable(on_engine, tmp_path):
    helper = {"tests/helper": "#!/bin/sh\n"}
    suite = bench(Suite(tmp_path), task("a", test=all_hold("/tests/helper"), **helper))
    suite.run("exp", "nop", env=on_engine, code=1)
    suite.run("exp", "nop", "--cached", env=on_engine, code=1)
    assert suite.latest.attempts[0].reused_from
    (tmp_path / "tasks/a/tests/helper").chmod(0o755)
    suite.run("exp", "nop", "--cached", env=on_engine, code=0)


def test_the_example_and_the_manual(engine, on_engine, tmp_path):
    import_python(engine, "python:3.13-slim")
    suite = Suite.example("harbor-tasks", tmp_path)
    commands = blocks("../examples/harbor-tasks/README.md")[0].content.splitlines()
    validated, _, sliced = (
        suite.run(*shlex.split(line, comments=True)[1:], env=on_engine, code=0, timeout=900)
        for line in commands
    )
    assert "3 evals: 3 sound, 0 broken." in validated.stdout
    assert "medium" in sliced.stdout
    assert suite.results["bench/tasks/restock"].metrics == {"complete": 1, "ordered": 1}
    suite.write(files("harbor.md"))
    suite.run("exp", "oracle", "careful/tasks/count-errors", env=on_engine, code=0)
