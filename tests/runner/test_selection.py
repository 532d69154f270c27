"""Globs, paths, samples and overrides, and how such runs are kept from passing for full ones."""

import pytest

import niceeval
from niceeval.cli.exp import _parse_flag
from niceeval.library.options import check_options
from niceeval.model import Settings, UsageError
from niceeval.project import Suite
from niceeval.results import open_results
from niceeval.results.sides import find_sides
from niceeval.runner.plan import make_plan
from niceeval.runner.selection import spell_out
from niceeval.view.marks import mark_of

EVAL = "@define_eval\nasync def {}(t):\n    await t.send('hi')\n    assert t.model != 'bad'\n"
BOTH = ["local", "other"]


@pytest.fixture
def suite(suite):
    suite.evals(EVAL.format("cites") + EVAL.format("refuses"), "rag")
    suite.evals(EVAL.format("refunds"), "shop/pay").experiment("model='m', flags={'a': 1, 'b': 2}")
    return suite.experiment(name="other")


def planned(suite, **settings):
    with Suite(suite.root) as opened:
        plan = make_plan(opened, spell_out(opened, Settings(**settings)))
        return {each.info.id: each.info.evals for each in plan.experiments}


@pytest.mark.parametrize(
    ("first", "rest", "experiments", "evals"),
    [
        ("rag", [], BOTH, ["rag/cites", "rag/refuses"]),
        ("rag/cites", ["shop"], BOTH, ["rag/cites", "shop/pay/refunds"]),
        ("*/ref*", [], BOTH, ["rag/refuses", "shop/pay/refunds"]),
        ("lo*", ["*cit?s"], ["local"], ["rag/cites"]),
        ("../experiments/other.py", ["shop/pay_eval.py"], ["other"], ["shop/pay/refunds"]),
        ("evals/rag_eval.py::cites", [], BOTH, ["rag/cites"]),
        ("./shop", [], BOTH, ["shop/pay/refunds"]),
        ("local", ["evals/r*_eval.py"], ["local"], ["rag/cites", "rag/refuses"]),
    ],
)
def test_words_choose(suite, monkeypatch, first, rest, experiments, evals):
    monkeypatch.chdir(suite.root / "evals")
    assert planned(suite, experiments=[first], evals=rest) == dict.fromkeys(experiments, evals)


def test_an_experiment_wins_over_evals_of_its_name(suite):
    assert list(planned(suite.experiment(name="rag"), experiments=["rag"])) == ["rag"]


@pytest.mark.parametrize(
    ("first", "rest", "message"),
    [
        ("x*", [], "No experiment or eval matches 'x\\*'"),
        ("local", ["*x"], "No eval matches '\\*x'"),
        ("local", ["evals/gone_eval.py"], "No eval matches"),
        ("locl", [], "Did you mean 'local'"),
    ],
)
def test_a_word_that_matches_nothing_is_refused(suite, first, rest, message):
    with pytest.raises(UsageError, match=message):
        planned(suite, experiments=[first], evals=rest)


def test_a_sample_is_seeded_nested_and_the_same_for_each_experiment(suite):
    suite.evals("@define_eval(cases=[{'id': n} for n in range(50)])\nasync def e(t, case): ...", "many")
    five = planned(suite, limit=5)
    assert five == planned(suite, limit=5) != planned(suite, limit=5, seed=1)
    assert five["local"] == five["other"] and len(five["local"]) == 5
    assert set(five["local"]) < set(planned(suite, limit=9)["local"])


def test_flags_are_json_or_text():
    given = ["a=5", "a=true", "a=False", "a=x=y", "a=", "a=007", 'a="5"', "a=[1]"]
    assert [_parse_flag(each)[1] for each in given] == [5, True, False, "x=y", "", "007", "5", [1]]
    for wrong in ("a", "=1", "a={'b': 1}"):
        with pytest.raises(UsageError, match="--flag"):
            _parse_flag(wrong)


@pytest.mark.parametrize(
    "options", [{"seed": 1}, {"limit": 0}, {"model": ""}, {"pdb": True, "executor": "ray"}]
)
def test_wrong_options_are_refused(options):
    with pytest.raises(UsageError):
        check_options(**options)


def test_an_overridden_run_is_marked_and_stands_for_nothing_else(suite):
    full = niceeval.run(suite.root, "local")
    arguments = "--model bad --flag b=3 --flag api_key=hunter2hunter2 --limit 2 --cached --junit j.xml"
    ran = suite.run("exp", "local", *arguments.split(), code=1)
    other = suite.latest
    assert (other.info.plan[0].model, other.info.plan[0].flags["b"], other.summary.failed) == ("bad", 3, 2)
    assert 'An overridden run: --model bad --flag api_key="[masked]" --flag b=3' in ran.stdout
    assert "A partial run: --limit 2" in ran.stdout
    assert 'name="overridden"' in (suite.root / "j.xml").read_text()
    assert mark_of(other.info, "local", cut_short=False).startswith("overridden (--model bad")
    assert not any(b"hunter2" in file.read_bytes() for file in other.folder.rglob("*") if file.is_file())

    newest_full, named = find_sides(open_results(suite.root), "local", other.id)
    assert newest_full.summary.run_id == full.id
    assert named.notices[0].startswith("It is overridden: --model bad")
    with pytest.raises(UsageError, match="nothing to repeat"):
        niceeval.run(suite.root, "local", failed=True)
    assert {each.reused_from for each in niceeval.run(suite.root, "local", cached=True).attempts} == {full.id}
    again = niceeval.run(
        suite.root, "local", failed=True, model="bad", flags={"b": 3, "api_key": "hunter2hunter2"}
    )
    assert again.summary.failed == 2
