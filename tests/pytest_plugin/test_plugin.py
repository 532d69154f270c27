"""Runs real pytest sessions on suites."""

import os
import re
import shlex
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from niceeval.results import open_results
from niceeval.results.outline import why_not_full
from tests.support.pages import blocks, files
from tests.support.suites import Suite, finish, wait_for

PLUGINS = ("pytest_niceeval",)


def start(suite, *arguments, plugins=PLUGINS):
    """Loads only the plugins named, or with None all that are installed."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "GRPC_"))}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} if plugins else {}
    command = [sys.executable, "-m", "pytest", *(f"-p{each}" for each in plugins or ()), *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        command,
        cwd=suite.root,
        env=env,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    )


def session(suite, *arguments, code, plugins=PLUGINS):
    """Each test's outcome by name, as JUnit has it, and what pytest printed."""
    report = suite.root / "report.xml"
    report.unlink(missing_ok=True)
    ran = finish(start(suite, f"--junitxml={report}", *arguments, plugins=plugins))
    assert ran.code == code, ran.output
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
    return {case.get("name"): "+".join(each.tag for each in case) or "passed" for case in cases}, ran.output


def test_the_quickstart_has_the_same_outcomes_as_under_exp(tmp_path):
    suite = Suite.example("quickstart", tmp_path)
    suite.run("exp", code=1)
    expected = {each.key: each.outcome for each in suite.latest.attempts}

    found, _ = session(suite, "--niceeval", code=1)

    assert {each.key: each.outcome for each in suite.latest.attempts} == expected
    assert len(open_results(suite.root).run_ids()) == 2
    assert why_not_full(suite.latest.info, "local") is None
    names = {
        f"{name.partition('/')[2]}[{experiment}]": each for (experiment, name, _), each in expected.items()
    }
    assert found == {name: each.replace("failed", "failure") for name, each in names.items()}

    again, _ = session(suite, "--niceeval", "--lf", code=1)
    assert again == {name: each for name, each in found.items() if each == "failure"}
    assert why_not_full(suite.latest.info, "no-approval")
    suite.run("rescore", code=1)


def test_the_pages_examples(tmp_path):
    suite = Suite.example("quickstart", tmp_path).write(files("pytest.md"))
    for line in "".join(each.content for each in blocks("pytest.md") if each.info == "sh").splitlines():
        code = re.search(r"# exit (\d)", line)
        session(suite, *shlex.split(line, comments=True)[1:], code=int(code[1]) if code else 0)


def test_evals_run_at_once_and_each_outcome_is_told_apart(tmp_path):
    suite = Suite.scripted(tmp_path).experiment("runs=2")
    suite.write({"pytest.ini": "[pytest]\ntestpaths = tests\naddopts = --strict-markers\n"})
    suite.write({"tests/test_plain.py": "def test_plain(): pass"})
    suite.evals("@define_eval\nasync def found(t): t.check(1, equals(1))", "build/b")
    suite.evals("""
        everyone = asyncio.Barrier(4)

        @define_eval(cases=[{"id": "x"}, {"id": "y"}], tags=["skip", "two words"], timeout=100)
        async def together(t, case):
            await everyone.wait()
            t.check((await t.send(script(say("hi")))).message, equals("hi"))

        @define_eval
        async def miss(t): t.check(t.attempt, equals(1))

        @define_eval(pass_rate=0.5)
        async def enough(t): t.check(t.attempt, equals(1))

        @define_eval
        async def gap(t):
            await t.send(script(say("hi")))
            t.max_cost(1)

        @define_eval
        async def skipped(t): t.skip("not today")

        async def helper(t): t.check(1, equals(2))

        @define_eval
        async def forgetful(t):
            t.check(1, equals(1))
            helper(t)
    """)

    found, output = session(suite, "--niceeval", code=1)

    assert {name.removesuffix("[local]"): each for name, each in found.items()} == {
        "test_plain": "passed",
        "found": "passed",
        "together/x": "passed",
        "together/y": "passed",
        "miss": "failure",
        "enough": "passed",
        "gap": "error",
        "skipped": "skipped",
        "forgetful": "error",
    }
    assert "1 failed, 5 passed, 1 skipped, 2 errors" in output
    assert "evals/a_eval.py:" in output and "pytest_plugin" not in output
    assert len(list((suite.latest.folder / "_adapters").glob("*"))) <= 1

    found, _ = session(suite, "--niceeval", "-m", "tag_skip and two_words", "evals/a_eval.py", code=0)
    assert list(found) == ["together/x[local]", "together/y[local]"]


MARKED = """
    import asyncio, pytest
    from niceeval.expect import equals
    from steps import *
    import shop

    pytestmark = pytest.mark.niceeval

    @pytest.fixture
    async def server():
        async def answer(reader, writer):
            writer.write(b"pong")
            writer.close()
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as serving:
            yield serving.sockets[0].getsockname()

    @pytest.fixture
    def ask(t):
        return lambda text: t.send(script(say(text)))

    @pytest.mark.parametrize("word", ["one", "two"])
    async def test_words(t, ask, word, server, conftests_shop):
        reader, writer = await asyncio.open_connection(*server)
        assert await reader.read() == b"pong"
        writer.close()
        assert shop is conftests_shop
        t.check((await ask(word)).message, equals("one"))

    class TestGroup:
        async def test_gap(self, t):
            await t.send(script(say("hi")))
            t.max_cost(1)

    @pytest.mark.xfail
    async def test_expected_gap(t): raise RuntimeError("no verdict")

    @pytest.mark.xfail
    async def test_expected_miss(t): assert 1 + 1 == 3

    async def test_raises(t):
        with pytest.raises(ValueError): pass

    async def test_skips(t): pytest.skip("not today")

    async def test_skips_after_a_miss(t):
        t.check(1, equals(2))
        pytest.skip("not today")

    async def test_forgets(t):
        t.check(1, equals(1))
        asyncio.sleep(0)
"""


@pytest.mark.parametrize(
    ("plugins", "mode"),
    [
        (PLUGINS, ()),
        (None, ("-oasyncio_mode=auto", "-pno:hypothesispytest")),
    ],
    ids=["alone", "beside every installed plugin"],
)
def test_marked_tests_take_t_and_their_fixtures(tmp_path, plugins, mode):
    suite = Suite.scripted(tmp_path)
    conftest = "import pytest, shop\n@pytest.fixture\ndef conftests_shop(): return shop"
    others = """
        import asyncio, pytest
        @pytest.mark.anyio
        async def test_anyio(): await asyncio.sleep(0)
        async def test_asyncio(): await asyncio.sleep(0)
    """
    suite.write({"shop.py": "", "conftest.py": conftest, "tests/test_marked.py": MARKED})
    suite.write({"tests/test_a.py": others, "tests/test_z.py": others} if mode else {})

    found, output = session(suite, *mode, code=1, plugins=plugins)

    assert {name: each for name, each in found.items() if "local" in name} == {
        "test_words[one-local]": "passed",
        "test_words[two-local]": "failure",
        "test_gap[local]": "error",
        "test_expected_gap[local]": "error",
        "test_expected_miss[local]": "skipped",
        "test_raises[local]": "failure",
        "test_skips[local]": "skipped",
        "test_skips_after_a_miss[local]": "failure",
        "test_forgets[local]": "error",
    }, output
    assert {each for name, each in found.items() if "local" not in name} == ({"passed"} if mode else set())
    assert len(open_results(suite.root).run_ids()) == 1
    assert suite.results["tests/test_marked.py/test_words/two"].outcome == "failed"
    assert suite.results["tests/test_marked.py/TestGroup/test_gap"].outcome == "errored"


def test_the_stored_run_agrees_with_what_pytest_finds_outside_an_attempt(tmp_path):
    tests = """
        import pytest
        from niceeval.expect import equals

        pytestmark = pytest.mark.niceeval

        @pytest.fixture
        def tidy():
            yield
            assert 0, "rows are left"

        @pytest.mark.skip(reason="not today")
        async def test_skipped(t): pass

        async def test_teardown(t, tidy): t.check(1, equals(1))

        async def test_subtest(t, subtests):
            with subtests.test(): assert 0, "the first"
            with subtests.test(): t.check(1, equals(1))

        async def test_subtest_raises(t, subtests):
            t.check(1, equals(1))
            with subtests.test(): raise KeyError

        @pytest.mark.xfail(strict=True)
        async def test_mended(t): t.check(1, equals(1))
    """
    suite = Suite.scripted(tmp_path).write({"test_a.py": tests})

    session(suite, code=1)

    results = {name.removeprefix("test_a.py/test_"): each for name, each in suite.results.items()}
    assert {name: each.outcome for name, each in results.items()} == {
        "skipped": "skipped",
        "teardown": "errored",
        "subtest": "failed",
        "subtest_raises": "errored",
        "mended": "passed",
    }
    assert results["skipped"].skip_reason == "not today"
    assert "teardown: AssertionError: rows are left" in results["teardown"].error
    assert "the first" in results["subtest"].assertions[-1].detail
    assert not suite.latest.summary.unstarted and not suite.latest.summary.lost


STUCK = """
    @define_eval
    async def first(t): t.check(1, equals({wanted}))

    @define_eval
    async def stuck(t):
        await t.send(script(usage(), say("hi")))
        open("waiting", "w").close()
        await asyncio.Event().wait()
"""


def test_x_and_ctrl_c_store_what_is_in_flight(tmp_path):
    suite = Suite.scripted(tmp_path).evals(STUCK.format(wanted=2))
    assert session(suite, "--niceeval", "-x", code=1)[0] == {"first[local]": "failure"}
    assert suite.latest.info.interrupted and suite.latest.info.completed_at

    (tmp_path / "waiting").unlink(missing_ok=True)
    process = start(suite.evals(STUCK.format(wanted=1)), "--niceeval")
    wait_for((tmp_path / "waiting").exists, 200)
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 2
    assert suite.results["a/stuck"].error_kind == "interrupted"
    assert suite.results["a/stuck"].usage.input_tokens == 10


def test_an_adapter_that_does_not_start_is_an_error(tmp_path):
    suite = Suite.scripted(tmp_path).experiment(agent="launch('false')").evals(STUCK.format(wanted=1))
    found, output = session(suite, "--niceeval", code=1)
    assert set(found.values()) == {"error"} and "never started" in output


def test_refusals(tmp_path):
    suite = Suite.scripted(tmp_path).evals(STUCK.format(wanted=1))
    suite.write({"test_sync.py": "import pytest\n@pytest.mark.niceeval\ndef test_sync(t): pass"})
    xdist = (*PLUGINS, "xdist")

    assert "No experiment is called" in session(suite, "--niceeval", "--niceeval-experiment=x", code=4)[1]
    assert "is an `async def`" in session(suite, code=2)[1]
    assert "pytest-xdist" in session(suite, "--niceeval", "-n1", code=4, plugins=xdist)[1]
    assert "pytest-xdist" in session(suite, "-n1", code=1, plugins=xdist)[1]
    assert "found no eval" in session(suite, "--niceeval", "experiments", code=4)[1]
    assert not (tmp_path / ".niceeval").exists()


def test_other_test_runs_import_nothing_of_niceeval(tmp_path):
    test = """
        import os, sys
        def test_it():
            assert "pytest_niceeval" in sys.modules and "niceeval" not in sys.modules
            assert "GRPC_VERBOSITY" not in os.environ
    """
    assert session(Suite(tmp_path).write({"test_it.py": test}), code=0, plugins=None)[0] == {
        "test_it": "passed"
    }
