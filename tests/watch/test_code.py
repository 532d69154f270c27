"""Which edits change only an eval's assertions."""

import pytest

from niceeval.project import Suite
from niceeval.watch.code import Code

SOURCE = """
import helper
from niceeval.expect import includes
WORD = "hi"
PROMPT = "hello"

async def rows(t, table):
    return await t.record("rows", lambda: helper.select(table))

@define_eval(fixture=helper.database)
async def e(t):
    await t.send(PROMPT)
    t.message_includes(WORD)
    t.check(await rows(t, "orders"), includes(1))
    helper.verify(t)
    # more

@define_eval
async def other(t):
    await t.send("other")
"""
HELPER = """
def database(): return "a"
def select(table): return [1]
def verify(t):
    t.max_tokens(10)
def check(): ...
"""


def shape(suite, old="", new=""):
    suite.evals(SOURCE.replace(old, new) if old else SOURCE)
    suite.write({"helper.py": HELPER.replace(old, new) if old else HELPER})
    with Suite(suite.root) as opened:
        return Code(opened).shape(opened.evals["a/e"])


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("# more", "# less", None),
        ('send("other")', 'send("another")', None),
        ('WORD = "hi"', 'WORD = "bye"', "assertions"),
        ("includes(1))", "includes(2)).soft()", "assertions"),
        ("max_tokens(10)", "max_tokens(20)", "assertions"),
        ("# more", "assert len(t.reply) > 1, 'short'", "assertions"),
        ("# more", "await t.judge.meets('kind')", "assertions"),
        (
            "# more",
            "with t.group('g'):\n        for w in 'ab':\n            t.message_includes(w)",
            "assertions",
        ),
        (
            "await t.send(PROMPT)",
            "a = await t.send(PROMPT)\n    b = a.message.lower()\n    assert b",
            "assertions",
        ),
        ('"hello"', '"goodbye"', "more"),
        ('"orders"', '"refunds"', "more"),
        ("helper.select(table)", "helper.select(table)[:1]", "more"),
        ("return [1]", "return [2]", "more"),
        ('return "a"', 'return "b"', "more"),
        ("# more", "helper.check()", "more"),
        ("# more", "unused = helper.check()", "more"),
        ('WORD = "hi"', 'WORD = "hi"\nunused = helper.check()', "more"),
    ],
)
def test_an_edit_is_classified(suite, old, new, change):
    before, after = shape(suite), shape(suite, old, new)
    assert before.is_recorded and after.is_recorded
    assert (before.whole != after.whole) == bool(change)
    assert (before.without_assertions != after.without_assertions) == (change == "more")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# more", "assert t.fixture"),
        ("# more", "assert time.monotonic() < 5"),
        ("t.max_tokens(10)", "assert Path('x').exists()"),
    ],
)
def test_a_look_outside_the_recording_is_noticed(suite, old, new):
    assert not shape(suite, old, new).is_recorded
