"""Whatever can be told before a run is exit 2, with the file and the cause, and nothing is stored."""

import pytest

from tests.support.suites import Suite

GOOD = "@define_eval(tags=['smoke'])\nasync def e(t):\n    await t.send('hi')\n"
IMPORT = "from niceeval import *\n"
MISSPELT_REPORTER = "class R(Reporter):\n    def on_run_completed(self, s): ...\ndefine_eval(reporters=[R()])"


def cases(values):
    return {"evals/b_eval.py": f"{IMPORT}@define_eval(cases={values})\nasync def e(t, case): ..."}


def experiment(options):
    return {"experiments/local.py": f"{IMPORT}experiment = define_experiment({options})"}


def refused(suite, *arguments):
    ran = suite.run(*arguments, code=2)
    assert "Traceback" not in ran.output
    assert not (suite.root / ".niceeval").exists()
    return ran.stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"evals/b_eval.py": "import absent"}, "evals/b_eval.py:1: ModuleNotFoundError"),
        ({"evals/b_eval.py": "\ndef ("}, "evals/b_eval.py:2: SyntaxError"),
        ({"evals/b_eval.py": "raise SystemExit(0)"}, "called sys.exit()"),
        ({"evals/b_eval.py": ""}, "defines no eval"),
        ({"evals/b_eval.py": IMPORT + GOOD + GOOD}, "would never run"),
        ({"evals/b_eval.py": IMPORT + "@define_eval\ndef e(t): ..."}, "`async def`"),
        ({"evals/b_eval.py": IMPORT + "define_eval(timout=1)"}, "Did you mean 'timeout'?"),
        ({"evals/b_eval.py": IMPORT + MISSPELT_REPORTER}, "Did you mean 'on_run_complete'?"),
        (cases("[]"), "is empty"),
        (cases("[{'id': 1}, {'id': '1'}]"), "evals/b_eval.py"),
        (cases("[{'id': 'x' * 300}]"), "too long"),
        (cases("load_cases('absent.csv')"), "absent.csv"),
        (experiment("agent=launch('a'), run=2"), "experiments/local.py:2: there is no option 'run'"),
        (experiment("agent=launch('a'), pass_rate=80"), "pass_rate"),
        (experiment("agent='adapter.py'"), "should be launch(...)"),
        (experiment("agent=endpoint('http://localhost:1')"), "is not an address"),
        (experiment("agent=endpoint('localhost:1', token_env='UNSET')"), "UNSET"),
        (experiment("agent=launch('a'), exclude=['typo']"), "'typo'"),
        (experiment("agent=launch('a'), runs=10**7"), "may have 1,000,000"),
        ({"experiments/Local.py": experiment("agent=launch('a')")["experiments/local.py"]}, "one folder"),
        ({"niceeval_config.py": IMPORT + "config = define_config(max_concurency=1)"}, "niceeval_config.py:2"),
    ],
)
def test_a_bad_file(suite, files, message):
    assert message in refused(suite.evals(GOOD).write(files), "exp")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("exp locl", "Did you mean 'local'?"),
        ("exp local a/", None),
        ("exp local a/ex", "No eval's id starts with 'a/ex'"),
        ("exp --tag smok", "Did you mean 'smoke'?"),
        ("exp --rnus 2", "--runs"),
        ("exp --budget nan", "above 0"),
        ("exp --json evals", "cannot be written"),
        ("exp --json --quiet", "not --quiet"),
        ("exp --tag=", "is empty"),
        ("exp a/e", None),
        ("exp local,a/e", "niceeval exp local a/e"),
        ("exp --resume", "no results"),
        ("show", "no results"),
    ],
)
def test_a_bad_command(suite, arguments, message):
    suite.evals(GOOD)
    if message:
        assert message in refused(suite, *arguments.split())
    else:
        assert "1 attempt would run" in suite.run(*arguments.split(), "--dry", code=0).stdout


def test_outside_a_suite(tmp_path):
    assert "niceeval init" in refused(Suite(tmp_path), "exp")


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ("launch('absent-program')", "could not be started"),
        ("launch('sh', '-c', 'printf no-module; exit 4')", "exited with code 4 before it was ready"),
        ("launch('cat', ready_timeout=0.5)", "did not answer within 0.5 s"),
    ],
)
def test_an_adapter_that_will_not_start_stops_only_its_experiment(suite, agent, message):
    ran = suite.evals(GOOD).experiment("runs=5", "bad", agent).run("exp", code=3)
    assert ran.output.count(message) == 1
    assert "experiments/bad.py: " in ran.output
    assert (suite.latest.summary.passed, suite.latest.summary.unstarted) == (1, 5)
