import subprocess

import pytest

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
