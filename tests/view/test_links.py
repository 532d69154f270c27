"""A link keeps what the reader chose, takes names as the commands do, and never misleads about a run."""

import json
import re

import pytest
from playwright.sync_api import expect

from niceeval.model import UsageError
from niceeval.view import Site, export
from tests.support.stored import attempt, attempts, store_run
from tests.view.writing import edit_run

FIRST, SECOND = "20260301T093000000Z-aaaa", "20260302T093000000Z-bbbb"


def two(x, y):
    return attempts(x, experiment="x") + attempts(y, experiment="y")


def options(viewer):
    return viewer.page.evaluate("Object.fromEntries(new URLSearchParams(location.hash.split('?')[1]))")


def test_a_search_and_a_filter_outlast_every_other_choice(tmp_path, view):
    store_run(tmp_path, FIRST, two("PP FP PP FF", "PP PP FF FF"))
    store_run(tmp_path, SECOND, two("PP PF PP FF", "PP FP FF FF"))
    viewer = view()
    main = viewer.go()
    rows, search = main.locator(".grid [data-row]"), main.get_by_role("searchbox")
    search.fill("e1")
    main.get_by_role("button", name="failed").click()
    main.get_by_role("link", name="Mean cost").click()
    expect(main.locator("[aria-sort]")).to_have_text("Mean cost")
    main.get_by_label("Run", exact=True).select_option(index=2)
    expect(main.locator("h1")).to_contain_text("aaaa")
    expect(rows).to_have_text(["e1"])
    assert options(viewer) == {"q": "e1", "show": "failed", "sort": "cost", "run": FIRST}

    search.clear()
    main.get_by_role("button", name="all").click()
    main.get_by_role("link", name="Median time").click()
    expect(main.locator("[aria-sort]")).to_have_text("Median time")
    assert options(viewer) == {"sort": "time", "run": FIRST}

    main.get_by_label("Missed by").select_option("Missed by y")
    expect(rows).to_have_text(["e2", "e3"])
    main.get_by_label("Passed by").select_option("Passed by x")
    expect(rows).to_have_text(["e2"])
    viewer.reload()
    rows.click()
    expect(main.locator(".crumbs")).to_contain_text("y attempt 1")

    viewer.go("compare?eval=e1")
    search.fill("e1")
    main.get_by_role("link", name="Attempt 1 of A").click()
    expect(main.get_by_role("link", name="Attempt 1 of A")).to_have_attribute("aria-current", "true")
    main.get_by_role("link", name="Swap").click()
    expect(main.get_by_label("Baseline experiment")).to_have_value("y")
    assert options(viewer) == {"a": f"{SECOND}:y", "b": f"{SECOND}:x", "eval": "e1", "q": "e1", "bn": "1"}


def test_a_rescore_or_a_part_is_marked_and_never_passes_for_the_latest(tmp_path, view):
    evals = [{"id": f"e{n}"} for n in range(5)]
    runs = {
        "r1": ("P P P P P", {}),
        "r2": ("P P F F F", {}),
        "r3": ("P P P P P", {"rescoredFrom": "r1"}),
        "r4": ("P", {"settings": {"evals": ["e0"]}}),
    }
    for name, (pattern, fields) in runs.items():
        edit_run(store_run(tmp_path, name, attempts(pattern)), evals=evals, **fields)
    part = "only some of the evals (e0)"
    viewer = view()
    main = viewer.go()
    expect(main.locator(".rate strong")).to_have_text("40%")
    expect(main).to_contain_text(f"A newer run of local, r4, is not a full one: {part}.")
    history = main.get_by_role("figure", name="History")
    expect(history.locator(".partial title")).to_contain_text(["a rescore", part])
    assert len(history.locator(".trend").get_attribute("points").split()) == 2

    expect(viewer.go("?run=r4").locator(".experiments .run-mark")).to_have_text(part)
    expect(main.get_by_role("figure", name="Pass rate by time").locator(".partial")).to_have_count(1)
    expect(viewer.go("compare").locator(".headline")).to_contain_text("A 100%, B 40%")
    expect(viewer.go("compare?a=r2&b=r3")).to_contain_text("B is not a full run: a rescore.")
    expect(viewer.go("eval/e4").locator(".chip")).to_have_attribute("aria-label", re.compile("failed$"))
    expect(viewer.go("runs").locator(".run-mark")).to_have_text([part, "a rescore"])
    links = main.get_by_role("link", name="compare").evaluate_all("all => all.map(a => a.hash)")
    assert [re.findall(r"r\d", each) for each in links] == [["r2", "r4"], ["r1", "r3"], ["r1", "r2"]]


def test_an_old_tab_opens_a_new_run_and_finds_runs_by_date(tmp_path, view):
    store_run(tmp_path, "r1", attempts("P"))
    viewer = view(timezone_id="Asia/Tokyo")
    main = viewer.go()
    edit_run(store_run(tmp_path, "r2", attempts("F")), startedAt="2026-04-16T20:00:00Z")
    expect(viewer.go("attempt/r2/local/e0/a1").locator(".title")).to_have_text("e0failed")
    expect(viewer.go("?run=r9")).to_contain_text("There is no run r9.")
    viewer.go("runs")
    for day, run in {"2026-04-17": "r2", "march": "r1", "Apr 17": "r2", "monday": "r1"}.items():
        main.get_by_role("searchbox").fill(day)
        expect(main.locator("tbody th code")).to_have_text([run])
    expect(main.locator("[data-label=Commit]")).to_have_text("unknown")


def test_a_tag_finds_that_tag_alone(tmp_path, view):
    tags = ["smoke", "smoke-slow", 'say "smoke" twice']
    evals = [{"id": f"e{n}", "tags": [tag]} for n, tag in enumerate(tags)]
    edit_run(store_run(tmp_path, "r1", attempts("P P P")), evals=evals)
    viewer = view()
    for address in ("", "evals"):
        for n, tag in enumerate(tags):
            viewer.go(address).get_by_role("link", name=tag, exact=True).click()
            expect(viewer.main.locator("[data-row]")).to_have_text([f"e{n}"])


def test_compare_takes_names_as_the_command_does(tmp_path, view):
    store_run(tmp_path, FIRST, two("P P", "P F"))
    store_run(tmp_path, SECOND, two("F F", "P P"))
    viewer = view()
    for names, text in {
        "a=aaaa:y&b=latest": "A 50%, B 100%",
        "a=20260301&b=x": "A 100%, B 0%",
        "a=aaaa&b=latest": "aaaa has several experiments: x, y. Name one, as aaaa:x.",
        "a=2026:x&b=x": "Give more of the id.",
        "a=aaaa:z&b=x": "has no experiment z. It has: x, y.",
        "a=x&b=y&eval=e9": "Neither side has an eval e9.",
    }.items():
        expect(viewer.go(f"compare?{names}")).to_contain_text(text)
    expect(viewer.main.locator(".transcript")).to_have_count(0)
    expect(viewer.go("attempt/latest/x/e0/a1").locator(".crumbs")).to_contain_text("Run bbbb")


def test_two_runs_of_one_experiment_are_told_apart_and_a_chosen_eval_is_in_view(tmp_path, view):
    store_run(tmp_path, FIRST, attempts("P " * 30, eval_digest="old"))
    store_run(
        tmp_path, SECOND, [attempt("e0", eval_digest="new"), *attempts("F " * 30, eval_digest="old")[1:]]
    )
    viewer = view(viewport={"width": 1100, "height": 500})
    main = viewer.go("compare")
    expect(main.locator(".pairs thead th")).to_contain_text(["A: local · aaaa", "B: local · bbbb"])
    expect(main.locator(".transcript > .title")).to_contain_text(["aaaa", "bbbb"])
    main.get_by_role("button", name="edited").click()
    main.get_by_role("link", name="e0", exact=True).press("Enter")
    transcripts = main.get_by_role("region", name="Transcripts")
    expect(transcripts).to_be_focused()
    expect(transcripts.locator(".title").first).to_be_in_viewport(ratio=1)
    expect(transcripts).to_contain_text("The eval's code or case differs between A and B")


def test_quick_presses_all_count_and_keep_the_tab(tmp_path, view):
    store_run(tmp_path, "r1", attempts("F F F F F"))
    viewer = view()
    main = viewer.go("attempt/r1/local/e0/a1")
    viewer.page.evaluate("[...']nnnnp'].forEach(key => dispatchEvent(new KeyboardEvent('keydown', { key })))")
    viewer.page.wait_for_function("() => history.length === 8 && document.title.startsWith('e3')")
    expect(main.locator(".tabs [aria-current]")).to_have_text("details")


def test_an_export_of_some_runs_does_not_speak_for_the_others(tmp_path, visit):
    evals = [{"id": "e0"}, {"id": "e1"}]
    edit_run(store_run(tmp_path, "r1", attempts("P P")), evals=evals)
    edit_run(store_run(tmp_path, "r2", attempts("P")), evals=evals)
    viewer = visit(export(Site(tmp_path / ".niceeval", only=["r2"]), tmp_path / "r2.html").as_uri())
    for address in ("evals", "eval/e1", "?run=r1"):
        expect(viewer.go(address)).to_contain_text("not in this export")
        expect(viewer.main).not_to_contain_text("never run")


def test_an_export_replaces_no_file_but_an_earlier_export(tmp_path):
    site = Site(store_run(tmp_path, "r1", attempts("P")).parent)
    report, mine = export(site, tmp_path / "report.html"), tmp_path / "mine.html"
    store_run(tmp_path, "newer", attempts("P"))
    assert json.dumps("newer") in export(site, report).read_text()
    mine.write_text("<h1>Mine</h1>")
    with pytest.raises(UsageError, match=r"mine\.html is not from an earlier export, so it stays"):
        export(site, mine)
    assert mine.read_text() == "<h1>Mine</h1>"
