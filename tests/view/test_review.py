"""Labels from the page, who may add them, and where they show."""

import json
from http.client import HTTPConnection

import pytest
from playwright.sync_api import expect

from niceeval.model import Assertion, Evidence, JudgeCall, JudgeQuestion
from niceeval.results import open_results
from niceeval.view import Server, Site, export
from tests.support.stored import attempt, store_run
from tests.view.browsing import in_thread
from tests.view.firefox import ENTER, launched
from tests.view.test_access import VIOLATIONS, axe  # noqa: F401 - a fixture
from tests.view.writing import store_evidence

NOTE = "<img src=x onerror=alert(1)> sarcasm"


@pytest.fixture
def server(tmp_path):
    judged = Assertion(name="judge.closed_qa(Polite?)", outcome="passed", score=1, judge_call=0)
    results = [attempt(f"e{n}", assertions=[judged]) for n in range(3)] + [attempt("broke", "errored")]
    run = store_run(tmp_path, "r1", results)
    for result in results[:3]:
        question = JudgeQuestion(
            kind="closed_qa", criterion="Polite?", prompt="hi", material=f"from {result.id}"
        )
        store_evidence(run, result, Evidence(judge_calls=[JudgeCall(question=question, score=1)]))
    server = Server(Site(tmp_path / ".niceeval"), reviewer="tester")
    with in_thread(server):
        yield server


def rows(tmp_path):
    return list(open_results(tmp_path).label_rows())


def reviewer(visit, server, address, **options):
    viewer = visit(server.url, **options)
    viewer.page.goto(f"{server.review_url}#/{address}")
    viewer.drawn()
    return viewer


def test_a_write_needs_the_token_and_the_pages_own_origin(server, tmp_path):
    own = f"127.0.0.1:{server.server_address[1]}"

    def post(body=(), **changes):
        headers = {"Host": own, "Origin": f"http://{own}", "X-Niceeval-Token": server.token} | changes
        label = {"run": "r1", "attempt": "local/e0/a1", "assertion": None, "right": True}
        connection = HTTPConnection(own, timeout=60)
        text = body if isinstance(body, str) else json.dumps(label | dict(body))
        connection.request("POST", "/labels", text, {name: value for name, value in headers.items() if value})
        with connection.getresponse() as response:
            status = response.status
        connection.close()
        return status

    strangers = [{"X-Niceeval-Token": each} for each in (None, "wrong", "é")]
    strangers += [{"Origin": each} for each in (None, "null", "http://other.test", "http://127.0.0.1:1")]
    strangers += [{"Host": "other.test", "Origin": "http://other.test"}]
    assert {post(**each) for each in strangers} == {403}
    wrong = [{"run": "../r1"}, {"attempt": "local/broke/a1"}, {"assertion": -1}, {"right": "no"}, {"by": "x"}]
    assert {post(each) for each in (*wrong, {"note": "x" * 10_001}, "[", "[]")} == {400}
    assert post("", **{"Content-Length": "999999"}) == 400
    assert rows(tmp_path) == [] and server.token not in server.page.html
    (tmp_path / ".env").write_text("MY_API_KEY=sk-Abc123Def456Ghi789Jkl\n")
    assert post({"note": "key sk-Abc123Def456Ghi789Jkl"}) == 200
    assert [(row["by"], row["right"], row["note"]) for row in rows(tmp_path)] == [
        ("tester", True, "key [masked]")
    ]


def test_the_queue_is_worked_by_keyboard_and_exports_only_show_the_labels(server, visit, tmp_path):
    viewer = reviewer(visit, server, "review")
    page, main = viewer.page, viewer.main
    assert "token" not in page.url

    def press(key, then):
        page.keyboard.press(key)
        expect(main).to_contain_text(then)
        viewer.drawn()

    press("y", "1 of 3 verdicts labelled, 0 wrong")
    wrong = main.locator(".section-head a").inner_text()
    expect(main).to_contain_text(f"from {wrong.split('/')[1]}")
    page.keyboard.press("e")
    page.keyboard.type(NOTE)
    page.keyboard.press("Enter")
    press("x", "2 of 3 verdicts labelled, 1 wrong")
    press("p", NOTE)
    press("p", "Verdict 1")
    expect(main).to_contain_text("Confirmed as passed by tester")
    expect(main).not_to_contain_text("Should have")
    press("u", "Label taken back")
    press("y", "Verdict 3")
    press("y", "All are labelled")
    assert sorted((row["right"], row["note"]) for row in rows(tmp_path)) == [
        (False, NOTE),
        (True, ""),
        (True, ""),
    ]

    viewer.go(f"attempt/r1/{wrong}")
    page.keyboard.press("x")
    expect(main.get_by_role("group", name="Verdict: The attempt")).to_contain_text(
        "Should have failed by tester"
    )

    exported = export(Site(tmp_path / ".niceeval"), tmp_path / "report.html").as_uri()
    for reader in (visit(server.url), visit(exported)):
        expect(reader.go(f"attempt/r1/{wrong}")).to_contain_text(NOTE)
        expect(reader.main.get_by_role("button", name="Wrong")).to_have_count(0)
        expect(reader.go("review/2")).to_contain_text("labelled wrong")
    store_run(tmp_path, "r2", [attempt("e0")])
    other = export(Site(tmp_path / ".niceeval", only=["r2"]), tmp_path / "other.html")
    assert "sarcasm" not in other.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_the_controls_pass_axe(server, visit, tmp_path, axe, scheme, width):  # noqa: F811
    run = open_results(tmp_path).run()
    for right in (True, False):
        open_results(tmp_path).labels().add(run.attempts[0], right=right, note=NOTE)
    viewer = reviewer(visit, server, "", color_scheme=scheme, viewport={"width": width, "height": 800})
    viewer.page.add_init_script(axe)
    viewer.reload()
    for address in ("review", "review/1?of=attempts", "attempt/r1/local/e0/a1"):
        viewer.go(address)
        assert (viewer.page.evaluate(VIOLATIONS), viewer.overflow()) == ([], 0), address


@pytest.mark.slow
def test_firefox_labels_and_follows_new_runs(server, tmp_path, tmp_path_factory):
    with launched(tmp_path_factory.mktemp("firefox")) as tab:
        tab.open(f"{server.review_url}#/review")
        tab.shows(".lead", "0 of 3")
        tab.press(f"ewhy{ENTER}x")
        tab.shows(".lead", "1 of 3 verdicts labelled, 1 wrong")
        assert [(row["right"], row["note"]) for row in rows(tmp_path)] == [(False, "why")]
        tab.press("4")
        tab.shows(".runs", "r1")
        store_run(tmp_path, "r2", [attempt()])
        tab.shows(".runs", "r2")
