"""Cases that shape their attempts, and are stored with the run."""

import json

import pytest

from niceeval.results.cases import storable
from tests.support.suites import Suite


def test_options_are_functions_of_the_case_and_cases_are_stored_masked(suite):
    suite.evals("""
        CASES = [
            {"id": "plain", "seconds": 60, "calls": 1, "wants": "a refund, key sk-live-12345678"},
            {"id": "hurried", "seconds": 0.01, "calls": 1},
            {"id": "limited", "seconds": 60, "calls": 0},
        ]

        @define_eval(
            cases=CASES,
            tags=lambda case: f"calls:{case['calls']}",
            timeout=lambda case: case["seconds"],
            limits=lambda case: Limits(tool_calls=case["calls"]),
        )
        async def e(t, case):
            await t.send(script(call("find")))
            await asyncio.sleep(0.05)
    """)
    suite.run("exp", code=3, env={"SHOP_API_KEY": "sk-live-12345678"})
    found = {name: result.error_kind or result.outcome for name, result in suite.results.items()}
    assert found == {"a/e/plain": "passed", "a/e/hurried": "timeout", "a/e/limited": "failed"}
    row = next(suite.latest.attempt_rows())
    assert (row["tags"], json.loads(row["case"])["wants"]) == ("calls:1", "a refund, key [masked]")
    assert "wants: a refund, key [masked]" in suite.run("show", "a/e/plain", code=0).stdout
    suite.run("rescore", env={"SHOP_API_KEY": "sk-live-12345678"})
    assert suite.latest.cases["a/e/limited"] == {"id": "limited", "seconds": 60, "calls": 0}
    suite.run("exp", "--tag", "calls:0", code=1)
    assert list(suite.results) == ["a/e/limited"]


def test_the_sandbox_and_setup_may_depend_on_the_case(suite):
    suite.experiment(agent="scripted(SCRIPTED_KIND='sandbox')").evals("""
        from niceeval.sandbox import host

        async def with_case(sandbox, case):
            await sandbox.write_files({"word": case["id"]})

        async def as_released(sandbox, word="default"):
            await sandbox.write_files({"word": word})

        CASES = [{"id": "x"}, {"id": "y"}]

        @define_eval(cases=CASES, setup=with_case, sandbox=lambda case: host(ignore=[case["id"]]))
        async def takes(t, case):
            await t.send(script(do("run", argv=["touch", "x", "y"])))
            assert await t.sandbox.read_text("word") == case["id"]
            assert {change.path for change in t.sandbox.diff} == {"x", "y"} - {case["id"]}

        @define_eval(cases=[{"id": "x"}], setup=as_released, sandbox=host())
        async def does_not(t, case):
            t.check(await t.sandbox.read_text("word"), equals("default"))
    """)
    suite.run("exp", code=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("cases=[{'id': 1}], timeout=lambda case: case['x']", "the options of a/e/1: KeyError: 'x'"),
        (
            "cases=[{'id': 1}], timeout=lambda case: -1",
            "the options of a/e/1: timeout: Input should be greater",
        ),
        ("tags=lambda case: []", "tags= is a function of the case, and this eval has no cases="),
    ],
)
def test_a_bad_function_of_the_case_is_named(suite, options, message):
    suite.evals(f"@define_eval({options})\nasync def e(t, case=None): ...")
    assert message in suite.run("exp", code=2).stderr


@pytest.mark.parametrize("root", ["shop", "shop/checks"])
def test_a_suite_imports_the_package_that_holds_it(tmp_path, root):
    Suite(tmp_path).write({"shop/__init__.py": "", "shop/core.py": "WORD = 'x'"})
    suite = Suite.scripted(tmp_path / root)
    suite.evals("from shop.core import WORD\n@define_eval\nasync def e(t): t.check(WORD, equals('x'))")
    suite.run("exp", code=0)
    assert "Imports start at the suite's root" in suite.evals("import warehouse").run("exp", code=2).stderr


def test_any_case_can_be_stored_and_none_is_used_up():
    rows, ring = iter([1]), []
    ring.append(ring)
    stored = storable({"rows": rows, "ring": ring, 7: {b"ab"}, "nan": float("nan"), "text": "\ud800"})
    assert (list(rows), stored["nan"]) == ([1], None)
    assert json.dumps(stored, allow_nan=False) and (stored["7"], stored["text"]) == (["[2 bytes]"], "\ufffd")
