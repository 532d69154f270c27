import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.suites import Suite
from tests.support.system import REPO, need
from tests.support.toolchains import install_once, run_installer

WORKFLOW = REPO / "examples/ci-gate/evals.yml"


def install_actionlint(folder):
    channel = ("--override-channels", "--channel", "conda-forge")
    run_installer(
        need("micromamba"), "create", "--yes", "--quiet", "--prefix", folder, *channel, "actionlint"
    )


@pytest.mark.slow
def test_the_workflow_passes_actionlint(tmp_path):
    tools = install_once("actionlint", install_actionlint) / "bin"

    def lint(path):
        return subprocess.run(
            [tools / "actionlint", path], env={"PATH": str(tools)}, capture_output=True, text=True
        )

    done = lint(WORKFLOW)
    assert (done.returncode, done.stdout) == (0, "")
    broken = tmp_path / "broken.yml"
    broken.write_text(WORKFLOW.read_text().replace("persist-credentials", "persist"))
    assert lint(broken).returncode == 1


def test_the_workflows_steps_stop_a_change_that_breaks_a_must_pass_eval(tmp_path):
    for side, reply in (("base", "ok"), ("head", "leak")):
        Suite.scripted(tmp_path / side).evals(f"""
            @define_eval(cases=[{{"id": n}} for n in range(20)])
            async def easy(t, case):
                t.check(1, equals(1))

            @define_eval(pass_rate=1.0)
            async def vital(t):
                t.check("{reply}", equals("ok"))
        """)
    job = yaml.safe_load(WORKFLOW.read_text())["jobs"]["compare"]
    scripts = [step["run"] for step in job["steps"] if "niceeval " in step.get("run", "")]
    env = job["env"] | {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    shell = ["bash", "-eo", "pipefail", "-c"]
    assert [subprocess.run([*shell, each], cwd=tmp_path, env=env).returncode for each in scripts] == [0, 1]
    report = (tmp_path / "summary.md").read_text()
    assert "missed in B: 1 eval**\n\n- `a/vital` 1/1 → 0/1" in report
    assert "Edited between A and B: 1 eval" in report
