import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.judges import stand_in, verdict
from tests.support.suites import Suite
from tests.support.system import need
from tests.view.browsing import PATIENCE_MS, Viewer, published, serving

expect.set_options(timeout=PATIENCE_MS)

CLASSIFICATIONS = {
    "refund": {"category": "model", "by": "model", "model": "stand-in", "reason": "It mistyped the order."},
    "stock": {"category": "infra", "by": "rule", "model": None, "reason": "The adapter broke."},
}


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop, so it must be gone before another module's async tests."""
    with sync_playwright() as playwright:
        # No name resolves, so a page that did reach out would get nowhere.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with playwright.chromium.launch(executable_path=need("chromium"), args=[offline]) as browser:
            yield browser


@pytest.fixture
def visit(browser):
    """Opens an address in a fresh tab. The test fails on any console error or outside request."""
    viewers = []

    def open_tab(url, **options):
        viewers.append(Viewer(browser.new_page(**options), url))
        return viewers[-1]

    yield open_tab
    for viewer in viewers:
        viewer.page.close()
    assert [fault for viewer in viewers for fault in viewer.faults] == []


@pytest.fixture
def view(visit, tmp_path):
    """Opens the results that the test has stored in `tmp_path`."""
    with ExitStack() as stack:
        yield lambda mode="served", **options: visit(
            stack.enter_context(published(tmp_path / ".niceeval", mode, tmp_path)), **options
        )


def judge(request):
    if "on shelf 4" in json.dumps(request):
        return verdict("Y", "It names Tide Tables.")
    return verdict("N", "The reply speaks of the sea, and names no book.")


def run_bookshop(root):
    suite = Suite(shutil.copytree(Path(__file__).parent / "suite", root))
    with stand_in(judge) as server:
        env = {"JUDGE_URL": server.url}
        suite.run("exp", "careful", "--runs", "1", env=env, code=0)
        suite.run("exp", env=env, code=3)
    for name, content in CLASSIFICATIONS.items():
        (suite.latest.folder / f"hasty/shop/{name}/a1/classification.json").write_text(json.dumps(content))
    return suite


@pytest.fixture(scope="session")
def bookshop(tmp_path_factory):
    """Two real runs of the suite beside this file: one of `careful`, then one of every experiment."""
    return run_bookshop(tmp_path_factory.mktemp("view") / "bookshop")


@pytest.fixture(scope="session")
def addresses(bookshop):
    """The bookshop's viewer in each mode, made by the real command."""
    bookshop.run("view", "--out", "exported", code=0)
    bookshop.run("view", "--out", "exported.html", code=0)
    with serving(bookshop.start("view", "--port", 0)) as url:
        folder, file = bookshop.root / "exported/index.html", bookshop.root / "exported.html"
        yield {"served": url, "folder": folder.as_uri(), "file": file.as_uri()}
