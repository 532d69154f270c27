"""Reading task folders and reward files, and refusing what cannot run. None of it needs Docker."""

import io
import random
import re
import tarfile

import pytest

from niceeval import UsageError
from niceeval.sandbox.archives import pack
from niceeval.tasks import harbor_tasks
from niceeval.tasks.artifacts import Collected
from niceeval.tasks.environments import agent_sandbox
from niceeval.tasks.folders import read_task
from niceeval.tasks.rewards import mean, read_rewards
from tests.support.limits import limit, run_capped
from tests.support.suites import Suite
from tests.tasks.task_files import bench, task


def read(tmp_path, *arguments, **files):
    Suite(tmp_path).write(task("a", *arguments, **files))
    return read_task("a", tmp_path / "tasks/a")


def test_older_keys_mean_what_the_newer_do(tmp_path):
    old = read(
        tmp_path, 'version = "1.0"\n[environment]\nmemory = "1.5G"\nallow_internet = false'
    ).image.config
    assert (old.memory_mb, old.network_mode) == (1536, "no-network")
    both = read(tmp_path, '[environment]\nallow_internet = false\nnetwork_mode = "public"').image.config
    assert both.network_mode == "public"


def test_a_file_saved_on_windows_reads_the_same_and_the_canary_is_hidden(tmp_path):
    read(tmp_path)
    (tmp_path / "tasks/a/task.toml").write_bytes(b"\xef\xbb\xbf[agent]\r\ntimeout_sec = 5\r\n")
    (tmp_path / "tasks/a/instruction.md").write_bytes(
        b"\xef\xbb\xbf<!-- a CANARY -->\r\n\r\nGo.\r\n# canary\r\n"
    )
    (step,) = read_task("a", tmp_path / "tasks/a").steps
    assert (step.agent.timeout_sec, step.instruction) == (5, "Go.\n# canary\n")


def test_a_step_inherits_from_its_task(tmp_path):
    toml = """
        artifacts = ["/a"]
        agent = {timeout_sec = 9, user = 1000}
        verifier = {timeout_sec = 7, env = {A = "1", B = "1"}, network_mode = "no-network"}
        [[steps]]
        name = "one"
        artifacts = [{source = "/b"}]
        verifier.env.B = "2"
        agent.timeout_secs = 3
    """
    found = read(tmp_path, toml, **{"steps/one/instruction.md": "Go."})
    (step,) = found.steps
    assert (step.agent.timeout_sec, step.agent.user) == (9, "1000")
    assert (step.verifier.env, step.verifier.network_mode) == ({"A": "1", "B": "2"}, "no-network")
    assert step.verifier.timeout_sec == 600  # as in Harbor
    assert [each.source for each in step.artifacts] == ["/a", "/b"]
    assert list(found.config.unknown_keys()) == [
        "steps.agent.timeout_secs is unknown and ignored. Did you mean 'timeout_sec'?"
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"task.toml": None}, "task.toml is missing"),
        ({"task.toml": "a = "}, "task.toml is not TOML"),
        ({"task.toml": "a = " + "[" * 5000}, "nested too deep"),
        ({"task.toml": "agent.timeout_sec = nan"}, "agent.timeout_sec: Input should be a finite number"),
        ({"task.toml": 'environment = {memory = "2G", memory_mb = 5}'}, "memory and memory_mb disagree"),
        ({"task.toml": 'agent.allowed_hosts = ["a.org"]'}, "allowed_hosts needs network_mode"),
        ({"task.toml": 'steps = [{name = "../b"}]'}, "steps.0.name: it must be the name of a folder"),
        ({"task.toml": 'artifacts = ["/a/../b"]'}, "artifacts.0.source: it must not contain .."),
        ({"task.toml": "environment.build_timeout_sec = 0"}, "build_timeout_sec: Input should be greater"),
        ({"instruction.md": "\n"}, "instruction.md is empty"),
        ({"tests/test.sh": None}, "tests/test.sh is missing"),
        ({"environment/Dockerfile": None}, "has no environment"),
    ],
)
def test_a_malformed_task_is_named_and_can_be_excluded(tmp_path, files, message):
    Suite(tmp_path).write(task("bad", **files) | task("good"))
    with pytest.raises(UsageError, match=f"tasks/bad.*{re.escape(message)}"):
        harbor_tasks(tmp_path / "tasks")
    assert [case["id"] for case in harbor_tasks(tmp_path / "tasks", exclude=["bad"]).options.cases] == [
        "good"
    ]


def test_metadata_is_the_case_and_an_edit_to_any_file_changes_it(tmp_path):
    suite = Suite(tmp_path).write(
        task("set/a", 'metadata = {level = "hard", tags = ["x"]}\ntask.keywords = ["y"]')
    )
    definition = harbor_tasks(tmp_path / "tasks")
    (case,) = definition.options.cases
    assert (case["id"], case["level"], definition.options_for(case).tags) == ("set/a", "hard", ["x", "y"])
    suite.write({"tasks/set/a/tests/more.txt": "new"})
    assert harbor_tasks(tmp_path / "tasks").options.cases[0]["task_digest"] != case["task_digest"]


@pytest.mark.parametrize("file", ["environment/Dockerfile", "tests/test.sh", "solution/solve.sh"])
def test_an_executable_bit_is_an_edit_and_other_permissions_are_not(tmp_path, file):
    found = read(tmp_path)

    def digests(mode):
        (found.folder / file).chmod(mode)
        return found.digest(), found.steps[0].verifier_digest(), agent_sandbox(found).fingerprint(tmp_path)

    assert digests(0o644) == digests(0o664)
    changed = [a != b for a, b in zip(digests(0o644), digests(0o755), strict=True)]
    assert changed == [True, file.startswith("tests"), file.startswith("environment")]


def test_what_cannot_be_honoured_is_refused_before_anything_runs(tmp_path):
    narrower = 'verifier = {network_mode = "allowlist", allowed_hosts = ["a.org"]}'
    suite = bench(
        Suite.scripted(tmp_path).experiment("sandbox=host()", "boxed"),
        task("gpu", "environment.gpus = 2"),
        task("windows", 'environment.os = "Windows"', **{"tests/test.sh": None}),
        task("key", 'verifier.env.A = "${NICEEVAL_TEST_UNSET}"'),
        task("hosts", narrower),
        task("crlf"),
        task("fine", 'verifier.env.A = "${NICEEVAL_TEST_UNSET:-x}"'),
    )
    (tmp_path / "tasks/crlf/tests/test.sh").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    refused = suite.run("exp", "oracle", code=2).stderr
    assert "bench/t/crlf cannot run: tests/test.sh has Windows line endings" in refused
    assert "bench/t/gpu cannot run: it needs a GPU (gpus = 2)." in refused
    assert "bench/t/windows cannot run: it needs Windows" in refused
    assert "bench/t/key cannot run: it needs the variable NICEEVAL_TEST_UNSET" in refused
    assert "bench/t/hosts cannot run: its verifier's allowed_hosts" in refused
    assert not (tmp_path / ".niceeval").exists()
    assert "1 attempt would run" in suite.run("exp", "oracle", "bench/t/fine", "--dry", code=0).stdout
    assert "sandbox= would replace it" in suite.run("exp", "boxed", "bench/t/fine", code=2).stderr


@limit("a task's `task.toml` or `instruction.md`", "1 MiB")
def test_a_huge_instruction_is_refused(tmp_path):
    suite = bench(Suite(tmp_path), task("a", **{"instruction.md": "x" * (2**20 + 1)}))
    assert "instruction.md is over the limit of 1 MiB" in run_capped(suite, "exp", code=2).stderr


@pytest.mark.parametrize(
    ("as_json", "as_text", "expected"),
    [
        (None, "\ufeff 0.5\r\n", {"reward": 0.5}),
        ('{"a": 1, "b": true, "c": -2.5}', "0", {"a": 1, "b": 1, "c": -2.5}),
        (None, None, "wrote neither"),
        (None, "", "reward.txt is empty"),
        (None, "nan", "not a finite number"),
        (None, "0,5", "not a number"),
        (None, "1\n0", "not a number"),
        ("", "1", "reward.json is empty"),
        ("{}", "1", "not an object"),
        ("1", None, "not an object"),
        ('{"a": 1e999}', None, "not a finite number"),
        ('{"a": ' + "9" * 400 + "}", None, "not a finite number"),
        ('{"a": null}', None, "not a finite number"),
        ('{"a": "1"}', None, "not a finite number"),
        ("[" * 100_000, None, "not JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_rewards(as_json, as_text, expected):
    if isinstance(expected, dict):
        assert read_rewards(as_json, as_text) == expected
    else:
        with pytest.raises(ValueError, match=expected):
            read_rewards(as_json, as_text)


def test_damaged_rewards_are_finite_or_refused():
    chance, outcomes = random.Random(17), set()
    for _ in range(2000):
        text = list('{"reward": 0.25, "b": 1e3}')
        for _ in range(chance.randint(1, 3)):
            text[chance.randrange(len(text))] = chance.choice(["", "NaN", "9" * 9, "e", "-", "[", '"', "\0"])
        try:
            assert all(abs(value) < float("inf") for value in read_rewards("".join(text), None).values())
            outcomes.add("read")
        except ValueError as error:
            assert "reward.json" in str(error)
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_a_step_that_lacks_a_reward_counts_as_0():
    assert mean([{"a": 1, "b": 1}, {"a": 0.5}]) == {"a": 0.75, "b": 0.5}


def test_later_tests_overwrite_earlier_ones_and_ignored_files_stay_behind(tmp_path):
    files = {"a/x": "old", "a/.harborignore": "*.log\nbig/", "a/big/y": "", "a/z.log": "", "b/x": "new"}
    Suite(tmp_path).write(files | {"a/d/.harborignore": "!keep.log", "a/d/keep.log": "", "a/d/no.log": ""})
    (tmp_path / "a/d/loop").symlink_to(tmp_path / "a")
    with tarfile.open(fileobj=io.BytesIO(pack([tmp_path / "a", tmp_path / "b"]))) as archive:
        assert sorted(archive.getnames()) == ["d", "d/keep.log", "x"]
        assert archive.extractfile("x").read() == b"new"


def test_an_artifact_holds_nothing_outside_its_path():
    buffer = io.BytesIO()
    links = {"out/near": "file", "out/far": "../tests", "out/root": "/tests"}
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in ("./out/file", "./tests/test.sh", "./out/../../tests/a", *links, "out/near/below"):
            entry = tarfile.TarInfo(name)
            if name in links:
                entry.type, entry.linkname = tarfile.SYMTYPE, links[name]
            archive.addfile(entry)
    assert [entry.name for entry, _ in Collected("/out", buffer.getvalue())._entries()] == [
        "out/file",
        "out/near",
    ]
