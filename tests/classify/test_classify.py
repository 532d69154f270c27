"""The command on stored runs, with a stand-in for the judge's endpoint."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval.classify import classify
from niceeval.classify.by_model import MAX_CALLS, MAX_REQUESTS
from niceeval.classify.tools import PAGE, AttemptFiles
from niceeval.judges import Judge
from niceeval.model import Assertion, UsageError
from niceeval.results import ResultsError, Run
from niceeval.results.store import RunStore
from tests.support import pages
from tests.support.judges import Response, completion, stand_in
from tests.support.stored import attempt, store_run

EVENTS = json.dumps([{"type": "message", "text": "API Error: 529 Overloaded"}])


def says(category, reason="The API was down."):
    return completion(("classify", {"category": category, "reason": reason}))


def missed(name="includes", detail="no such text"):
    return [Assertion(name=name, outcome="failed", score=0, detail=detail)]


def stored_label(run, name="wrong"):
    path = run / f"local/{name}/a1/classification.json"
    return json.loads(path.read_text()) if path.exists() else None


@pytest.fixture
def run(suite):
    folder = store_run(suite.root, "r1", [attempt("wrong", "failed", assertions=missed()), attempt("fine")])
    (folder / "local/wrong/a1").mkdir(parents=True)
    (folder / "local/wrong/a1/events.json").write_text(EVENTS)
    return folder


def ask(run, *replies, **options):
    with stand_in(*replies) as server:
        [miss] = classify(Run(run), lambda: Judge(model="m", base_url=server.url, retries=0), **options)
    return miss, server.bodies


def test_rules_need_no_judge_and_guess_nothing(suite):
    kinds = ("timeout", "adapter", "sandbox", "evidence", "replay", "eval", "interrupted")
    results = [attempt(kind, "errored", error_kind=kind, error="why\nmore") for kind in kinds]
    results += [attempt("greedy", "failed", assertions=missed("limits.tokens(5)", "it used 9"))]
    results += [attempt("wrong", "failed", assertions=missed()), attempt("fine"), attempt("off", "skipped")]
    run = store_run(suite.root, "r1", results)

    found = json.loads(suite.run("classify", "--json", code=0).stdout)

    assert {miss["id"]: miss["category"] for miss in found["misses"]} == {
        "timeout": "timeout",
        "greedy": "model",
        **dict.fromkeys(("adapter", "sandbox", "evidence", "replay"), "infra"),
        **dict.fromkeys(("eval", "interrupted", "wrong")),
    }
    assert found["counts"] == {"model": 1, "infra": 4, "timeout": 1, "unclassified": 3}
    assert "no judge is set" in found["misses"][-1]["reason"]
    label = {"category": "infra", "by": "rule", "model": None, "reason": "The adapter broke: why"}
    assert stored_label(run, "adapter") == label
    assert len(list(run.rglob("classification.json"))) == 6


def test_the_configs_judge_looks_labels_and_is_paid_once(suite, run):
    looks = completion(("list", {}), ("read", {"path": "events.json"}), ("grep", {"text": "overLOADED"}))
    with stand_in(looks, says("infra", "Down \x1b[2J with sk-0123456789")) as server:
        pricing = 'pricing={"m": Price(input=1000, output=5000)}'
        suite.config(f'judge=Judge(model="m", base_url="{server.url}"), {pricing}')
        first = suite.run("classify", code=0, env={"AGENT_KEY": "sk-0123456789"}).stdout
        second = suite.run("classify", "r1", code=0).stdout

    assert first.splitlines() == [
        "infra",
        "  local/wrong/a1  (model-labelled by m)",
        r"    Down \x1b[2J with [masked]",
        "",
        "Run r1: 1 infra.",
        "The judge took tokens 240, cost $0.40.",
    ]
    assert second.splitlines() == first.splitlines()[:-1]
    reason = "Down \x1b[2J with [masked]"
    assert stored_label(run) == {"category": "infra", "by": "model", "model": "m", "reason": reason}
    _, request = server.bodies
    assert [tool["function"]["name"] for tool in request["tools"]] == ["list", "read", "grep", "classify"]
    _, task, _, listed, read, grepped = request["messages"]
    assert "no such text" in task["content"]
    assert (listed["tool_call_id"], listed["content"]) == ("c0", f"events.json ({len(EVENTS)} bytes)")
    assert read["content"].endswith(EVENTS)
    assert grepped["content"].startswith(f"events.json at {EVENTS.index('Overloaded')}: ")


def test_the_documented_command_on_a_real_run(suite):
    source = """
        @define_eval
        async def status(t):
            await t.send("API Error: 529 Overloaded")
            t.message_includes("shipped")

        @define_eval
        async def crashes(t):
            await t.send(script(do("throw", message="boom")))

        @define_eval(timeout=0.5)
        async def slow(t):
            await t.send(script(do("sleep", seconds=600)))

        @define_eval(limits=Limits(tool_calls=0))
        async def greedy(t):
            await t.send(script(call("search")))
    """
    look = completion(("grep", {"text": "529", "path": "events.json"}))
    with stand_in(look, says("infra", 'The only reply is "API Error: 529 Overloaded".')) as server:
        suite.evals(source, "orders").config(f'judge=Judge(model="gpt-6-luna", base_url="{server.url}")')
        suite.run("exp", code=3)
        [ran] = pages.check_commands("classify.md", suite)
    assert "API Error: 529 Overloaded" in server.bodies[1]["messages"][-1]["content"]
    assert ": 1 model, 2 infra, 1 timeout." in ran.stdout


def test_an_outage_exits_3_and_stores_nothing(suite, run):
    with stand_in(Response("down", 503)) as server:
        suite.config(f'judge=Judge(model="m", base_url="{server.url}", retries=0)')
        ran = suite.run("classify", code=3)
    assert "Run r1: 1 unclassified." in ran.stdout
    assert "answered 503" in ran.stderr
    assert stored_label(run) is None


NO_VERDICT = {
    "text": (completion(text='classify({"category": "model"})'), 2),
    "another category": (says("user"), 1),
    "no reason": (completion(("classify", {"category": "model"})), 1),
    "torn": (completion(("classify", '{"category": "mod')), 1),
    "two": (completion(*[("classify", {"category": each, "reason": ""}) for each in ("model", "infra")]), 1),
    "looks for ever": (completion(("list", {})), MAX_REQUESTS),
    "too many calls": (completion(*[("list", {})] * (MAX_CALLS + 1)), 2),
    "odd calls": (Response({"choices": [{"message": {"tool_calls": [1, None]}}]}), 2),
}


@pytest.mark.parametrize("name", NO_VERDICT)
def test_no_verdict_is_no_label(run, name):
    reply, requests = NO_VERDICT[name]
    miss, bodies = ask(run, reply)
    assert (miss.label, stored_label(run), len(bodies), len(miss.usage)) == (None, None, requests, requests)
    assert "has no verdict" in miss.trouble


def test_a_model_that_cannot_tell_says_so(run):
    miss, _ = ask(run, says("unclear", "The log is empty."))
    assert (miss.label, miss.why_not, miss.trouble) == (None, "m could not tell: The log is empty.", "")


def test_a_model_that_only_talks_is_made_to_choose(run):
    miss, bodies = ask(run, completion(text="Hmm."), says("model"))
    [tool] = bodies[1]["tools"]
    assert (miss.label.category, bodies[1]["tool_choice"]) == ("model", "required")
    assert tool["function"]["name"] == "classify"


def test_a_label_is_replaced_when_asked_for_or_damaged_and_is_hidden_from_the_model(run):
    ask(run, says("infra"))
    assert ask(run, says("model"))[1] == []
    _, bodies = ask(run, says("model"), again=True)
    assert (stored_label(run)["category"], "classification.json" in str(bodies)) == ("model", False)
    (run / "local/wrong/a1/classification.json").write_text('{"category": "m')
    assert ask(run, says("timeout"))[0].label.category == "timeout"
    (run / "local/wrong/a1/classification.json").write_text('{"category": "luck", "by": "rule"}')
    assert ask(run, says("infra"))[0].label.category == "infra"


def test_a_label_that_cannot_be_stored_is_still_given(run):
    (run / "local/wrong/a1/classification.json").mkdir()
    miss, _ = ask(run, says("infra"))
    assert (miss.label.category, "could not be stored" in miss.trouble) == ("infra", True)


def test_a_run_that_is_going_on_or_links_elsewhere_is_refused(run, tmp_path):
    store = RunStore(run)
    with pytest.raises(UsageError, match="still going on"):
        ask(run, says("infra"))
    store.close()
    (run / "local").symlink_to((run / "local").rename(tmp_path / "elsewhere"))
    with pytest.raises(ResultsError, match="leads out of the run"):
        ask(run, says("infra"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    outside = tmp_path_factory.mktemp("run")
    (outside / "other").write_text("private")
    (outside / "a1/artifacts").mkdir(parents=True)
    (outside / "a1/artifacts/long").write_bytes(b"x" * PAGE * 2 + b"\xffend")
    (outside / "a1/link").symlink_to(outside / "other")
    (outside / "a1/up").symlink_to(outside)
    return AttemptFiles(outside / "a1"), outside


def test_the_tools_reach_that_attempts_folder_alone(folder):
    tools, outside = folder
    for path in ("../other", str(outside / "other"), "link", "up/other", "artifacts/../../other"):
        assert tools.call("read", {"path": path}).startswith("There is no file")
        assert tools.call("grep", {"path": path, "text": "p"}).startswith("There is no file")
    assert tools.call("grep", {"text": "private"}) == "No match."
    assert tools.call("read", {"path": "artifacts/long", "offset": -4}).endswith("\n\ufffdend")


VALUES = st.sampled_from(["artifacts/long", "x", "(x+)+y", "", None, True, -(10**30), 1.5, [], {"a": 1}])


@given(
    st.sampled_from(["list", "read", "grep", "write", None]),
    st.dictionaries(st.sampled_from(["path", "offset", "text"]), VALUES) | VALUES,
)
def test_any_call_gets_a_short_answer(folder, name, arguments):
    assert 0 < len(folder[0].call(name, arguments)) < PAGE + 100
