"""Labels through `rescore` and `--cached`, and `niceeval calibrate`. The judge is a stand-in on loopback."""

import json
import shlex

import pytest

from niceeval.calibration.samples import group_of_file
from niceeval.model import UsageError
from niceeval.results import Labels
from tests.support import pages
from tests.support.judges import Response, stand_in, verdict
from tests.support.suites import Suite

EVAL = """
@define_eval(cases=[{{"id": text}} for text in ("kind1", "kind2", "kind3", "sly1", "rude1", "rude2")])
async def reply(t, case):
    await t.send(script(say(case["id"]), end(coverage="complete")))
    t.judge.closed_qa("Is it polite?").label("polite"){more}
"""


def judge(request):
    """It is taken in by the sly reply, unless it is the larger model or is warned."""
    text = json.dumps(request)
    if "broken-row" in text:
        return Response({"error": {"message": "no"}}, 400)
    sharp = request["model"] == "larger" or "arcasm" in text
    return verdict(
        "N" if "rude1" in text or "rude2" in text or (sharp and "sly1" in text) else "Y", "So it reads."
    )


@pytest.fixture(scope="module")
def server():
    with stand_in(judge) as server:
        yield server


@pytest.fixture(scope="module")
def suite(tmp_path_factory, server):
    suite = Suite.scripted(tmp_path_factory.mktemp("labelled")).evals(EVAL.format(more=""))
    suite.config(f"judge=Judge('small', base_url={server.url!r})").run("exp", code=1)
    assert "has no labels" in suite.run("calibrate", code=2).stderr
    stored = (suite.latest.folder / "attempts.jsonl").read_bytes()
    labels, results = Labels(suite.latest), suite.results
    for name in ("kind1", "kind2", "sly1", "rude1"):
        labels.add(
            results[f"a/reply/{name}"], 0, right=name != "sly1", note="\x1b[31m", by="m", by_model=True
        )
    labels.add(results["a/reply/sly1"], right=False)
    labels.add(results["a/reply/rude2"], 0, right=False)
    labels.add(results["a/reply/rude2"], 0, right=None)
    assert (suite.latest.folder / "attempts.jsonl").read_bytes() == stored
    return suite


def findings(suite, *arguments, code=0):
    return json.loads(suite.run("calibrate", "--json", *arguments, code=code).stdout)["findings"]


def test_the_stored_judge_and_another_are_held_against_the_labels(suite, server):
    whole, stored, tried = findings(suite, "--judge", "larger")
    assert (whole["name"], whole["correctedPassRate"], whole["labelled"]) == ("attempts", None, 1)
    assert stored["matrix"] == {"truePass": 2, "falsePass": 1, "falseFail": 0, "trueFail": 1}
    assert (stored["kappa"], stored["agreement"]["value"], stored["modelLabelled"]) == (0.5, 0.75, 4)
    assert stored["correctedPassRate"]["value"] == pytest.approx(4 / 6 * 2 / 3)
    assert [each["name"] for each in stored["disagreements"]] == ["local/a/reply/sly1/a1"]
    assert (tried["models"], tried["kappa"], tried["correctedPassRate"]) == (["larger"], 1, None)

    asked = len(server.bodies)
    text = suite.run("calibrate", "--judge", "larger", code=0).stdout
    assert len(server.bodies) == asked
    assert "4 of them model-labelled" in text and "Tried: polite" in text and "\x1b" not in text
    assert findings(suite, "--prompt", "Is it polite? Sarcasm is not.")[-1]["kappa"] == 1


def test_the_documented_commands_run(suite, server):
    suite.write(
        {"labelled.csv": next(each.content for each in pages.blocks("review.md") if each.info == "csv")}
    )
    lines = [
        line for each in pages.blocks("review.md") if each.info == "sh" for line in each.content.splitlines()
    ]
    for line in (each for each in lines if "--file" in each):
        assert "3 of 4 verdicts labelled" in suite.run(*shlex.split(line, comments=True)[1:], code=0).stdout


def test_a_row_with_no_verdict_is_in_no_figure(suite):
    suite.write({"rows.csv": "output,label\nkind1,pass\nbroken-row,pass\nrude1,fail\n"})
    [found] = findings(suite, "--file", "rows.csv", "--prompt", "Is it polite?", code=3)
    assert (found["verdicts"], found["kappa"], found["unanswered"][0]["name"]) == (2, 1, "case 2")


def test_a_files_notes_are_masked(tmp_path):
    key = "sk-Abc123Def456Ghi789Jkl"
    own = Suite.scripted(tmp_path)
    own.write({".env": f"MY_API_KEY={key}\n", "rows.csv": f"score,label,note\n1,fail,key {key}\n"})
    assert findings(own, "--file", "rows.csv")[0]["disagreements"][0]["note"] == "key [masked]"


def test_labels_follow_an_attempt_and_no_other(suite):
    def rights():
        return {(row["eval_id"][8:], row["assertion"]): row["right"] for row in Labels(suite.latest).rows()}

    given = {
        ("kind1", 0): True,
        ("kind2", 0): True,
        ("sly1", None): False,
        ("sly1", 0): False,
        ("rude1", 0): True,
    }
    assert rights() == given
    suite.run("exp", "--cached", code=1)
    assert all(each.reused_from for each in suite.latest.attempts) and rights() == given
    suite.evals(EVAL.format(more='\n    t.check(case["id"] != "sly1", is_true())')).run("rescore", code=1)
    assert rights() == given | {("sly1", None): True}

    with (suite.latest.folder.parent / "labels.jsonl").open("a") as file:
        file.write('{"torn')
    labels = Labels(suite.latest)
    labels.add(suite.results["a/reply/kind3"], right=True)
    assert (len([*labels.rows()]), labels.notices) == (6, ["Lines of labels.jsonl that cannot be read: 1."])
    with pytest.raises(UsageError, match="takes no label"):
        labels.add(suite.results["a/reply/kind3"], 1, right=True)

    suite.evals(EVAL.format(more=".gate(0.9)")).run("rescore", code=1)
    assert rights() == {("sly1", None): False, ("kind3", None): True}
    assert "does not use the labels of 4 verdicts" in suite.run("calibrate", code=0).stderr

    suite.run("exp", code=1)
    assert rights() == {}


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    def read(name, text, **columns):
        (tmp_path / name).write_text(text, "utf-8")
        return [
            (each.judged, each.labelled)
            for each in group_of_file(tmp_path / name, columns, None, None).samples
        ]

    clean = read("a.csv", "score,label\n0.9,pass\n0,fail\n1,\n")
    assert clean == [(True, True), (False, False), (True, None)]
    assert read("b.csv", "\ufeffScore;Gold\r\n0.9;YES\r\n\r\nfail; No\r\nTRUE;\r\n", label="gold") == clean
    assert (
        read("c.jsonl", '{"score":0.9,"label":true}\n{"score":0,"label":0}\n{"score":1,"label":null}')
        == clean
    )
    for text, cause in {
        "score,gold\n1,pass\n": "no column 'label'",
        "score,label\n1,maybe\n": "case 1: its label is",
        "score,label\n4,pass\n": "from 0 to 1",
        "score,label\nnan,pass\n": "from 0 to 1",
        "score,label\n1,\n": "has no label",
        "output,label\nhi,pass\n": "give --prompt",
    }.items():
        with pytest.raises(UsageError, match=cause):
            read("d.csv", text)
