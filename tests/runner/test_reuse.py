"""`--cached`, `--failed` and `--dry`."""

import json
from types import SimpleNamespace

import pytest

import niceeval
from niceeval.model import UsageError
from niceeval.project.sources import Sources
from niceeval.results.secret_names import is_credential

FILES = {
    "helper.py": "from deeper import WORD",
    "deeper.py": "from pathlib import Path\nWORD = Path(__file__).with_name('word.txt').read_text()",
    "word.txt": "one",
    "evals/rows.csv": "id,text\nx,1\ny,2\n",
    "evals/sent.txt": "one",
}
EVALS = {
    "rows": "@define_eval(cases=load_cases('rows.csv'))\nasync def e(t, c):\n    await t.send(c['text'])",
    "helped": "import helper\n@define_eval\nasync def e(t):\n    await t.send(helper.WORD)",
    "helped2": "import helper\n@define_eval\nasync def e(t):\n    assert not helper.WORD",
    "file": "@define_eval\nasync def e(t):\n    await t.send_file('sent.txt')",
}
ALL = {"rows/e/x", "rows/e/y", "helped/e", "helped2/e", "file/e"}


@pytest.fixture
def ran(suite):
    for name, source in EVALS.items():
        suite.evals(source, name)
    suite.write(FILES).run("exp", code=1)
    return suite


def repeated(suite, *flags):
    suite.run("exp", "--cached", *flags, code=1)
    return {each.id for each in suite.latest.attempts if not each.reused_from}


def test_only_what_is_affected_runs_again(ran):
    first = ran.latest.id
    assert repeated(ran.experiment("timeout=99, max_concurrency=2")) == set()
    assert repeated(ran.write({"evals/rows.csv": "id,text\nx,1\ny,3\nz,4\n"})) == {"rows/e/y", "rows/e/z"}
    assert repeated(ran.write({"word.txt": "two"})) == {"helped/e", "helped2/e"}
    assert repeated(ran.write({"deeper.py": "WORD = 'three'"})) == {"helped/e", "helped2/e"}
    ran.write({"evals/sent.txt": "two"})
    assert "run   file/e  evals/sent.txt has changed" in ran.run("exp", "--cached", "--dry", code=0).stdout
    assert repeated(ran) == {"file/e"}
    ran.run("clean", "--keep", 1, code=0)
    kept = ran.results["rows/e/x"]
    assert (kept.reused_from, ran.latest.evidence(kept).events[0].text) == (first, "1")


def test_the_experiment_counts_and_more_runs_add_attempts(ran):
    ran.run("exp", "--cached", "--runs", 2, code=1)
    assert {(each.attempt, bool(each.reused_from)) for each in ran.latest.attempts} == {(1, True), (2, False)}
    assert repeated(ran, "--strict") == ALL
    assert repeated(ran.experiment("flags={'a': 1}")) == ALL


def test_the_adapters_version_counts_and_errors_are_never_reused(suite):
    adapter = """
        import os
        from niceeval_sdk import Turn, define_agent, serve
        serve(define_agent(name="a", version=os.environ["V"], send=lambda input, ctx: Turn()))
    """
    suite.write({"adapter.py": adapter}).experiment(agent="launch('../adapter.py')").evals("""
        @define_eval
        async def good(t):
            await t.send("hi")

        @define_eval
        async def bad(t):
            raise KeyError
    """)
    for version, reused in (("1", []), ("1", ["a/good"]), ("2", []), ("", []), ("", [])):
        suite.run("exp", "--cached", env={"V": version}, code=3)
        assert [each.id for each in suite.latest.attempts if each.reused_from] == reused


ROUNDABOUT = {
    "cached": ("import memo; WORD = memo.word()", "WORD"),
    "cached_too": ("import memo; WORD = memo.word()", "WORD"),
    "on_path": ("import sys; sys.path.insert(0, 'lib'); import words", "words.WORD"),
    "dynamic": ("import importlib", "importlib.import_module('late').WORD"),
    "dynamic_too": ("import importlib", "importlib.import_module('late').WORD"),
    "pooled": ("", "await asyncio.get_running_loop().run_in_executor(None, lambda: open('pool.txt').read())"),
}


@pytest.mark.parametrize(
    ("file", "readers"),
    [
        ("memo.txt", ["cached", "cached_too"]),
        ("lib/words.py", ["on_path"]),
        ("late.py", ["dynamic", "dynamic_too"]),
        ("pool.txt", ["pooled"]),
    ],
)
def test_a_roundabout_input_counts(suite, file, readers):
    memo = "import functools\n@functools.cache\ndef word():\n    return open('memo.txt').read()"
    for name in readers:
        setup, word = ROUNDABOUT[name]
        suite.evals(f"{setup}\n@define_eval\nasync def e(t):\n    t.check({word}, includes('good'))", name)
    suite.write({"memo.py": memo, file: "WORD = 'good'"}).run("exp", "--max-concurrency", 1, code=0)
    suite.write({file: "WORD = 'bad'"}).run("exp", "--cached", code=1)
    assert suite.latest.summary.passed == 0


def test_a_file_counts_as_it_was_when_it_was_read(suite):
    suite.write({"want.txt": "good"}).evals("""
        @define_eval
        async def e(t):
            t.check(open("want.txt").read(), equals("good"))
            open("want.txt", "w").write("edited")
    """)
    suite.run("exp", code=0)
    suite.run("exp", "--cached", code=1)
    assert suite.latest.attempts[0].reused_from is None


def test_failed_keeps_the_rule_that_was_missed(suite):
    suite.evals("@define_eval\nasync def e(t):\n    t.check(1, equals(2)).soft(1)")
    suite.run("exp", "--strict", code=1)
    suite.run("exp", "--failed", code=1)
    assert suite.latest.info.settings.strict


def test_failed_repeats_the_misses(ran):
    assert "run   helped2/e  missed last time" in ran.run("exp", "--failed", "--dry", code=0).stdout
    ran.write({"word.txt": ""}).evals(EVALS["helped"], "helped2").run("exp", "--failed", code=0)
    assert list(ran.results) == ["helped2/e"]
    assert json.loads((ran.latest.folder / "run.json").read_text())["settings"]["failed"]
    assert "nothing to repeat" in ran.run("exp", "--failed", code=2).stderr


@pytest.mark.parametrize(
    ("source", "counts"),
    [
        ("f(cases=load_cases('r.csv'))", False),
        ("ROWS = load_cases('r.csv')\nf(cases=ROWS)", False),
        ("ROWS = load_cases('r.csv')\nf(cases=ROWS)\nSHOTS = ROWS[:2]", True),
        ("f(cases=load_cases('r.csv'))\nTEXT = open('r.csv')", True),
    ],
)
def test_a_dataset_counts_whole_unless_it_only_gives_cases(tmp_path, source, counts):
    (file := tmp_path / "a_eval.py").write_text(source)
    suite = SimpleNamespace(root=tmp_path, inputs=SimpleNamespace(read_by={file.name: {"r.csv"}}, ran_for={}))
    assert len(Sources(suite).digests(file)) == 1 + counts


def run(suite, *selection, **options):
    return niceeval.run(suite.root, *selection, quiet=True, **options)


def test_a_setting_in_dotenv_counts_and_a_key_or_an_address_does_not(suite, monkeypatch):
    suite.evals("@define_eval\nasync def e(t):\n    await t.send('hi')")

    def reused(dotenv):
        return bool(run(suite.write({".env": dotenv}), cached=True).attempts[0].reused_from)

    assert not reused("BOT_MODEL=small\nBOT_API_KEY=dummy-111\nBOT_PORT=1")
    assert reused("# New\nBOT_PORT=2\nBOT_API_KEY=dummy-222\nBOT_MODEL=small\nBOT_DB=postgres://db/a")
    assert not reused("BOT_MODEL=large")
    assert not reused("BOT_MODEL=large\nBOT_PROMPT=See https://shop.example")
    assert not reused("BOT_MODEL=large\nLOG_ANALYSIS_MODEL=small")
    monkeypatch.setenv("BOT_MODEL", "other")
    assert not reused("BOT_MODEL=large")


@pytest.mark.parametrize(
    ("name", "value", "credential"),
    [
        ("OPENAI_API_KEY", "dummy-111", True),
        ("GITHUB_TOKEN", "dummy-111", True),
        ("OPENAI_KEY", "dummy0123456789abcdef", True),
        ("MODEL_KEY", "gpt-4o-mini", False),
        ("PROMPT_KEY", "support-v2-2026", False),
        ("MAX_TOKENS", "10000000", False),
    ],
)
def test_only_a_sure_credential_may_change_unnoticed(name, value, credential):
    assert is_credential(name, value) == credential


def test_a_skip_ends_a_failure_only_if_the_eval_was_edited(suite, monkeypatch):
    source = "import os\n@define_eval\nasync def e(t):\n    if {}: t.skip('no')\n    t.check(1, equals(2))"
    run(suite.evals(source.format("os.environ.get('NO_DB')")))
    with monkeypatch.context() as patch:
        patch.setenv("NO_DB", "1")
        assert run(suite).summary.skipped == 1
    assert run(suite, failed=True).summary.failed == 1
    run(suite.evals(source.format("True")))
    with pytest.raises(UsageError, match="nothing to repeat"):
        run(suite, failed=True)


def test_a_run_is_resumed_by_one_of_its_experiments_and_after_the_suite_has_grown(suite):
    source = "@define_eval(cases=[{'id': 1}, {'id': 2}])\nasync def e(t, c):\n    await t.send('hi')"
    experiment = (suite.evals(source).root / "experiments/local.py").read_text()
    stopped = run(suite.write({"experiments/second.py": experiment}), budget=1e-9)
    assert stopped.summary.unstarted
    suite.evals(source, "later").write({"experiments/third.py": experiment})
    with pytest.raises(UsageError, match="its experiments or evals"):
        run(suite, "third", resume=True)
    done = run(suite, "local", resume=True, budget=100)
    assert done.id == stopped.id
    assert {each.experiment for each in done.attempts} <= {"local", "second"}
    assert done.summary.passed + done.summary.unstarted == 4
    assert done.summary.passed > stopped.summary.passed


def test_attempts_after_a_pass_are_not_taken_from_an_older_run(suite):
    suite.evals("""
        import os
        tries = []
        @define_eval
        async def e(t):
            await t.send("hi")
            tries.append(1)
            assert len(tries) == int(os.environ["LUCKY"])
    """).experiment("runs=3, early_exit=True")
    for lucky, flags in (("3", ()), ("1", ()), ("2", ("--cached",))):
        suite.run("exp", *flags, env={"LUCKY": lucky}, code=0)
    assert [(each.attempt, each.outcome) for each in suite.latest.attempts] == [(1, "passed")]
