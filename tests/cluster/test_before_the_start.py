"""What is decided on the runner's machine, with no Ray running."""

import os
from pathlib import Path

import pytest

from niceeval.client import AdapterDown
from niceeval.cluster import bundle
from niceeval.cluster.worker import _check_hidden
from niceeval.model import UsageError
from niceeval.sandbox import bubblewrap, host
from tests.support import pages
from tests.support.suites import Suite

TALKS = "@define_eval\nasync def talks(t):\n    await t.send('hi')\n"
PRIVATE = "-----BEGIN PRIVATE KEY-----\n"


def travel(folder, files):
    """The files that arrive, and those that are withheld."""
    packed = bundle.pack(Suite(folder / "here").write(files).root)
    bundle.unpack(packed.archive, there := folder / "there")
    arrived = {path.relative_to(there).as_posix() for path in there.rglob("*") if not path.is_dir()}
    return arrived, set(packed.withheld)


def test_keys_results_and_environments_stay(tmp_path):
    goes = [
        "adapter/node_modules/x/index.js",
        "evals/repo/.git/HEAD",
        ".env.example",
        "ca.pem",
        "数据/a b.csv",
    ]
    keys = [".env", "adapter/.env.local", ".npmrc", "tls/client.key"]
    clutter = [
        ".git/HEAD",
        ".niceeval/run/run.json",
        "evals/__pycache__/a.pyc",
        "py/pyvenv.cfg",
        "py/bin/python",
    ]
    files = dict.fromkeys([*goes, *keys, *clutter], "text") | {"client.pem": PRIVATE}

    assert travel(tmp_path, files) == (set(goes), {*keys, "client.pem"})


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_documented_ignore_file_overrides_both_ways(tmp_path, start, newline):
    patterns = pages.files("cluster.md")[".niceevalignore"].split("\n", 1)[1] + ".npmrc\n"
    (tmp_path / "here").mkdir()
    (tmp_path / "here/.niceevalignore").write_text(start + patterns, newline=newline)
    files = dict.fromkeys(["recordings/a.wav", "evals/fixtures/leaky-app/.env", ".env", ".npmrc"], "text")

    assert travel(tmp_path, files) == ({".niceevalignore", "evals/fixtures/leaky-app/.env"}, {".env"})


def test_links_modes_and_empty_folders_arrive_and_nothing_from_outside(tmp_path):
    here, there = (
        Suite(tmp_path / "here").write({"run.sh": "", "../outside": "secret"}).root,
        tmp_path / "there",
    )
    (here / "run.sh").chmod(0o751)
    (here / "empty").mkdir()
    os.mkfifo(here / "pipe")
    os.link(here / "run.sh", here / "twin.sh")
    for name, target in {"inside": here / "run.sh", "out": "../outside", "loop": "."}.items():
        (here / name).symlink_to(target)

    bundle.unpack(bundle.pack(here).archive, there)

    assert sorted(os.listdir(there)) == ["empty", "inside", "loop", "out", "run.sh", "twin.sh"]
    assert (there / "run.sh").stat().st_mode & 0o777 == 0o751
    links = [os.readlink(there / name) for name in ("inside", "out", "loop")]
    assert links == ["run.sh", str(tmp_path / "outside"), "."]


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_FILES", 3)
    with pytest.raises(UsageError, match="over 3 files, most of all in many"):
        travel(tmp_path, dict.fromkeys(["a", "many/1", "many/2"], ""))


def test_an_ignore_file_in_another_encoding_is_refused(tmp_path):
    (tmp_path / ".niceevalignore").write_text("big/", "utf-16")
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        bundle.pack(tmp_path)


def test_a_sandbox_must_not_see_the_original_suite(tmp_path):
    _check_hidden(tmp_path, [None, bubblewrap()])
    _check_hidden(Path("/usr/share"), [host()])
    for original, provider in ((Path("/usr/share"), None), (tmp_path, bubblewrap(mounts=[tmp_path.parent]))):
        with pytest.raises(AdapterDown, match="would see"):
            _check_hidden(original, [provider])


def refusal(suite, *arguments, env=None):
    """With --dry, nothing would start even if it were not refused."""
    return suite.evals(TALKS).run("exp", "--executor", "ray", "--dry", *arguments, env=env, code=2).stderr


def test_keep_sandbox_is_refused(suite):
    assert "--keep-sandbox cannot work with --executor ray" in refusal(suite, "--keep-sandbox")


def test_a_fixed_telemetry_port_is_refused(suite):
    assert "Telemetry(port=, host=, url=) cannot work" in refusal(
        suite.config("telemetry=Telemetry(port=4318)")
    )


def test_a_suite_that_is_too_large_is_refused(suite):
    suite.write({"models/weights": ""})
    os.truncate(suite.root / "models/weights", 1 << 40)
    assert "over 250 MiB, most of all in models" in refusal(suite)


def test_a_value_in_place_of_a_name_is_refused_and_not_shown(suite):
    text = refusal(suite, env={"RAY_ADDRESS": "127.0.0.2:6379", "NICEEVAL_RAY_ENV": "HOME, PLAIN=hunter2"})
    assert "PLAIN is not one" in text and "hunter2" not in text


def test_without_ray_it_says_what_to_install(suite):
    suite.write({"hide/sitecustomize.py": "import sys; sys.modules['ray'] = None"})
    assert "pip install ray" in refusal(suite, env={"PYTHONPATH": str(suite.root / "hide")})
