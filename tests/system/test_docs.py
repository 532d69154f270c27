"""Runs the examples of the core pages, and follows every page's links."""

import re
import shlex

import pytest

from tests.support.pages import blocks, files
from tests.support.suites import Suite
from tests.support.system import REPO

PAGES = (
    "../README",
    "getting-started",
    "evals",
    "assertions",
    "experiments",
    "cli",
    "results",
    "reuse",
    "daily-loop",
)
MANUAL = [
    REPO / "README.md",
    *REPO.glob("docs/*.md"),
    *REPO.glob("sdk_*/README.md"),
    *REPO.glob("examples/*/README.md"),
]


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path):
    """A Python block's first line names its file, and a command's comment gives any exit code but 0."""
    commands = "".join(block.content for block in blocks(f"{page}.md") if block.info == "sh")
    suite = Suite(tmp_path) if page == "getting-started" else Suite.example("quickstart", tmp_path)
    suite.write(files(f"{page}.md"))
    for line in commands.splitlines() or ["niceeval exp local"]:
        code = re.search(r"# exit (\d)", line)
        ran = suite.run(*shlex.split(line, comments=True)[1:], code=int(code[1]) if code else 0)
        assert not ran.stderr


def anchors(page):
    page = page / "README.md" if page.is_dir() else page
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: str(page.relative_to(REPO)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    index = (REPO / "docs/README.md").read_text()
    assert [page.name for page in REPO.glob("docs/*.md") if f"({page.name})" not in index] == ["README.md"]
