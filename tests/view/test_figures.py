"""Cases, slices, rewards, refused connections and the small print, as the page draws them."""

import json
import random

import pytest
from playwright.sync_api import expect

from niceeval.model import Assertion, Evidence, FileChange, Span, TurnRecord, Usage
from niceeval.model import events as e
from niceeval.model.turns import InputResponse
from niceeval.results import Run, Side
from niceeval.results.slicing import compare_slices, slices
from niceeval.terminal import figures
from tests.support.stored import attempt, attempts, store_run
from tests.view.browsing import MODES
from tests.view.writing import edit_run, store_evidence

CLIPPED = """main => [...main.querySelectorAll("h1, th, td, .name, .rival, .scroll, .rate strong")]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent)"""


@pytest.mark.parametrize("mode", MODES)
def test_cases_can_be_read_searched_and_sliced(tmp_path, view, mode):
    run = store_run(tmp_path, "r1", attempts("P " * 12 + "F " * 12))
    edit_run(run, evals=[{"id": f"e{n}", "tags": ["odd"] * (n % 2)} for n in range(24)])
    cases = {
        f"e{n}": {"ask": f"Where is parcel X{n}Y?", "user": {"lang": "en" if n < 12 else "ja"}}
        for n in range(24)
    }
    (run / "cases.json").write_text(json.dumps(cases))
    viewer = view(mode)
    for address in ("", "evals", "compare"):
        main = viewer.go(address)
        main.get_by_role("searchbox").fill("parcel x7y")
        expect(main.locator("[data-row]")).to_have_text(["e7"])
    for address in ("eval/e7", "attempt/r1/local/e7/a1?tab=case"):
        expect(viewer.go(address)).to_contain_text("Where is parcel X7Y?")

    viewer.go().get_by_text("Pass rates by slice").click()
    expect(main.get_by_label("Slice by").locator("option")).to_have_text(["By user.lang", "By tag"])
    expect(main.locator(".sliced .badge")).to_have_text(["higher", "lower"])
    main.get_by_label("Slice by").select_option("By tag")
    expect(viewer.reload().locator(".sliced tbody th")).to_have_text(["odd", "(none)"])
    rates = [figures.percent(each.pass_rate) for each in slices(Run(run), "tag")]
    expect(main.locator(".sliced strong")).to_have_text(rates)
    expect(main.locator(".slices")).to_contain_text("No slice differs")


@pytest.mark.parametrize("mode", MODES)
def test_a_comparison_has_the_commands_slices(tmp_path, view, mode):
    cases = {f"e{n}": {"lang": "en" if n < 12 else "ja" if n < 24 else "fr"} for n in range(26)}
    runs = [
        store_run(tmp_path, "r1", attempts("P " * 26)),
        store_run(tmp_path, "r2", attempts("P " * 12 + "F " * 12 + "E E")),
    ]
    (runs[0] / "cases.json").write_text(json.dumps(cases))
    viewer = view(mode, viewport={"width": 390, "height": 800})
    viewer.go("compare?a=r1&b=r2").get_by_text("Pass rates by slice").click()
    rows = viewer.main.locator(".slices tbody tr")
    expect(rows.locator("th")).to_have_text(["en", "fr", "jaworse"])
    expect(rows.nth(1).locator("td")).to_have_text(["0", *["unknown"] * 4, "0", "0"])
    sides = [Side(run.summary, run=run) for run in map(Run, runs)]
    high = compare_slices(*sides, "lang")[2].pass_rate.interval.high
    interval = f"\N{MINUS SIGN}100 to \N{MINUS SIGN}{-high * 100:.1f}"
    expect(rows.nth(2).locator("td")).to_have_text(["12", "100%", "0%", interval[:4], interval, "12", "0"])
    assert viewer.overflow() == 0
    expect(viewer.go("compare?a=r2&b=r1&by=lang").locator(".slices .badge")).to_have_text(["better"])


def test_rewards_refused_connections_and_a_users_spend(tmp_path, view):
    reward = Assertion(
        name="reward", call="reward('reward')", outcome="failed", score=0.5, threshold=1, points=1
    )
    fields = {
        "assertions": [reward],
        "metrics": {"reward": 0.5},
        "refused_connections": [{"host": "pypi.example", "port": 443, "count": 3, "reason": "not allowed"}],
        "user_model": "small",
        "user_usage": Usage(input_tokens=9),
        "user_cost_usd": 0.25,
    }
    lower = attempt("e", experiment="other", estimated_cost_usd=0.5, cost_complete=False)
    store_run(tmp_path, "r1", [attempt("e", "failed", **fields), lower])
    viewer = view()
    main = viewer.go("attempt/r1/local/e/a1")
    for text in ("Reward0.5", "Simulated user$0.25", "pypi.example:443 by the agent, 3 times: not allowed"):
        expect(main).to_contain_text(text)
    viewer.go().get_by_text("More figures").click()
    expect(main.get_by_role("row", name="Metric: reward")).to_contain_text("0.5 unknown")
    expect(main.get_by_role("row", name="Simulated users")).to_contain_text("$0.25not used")
    expect(viewer.go("compare?a=local&b=local")).to_contain_text(
        "Simulated user's mean cost$0.25$0.25$0.00unknown"
    )
    expect(viewer.go("compare").get_by_role("group", name="Transcript B")).to_contain_text("Cost≥ $0.50")


def test_spans_approvals_line_endings_and_long_names(tmp_path, view):
    long, at = "mcp__warehouse__look_up_the_stock_of_every_branch_by_isbn", {"turn": 1, "session": "s"}
    request = e.InputRequest(id="r", action="refund", options=[{"id": "opt_1", "label": "Allow once"}])
    answer = InputResponse(request_id="r", option_id="opt_1")
    times = {"trace_id": "t", "start_ms": 0, "end_ms": 1}
    evidence = Evidence(
        events=[e.ActionCalled(call_id="c", name=long, **at), e.InputRequested(request=request, **at)],
        turns=[TurnRecord(text="", **at), TurnRecord(text="", turn=2, session="s", responses=[answer])],
        trace=[
            Span(span_id="1", name=long, **times),
            Span(span_id="2", name="broke", attributes={"otel.status_code": "ERROR"}, **times),
        ],
        diff=[
            FileChange(f"src/{long}.txt", "modified", "@@ -1 +1 @@\n-old\r\n+new\r\n"),
            FileChange("endings.txt", "modified", "@@ -1 +1 @@\n-same\r\n+same\n"),
        ],
    )
    results = [attempt(long, experiment=name) for name in ("local", long)]
    store_evidence(store_run(tmp_path, "r1", results), results[0], evidence)
    viewer, address = view(viewport={"width": 390, "height": 700}), f"attempt/r1/local/{long}/a1"
    main = viewer.go(address)
    expect(main.locator(".conversation strong")).to_have_text(["Allow once"] * 2)
    expect(viewer.go(f"{address}?tab=trace").locator(".span:has([aria-label=failed]) .name")).to_have_text(
        "broke"
    )
    viewer.go(f"{address}?tab=diff")
    assert main.locator(".patch :not(.hunk) > code").all_text_contents() == [
        "-old",
        "+new",
        "-same ␍",
        "+same",
    ]
    for each in ("", "compare", "runs", address, f"{address}?tab=trace", f"{address}?tab=diff"):
        assert (viewer.go(each).evaluate(CLIPPED), viewer.overflow()) == ([], 0), each


@pytest.mark.parametrize("width", [1200, 1000])
def test_a_wide_font_wraps_and_cuts_no_figure(addresses, visit, width):
    viewer = visit(addresses["served"], viewport={"width": width, "height": 700})
    for address in ("compare", "runs", ""):
        main = viewer.go(address)
        viewer.page.evaluate("document.body.style.fontFamily = 'DejaVu Sans'")
        assert main.evaluate(CLIPPED.replace("td, ", "")) == [], address
    rate = main.locator(".rate strong", has_text="57.1%")
    assert rate.bounding_box()["height"] < 40


def test_figures_round_as_the_terminals_do(tmp_path, view):
    viewer, dice = view(), random.Random(19)
    viewer.go()
    ties = [n / 2**bits for n in range(1, 40) for bits in (1, 3, 4, 5)]
    edges = [
        0,
        0.00005,
        0.09994,
        0.09995,
        0.15,
        999.4,
        999.5,
        59_949,
        59_950,
        90_500,
        999_949,
        999_950,
        3_599_500,
    ]
    values = [
        *ties,
        *edges,
        *(each * 1000 for each in ties),
        *(10 ** dice.uniform(-4, 10) for _ in range(500)),
    ]
    shares = [each for each in values if each <= 1]
    for name, spell, inputs in (
        ("percent", figures.percent, shares),
        ("cost", figures.dollars, values),
        ("tokens", figures.tokens, values),
        ("duration", figures.duration, values),
        ("number", figures.number, [each for each in values if each >= 0.0001]),
    ):
        shown = viewer.page.evaluate("([name, all]) => all.map(modules['format.js'][name])", [name, inputs])
        assert dict(zip(inputs, shown, strict=True)) == {each: spell(each) for each in inputs}, name


def test_pass_at_k_says_why_an_experiment_has_none(tmp_path, view):
    patterns = {"early": "FP FP", "once": "P F", "short": "PF P", "thrice": "PPP FFF", "twice": "PF PP"}
    results = [each for name, pattern in patterns.items() for each in attempts(pattern, experiment=name)]
    run = store_run(tmp_path, "r1", results)
    plan = json.loads((run / "run.json").read_text())["plan"]
    edit_run(run, plan=[each | {"earlyExit": each["id"] == "early"} for each in plan])
    main = view().go("?run=r1")
    main.get_by_text("More figures").click()
    expect(main.locator(".further tr", has_text="pass@2").locator("td")).to_have_text(
        [
            "withheldearly exit cuts attempts short",
            "does not apply1 attempt an eval",
            "withheldan eval has only 1 attempt",
            "50%",
            "100%",
        ]
    )
