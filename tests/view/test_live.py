"""An open page follows a run by itself."""

import json
import random

import pytest
from playwright.sync_api import expect
from pydantic_core import to_json

from niceeval.model import Assertion
from niceeval.model.events import ActionCalled, ActionResult, Message
from niceeval.results import Run, attempt_lines, batches, flights, layout
from niceeval.results.statistics import describe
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


def any_result(rng, experiment, name, number):
    judge = Assertion(
        name=f"judge.rubric({rng.choice('aaaaaaaaab')})",
        location="e.py:3",
        judge_call=0,
        outcome=rng.choice(["passed", "failed"]),
        score=rng.random(),
    )
    return attempt(
        name,
        rng.choice(["passed", "passed", "failed", "errored", "skipped"]),
        number,
        experiment,
        tokens=rng.choice([None, rng.randrange(900)]),
        estimated_cost_usd=rng.choice([None, rng.random()]),
        cost_complete=rng.random() < 0.9,
        duration_ms=rng.randrange(5000),
        metrics={rng.choice("xyz"): rng.random()},
        assertions=[judge] * rng.randrange(2),
    )


def with_changes(old, new):
    """What the page makes of a document that may hold only changes."""
    if not new["onlyChanges"]:
        return new
    cells = [
        list(({cell[0]: cell for cell in before} | {cell[0]: cell for cell in changed}).values())
        for before, changed in zip(old["cells"], new["cells"], strict=True)
    ]
    return new | {"cells": cells, "tags": old["tags"], "onlyChanges": False}


@pytest.mark.parametrize("seed", range(12))
def test_a_followed_run_equals_a_fresh_load(seed, tmp_path, monkeypatch):
    rng, folder = random.Random(seed), tmp_path / "r1"
    monkeypatch.setattr(batches, "BATCH_ATTEMPTS", rng.choice([1, 4, 9]))
    keys = [(side, f"e{n}", k) for side in "ab" for n in range(9) for k in range(1, seed % 3 + 2)]
    info = info_for([any_result(rng, *key) for key in keys], "r1", early_exit=seed % 4 == 0)
    folder.mkdir()
    store = RunStore(folder)
    store.write(layout.RUN_FILE, info.model_copy(update={"completed_at": None}))
    site, shown, partial = Site(tmp_path), {"version": None}, 0
    for step in range(15):
        # Results come in any order, and some are repeated or were never planned.
        for key in rng.choices([*keys, ("a", "e0", 7)], k=rng.randrange(8)):
            store.append(any_result(rng, *key))
        if step == 5:
            store.write(layout.RUN_FILE, info.model_copy(update={"completed_at": None, "warnings": ["Hm."]}))
        if step == 9:  # It is killed within a line, and then resumed.
            with (folder / layout.ATTEMPTS_FILE).open("a") as file:
                file.write('{"half a line')
            store.close()
        if step == 14:
            store.write(layout.RUN_FILE, info)
            store.close()
        index = site.document("index")
        if step in (9, 14) or rng.random() < 0.8:
            document = json.loads(site.document(f"since/{shown['version']}/run/r1"))
            shown, fresh = with_changes(shown, document), Site(tmp_path)
            partial += document["onlyChanges"]
            assert (index, shown) == (fresh.document("index"), json.loads(fresh.document("run/r1")))
        if step == 9:
            store = RunStore(folder)
    run = Run(folder)
    assert partial
    for each in run.summary.experiments:
        own = [result for result in run.attempts if result.experiment == each.id]
        assert each.statistics == describe(own, early_exit=each.early_exit)


def test_the_page_fetches_only_the_changed_cells_and_ends_as_a_fresh_one(growing, view):
    store, results = growing
    viewer, sizes = view(), []
    main = viewer.go("?q=9")
    viewer.page.on(
        "response", lambda reply: "run%2F" in reply.url and sizes.append(len(reply.json()["cells"][0]))
    )
    for passed, new in ((20, results[:20]), (30, results[180:])):
        for result in new:
            store.append(result)
        expect(main.get_by_role("button", name="passed")).to_contain_text(str(passed))
    expect(main.get_by_role("button", name="failed")).to_contain_text("10")
    followed = main.inner_text()
    assert set(sizes) == {batches.BATCH_ATTEMPTS, 200 - batches.BATCH_ATTEMPTS}
    expect(viewer.reload()).to_have_text(followed, use_inner_text=True)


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


def test_an_attempt_in_flight_is_read_and_sent_from_where_it_was(growing, view, monkeypatch):
    (store, results), added, sizes, add = growing, [], [], flights.FlightReader._add
    monkeypatch.setattr(flights.FlightReader, "_add", lambda *args: added.append(args[1]) or add(*args))
    files, header = flights.FlightFiles(store.folder), flights.Header(key=results[0].key, tries=1)

    def lines(*events):
        return b"".join(to_json({"event": each}) + b"\n" for each in events)

    def begin(word):
        events = (ActionCalled(call_id="c", name="look"), Message(text=f"{word} " + "long " * 20_000))
        files.add(header, to_json({"result": results[0]}) + b"\n" + lines(*events), anew=True)

    begin("hunter22")
    viewer = view()
    main = viewer.go("live/r1/local/e000/a1")
    expect(main.locator(".call")).to_contain_text("pending")
    viewer.page.on("response", lambda reply: "flight" in reply.url and sizes.append(len(reply.body())))
    last = lines(Message(text="Found it"))
    files.add(header, lines(ActionResult(call_id="c", status="completed")) + last[:9], anew=False)
    expect(main.locator(".call")).to_contain_text("completed")
    files.add(header, last[9:], anew=False)
    expect(main).to_contain_text("Found it")
    expect(main).to_contain_text("hunter22 long")
    assert len(added) == 5
    assert max(sizes) < 2000

    begin("[masked]")
    expect(main).to_contain_text("[masked] long")
    assert not {"hunter22", "Found"} & set(main.inner_text().split())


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
