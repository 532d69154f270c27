"""A run that is absent, unfinished, damaged or too new gets a notice, and hides no other."""

import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from niceeval.model import Evidence
from niceeval.model.events import Message
from niceeval.model.evidence import LogLine
from niceeval.results.store import RunStore
from niceeval.view import Server, Site
from tests.support.stored import attempt, attempts, store_run
from tests.view.browsing import MODES, in_thread
from tests.view.writing import edit_run, store_evidence


def kill(run, lines):
    """Leaves the run as `kill -9` would, in the middle of a line."""
    kept = (run / "attempts.jsonl").read_text().splitlines(keepends=True)
    (run / "attempts.jsonl").write_text("".join(kept[:lines]) + kept[lines][:30])
    (run / "summary.json").unlink()
    edit_run(run, completedAt=None)


def test_with_no_results_it_says_how_to_get_some_and_shows_them_on_reload(tmp_path, view):
    viewer = view()
    for address in ("", "compare", "evals", "runs"):
        expect(viewer.go(address)).to_contain_text("No results yet")
    expect(viewer.go().locator("pre")).to_have_text("niceeval exp")
    store_run(tmp_path, "r1", attempts("P F"))
    expect(viewer.reload().locator(".rate strong")).to_have_text("50%")
    store_run(tmp_path, "r2", attempts("P P"))
    expect(viewer.reload().locator(".rate strong")).to_have_text("100%")
    shutil.rmtree(tmp_path / ".niceeval/r2")
    expect(viewer.reload().locator(".rate strong")).to_have_text("50%")


@pytest.mark.parametrize("mode", MODES)
def test_bad_runs_get_a_notice_and_hide_no_other(tmp_path, view, mode):
    store_run(tmp_path, "r1", attempts("P F", experiment="whole"))
    kill(store_run(tmp_path, "r2", attempts("P P P", experiment="killed")), lines=1)
    (store_run(tmp_path, "r3", attempts("P")) / "run.json").write_text('{"format": "nicee')
    edit_run(store_run(tmp_path, "r4", attempts("P")), formatVersion=2)
    viewer = view(mode)

    for address in ("runs", ""):
        main = viewer.go(address)
        expect(main).to_contain_text("It was killed before it finished.")
        expect(main).to_contain_text("Lines of attempts.jsonl that cannot be read: 1.")
        expect(main).to_contain_text("r3/run.json is damaged")
        expect(main).to_contain_text("formatVersion 2, and this niceeval reads up to 1. Upgrade niceeval")
        assert str(tmp_path) not in main.text_content()
    expect(viewer.row("experiments", "whole")).to_contain_text("50%")
    expect(viewer.row("experiments", "killed")).to_contain_text("no verdict2 of 3 attempts have no result")
    expect(viewer.row("grid", "e2").get_by_role("img", name="attempt 1: no result")).to_be_visible()
    expect(viewer.go("compare")).to_contain_text("It was killed before it finished.")
    for address in ("?run=r4", "attempt/r4/local/e0/a1"):
        expect(viewer.go(address)).to_contain_text("Upgrade niceeval")


def test_with_only_unreadable_runs_it_does_not_claim_that_there_are_none(tmp_path, view):
    edit_run(store_run(tmp_path, "r1", attempts("P")), formatVersion=2)
    main = view().go()
    expect(main).to_contain_text("Upgrade niceeval")
    expect(main.locator("h1")).to_have_text("No results to show")


def test_a_run_that_goes_on_grows_on_reload_and_hides_no_full_run(tmp_path, view):
    store_run(tmp_path, "r1", attempts("F F"))
    run = store_run(tmp_path, "r2", attempts("P P"))
    kill(run, lines=0)
    store = RunStore(run)
    viewer = view()
    main = viewer.go()
    expect(main).to_contain_text("Run r2: It is still going on.")
    expect(main.locator(".rate strong")).to_have_text("0%")
    store.append(attempt("e0"))
    expect(viewer.reload().locator(".rate strong")).to_have_text("0%")
    viewer.page.get_by_role("link", name="Run r2").click()
    expect(main.locator(".rate strong")).to_have_text("100%")
    store.close()
    expect(viewer.reload()).to_contain_text("Run r2: It was killed")


def test_one_page_load_sees_one_state_of_a_growing_run(tmp_path):
    run = store_run(tmp_path, "r1", attempts("P P"))
    kill(run, lines=1)
    site, store = Site(run.parent), RunStore(run)
    site.document("index")
    store.append(attempt("e1"))
    store.close()
    assert json.loads(site.document("run/r1"))["passed"] == 1
    site.document("index")
    assert json.loads(site.document("run/r1"))["passed"] == 2


def test_a_damaged_file_costs_only_its_own_part_of_an_attempt(tmp_path, view):
    result = attempt("e", "errored", error="it broke")
    run = store_run(tmp_path, "r1", [result])
    folder = store_evidence(run, result, Evidence(logs=[LogLine(source="eval", text="kept")]))
    events = [{"type": "from.a.later.release"}, Message(text="hello", turn=1).model_dump(mode="json")]
    (folder / "events.json").write_text("\ufeff" + json.dumps(events))
    (folder / "trace.json").write_text('[{"name": 3}]')
    (folder / "diff.json").write_text("[{")
    (run / "sources.json").write_text("[]")
    viewer = view()
    main = viewer.go("attempt/r1/local/e/a1")
    for text in ("it broke", "hello", "trace.json is damaged", "diff.json is damaged", "sources.json is dam"):
        expect(main).to_contain_text(text)
    viewer.tab("logs")
    expect(main).to_contain_text("kept")
    (folder / "events.json").write_text("[{")
    viewer.reload()
    viewer.tab("conversation")
    expect(main).to_contain_text("events.json is damaged")
    expect(main).not_to_contain_text("Nothing was sent")


def test_it_says_so_when_the_server_has_gone(tmp_path, visit):
    store_run(tmp_path, "r1", attempts("P"))
    with in_thread(Server(Site(tmp_path / ".niceeval"))) as url:
        viewer = visit(url)
        expect(viewer.go("runs")).to_contain_text("1 run")
    expect(viewer.go("evals")).to_contain_text("The server does not answer.")
    assert "ERR_CONNECTION_REFUSED" in viewer.faults.pop()


def places(value, path=()):
    yield path
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield from places(value[key], (*path, key))


@settings(suppress_health_check=[HealthCheck.too_slow])
@given(st.data())
def test_no_wrong_value_in_a_real_run_breaks_a_document(bookshop, tmp_path_factory, data):
    real = bookshop.latest.folder
    results = tmp_path_factory.mktemp("wrong")
    run, name = results / real.name, data.draw(st.sampled_from(["careful/shop/advice", "hasty/shop/refund"]))
    shutil.copytree(real / name / "a1", run / name / "a1")
    for file in ("run.json", "sources.json", "attempts.jsonl"):
        shutil.copy(real / file, run)
    file = data.draw(st.sampled_from(sorted(run.rglob("*.json*"))))
    lines = file.read_text().splitlines()
    at = next(n for n, line in enumerate(lines) if len(lines) == 1 or f"{name}/a1" in line)
    box = holder = [json.loads(lines[at])]
    *parents, last = data.draw(st.sampled_from([*places(box)][1:]))
    for key in parents:
        holder = holder[key]
    holder[last] = data.draw(st.sampled_from([None, -1, 0, 10**30, 1e308, "", "x", [], {}, [None], True]))
    lines[at] = json.dumps(box[0])
    file.write_text("\n".join(lines))
    site, side = Site(results), f"{run.name}/0"
    for each in ("index", "catalogue", f"attempt/{run.name}/{name}/a1", f"compare/{side}/{side}"):
        assert isinstance(json.loads(site.document(each)), dict)
