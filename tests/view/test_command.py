"""`niceeval view` as people run it."""

import os
import shlex
import socket
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from playwright.sync_api import expect

from niceeval.model import UsageError
from niceeval.view import Site, export
from tests.support.stored import attempts, store_run
from tests.support.suites import Suite, wait_for
from tests.support.system import REPO
from tests.view.browsing import hosted, serving


@pytest.fixture
def stored(tmp_path):
    store_run(tmp_path, "first", attempts("F F"))
    store_run(tmp_path, "second", attempts("P F"))
    return Suite(tmp_path)


def test_with_no_results_there_is_nothing_to_export(tmp_path):
    ran = Suite(tmp_path).write({"experiments/a.py": ""}).run("view", "--out", "site", code=2)
    assert "Run `niceeval exp` to get some." in ran.stderr
    assert not (tmp_path / "site").exists()


def test_a_taken_port_is_named(stored):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ran = stored.run("view", "--port", port, code=2)
    assert f"cannot listen on port {port}" in ran.stderr and "Traceback" not in ran.stderr


def test_it_opens_a_browser_and_shows_only_the_runs_asked_for(stored, visit):
    noted = stored.root / "opened"
    env = {"BROWSER": f"sh -c 'echo \"$0\" > {shlex.quote(str(noted))}' %s"}
    with serving(stored.start("view", "--port", 0, "--open", "--run", "first", env=env)) as url:
        assert wait_for(lambda: noted.exists() and noted.read_text().strip()).startswith(f"{url}?token=")
        expect(visit(url).go("runs").locator("tbody th code")).to_have_text(["first"])


def test_a_folder_works_below_any_path_of_a_static_host(stored, visit):
    export(Site(stored.root / ".niceeval"), stored.root / "www/reports/today")
    with hosted(stored.root / "www") as url:
        viewer = visit(f"{url}reports/today/")
        expect(viewer.go("attempt/second/local/e1/a1").locator("h1")).to_have_text("e1")
        expect(viewer.go("attempt/second/local/e9/a1")).to_contain_text("This export does not hold that.")
        assert "404" in viewer.faults.pop()


def test_an_export_replaces_an_earlier_one_and_nothing_else(stored):
    results, out = stored.root / ".niceeval", stored.root / "site"
    export(Site(results), out)
    (out / "CNAME").write_text("mine")
    export(Site(results, only=["first"]), out)
    assert sorted(path.name for path in out.iterdir()) == ["CNAME", "data", "index.html"]
    assert not any("second" in file.read_text() for file in out.glob("data/*"))

    for name in ("index.html", "data/mine.csv"):
        stored.write({f"{name}.site/{name}": "mine"})
        with pytest.raises(UsageError, match="is not from an earlier export, so it stays"):
            export(Site(results), stored.root / f"{name}.site")
        assert (stored.root / f"{name}.site/{name}").read_text() == "mine"
    with pytest.raises(UsageError, match="cannot be written"):
        export(Site(results), out / "CNAME/report.html")


@pytest.mark.parametrize("limit", ["MAX_EXPORTED_SIDES", "MAX_COMPARED_ATTEMPTS"])
def test_an_export_says_which_runs_it_does_not_compare(tmp_path, view, monkeypatch, limit):
    monkeypatch.setattr(f"niceeval.view.site.{limit}", 2)
    for run_id in ("r1", "r2", "r3"):
        store_run(tmp_path, run_id, attempts("P"))
    viewer = view("file")
    expect(viewer.go("compare?a=r2&b=r3")).to_contain_text("Too little data")
    expect(viewer.go("compare?a=r1&b=r3")).to_contain_text("compares its 2 newest results, and r1 is not")


def test_it_works_from_a_wheel_with_no_node(stored, visit, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=REPO, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    # -S reads no .pth file, so the checkout is out of reach while the dependencies are not.
    env = {"PATH": "", "PYTHONPATH": f"{tmp_path / 'installed'}{os.pathsep}{sysconfig.get_path('purelib')}"}
    command = [sys.executable, "-S", "-m", "niceeval", "view", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with serving(subprocess.Popen(command, cwd=stored.root, env=env, **pipes)) as url:
        main = visit(url).go()
        expect(main.locator(".rate strong")).to_have_text("50%")
        expect(main).to_have_css("display", "grid")
