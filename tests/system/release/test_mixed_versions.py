"""The release's adapters work with today's runner, and today's adapters with the release's runner."""

import io
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.sdks import SDKS, scripted_command
from tests.support.suites import Suite
from tests.support.system import REPO, missing, need
from tests.support.toolchains import install_once, run_installer

pytestmark = pytest.mark.slow

RELEASE = "33cfb98"

EVALS = """
@define_eval
async def reports(t):
    turn = await t.send(script(call("refund", {"order": 7}, "ok"), say("Done, 日本"), usage(10, 5)))
    t.succeeded()
    t.called_tool("refund", input={"order": 7})
    t.check((turn.message, t.usage.total_tokens), equals(("Done, 日本", 15)))

@define_eval
async def remembers(t):
    await t.send(script(do("set", key="k", value="kept")))
    turn = await t.send(script(do("session")))
    t.check(turn.data[0]["state"], equals({"k": "kept"}))

@define_eval
async def waits(t):
    turn = await t.send(script(ask(), end("waiting")))
    t.check(turn.status, equals("waiting"))
    await t.respond_all("approve")
    t.succeeded()

@define_eval
async def edits(t):
    await t.send(script(do("shell", script="echo hello > note")))
    t.sandbox.file_changed("note")

@define_eval
async def fails(t):
    await t.send(script(say("no")))
    t.message_includes("yes")

@define_eval
async def crashes(t):
    await t.send(script(do("throw", message="down")))
"""
OUTCOMES = dict.fromkeys(["reports", "remembers", "waits", "edits"], "passed") | {
    "fails": "failed",
    "crashes": "errored",
}


@dataclass(frozen=True)
class Version:
    root: Path
    python: str

    def scripted(self, sdk):
        """The command of that SDK's scripted agent."""
        if self.root == REPO:
            return scripted_command(sdk)
        return {
            "python": (self.python, "-m", "niceeval_sdk.scripted"),
            "node": (need("node"), str(self.root / "sdk_node/dist/scripted.js")),
            "go": (str(self.root / ".tools/bin/scripted-go"),),
        }[sdk]

    def run(self, suite, *arguments, code):
        argv = [self.python, "-m", "niceeval", *arguments]
        done = subprocess.run(argv, cwd=suite.root, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr


@pytest.fixture(scope="module")
def versions():
    archive = subprocess.run([need("git"), "archive", RELEASE], cwd=REPO, capture_output=True)
    if archive.returncode:
        missing(f"the release, commit {RELEASE}, is not in this clone's history")

    def install(folder):
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        uv = (sys.executable, "-m", "uv")
        run_installer(*uv, "venv", "--python", sys.executable, folder / ".venv")
        locked = ("--constraint", "requirements-dev.txt")
        run_installer(*uv, "pip", "install", "--python", ".venv/bin/python", *locked, "-e", ".", cwd=folder)
        run_installer(need("make"), "-C", folder / "sdk_node", "build")
        run_installer(need("make"), "-C", folder / "sdk_go", "build", "GOFLAGS=-buildvcs=false")

    root = install_once(f"release-{RELEASE}", install).resolve()
    release = Version(root, str(root / ".venv/bin/python"))
    where = "import niceeval, niceeval_sdk; print(niceeval.__file__); print(niceeval_sdk.__file__)"
    files = subprocess.check_output([release.python, "-c", where], cwd=root.parent, text=True).splitlines()
    assert all(Path(file).is_relative_to(root) for file in files), files
    return {"release": release, "today": Version(REPO, sys.executable)}


@pytest.mark.parametrize(
    ("runner", "adapter", "sdk"),
    [("today", "release", "release"), ("today", "release", "today"), ("release", "today", "today")],
)
def test_the_releases_quickstart_gives_its_verdicts(versions, tmp_path, runner, adapter, sdk):
    suite = Suite(shutil.copytree(versions["release"].root / "examples/quickstart", tmp_path / "suite"))
    command = [versions[sdk].python, str(versions[adapter].root / "examples/quickstart/adapter.py")]
    for file in suite.root.glob("experiments/*.py"):
        assert '"../adapter.py"' in file.read_text()
        file.write_text(file.read_text().replace('"../adapter.py"', f"*{command}"))
    versions[runner].run(suite, "exp", "local", code=0)
    assert [attempt.outcome for attempt in suite.latest.attempts] == ["passed"] * 15
    versions[runner].run(suite, "exp", "no-approval", code=1)


@pytest.mark.parametrize(("runner", "sdks"), [("today", "release"), ("release", "today")])
def test_each_sdk_gives_the_same_verdicts(versions, tmp_path, runner, sdks):
    steps = (versions["release"].root / "tests/support/steps.py").read_text()
    suite = Suite(tmp_path).write({"steps.py": steps}).evals(EVALS)
    for sdk in SDKS:
        agent = f"launch(*{versions[sdks].scripted(sdk)}, env={{'SCRIPTED_KIND': 'sandbox'}})"
        suite.experiment("retries=0, sandbox=host()", sdk, agent)
    versions[runner].run(suite, "exp", code=3)
    outcomes = {(each.experiment, each.id): each.outcome for each in suite.latest.attempts}
    assert outcomes == {(sdk, f"a/{name}"): outcome for sdk in SDKS for name, outcome in OUTCOMES.items()}


def on_each_sdk(versions, sdks, root, source, options=""):
    steps = (versions["release"].root / "tests/support/steps.py").read_text()
    suite = Suite(root).write({"steps.py": steps}).evals(source)
    for sdk in SDKS:
        suite.experiment(options, sdk, f"launch(*{versions[sdks].scripted(sdk)})")
    return suite


@pytest.mark.parametrize(
    ("runner", "sdks", "tokens"),
    [("today", "today", 111), ("today", "release", 11), ("release", "today", 11)],
)
def test_usage_outside_a_turn_is_billed_once_or_said_to_be_lost(versions, tmp_path, runner, sdks, tokens):
    source = """
        @define_eval
        async def spends(t):
            await t.send(script(usage(10, 0)))
            t.succeeded()
    """
    hooks = "flags={'setup': [usage(1, 0)], 'teardown': [usage(100, 0)]}"
    suite = on_each_sdk(versions, sdks, tmp_path, source, hooks)
    versions[runner].run(suite, "exp", code=0)
    run = suite.latest
    assert [attempt.usage.total_tokens for attempt in run.attempts] == [tokens] * len(SDKS)
    for attempt in run.attempts:
        said = " ".join([*attempt.warnings, *(line.text for line in run.evidence(attempt).logs)])
        assert ("is not stored" in said or "were lost" in said) == (tokens < 111), said


def test_the_releases_sdks_are_refused_a_history_by_name(versions, tmp_path):
    source = """
        @define_eval
        async def continues(t):
            await t.new_session(history=[{"role": "user", "content": "earlier"}]).send("hello")
    """
    suite = on_each_sdk(versions, "release", tmp_path, source)
    versions["today"].run(suite, "exp", code=3)
    errors = [attempt.error for attempt in suite.latest.attempts]
    assert len(errors) == len(SDKS)
    assert all("lacks the feature `history`. It speaks revision 1" in error for error in errors), errors
