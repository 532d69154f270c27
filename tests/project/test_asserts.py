"""A rewritten `assert` behaves as Python's own, and shows its values."""

import asyncio
import random
import traceback
from textwrap import dedent

import pytest

from niceeval.project.asserts import compile_with_asserts


def run(source, **names):
    exec(compile_with_asserts(dedent(source).encode(), "<suite>", names), names)
    return names


def note(source, **names):
    with pytest.raises(AssertionError) as caught:
        run(source, **names)
    return "\n".join(getattr(caught.value, "__notes__", ()))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("assert a == 'x'", "left:  'hi'\nright: 'x'"),
        ("assert len(a) > 3", "left:  2\nright: 3\nwhere a = 'hi'"),
        ("assert 'x' in a.upper()", "left:  'x'\nright: 'HI'\nwhere a = 'hi'"),
        ("assert a.startswith('x')", "where a = 'hi'"),
        ("assert not a", "where a = 'hi'"),
        ("assert a == 'x' and missing", "where a = 'hi'"),
        ("assert 5 < len(a) < missing", "where a = 'hi'\nwhere len(a) = 2"),
        ("import math\nassert math.isnan(len(a))", "where a = 'hi'\nwhere len(a) = 2"),
        ("assert all(c == 'h' for c in a)", ""),
        ("assert False", ""),
    ],
)
def test_the_values_are_shown(source, expected):
    assert note(source, a="hi") == expected


def test_long_values_are_cut_and_their_difference_is_named():
    assert note("assert a == b", a="x" * 900 + "a", b="x" * 900 + "b").endswith(
        "…\nthey differ from index 900"
    )
    rows = {"name": "n" * 50, "items": [1, 2]}
    assert note("assert a == b", a=rows, b=rows | {"items": [1, 3]}).splitlines()[-1].startswith("items[1]")


def test_a_broken_repr_is_still_a_failure():
    assert "whose repr raised ZeroDivisionError" in note(
        "class A:\n def __repr__(self): 1 / 0\nassert A() == 1"
    )


def test_the_message_and_the_line_stay():
    source = "async def f():\n    x = 1\n\n    assert (\n        await g() == x\n    ), f'was {x}'"
    with pytest.raises(AssertionError) as caught:
        asyncio.run(run(source, g=lambda: asyncio.sleep(0, 2))["f"]())
    assert caught.value.args == ("was 1",)
    assert traceback.extract_tb(caught.tb)[-1].lineno == 4


def test_a_passing_assert_leaves_no_name_and_does_not_make_its_message():
    names = run("class A:\n assert (x := 1) == 1, 1 / 0\ndef f():\n assert f\n return locals()\nleft = f()")
    assert names["left"] == {}
    assert [name for name in vars(names["A"]) if not name.startswith("__")] == ["x"]


def test_random_asserts_evaluate_as_python_does():
    draw = random.Random(1)

    def expression(depth):
        if not depth:
            return f"v({draw.randrange(3)})"
        form = draw.choice(
            [
                "{} == {}",
                "{} < {} <= {}",
                "{} and {}",
                "{} or {}",
                "not {}",
                "{} + {}",
                "max({}, {})",
                "{} if {} else {}",
                "[{}, {}][0]",
                "{}.real",
                "min(*[{}, {}])",
                "{} in [{} for _ in 'ab']",
                "(lambda: {})()",
            ]
        )
        return "(" + form.format(*(expression(draw.randrange(depth)) for _ in range(3))) + ")"

    def trace(execute, source):
        calls = []
        try:
            execute(source, v=lambda value: calls.append(value) or value)
        except AssertionError as error:
            calls.append(error.args)
        return calls

    for _ in range(300):
        source = f"assert {expression(3)}, v('message')"
        assert trace(run, source) == trace(lambda text, **names: exec(text, names), source), source


def test_a_run_stores_the_values_masked_also_from_a_helper(suite):
    secret = "sk-" + "s3cr3t" * 6
    suite.write({"checks.py": "def same(a, b):\n    assert a == b\n"}).evals("""
        import os, checks
        @define_eval
        async def plain(t):
            assert (await t.send("hi")).message == "bye", "it stayed"
        @define_eval
        async def helped(t):
            checks.same("x" * 480 + os.environ["MY_API_KEY"], [os.environ["MY_API_KEY"]])
    """)
    ran = suite.run("exp", code=1, env={"MY_API_KEY": secret})
    (plain,), (helped,) = (suite.results[name].assertions for name in ("a/plain", "a/helped"))
    assert (plain.location, plain.detail) == ("evals/a_eval.py:8", "it stayed\nleft:  'hi'\nright: 'bye'")
    assert helped.location == "checks.py:2" and "right: ['[masked]']" in helped.detail
    assert "right: 'bye'" in ran.stdout and "s3cr3t" not in ran.output + helped.detail
