"""Whatever an agent, an eval or a judge wrote stays text."""

import json

import pytest
from playwright.sync_api import expect

from niceeval.model import Assertion, Evidence, FileChange, JudgeCall, JudgeQuestion, Span, TurnRecord
from niceeval.model import events as e
from niceeval.model.evidence import LogLine
from tests.support.stored import attempt, store_run
from tests.view.browsing import MODES
from tests.view.writing import edit_run, store_evidence

MARKUP = "\"'></script><!--<img class=planted src=x onerror=alert(1)>"
ODD_IDS = ["../up", "a?b=1#c", "100%25", "__proto__", "two  words", "日本語", "<b class=planted>", "e/a1"]


def bad(name):
    return f"{name}{MARKUP}"


def hostile_evidence():
    at = {"turn": 1, "session": "main"}
    request = e.InputRequest(
        id="r", prompt=bad("prompt"), action=bad("action"), options=[{"id": "o", "label": bad("option")}]
    )
    question = JudgeQuestion(kind="rubric", criterion=bad("criterion"), prompt="p", material=bad("material"))
    times = {"trace_id": "t", "start_ms": 0, "end_ms": 1}
    return Evidence(
        events=[
            e.Message(text=bad("message"), **at),
            e.Message(text="nul\0 ansi\x1b[31m bidi\u202e lone\ud800", **at),
            e.Thinking(text=bad("thinking"), **at),
            e.ActionCalled(call_id="c", name=bad("tool"), targets=[bad("target")], input=bad("input"), **at),
            e.ActionResult(call_id="c", status="failed", output=bad("output"), **at),
            e.SubagentCalled(call_id="s", name=bad("subagent"), remote_url="javascript:alert(1)", **at),
            e.InputRequested(request=request, **at),
            e.AgentError(message=bad("agent error"), **at),
            e.Command(command=bad("command"), exit_code=1, stderr=bad("stderr")),
        ],
        turns=[TurnRecord(text="", coverage="partial", coverage_note=bad("note"), **at)],
        logs=[LogLine(source="adapter", text=bad("log"))],
        judge_calls=[JudgeCall(question=question, reasoning=bad("reasoning"), raw=bad("raw"))],
        diff=[FileChange(bad("path"), "added", f"@@ -0,0 +1 @@\n+{bad('patch')}\n")],
        trace=[Span(span_id="1", name=bad("span"), attributes={bad("key"): bad("value")}, **times)],
        manifest=bad("manifest"),
        artifacts={"page.html": bad("html").encode(), "picture.svg": bad("svg").encode()},
    )


@pytest.fixture
def hostile(tmp_path):
    assertion = Assertion(
        name=bad("assertion"),
        outcome="failed",
        location="evals/e_eval.py:1",
        expected=bad("expected"),
        actual=bad("actual"),
        judge_call=0,
    )
    fields = {"error": bad("error"), "stack": bad("stack"), "metrics": {bad("metric"): 1}}
    result = attempt("e", "failed", assertions=[assertion], model=bad("model"), **fields)
    run = store_run(tmp_path, "r1", [result], model=bad("model"))
    info = {
        "id": "e",
        "description": bad("about"),
        "tags": [bad("tag")],
        "file": "evals/e_eval.py",
        "line": 1,
    }
    edit_run(run, suite=bad("suite"), warnings=[bad("warning")], evals=[info])
    (run / "sources.json").write_text(json.dumps({"evals/e_eval.py": f"x = 1  # {bad('source')}"}))
    classification = {"category": bad("category"), "by": bad("by"), "reason": bad("why")}
    folder = store_evidence(run, result, hostile_evidence())
    (folder / "classification.json").write_text(json.dumps(classification))


SHOWN = {
    "": "model warning tag assertion metric",
    "evals": "about tag",
    "eval/e": "about source",
    "compare": "message tool metric",
    "attempt/r1/local/e/a1": (
        "message thinking tool target input output subagent prompt action option command stderr note error "
        "stack assertion expected actual reasoning raw criterion material category why source about"
    ),
    "attempt/r1/local/e/a1?tab=diff": "path patch",
    "attempt/r1/local/e/a1?tab=trace": "span key value",
    "attempt/r1/local/e/a1?tab=logs": "log",
    "attempt/r1/local/e/a1?tab=artifacts": "html svg",
    "attempt/r1/local/e/a1?tab=details": "manifest metric model",
}


@pytest.mark.parametrize("mode", MODES)
def test_markup_stays_text(hostile, view, mode):
    viewer = view(mode)
    for address, names in SHOWN.items():
        main = viewer.go(address)
        viewer.unfold()
        expect(main).to_contain_text(bad(names.split()[-1]))
        expect(main.locator(".awaited:empty")).to_have_count(0)
        text = main.text_content()
        assert [name for name in names.split() if bad(name) not in text] == [], address
        assert viewer.page.locator(".planted, img, a[href^=javascript]").count() == 0
    expect(viewer.page.locator(".suite")).to_have_text(bad("suite"))
    main = viewer.go("attempt/r1/local/e/a1")
    expect(main).to_contain_text("nul\\x00 ansi\\x1b[31m bidi\\u202e lone\ufffd")
    # Only a rule's label goes unmarked.
    expect(main.locator(".classification")).to_contain_text("model-labelled")


def test_markup_in_the_address_stays_text(hostile, view):
    viewer = view()
    markup = "%3Cimg%20class=planted%3E"
    for address in (f"eval/{markup}", f"attempt/{markup}/x", f"?run={markup}", f"compare?a={markup}"):
        expect(viewer.go(address)).to_contain_text("<img class=planted>")
        assert viewer.page.locator(".planted").count() == 0
    for address in ("nowhere", "%E0%A4%A", "constructor"):
        expect(viewer.go(address)).to_contain_text("There is no such page.")


@pytest.mark.parametrize("mode", ["served", "folder"])
def test_every_id_has_a_working_link(tmp_path, view, mode):
    results = [attempt(name, "failed", experiment="a b/c:d&e") for name in ODD_IDS]
    run = store_run(tmp_path, "r1", results)
    edit_run(run, evals=[{"id": name} for name in ODD_IDS])
    viewer = view(mode)
    for address, table in (("", "grid"), ("evals", "catalogue")):
        links = viewer.go(address).locator(f"table.{table} [data-row]")
        for name, href in zip(ODD_IDS, links.evaluate_all("all => all.map(a => a.hash)"), strict=True):
            assert viewer.go(href.removeprefix("#/")).locator("h1").text_content() == name


def test_a_huge_attempt_is_drawn_a_part_at_a_time(tmp_path, view):
    result = attempt("e", "failed")
    calls = [e.ActionCalled(call_id=str(n), name="read", turn=1) for n in range(5000)]
    looped = {"trace_id": "t", "start_ms": 0, "end_ms": 0}
    spans = [Span(span_id=a, parent_span_id=b, name=a, **looped) for a, b in ("xy", "yx", "zz")]
    evidence = Evidence(events=[e.Message(text="x" * 2_000_000, turn=1), *calls], trace=spans)
    store_evidence(store_run(tmp_path, "r1", [result]), result, evidence)
    viewer = view()
    main = viewer.go("attempt/r1/local/e/a1")
    assert len(main.text_content()) < 20_000
    assert viewer.overflow() <= 0
    expect(main).to_contain_text("Too large to store whole")
    expect(main.locator(".call")).to_have_count(199)
    main.get_by_role("button", name="Show more (4,801 left)").click()
    expect(main.locator(".call")).to_have_count(399)
    viewer.tab("trace")
    expect(main.locator(".span .name")).to_have_text(["x", "y", "z"])
