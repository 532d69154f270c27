"""What a judge is shown, the kinds that score claims or one's own labels, and `t.score`, in one run."""

import base64
import json
import re
from types import SimpleNamespace

import pytest

from tests.support.judges import Response, completion, stand_in, verdict
from tests.support.suites import Suite

PNG = b"\x89PNG\r\n\x1a\n\0a picture"
HEADER = "a-gateway-secret-1234"

# The word after "answer:" tells the stand-in what to say. For claims, it has a 1 for each that holds.
EVALS = """
    @define_eval
    async def files(t):
        await t.send("Look.", ["ledger.txt", "chart.png", "all.zip"])
        t.judge.closed_qa("answer:Y")
        t.judge.closed_qa("answer:Y", model="text-only")
        t.judge.closed_qa("answer:unsure").optional()

    @define_eval
    async def sessions(t):
        earlier = [{"role": "user", "content": "Seeded"}, {"role": "assistant", "content": "Ok"}]
        other = t.new_session(history=earlier)
        await t.send("one")
        await other.send("two")
        await t.send("three")
        t.judge.closed_qa("answer:Y")

    @define_eval(cases=[{"id": "Y"}, {"id": "N"}])
    async def partial(t, case):
        await t.send(script(say("Done."), do("end", coverage="partial", coverageNote="a line was lost")))
        t.judge.closed_qa("answer:" + case["id"])
        t.judge.closed_qa("answer:Y", on="Done.")

    @define_eval
    async def scale(t):
        await t.send("hi")
        t.judge.classify("answer:curt", choices={"polite": 1, "curt": 0.6, "rude": 0})
        t.judge.classify("answer:2", choices={1: 0, 2: 1})
        t.judge.classify("answer:other", choices={"a": 1, "b": 0}).optional()

    @define_eval
    async def retrieval(t):
        await t.send(script(say("Let me look."), call("search", {"q": "x"}), say("It takes 30 days.")))
        t.judge.faithfulness(["answer:110", "Refunds take 30 days."])
        t.judge.answer_relevance(on="answer:10")
        t.judge.context_recall("answer:1000", [])
        t.judge.faithfulness("answer:none").optional()
        t.judge.faithfulness("answer:odd").optional()
        t.judge.answer_relevance(on="")

    @define_eval(cases=[{"id": "C"}, {"id": "D"}, {"id": "B"}])
    async def dataset(t, case):
        await t.send("hi")
        t.judge.factuality("answer:" + case["id"]).soft()
        t.judge.rubric("answer:A")

    @define_eval
    async def own(t):
        t.score("overlap", 0.25, reason="Few words.")
        t.score("exact", True).gate()
        t.score("unsure", float("nan")).optional()

    @define_eval
    async def own_gate(t):
        t.score("gated", 0.7).gate(0.8)

    @define_eval(cases=[{"id": name} for name in "range text labels scores context question".split()])
    async def mistake(t, case):
        {
            "range": lambda: t.score("s", 7),
            "text": lambda: t.score("s", "0.5"),
            "labels": lambda: t.judge.classify("q", ["a", "b"], on="x"),
            "scores": lambda: t.judge.classify("q", {"a": 5, "b": 1}, on="x"),
            "context": lambda: t.judge.faithfulness(None, on="x"),
            "question": lambda: t.judge.answer_relevance(on="x"),
        }[case["id"]]()
"""


def as_told(body):
    content = body["messages"][-1]["content"]
    if isinstance(content, list) and body["model"] == "text-only":
        return Response({"error": {"message": "This model takes no images."}}, 400)
    told = re.search(r"answer:(\w+)|$", content if isinstance(content, str) else content[0]["text"])[1]
    if body["tools"][0]["function"]["name"] == "list_claims":
        holds = ["yes"] if told == "odd" else [digit == "1" for digit in told or "" if digit in "01"]
        claims = [{"claim": f"Claim {n}.", "reason": f"Reason {n}.", "holds": h} for n, h in enumerate(holds)]
        return completion(("list_claims", {"claims": claims}))
    if told == "unsure":
        return completion(("select_choice", {"choice": "Y", "cannot_tell": True}))
    return verdict(int(told) if told.isdigit() else told, f"Sent with {HEADER}.")


def configure(suite, server, options=""):
    headers = {"X-Api-Token": HEADER}
    suite.config(f'judge=Judge("m", base_url="{server.url}", headers={headers}, {options})')


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    suite = Suite.scripted(tmp_path_factory.mktemp("judging")).evals(EVALS).experiment()
    for name, data in {
        "ledger.txt": b"\xef\xbb\xbfTotal: 4711",
        "chart.png": PNG,
        "all.zip": b"PK\0",
    }.items():
        (suite.root / "evals" / name).write_bytes(data)
    with stand_in(as_told) as server:
        configure(suite, server)
        suite.run("exp")
        run, results = suite.latest, suite.results
        calls = {
            name[2:]: [run.evidence(result).judge_calls[a.judge_call] for a in result.assertions]
            for name, result in results.items()
            if result.assertions and not name.startswith("a/own")
        }
        yield SimpleNamespace(
            suite=suite,
            server=server,
            bodies=list(server.bodies),
            run=run,
            results={name[2:]: result for name, result in results.items()},
            calls=calls,
        )


def scores(judged, name):
    return [(each.outcome, each.score) for each in judged.results[name].assertions]


def test_a_judge_sees_text_files_and_images_and_is_told_what_it_cannot_see(judged):
    sighted, blind, _ = judged.calls["files"]
    assert "[Attached file ledger.txt]\nTotal: 4711\n" in sighted.question.prompt
    assert (sighted.unseen, blind.unseen) == (("all.zip",), ("chart.png", "all.zip"))
    assert scores(judged, "files") == [("passed", 1), ("passed", 1), ("unavailable", None)]
    first, _, unsure = judged.results["files"].assertions
    assert "could not see all.zip" in first.detail
    assert "depends on all.zip" in unsure.detail
    assert base64.b64encode(PNG).decode() in json.dumps(judged.bodies)
    told = [body["messages"][-1]["content"] for body in judged.bodies if body["model"] == "text-only"][-1]
    assert re.search(r'cannot see:\n.*\n\["chart.png", "all.zip"\]', told)


def test_sessions_are_told_apart_and_a_history_is_not_the_agents_work(judged):
    [call] = judged.calls["sessions"]
    steps = [next(iter(step.values())) for step in json.loads(call.question.material)]
    assert steps == [1, "one", "one", "three", "three", 2, "two", "two"]
    assert re.search(r"Session 1.*one.*three.*Session 2.*Seeded.*two", call.question.prompt, re.S)


def test_a_judge_does_not_pass_a_turn_that_may_have_lost_events(judged):
    assert scores(judged, "partial/Y") == [("unavailable", None), ("passed", 1)]
    assert "a line was lost" in judged.results["partial/Y"].error
    assert judged.results["partial/N"].outcome == "failed"


def test_classify_scores_the_chosen_label(judged):
    assert scores(judged, "scale") == [("passed", 0.6), ("passed", 1), ("unavailable", None)]
    assert [call.choice for call in judged.calls["scale"]] == ["curt", "2", None]
    assert "'curt'" in judged.results["scale"].assertions[0].detail


def test_retrieval_is_scored_claim_by_claim(judged):
    assert scores(judged, "retrieval") == [
        ("failed", 2 / 3),
        ("passed", 0.5),
        ("failed", 0.25),
        ("unavailable", None),
        ("unavailable", None),
        ("failed", 0),
    ]
    call = judged.calls["retrieval"][0]
    assert json.loads(call.question.material) == [{"assistant": "It takes 30 days."}]
    assert [(claim.text, claim.holds) for claim in call.claims][1:] == [
        ("Claim 1.", True),
        ("Claim 2.", False),
    ]
    shown = judged.suite.run("show", "a/retrieval", code=0).stdout
    for text in ("2 of 3 claims supported", "✓ Claim 1.  Reason 1.", "✗ Claim 2.  Reason 2."):
        assert text in shown


def test_a_question_that_varies_by_case_has_one_mean_and_so_has_any_score(judged):
    means = judged.run.summary.experiments[0].statistics.soft_scores
    assert [name for name in means if "factuality" in name] == ["judge.factuality"]
    assert means["judge.factuality"].value == pytest.approx(1.6 / 3)
    assert [means[name].value for name in ("judge.rubric(answer:A)", "overlap", "exact")] == [1, 0.25, 1]


def test_a_score_is_soft_until_it_is_made_a_gate(judged):
    assert scores(judged, "own") == [("failed", 0.25), ("passed", 1), ("unavailable", None)]
    assert judged.results["own"].assertions[0].detail == "Few words."
    assert (judged.results["own"].outcome, judged.results["own_gate"].outcome) == ("passed", "failed")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("range", "from 0 to 1, not 7"),
        ("text", "from 0 to 1, not '0.5'"),
        ("labels", "labels with their scores"),
        ("scores", "the score of 'a' must be from 0 to 1"),
        ("context", "pass []"),
        ("question", "has no question yet"),
    ],
)
def test_a_mistake_is_named(judged, name, message):
    assert message in judged.results[f"mistake/{name}"].error


def test_a_secret_header_is_sent_and_never_stored(judged):
    assert {headers["x-api-token"] for headers in judged.server.headers} == {HEADER}
    stored = [path.read_bytes() for path in judged.run.folder.rglob("*") if path.is_file()]
    assert not any(HEADER.encode() in data for data in stored)
    assert any(b"Sent with [masked]" in data for data in stored)


def test_rescore_reuses_a_verdict_until_an_option_that_bears_on_it_changes(judged):
    def reused(options):
        configure(judged.suite, judged.server, options)
        judged.suite.run("rescore", judged.run.id)
        run, results = judged.suite.latest, judged.suite.results
        assert [(a.outcome, a.score) for a in results["a/retrieval"].assertions] == scores(
            judged, "retrieval"
        )
        calls = [call for result in results.values() for call in run.evidence(result).judge_calls]
        return {call.reused for call in calls if call.score is not None}

    assert reused("timeout=99, retries=1, max_concurrency=2") == {True}
    assert reused("temperature=0") == {False}
