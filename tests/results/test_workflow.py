import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.support.suites import Suite
from tests.support.system import REPO
from tests.support.toolchains import from_conda_forge

WORKFLOW = REPO / "examples/ci-gate/evals.yml"


@pytest.mark.slow
def test_the_workflow_passes_actionlint(tmp_path):
    tools = from_conda_forge("actionlint", "actionlint")

    def lint(path):
        return subprocess.run(
            [tools / "actionlint", path], env={"PATH": str(tools)}, capture_output=True, text=True
        )

    done = lint(WORKFLOW)
    assert (done.returncode, done.stdout) == (0, "")
    broken = tmp_path / "broken.yml"
    broken.write_text(WORKFLOW.read_text().replace("matrix.shard", "matrix.share"))
    assert lint(broken).returncode == 1


class Actions:
    """Runs the workflow's steps, each job in a new folder. Folders stand in for artifacts and the cache."""

    def __init__(self, home):
        self.home, self.cache, self.workflow = home, {}, yaml.safe_load(WORKFLOW.read_text())

    def shards(self, checkout):
        """Runs the first job for each shard, and returns the folder of their artifacts."""
        artifacts, job = self._folder(), self.workflow["jobs"]["shard"]
        matrix = job["strategy"]["matrix"]["shard"]
        for number in matrix:
            context = {
                "matrix.shard": number,
                "strategy.job-total": len(matrix),
                "secrets.OPENAI_API_KEY": "",
            }
            assert self._job(job, checkout, artifacts, context)[0] == 0
        return artifacts

    def gate(self, checkout, artifacts, event):
        """Runs the second job, and returns its exit code, its log and its summary."""
        context = {
            "github.ref == 'refs/heads/main'": event == "push",
            "github.event_name == 'pull_request'": event == "pull_request",
            **dict.fromkeys(("github.sha", "github.event.pull_request.base.sha"), "abc"),
            **dict.fromkeys(("github.run_id", "github.run_attempt"), 1),
        }
        return self._job(self.workflow["jobs"]["gate"], checkout, artifacts, context)

    def _folder(self):
        return Path(tempfile.mkdtemp(dir=self.home))

    def _job(self, job, checkout, artifacts, context):
        work, temp, code, log = self._folder(), self._folder(), 0, ""
        context |= {"!cancelled()": True, "runner.temp": temp, "env.SUITE": self.workflow["env"]["SUITE"]}
        env = self.workflow["env"] | {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": work, "RUNNER_TEMP": temp}
        env |= {
            "GITHUB_STEP_SUMMARY": temp / "md",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        (temp / "md").touch()

        def filled(values):
            fill = partial(re.sub, r"\$\{\{ (.*?) \}\}", lambda found: str(context[found[1]]))
            return {name: fill(str(value)) for name, value in values.items()}

        for step in job["steps"]:
            condition = step.get("if", "True")
            if filled({"if": condition})["if"] == "False" or (code and "cancelled" not in condition):
                continue
            if "uses" in step:
                self._use(step["uses"].partition("@")[0], filled(step["with"]), work, checkout, artifacts)
            elif not step["run"].startswith("pip install"):
                shell, own = ["bash", "-eo", "pipefail", "-c", step["run"]], filled(step.get("env", {}))
                done = subprocess.run(shell, cwd=work, env=env | own, capture_output=True, text=True)
                code, log = done.returncode, log + done.stdout + done.stderr
        print(log)
        return code, log, (temp / "md").read_text()

    def _use(self, action, given, work, checkout, artifacts):
        path = work / given.get("path", "")
        match action.removeprefix("actions/"):
            case "checkout":
                shutil.copytree(checkout, work, dirs_exist_ok=True)
            case "upload-artifact":
                shutil.copytree(path, artifacts / given["name"], dirs_exist_ok=True)
            case "download-artifact":
                for each in artifacts.glob(given["pattern"]):
                    shutil.copytree(each, path / each.name)
            case "cache/save":
                self.cache[given["key"]] = path.read_bytes()
            case "cache/restore":
                for key in filter(lambda key: key.startswith(given["key"]), self.cache):
                    path.write_bytes(self.cache[key])
            case other:
                assert other == "setup-python"


@pytest.mark.slow
def test_the_workflows_steps_hold_a_pull_request_to_the_baseline_from_main(tmp_path):
    def checkout(name, reply, score):
        suite = Suite.scripted(tmp_path / name).config("gates=['faithfulness>=-0.05']")
        return suite.evals(f"""
            @define_eval(cases=[{{"id": n}} for n in range(20)])
            async def easy(t, case):
                t.check(case["id"] > 0, equals(True))
                t.metric("faithfulness", {score})

            @define_eval(pass_rate=1.0)
            async def vital(t):
                t.check("{reply}", equals("ok"))
        """).root

    actions, main, worse = Actions(tmp_path), checkout("main", "ok", 1), checkout("worse", "leak", 0.1)
    of_main, of_worse = actions.shards(main), actions.shards(worse)
    code, log, _ = actions.gate(main, of_main, "pull_request")
    assert (code, "There is no baseline" in log) == (3, True)
    assert actions.gate(main, of_main, "push")[0] == 0
    assert actions.gate(main, of_main, "pull_request")[0] == 0

    code, log, report = actions.gate(worse, of_worse, "pull_request")
    assert code == 1
    assert re.search(r"^::error file=evals/a_eval.py,line=\d+,title=a/vital failed::", log, re.MULTILINE)
    assert "missed in B: 1 eval**\n\n- `a/vital` 1/1 → 0/1" in report
    assert "B fails the gate `faithfulness>=-0.05`" in report

    shutil.rmtree(of_worse / "shard-2")
    baseline = dict(actions.cache)
    code, log, _ = actions.gate(worse, of_worse, "push")
    assert (code, "Missing shards: 2/3" in log, actions.cache) == (1, True, baseline)
