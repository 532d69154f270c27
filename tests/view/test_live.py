"""An open page follows a run by itself."""

import json

import pytest
from playwright.sync_api import expect

from niceeval.results import attempt_lines, layout
from niceeval.results.store import RunStore
from niceeval.view import Site
from tests.support.stored import attempt, info_for, store_run
from tests.support.suites import Suite, finish
from tests.view.test_access import VIOLATIONS, axe  # noqa: F401 - a fixture

EVAL = """
import os, pathlib

async def until(name):
    while not pathlib.Path(os.environ["SIGNALS"], name).exists():
        await asyncio.sleep(0.05)

@define_eval(timeout=280)
async def slow(t):
    await t.send(script(call("look", output="zq81-hunter-55xk found"), usage(costUSD=1.5), end()))
    await until("second")
    await t.send(script(say("Second reply"), end()))
    await until("end")
    t.message_includes("Second")
"""


@pytest.fixture
def growing(tmp_path):
    """A run of 200 evals that is going on, and the results that it is going to store."""
    results = [attempt(f"e{n:03}", "failed" if n >= 190 else "passed") for n in range(200)]
    folder = tmp_path / layout.RESULTS_DIR / "r1"
    folder.mkdir(parents=True)
    store = RunStore(folder)
    store.write(layout.RUN_FILE, info_for(results, "r1").model_copy(update={"completed_at": None}))
    yield store, results
    store.close()


def test_the_server_reads_only_the_new_attempts(growing, tmp_path, monkeypatch):
    (store, results), parsed, parse = growing, [], attempt_lines._parse
    monkeypatch.setattr(attempt_lines, "_parse", lambda line: parsed.append(line) or parse(line))
    site = Site(tmp_path / layout.RESULTS_DIR)
    for size in (10, 20, 30):
        for result in results[size - 10 : size]:
            store.append(result)
        if size == 30:
            with (store.folder / layout.ATTEMPTS_FILE).open("a") as file:
                file.write('{"half a line')
        site.document("index")
        run = json.loads(site.document("run/r1"))
        assert (run["passed"], len(parsed), run["notices"]) == (size, size, ["It is still going on."])


def test_new_results_show_and_the_reader_stays_in_place(growing, view, tmp_path):
    store, results = growing
    for result in results[:100]:
        store.append(result)
    viewer = view()
    page, main = viewer.page, viewer.go("?run=r1")
    main.get_by_role("button", name="Show more").click()
    row = main.get_by_role("link", name="e070", exact=True)
    row.focus()
    top = row.bounding_box()["y"]
    for result in results[190:195]:
        store.append(result)
    expect(main).to_contain_text("105 of 200 finished")
    expect(main.locator("[data-row]").first).to_have_text("e190")
    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == pytest.approx(top, abs=2)

    page.keyboard.press("/")
    page.keyboard.type("e9")
    page.keyboard.press("ArrowLeft")
    store.append(results[195])
    expect(main.get_by_role("button", name="failed")).to_contain_text("6")
    page.keyboard.type("1")
    expect(main.get_by_role("searchbox")).to_have_value("e19")
    expect(main.locator("[data-row]")).to_have_count(10)

    viewer.go("runs")
    store_run(tmp_path, "r2", [attempt()])
    expect(main.locator("[data-row]")).to_have_count(2)
    store.append(results[196])
    page.go_back()
    expect(main.get_by_role("button", name="failed")).to_contain_text("7")


def test_the_review_opens_on_the_newest_results_and_a_lost_server_is_told(growing, view):
    store, results = growing
    viewer = view()
    page, main = viewer.page, viewer.go()
    expect(viewer.row("experiments", "local")).to_contain_text("200 of 200 attempts have no result")

    # A hidden tab asks for no pulse.
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    for result in results[:3]:
        store.append(result)
    expect(viewer.go("review")).to_contain_text("0 of 3 verdicts labelled")
    expect(main).to_contain_text("still going on, so its queue will grow")

    page.evaluate("delete document.hidden")
    warning = page.get_by_text("This page no longer updates")
    expect(warning).to_be_hidden()
    page.route("**/data/pulse", lambda route: route.abort())
    expect(warning).to_be_visible()
    page.unroute("**/data/pulse")
    expect(warning).to_be_hidden()


@pytest.mark.slow
def test_an_empty_page_follows_a_real_attempt_to_its_verdict(view, tmp_path_factory, tmp_path, axe):  # noqa: F811
    suite, signals = Suite.scripted(tmp_path).evals(EVAL), tmp_path_factory.mktemp("signals")
    viewer = view(viewport={"width": 390, "height": 800})
    viewer.page.add_init_script(axe)
    main = viewer.go()
    expect(main).to_contain_text("No results yet")
    with suite.start("exp", env={"SHOP_API_KEY": "zq81-hunter-55xk", "SIGNALS": str(signals)}) as process:
        try:
            flight = main.get_by_role("link", name="local/a/slow/a1")
            expect(flight).to_be_visible(timeout=200_000)
            assert (viewer.page.evaluate(VIOLATIONS), viewer.overflow()) == ([], 0)
            flight.click()
            expect(main).to_contain_text("$1.50")
            main.locator("summary", has_text="look").click()
            (signals / "second").touch()
            expect(main.locator(".message.agent")).to_contain_text("Second reply")
            expect(main.locator("details[open]")).to_contain_text("[masked] found")
            assert (viewer.page.evaluate(VIOLATIONS), viewer.overflow()) == ([], 0)
            (signals / "end").touch()
            expect(main.locator(".title")).to_contain_text("passed")
            assert "#/attempt/" in viewer.page.url
            assert finish(process).code == 0
        finally:
            process.kill()
