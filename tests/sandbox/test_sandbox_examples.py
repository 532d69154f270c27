import os
import subprocess
import sys

import pytest

from tests.support import pages
from tests.support.sandboxes import import_python
from tests.support.suites import Suite
from tests.support.system import need


def verdicts(suite):
    return {
        each.experiment: (each.outcome, [item.outcome == "passed" for item in each.assertions])
        for each in suite.latest.attempts
    }


def test_the_coding_task_passes_fails_for_an_idle_agent_and_rescores_alike(tmp_path):
    need("bwrap")
    suite = Suite.example("coding-task", tmp_path)
    suite.run("exp", "bubblewrap,idle", code=1)
    first = verdicts(suite)
    assert first == {"bubblewrap": ("passed", [True] * 5), "idle": ("failed", [False] * 3 + [True, False])}

    # Neither an adapter nor a sandbox could start now.
    suite.write({"adapter.py": "raise SystemExit(1)"}).run("rescore", code=1, env={"PATH": str(tmp_path)})
    assert suite.latest.info.rescored_from
    assert verdicts(suite) == first

    suite.write({"evals/hidden/test_hidden.py": "# Other tests"}).run("rescore", code=3)
    assert "upload('evals/hidden'" in suite.latest.attempts[0].error


@pytest.mark.slow
def test_the_coding_task_on_docker(tmp_path, engine):
    suite = Suite.example("coding-task", tmp_path)
    import_python(engine, (suite.root / "image/Dockerfile").read_text().split()[1])
    source = (suite.root / "experiments/docker.py").read_text()
    suite.write({"experiments/idle.py": source.replace("sandbox=", 'flags={"idle": True}, sandbox=')})
    suite.run("exp", "docker,idle", code=1)
    assert verdicts(suite) == {
        "docker": ("passed", [True] * 5),
        "idle": ("failed", [False] * 3 + [True, False]),
    }
    assert engine.containers() == []


def test_the_documented_suite_and_provider(tmp_path):
    need("bwrap")
    suite = Suite(tmp_path).write(pages.files("sandboxes.md"))
    suite.run("exp", code=0)
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "test_plain.py"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | alone, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
