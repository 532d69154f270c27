"""Open pages follow an attempt through retries, a kill and a resume."""

import pytest
from playwright.sync_api import expect
from pydantic_core import to_json

from niceeval.results import flights, layout
from niceeval.results.lost import lost_try, with_earlier_spend
from niceeval.results.store import RunStore
from tests.support.stored import attempt, info_for, store_run
from tests.support.suites import Suite, finish

KEY = ("local", "e", 1)
LOST = lost_try(KEY, estimated_cost_usd=1.0)
PASSED = with_earlier_spend(LOST, attempt(estimated_cost_usd=1.0, duration_ms=6000))
# A hidden tab asks for no pulse.
HIDE = "Object.defineProperty(document, 'hidden', {value: true, configurable: true})"

AGENT = """
import asyncio, os, pathlib
from niceeval_sdk import Turn, define_agent, events, serve

async def send(input, ctx):
    ctx.report_usage(input_tokens=10, output_tokens=1, cost_usd=1.0)
    ctx.emit(events.message(os.environ["WORD"]))
    while not pathlib.Path(os.environ["SIGNALS"], os.environ["WORD"]).exists():
        await asyncio.sleep(0.05)
    return Turn(events=[events.message("good")])

serve(define_agent(name="slow", send=send))
"""
EVAL = """
@define_eval(timeout=280)
async def slow(t):
    await t.send("hi")
    t.message_includes("good")
"""


@pytest.fixture
def store(tmp_path):
    """A run of one attempt that is going on."""
    folder = tmp_path / layout.RESULTS_DIR / "r1"
    folder.mkdir(parents=True)
    store = RunStore(folder)
    store.write(layout.RUN_FILE, info_for([PASSED], "r1").model_copy(update={"completed_at": None}))
    yield store
    store.close()


def record(store, tries, dollars):
    files, result = flights.FlightFiles(store.folder), lost_try(KEY, estimated_cost_usd=dollars)
    files.add(flights.Header(key=KEY, tries=tries), to_json({"result": result}) + b"\n", anew=True)
    return files


def test_a_retry_keeps_the_spend_and_names_the_try(store, view):
    def give_up(result):
        store.write_files(result.artifacts_dir, {layout.TRY_FILE: result.model_dump_json().encode()})
        return result

    files = record(store, 1, 5.0)
    main = view().go("live/latest/local/e/a1")
    expect(main.locator(".figures")).to_contain_text("Cost so far≥ $5.00")
    first = give_up(attempt(outcome="errored", error="busy", estimated_cost_usd=5.0, retry_due=True))
    files.drop(KEY)
    expect(main).to_contain_text("Try 1 was given up: busy")
    expect(main.locator(".title")).to_contain_text("waiting")
    expect(main.locator(".figures")).to_contain_text("Cost so far≥ $5.00")

    # This try is too short to get a record.
    give_up(with_earlier_spend(first, first.model_copy(update={"error": "still busy"})))
    expect(main).to_contain_text("Try 2 was given up: still busy")
    record(store, 3, 0.01)
    expect(main.locator(".figures")).to_contain_text("Try3")
    expect(main.locator(".figures")).to_contain_text("Cost so far, over 3 tries≥ $10.01")


def test_a_hidden_page_catches_up_with_a_resumed_try(store, view):
    record(store, 1, 1.0)
    viewer = view()
    main = viewer.go("live/r1/local/e/a1")
    expect(main.locator(".figures")).to_contain_text("Cost so far≥ $1.00")
    viewer.page.evaluate(HIDE)
    store.append(LOST)
    record(store, 2, 1.0)
    viewer.page.evaluate("delete document.hidden")
    expect(main.locator(".figures")).to_contain_text("Cost so far, over 2 tries≥ $2.00")


def test_an_open_attempt_gives_way_to_the_result_that_replaces_it(store, view):
    store.append(LOST)
    viewer = view()
    main = viewer.go("attempt/r1/local/e/a1")
    expect(main.locator(".figures")).to_contain_text("Timeunknown")
    expect(main.get_by_role("link", name="Follow it")).to_have_attribute("href", "#/live/r1/local/e/a1")
    store.append(PASSED)
    expect(main.locator(".title")).to_contain_text("passed")
    followed = main.inner_text()
    expect(viewer.reload()).to_have_text(followed, use_inner_text=True)
    main.get_by_label("Try").select_option("Try 1, given up")
    expect(main.locator(".figures")).to_contain_text("Timeunknown")


@pytest.mark.parametrize("address", ["attempt/r1/local/e/a1", "compare?a=r0:local&b=r1:local&eval=e"])
def test_back_does_not_restore_a_replaced_result(store, view, tmp_path, address):
    store_run(tmp_path, "r0", [attempt()])
    store.append(LOST)
    viewer = view()
    main = viewer.go(address)
    expect(main).to_contain_text("the run stopped before")
    viewer.go("runs")
    viewer.page.evaluate(HIDE)
    store.append(PASSED)
    viewer.page.go_back()
    expect(main).to_contain_text("Cost, over 2 tries≥ $2.00")
    restored = viewer.drawn().inner_text()
    expect(viewer.reload()).to_have_text(restored, use_inner_text=True)


@pytest.mark.slow
def test_a_page_follows_a_real_attempt_through_a_kill_and_a_resume(view, tmp_path, tmp_path_factory):
    suite = Suite.scripted(tmp_path).experiment(agent='launch("../slow.py")')
    suite.write({"slow.py": AGENT}).evals(EVAL)
    signals, viewer = tmp_path_factory.mktemp("signals"), view()
    main = viewer.go()
    with suite.start("exp", env={"WORD": "first", "SIGNALS": str(signals)}) as process:
        try:
            main.locator('a[href^="#/live/"]').click(timeout=200_000)
            expect(main.locator(".message.agent")).to_contain_text("first")
            expect(main).not_to_contain_text("0ms")
        finally:
            process.kill()
    expect(main).to_contain_text("The run stopped here")
    expect(main).to_contain_text("Turn 1losttime unknown")
    with suite.start("exp", "--resume", env={"WORD": "second", "SIGNALS": str(signals)}) as process:
        try:
            expect(main.locator(".message.agent")).to_contain_text("second", timeout=200_000)
            expect(main.locator(".figures")).to_contain_text("Cost so far, over 2 tries≥ $2.00")
            (signals / "second").touch()
            expect(main.locator(".title")).to_contain_text("passed")
            assert finish(process).code == 0
        finally:
            process.kill()
    figures = main.locator(".figures").inner_text()
    expect(viewer.reload().locator(".figures")).to_have_text(figures, use_inner_text=True)
    main.get_by_label("Try").select_option("Try 1, given up")
    expect(main.locator(".figures")).to_contain_text("Timeunknown")
    expect(main).to_contain_text("Turn 1losttime unknown")


def test_the_median_time_says_that_it_leaves_out_a_lost_try(view, tmp_path):
    store_run(tmp_path, "r1", [LOST, attempt("f", duration_ms=6000)])
    expect(view().go().locator('[data-label="Median time"]')).to_contain_text("6.0sfrom 1 of 2")
