"""Shards of one suite, each run in a folder of its own, against the same suite run whole."""

import json
import shutil

import pytest
from junitparser import JUnitXml

from niceeval import project
from niceeval.cluster.order import outline
from niceeval.model import Settings, UsageError
from niceeval.model.shards import Shard
from niceeval.results import Results, ResultsError, Run, Side, compare, find_sides
from niceeval.results.merge import merge
from niceeval.runner.plan import make_plan
from niceeval.runner.shards import share_of
from niceeval.view.marks import mark_of
from niceeval.view.site import Site
from tests.support.limits import limit, run_capped
from tests.support.suites import Suite

EVALS = """
    from pathlib import Path

    @define_eval(cases=[{"id": n, "file": Path(__file__)} for n in range(8)])
    async def paths(t, case):
        t.metric("n", case["id"])
        t.check(case["file"].name, equals("a_eval.py"))

    @define_eval(cases=[{"id": n} for n in range(9)])
    async def talk(t, case):
        turn = await t.send(script(say(str(case["id"] % 4)), usage(10 + case["id"])))
        t.check(turn.message, matches("[023]"))
"""


def make(root):
    suite = (
        Suite.scripted(root).evals(EVALS).experiment("runs=2, budget=17, model='m', flags={'home': __file__}")
    )
    suite.config("pricing={'m': Price(input=3, output=15)}")
    return suite.experiment("evals=['a/talk/1']", name="one")


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """The folders of three shards, moved to where a download would put them."""
    home = tmp_path_factory.mktemp("shards")
    for n in (1, 2, 3):
        suite = make(home / f"machine {n}" / ("deep/" * n) / "suite")
        ran = suite.run("exp", "--shard", f"{n}/3")
        assert (ran.code in (0, 1), f"This is only shard {n}/3" in ran.stdout) == (True, True), ran.output
        shutil.move(suite.root / ".niceeval", home / f"downloads/shard-{n}")
        shutil.rmtree(home / f"machine {n}")
    return sorted(file.parent for file in home.glob("downloads/*/*/run.json"))


@pytest.fixture
def copies(shards, tmp_path):
    return [shutil.copytree(each, tmp_path / "copies" / each.name) for each in shards]


def merged(tmp_path, *folders):
    return merge(Results(tmp_path / ".niceeval"), list(map(str, folders)))


def timeless(value):
    if isinstance(value, list | tuple):
        return list(map(timeless, value))
    if not isinstance(value, dict):
        return value
    # The digests of a case or a flag that holds an absolute path depend on the folder.
    own = ("evalDigest", "fingerprint") if str(value.get("id")).startswith("a/paths") else ()
    own += ("fingerprint",) if value.get("experiment") == "local" else ()
    dropped = ("runId", "startedAt", "completedAt", "time", *own)
    return {
        key: timeless(item) for key, item in value.items() if key not in dropped and "urationMs" not in key
    }


def test_three_shards_merged_equal_the_whole_run(shards, tmp_path):
    whole, suite = make(tmp_path / "whole/suite"), make(tmp_path / "last/suite")
    whole.run("exp", code=1)
    suite.run("merge", shards[0].parent.parent, "--json", "all.json", "--junit", "all.xml", code=1)
    run, expected = suite.latest, whole.latest
    assert timeless(json.loads((suite.root / "all.json").read_text())) == timeless(
        expected.summary.model_dump()
    )
    assert [each.model_dump(exclude={"flags"}) for each in run.info.plan] == [
        each.model_dump(exclude={"flags"}) for each in expected.info.plan
    ]
    assert run.info.settings == expected.info.settings
    assert (run.sources, run.cases.keys(), run.notices) == (expected.sources, expected.cases.keys(), [])
    for ours, theirs in zip(run.attempts, expected.attempts, strict=True):
        assert [each.type for each in run.evidence(ours).events] == [
            each.type for each in expected.evidence(theirs).events
        ]
    assert (JUnitXml.fromfile(str(suite.root / "all.xml")).tests, run.summary.failed) == (35, 5)
    assert len(list(run.folder.glob("_adapters/shard*"))) >= len(list(expected.folder.glob("_adapters/*")))

    a, b = find_sides(Results(run.folder.parent), f"{expected.folder}:local", "local")
    assert (b.run.id, b.partial, compare(a, b).exit_code, compare(a, b).pairs) == (run.id, False, 0, 17)
    assert mark_of(run.info, "local", cut_short=False) is None
    assert "merged from 3 shards" in suite.run("show", code=0).stdout
    assert "5 attempts would run" in suite.run("exp", "--failed", "--dry", code=0).stdout
    # An absolute path in a flag or a case keeps a result from being reused in another folder.
    suite.run("exp", "one", "--cached", code=1)
    assert [each.reused_from for each in suite.latest.attempts] == [run.id]
    suite.run("rescore", run.id, code=1)
    assert [each.outcome for each in suite.latest.attempts] == [each.outcome for each in run.attempts]


def test_the_viewer_opens_shards_and_a_merged_run(copies):
    results = Results(copies[0].parent)
    merge(results, list(map(str, copies)))
    documents = dict(Site(results.folder).documents())
    assert any(b"shard 2/3" in each for each in documents.values())


def test_a_shard_is_never_a_full_run(shards, tmp_path):
    runs = list(map(Run, shards))
    assert [mark_of(run.info, "local", cut_short=False) for run in runs] == [
        f"shard {n}/3" for n in (1, 2, 3)
    ]
    assert sorted(len(run.info.plan[1].evals) for run in runs) == [0, 0, 1]
    assert sum(run.info.plan[0].budget for run in runs) == pytest.approx(17)
    assert all(set(run.info.plan[1].evals) <= set(run.info.plan[0].evals) for run in runs)
    part, whole = Side(runs[0].summary, "local"), Side(merged(tmp_path, *shards).summary, "local")
    for a, b in ((part, whole), (whole, part)):
        assert compare(a, b, allow_removed=True).exit_code == 3
    assert "B is only shard 1/3." in compare(part, part).notes
    holed = Side(merged(tmp_path, *shards[1:]).summary, "local")
    assert "A was merged without all its shards" in compare(holed, whole).gaps


def test_a_cluster_node_agrees_with_a_shard_that_has_an_empty_experiment(tmp_path):
    empty = next(n for n in (1, 2) if not Shard(n, 2).holds("a/talk/1"))
    with project.Suite(make(tmp_path).root) as suite:
        whole = make_plan(suite, Settings(shard=f"{empty}/2"))
        share = share_of(whole)
        assert outline(share) == outline(
            whole.narrowed({each.info.id: each.info.evals for each in share.experiments})
        )


def test_a_missing_shard_is_no_pass_and_can_be_resumed(tmp_path):
    suite = Suite.scripted(tmp_path).evals("@define_eval\nasync def only(t):\n    t.check(1, equals(1))")
    empty = next(n for n in (1, 2) if not Shard(n, 2).holds("a/only"))
    suite.run("exp", "--shard", f"{empty}/2", code=0)
    ran = suite.run("merge", "latest", "--junit", "all.xml", code=3)
    assert f"Missing shards: {3 - empty}/2" in ran.stdout
    assert JUnitXml.fromfile(str(tmp_path / "all.xml")).errors == 1
    suite.run("exp", "--resume", code=0)
    assert suite.latest.summary.passed == 1


def edit(folder, change):
    info = json.loads((folder / "run.json").read_text())
    change(info)
    (folder / "run.json").write_text(json.dumps(info))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda info: info["settings"].update(strict=True), "--strict is false and true"),
        (lambda info: info["plan"][0].update(model="big"), 'model of local is "m" and "big"'),
        (lambda info: info["adapters"]["local"].update(version="99"), "the adapter of local is"),
        (lambda info: info.update(codeDigest="other"), "different builds"),
        (lambda info: info["plan"][0]["evals"].pop(), "its evals are not those of shard 2/3"),
        (lambda info: info["settings"].pop("shard"), "is not a shard"),
        (lambda info: info.update(rescoredFrom="x"), "is a rescore"),
    ],
)
def test_a_mismatched_shard_is_refused(copies, tmp_path, change, message):
    edit(copies[1], change)
    with pytest.raises(ResultsError, match=message):
        merged(tmp_path, *copies)
    assert not (tmp_path / ".niceeval").exists()


def test_shards_of_other_code_or_another_split_are_refused(shards, tmp_path):
    suite = make(tmp_path).evals(EVALS.replace("[023]", "[0123]"))
    suite.run("exp", "--shard", "3/3", code=0)
    assert "an eval, a helper or a case differs" in suite.run("merge", *shards[:2], "latest", code=2).stderr
    make(tmp_path).experiment("runs=2, model='m', flags={'home': 'other'}").run("exp", "--shard", "3/3")
    with pytest.raises(ResultsError, match="flags of local"):
        merged(tmp_path, *shards[:2], suite.latest.folder)
    suite.run("exp", "--shard", "999/999", code=0)
    with pytest.raises(ResultsError, match="different numbers of shards"):
        merged(tmp_path, *shards, suite.latest.folder)


def test_a_repeated_shard_is_refused(shards, tmp_path):
    with pytest.raises(ResultsError, match="Shard 1/3 is there twice"):
        merged(tmp_path, shards[0], shards[0], shards[2])


def test_a_killed_shard_leaves_gaps_and_lower_bounds(copies, tmp_path):
    edit(copies[0], lambda info: info.update(completedAt=None))
    for folder in copies:
        lines = (folder / "attempts.jsonl").read_text().splitlines(keepends=True)
        (folder / "attempts.jsonl").write_text("".join(line for line in lines if '"a/talk/0"' not in line))
    summary = merged(tmp_path, *copies).summary
    assert (summary.exit_code, summary.unstarted, summary.lost) == (3, 2, 2)
    assert summary.problems == ["Shard 1/3: It was killed before it finished."]


def test_every_eval_is_in_one_shard_by_its_id_alone():
    ids = [f"rag/answers/{n}" for n in range(2000)]
    shares = [list(filter(Shard(n, 8).holds, ids)) for n in range(1, 9)]
    assert sorted(each for share in shares for each in share) == sorted(ids)
    assert all(200 < len(share) < 300 for share in shares)


@pytest.mark.parametrize(
    "text", ["0/3", "4/3", "2", "1/0", "-1/3", "a/b", "1/2/3", "/", "", "1/" + "9" * 5000]
)
def test_a_malformed_shard_is_refused(text):
    with pytest.raises(UsageError, match="such as 2/8"):
        Shard.parse(text)


@limit("shards of a run", "1,000")
def test_too_many_shards(suite):
    assert "at most 1,000 shards" in run_capped(suite, "exp", "--shard", "1/1001", code=2).stderr
