"""`niceeval init` loses nothing of the user's."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval.cli.starter.agents_md import BEGIN, END, with_block
from niceeval.model import UsageError
from tests.support.suites import Suite

BLOCK = BEGIN + b"\nnew\n" + END
NOTES = st.binary().filter(lambda data: not any(mark in data for mark in (b"\0", BEGIN, END)))


@pytest.fixture
def project(tmp_path):
    return Suite(tmp_path)


def contents(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("language", ["python", "typescript", "go"])
def test_it_overwrites_nothing(project, language):
    project.run("init", "--lang", language, "--no-install", code=0)
    for path, content in contents(project).items():
        path.write_bytes(content + b"\nedited\n")
    edited = contents(project)
    again = project.run("init", "--lang", language, "--no-install", code=0)
    assert contents(project) == edited
    assert "kept  experiments/local.py" in again.stdout and "wrote" not in again.stdout


def test_in_a_suite_it_only_refreshes_the_block_through_a_link(suite):
    suite.evals("@define_eval\nasync def mine(t): ...")
    shared = suite.root / "CLAUDE.md"
    shared.write_bytes(b"# Ours\n\n" + BEGIN + b"stale" + END + b"\n\nMore.\n")
    shared.chmod(0o640)
    (suite.root / "AGENTS.md").symlink_to("CLAUDE.md")
    before = contents(suite).keys()
    assert "updated  AGENTS.md" in suite.run("init", code=0).stdout
    assert contents(suite).keys() == before and (suite.root / "AGENTS.md").is_symlink()
    text = shared.read_text()
    assert text.startswith("# Ours\n\n") and text.endswith("\n\nMore.\n")
    assert "docs/README.md" in text and "stale" not in text
    assert shared.stat().st_mode & 0o777 == 0o640


def test_a_second_language_gets_its_own_experiment(suite):
    local = (suite.root / "experiments/local.py").read_text()
    assert "niceeval exp go" in suite.run("init", "--lang", "go", "--no-install", code=0).stdout
    assert (suite.root / "experiments/local.py").read_text() == local
    assert 'launch("go"' in (suite.root / "experiments/go.py").read_text()


def test_a_deleted_sdk_is_copied_afresh(project):
    arguments = ("init", "new suite", "--lang", "Go", "--no-install")
    assert "niceeval -C 'new suite' exp local" in project.run(*arguments, code=0).stdout
    first = contents(project)
    shutil.rmtree(project.root / "new suite/adapter/niceeval-sdk")
    project.run(*arguments, code=0)
    assert contents(project) == first


def test_it_warns_of_scripts_that_exp_would_run(project):
    project.write({"experiments/train.py": "train()"})
    assert "experiments/train.py is no experiment" in project.run("init", code=0).stdout


@pytest.mark.parametrize(
    ("files", "arguments", "env", "message"),
    [
        ({"adapter/http.go": "package adapter"}, ["--lang", "go", "--no-install"], {}, "a folder of its own"),
        ({"AGENTS.md": f"{BEGIN.decode()}\nMy notes."}, [], {}, "Mend them"),
        ({}, ["--lang", "typescript"], {"PATH": ""}, "needs `npm`"),
        ({}, ["--lang", "rust"], {}, "typescript"),
        ({"notes": ""}, ["notes"], {}, "notes"),
    ],
)
def test_a_refusal_writes_nothing(project, files, arguments, env, message):
    before = contents(project.write(files))
    ran = project.run("init", *arguments, env=env, code=2)
    assert message in ran.stderr and "Traceback" not in ran.stderr
    assert contents(project) == before


def test_a_failed_install_keeps_the_files_and_says_what_next(project):
    project.write({"bin/npm": "#!/bin/sh\necho no network >&2; exit 1"})
    (project.root / "bin/npm").chmod(0o755)
    ran = project.run("init", "--lang", "typescript", env={"PATH": str(project.root / "bin")}, code=2)
    assert "no network" in ran.stderr and "run it again in adapter" in ran.stderr
    assert (project.root / "adapter/adapter.ts").exists()


@given(NOTES, NOTES)
def test_the_block_leaves_every_other_byte_alone(before, after):
    added = with_block(before, BLOCK)
    assert added.startswith(before) and with_block(added, BLOCK) == added
    refreshed = with_block(before + BEGIN + b"old" + END + after, BLOCK)
    assert refreshed in [before + BLOCK.replace(b"\n", newline) + after for newline in (b"\n", b"\r\n")]


def test_the_block_takes_the_files_line_endings():
    saved = "\ufeff# Café\r\n".encode()
    assert with_block(saved, BLOCK) == saved + b"\r\n" + BEGIN + b"\r\nnew\r\n" + END + b"\r\n"


@pytest.mark.parametrize("content", [END + BEGIN, BLOCK + BLOCK, END, "notes".encode("utf-16")])
def test_a_file_that_it_cannot_edit_safely_is_refused(content):
    with pytest.raises(UsageError, match=r"AGENTS\.md"):
        with_block(content, BLOCK)
