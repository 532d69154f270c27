"""Installed outside the checkout, niceeval runs the quickstart and makes a suite in each language."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.suites import Suite
from tests.support.system import REPO, need
from tests.support.toolchains import run_installer

UV = (sys.executable, "-m", "uv", "--quiet")
SOURCES = ["wheel", pytest.param("git", marks=pytest.mark.slow)]


class Installed:
    def __init__(self, folder, requirement):
        self.folder = folder
        run_installer(*UV, "venv", "--python", sys.executable, folder)
        pins = ("--constraint", REPO / "requirements-dev.txt")
        run_installer(
            *UV, "pip", "install", "--python", folder / "bin/python", *pins, requirement, cwd=folder
        )

    def run(self, cwd, *arguments):
        env = {
            name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL"))
        }
        done = subprocess.run(
            [self.folder / "bin/niceeval", *arguments], cwd=cwd, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that what is not yet committed is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    listing = [need("git"), "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPO, text=True).split("\0"):
        if (REPO / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "Test"]):
        run_installer("git", *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built by way of the source archive, as a release is."""
    folder = tmp_path_factory.mktemp("wheel")
    run_installer(*UV, "build", "--python", sys.executable, "--out-dir", folder / "dist", repository)
    (built,) = folder.glob("dist/*.whl")
    return Installed(folder / "venv", built)


@pytest.fixture(scope="module")
def git(repository, tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("git") / "venv", f"git+{repository.as_uri()}")


@pytest.mark.parametrize("source", SOURCES)
def test_it_runs_a_copy_of_the_quickstart(request, tmp_path, source):
    suite = Suite.example("quickstart", tmp_path)
    request.getfixturevalue(source).run(suite.root, "exp", "local")
    assert [attempt.outcome for attempt in suite.latest.attempts] == ["passed"] * 15


@pytest.mark.parametrize("source", SOURCES)
def test_agents_md_leads_to_the_docs_that_it_carries(request, tmp_path, source):
    installed = request.getfixturevalue(source)
    installed.run(tmp_path, "init")
    index = Path(re.search(r"`(.+README\.md)`", (tmp_path / "AGENTS.md").read_text())[1])
    assert index.is_relative_to(installed.folder)
    assert {page.name for page in index.parent.glob("*.md")} == {page.name for page in REPO.glob("docs/*.md")}
    assert index.is_file()
    for language in ("python", "node", "go"):
        assert (index.parent / f"../sdk_{language}/README.md").is_file()
    assert not [*index.parents[1].rglob("node_modules"), *index.parents[1].rglob(".niceeval")]


def test_agents_md_names_no_machine_when_the_environment_is_in_the_project(wheel):
    wheel.run(wheel.folder.parent, "init")
    assert "\n`venv/lib/" in (wheel.folder.parent / "AGENTS.md").read_text()


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("language", "check"),
    [
        ("python", []),
        pytest.param("typescript", ["npm", "run", "check"], marks=pytest.mark.slow),
        pytest.param("go", ["go", "vet", "./..."], marks=pytest.mark.slow),
    ],
)
def test_init_then_exp_passes_with_no_other_step(request, tmp_path, source, language, check):
    if check:
        need(check[0])
    installed, root = request.getfixturevalue(source), tmp_path / "my évals"
    root.mkdir()
    installed.run(root, "init", "--lang", language)
    installed.run(root, "exp")
    (attempt,) = Suite(root).latest.attempts
    assert (attempt.id, attempt.outcome, len(attempt.assertions)) == ("hello/weather", "passed", 3)
    if check:
        run_installer(*check, cwd=root / "adapter")
