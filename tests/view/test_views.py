"""Walks each view of two real runs, served and in both exports."""

import re

import pytest
from playwright.sync_api import expect

from niceeval.results import Side, compare, open_results
from niceeval.terminal.figures import percent
from tests.support.suites import Suite
from tests.support.system import need
from tests.view.browsing import MODES


@pytest.fixture(params=MODES)
def viewer(request, addresses, visit):
    return visit(addresses[request.param])


def test_overview(viewer, bookshop):
    main = viewer.go()
    for each in bookshop.latest.summary.experiments:
        row, (low, high) = viewer.row("experiments", each.id), dict(each.statistics.interval).values()
        expect(row.locator(".rate")).to_have_text(
            f"{percent(each.statistics.pass_rate)}{low:.0%} to {high:.0%}"
        )
    careful = viewer.row("experiments", "careful").locator("td.figure")
    expect(careful.nth(1)).to_have_text("1.7k23.9k in all")
    expect(careful.nth(2)).to_have_text("$0.0158$0.22 in all")
    expect(viewer.row("experiments", "unmetered").locator("td.figure").nth(2)).to_have_text("unknown")
    expect(viewer.row("experiments", "hasty")).to_contain_text("no verdict2 of 14 attempts errored")

    by_cost = main.get_by_role("figure", name="Pass rate by cost")
    expect(by_cost.locator("g title")).to_have_text(["careful: 100% at $0.0158", "hasty: 57.1% at $0.0016"])
    expect(by_cost).to_contain_text("Unknown for unmetered.")
    expect(main.get_by_role("figure", name="Pass rate by time").locator(".marker")).to_have_count(3)
    expect(viewer.row("grid", "shop/refund")).to_contain_text("order: expected 1042, got 1024")

    main.get_by_role("link", name="Mean cost").click()
    expect(main.locator(".experiments .named")).to_have_text(["hasty", "careful", "unmetered"])
    main.get_by_text("More figures").click()
    expect(main.get_by_role("row", name="pass^2")).to_contain_text("100%57.1%")

    points = main.get_by_role("figure", name="History").locator("a")
    expect(points).to_have_count(4)
    points.first.click()
    expect(main.locator(".about code").first).to_have_text(open_results(bookshop.root).run_ids()[1])
    expect(main.locator(".experiments .named")).to_have_text(["careful"])


def test_compare(viewer, bookshop):
    summary = bookshop.latest.summary
    main = viewer.go("compare")
    expect(main).to_contain_text(compare(Side(summary, "careful"), Side(summary, "hasty")).conclusion)
    expect(main.locator(".headline strong")).to_have_text("−33.3 points")
    expect(main.locator(".pairs tr:has-text('regressed') th")).to_have_text(["shop/refund", "shop/advice"])
    expect(viewer.row("pairs", "shop/stock")).to_contain_text("unpaired")

    main.get_by_role("link", name="shop/advice", exact=True).click()
    a, b = (main.get_by_role("group", name=f"Transcript {letter}") for letter in "AB")
    expect(a).to_contain_text("Try Tide Tables, on shelf 4.")
    expect(b).to_contain_text("Try something about the sea.")
    assert a.bounding_box()["y"] == b.bounding_box()["y"]

    main.get_by_role("link", name="Swap").click()
    expect(main.locator(".headline strong")).to_have_text("+33.3 points")
    main.get_by_label("Baseline experiment").select_option("careful")
    expect(main).to_contain_text("A and B are the same results")
    main.get_by_label("Baseline run").select_option(index=1)
    expect(main.locator(".lead")).to_contain_text("Paired on the 7 evals")
    expect(main).not_to_contain_text("A and B are the same results")


def test_a_failed_attempt_opens_on_its_reason(viewer):
    main = viewer.go()
    viewer.row("grid", "shop/refund").locator("[data-row]").click()
    reason = main.get_by_role("region", name="Why it failed")
    expect(reason).to_be_in_viewport(ratio=1)
    expect(reason).to_contain_text("order: expected 1042, got 1024")
    expect(reason.locator(".versus")).to_have_text("Expected1Actual0")
    expect(reason.locator(".classification")).to_contain_text("Cause: modelmodel-labelled by stand-in")
    expect(main.locator(".source .marked.good code")).to_contain_text(['t.called_tool("lookup_order")'])
    expect(main.locator(".source .marked.bad").first).to_contain_text('input={"order": 1042})failedclosest')
    expect(main.locator(".call[open]")).to_contain_text('Input{"order": 1024}Resultno such order')

    main.get_by_role("link", name="Compare with careful").click()
    other = main.get_by_role("group", name="Transcript A")
    expect(other).to_be_in_viewport()
    expect(other.locator(".request")).to_contain_text("Refund $18.50?approvedenyAnswered deny")
    expect(other.locator(".eval .said")).to_have_text(["Refund order 1042, please.", "Answers refund: deny"])
    expect(other.locator(".call").nth(1)).to_contain_text("rejectedin turn 2")


def test_an_attempts_evidence(viewer, bookshop):
    main = viewer.go(f"attempt/{bookshop.latest.id}/hasty/shop/advice/a1")
    expect(main.locator(".reason")).to_contain_text("The reply speaks of the sea, and names no book.")
    expect(main.locator(".turn > header .tag")).to_have_text(["session s1", "session s2"])
    expect(main.locator(".subagent .nested .name")).to_have_text(["search"])
    expect(main).not_to_contain_text("The catalogue may have it.")
    viewer.unfold()
    expect(main.locator(".subagent .thinking")).to_contain_text("The catalogue may have it.")
    expect(main).to_contain_text(str(2**63 + 1))
    expect(main.locator(".reason")).to_contain_text("CriterionDoes the reply name a book?")

    viewer.tab("trace")
    expect(main.locator(".span .name").nth(4)).to_have_text("search")
    bars = main.locator(".span").evaluate_all(
        "all => all.map(row => [row.querySelector('.aside').textContent,"
        " getComputedStyle(row.querySelector('.bar')).backgroundColor])"
    )
    assert {kind for kind, _ in bars} == {"agent", "model", "tool"}
    assert len({*map(tuple, bars)}) == len({colour for _, colour in bars}) == 3

    viewer.tab("logs")
    expect(main.locator(".log")).to_contain_text("searched 2 shelves")
    viewer.tab("artifacts")
    viewer.unfold()
    expect(main.locator(".awaited pre")).to_have_text("Tide Tables, shelf 4")
    viewer.tab("details")
    viewer.reload()
    viewer.unfold()
    for text in ("refund-policy", "opening the shop", '{"hasty": true}'):
        expect(main).to_contain_text(text)


def test_missing_evidence_is_plain_to_see(viewer, bookshop):
    run = f"attempt/{bookshop.latest.id}"
    main = viewer.go(f"{run}/unmetered/shop/thrift/a1")
    expect(main.get_by_role("region", name="Why there is no verdict")).to_contain_text("reported no usage")
    expect(main.locator(".annotation")).to_contain_text("unavailable")
    expect(main.locator(".figures")).to_contain_text("TokensunknownCostunknown")
    expect(viewer.go(f"{run}/hasty/shop/status/1042/a1").locator(".strip")).to_contain_text("1 unverified")
    expect(viewer.go(f"{run}/hasty/shop/gift_wrap/a1").locator(".reason")).to_contain_text("no wrapping")
    viewer.go(f"{run}/hasty/shop/stock/a1")
    expect(main.locator(".reason")).to_contain_text("the warehouse hung up")
    expect(main.locator(".classification .tag")).to_have_text("by rule")

    retried = next(each for each in bookshop.latest.attempts if each.retried)
    viewer.go(f"{run}/{retried.artifacts_dir}").get_by_label("Try").select_option("Try 1, given up")
    expect(main).to_contain_text(re.compile("This try was given up.*the warehouse is busy"))
    expect(main.locator(".conversation")).not_to_contain_text("in stock")


def test_evals_and_runs(viewer):
    main = viewer.go("evals")
    expect(viewer.row("catalogue", "shop/refund")).to_contain_text("Asks before it refunds")
    main.get_by_role("link", name="money").first.click()
    expect(main.locator("[data-row]")).to_have_text(["shop/refund", "shop/thrift"])
    main.get_by_role("searchbox").clear()
    main.get_by_role("button", name="never run").click()
    main.get_by_role("link", name="shop/returns").click()
    expect(main).to_contain_text("It has never run.")
    expect(main.locator(".source")).to_contain_text('await t.send("How do I return it?")')

    viewer.go("runs")
    expect(main.locator(".badge")).to_have_text(["no verdict", "passed"])
    expect(main.locator("tbody tr").first).to_contain_text("≥ $0.24")
    main.get_by_role("link", name="compare").click()
    expect(main.locator(".headline")).to_contain_text("A 100%, B 100%")


def test_the_coding_example_shows_its_diff_and_hidden_tests(tmp_path, view):
    need("bwrap")
    suite = Suite.example("coding-task", tmp_path)
    suite.run("exp", "bubblewrap,idle", code=1)
    run = f"attempt/{suite.latest.id}"
    for mode in MODES:
        viewer = view(mode)
        main = viewer.go(f"{run}/bubblewrap/paging/last_page/a1?tab=diff")
        expect(main.locator(".patch .deleted")).to_have_text("3-    return items // per_page")
        expect(main.locator(".patch .added")).to_have_text("3+    return (items + per_page - 1) // per_page")
        viewer.go(f"{run}/idle/paging/last_page/a1")
        expect(main.locator(".command[open]")).to_contain_text("AssertionError")
