"""The main paths in Firefox: served, and from both kinds of export on disk."""

import re

import pytest

from tests.support.suites import wait_for
from tests.view.browsing import MODES
from tests.view.firefox import ENTER, launched

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    home = tmp_path_factory.mktemp("firefox")
    with launched(home) as tab:
        tab.send("/window/rect", width=1280, height=900)
        yield tab
    console = (home / "console.log").read_text()
    assert (
        re.findall(
            r"JavaScript error: (?:file|http):.*|console\.error: .*(?:Type|Reference)Error.*html.*", console
        )
        == []
    )


@pytest.mark.parametrize("mode", MODES)
def test_from_the_overview_to_a_miss_and_through_every_view(tab, addresses, mode):
    tab.open(addresses[mode])
    tab.shows(".experiments", "57.1%")
    tab.shows("[aria-label=History] .legend", "hasty")
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(247, 247, 249)"
    tab.click(".slices > summary")
    tab.shows(".sliced", "money")

    tab.press("/delivered")
    wait_for(lambda: tab.texts(".grid [data-row]") == ["shop/status/1042"])
    tab.click("[data-focus=cost]")
    tab.shows("[aria-sort]", "Mean cost")
    assert tab.texts(".grid [data-row]") == ["shop/status/1042"]

    tab.open(f"{addresses[mode]}#/?q=tag:money&missed=hasty")
    tab.shows(".grid", "shop/refund")
    tab.press(f"/{ENTER}{ENTER}")
    tab.shows(".reason", "order: expected 1042, got 1024")
    tab.shows(".source .marked.bad", "called_tool")
    tab.press("]nn")
    tab.shows("h1", "shop/advice")
    tab.shows(".tabs [aria-current]", "assertions")
    tab.click("[data-focus=artifacts]")
    tab.click(".file > summary")
    tab.shows(".awaited pre", "Tide Tables, shelf 4")
    tab.click("[data-focus=trace]")
    tab.shows(".span", "librarian")
    tab.send("/back")
    tab.shows(".awaited pre", "Tide Tables, shelf 4")

    tab.click(".rival")
    tab.shows("[aria-label='Transcript B']", "Try something about the sea.")
    assert tab.evaluate("document.activeElement.ariaLabel") == "Transcripts"
    for key, selector, text in (("3", ".catalogue", "never run"), ("4", ".runs", "≥ $0.24")):
        tab.press(key)
        tab.shows(selector, text)
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
