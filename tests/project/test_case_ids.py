import os
import subprocess
import sys
from dataclasses import dataclass
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from niceeval.model import UsageError
from niceeval.project.datasets import case_digest, case_ids


@dataclass
class Named:
    id: object
    check: object = None


class Question(BaseModel):
    text: str


def test_a_given_id_is_used():
    cases = [{"id": "a"}, {"id": 0}, Named("é", check=len), Named(UUID(int=1))]
    assert case_ids(cases) == ["a", "0", "é", str(UUID(int=1))]


def test_equal_cases_get_a_counter():
    first, other, second = case_ids(["x", "y", "x"])
    assert second == f"{first}-2"
    assert first == case_digest("x")[:10] != other


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.integers() | st.text())), st.data())
def test_inserting_a_case_renames_no_other(cases, data):
    at = data.draw(st.integers(0, len(cases)))
    ids = case_ids([*cases[:at], {"new": 1}, *cases[at:]])
    assert ids[:at] + ids[at + 1 :] == case_ids(cases)


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([{"id": 1}, {"id": 2}, {"id": "1"}], 'Cases 1 and 3 both have the id "1"'),
        ([{"id": "a"}, {"id": " "}], "Case 2 has an empty id"),
        ([Named(None)], "Case 1 has an empty id"),
        ([{"id": ["a"]}], "Make it text or a number"),
        (["a", {"check": lambda: 1}], "Case 2 holds a value of type function.*`id`"),
        ([object()], "type object"),
    ],
)
def test_ids_that_cannot_serve_are_refused(cases, message):
    with pytest.raises(UsageError, match=message):
        case_ids(cases)


def test_different_content_has_a_different_digest():
    values = [1, "1", 1.0, True, None, b"1", [1], {1}, {1: 1}, {"1": 1}, ["list", 1], [[1]], "\ud800"]
    values += [Question(text="a"), Question(text="b"), {"text": "a"}, Named(1), Named(1, 2)]
    assert len(set(map(case_digest, values)) - {None}) == len(values)


def test_the_order_of_keys_does_not_count():
    assert case_digest({"a": 1, 2: [3]}) == case_digest({2: [3], "a": 1})


def test_content_with_no_stable_form_has_no_digest():
    loop = []
    loop.append(loop)
    assert [case_digest(case) for case in (loop, Named("a", check=len), iter("a"), Named)] == [None] * 4


def test_the_digest_is_the_same_in_every_process():
    program = """
import datetime, decimal, enum, pathlib, re
from niceeval.project.datasets import case_digest
Colour = enum.Enum("Colour", "red")
print(case_digest([set("abcdefg"), {frozenset("xyz"): (1.5, Colour.red)}, datetime.date(2024, 1, 31),
                   decimal.Decimal("1.10"), pathlib.Path("a/b"), re.compile("a+")]))
"""
    digests = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert [len(digest.strip()) for digest in digests] == [64]


def test_ids_stay_the_same_across_releases():
    """Stored runs are compared by id."""
    assert case_ids([{"question": "Where is order 1042?"}]) == ["56ec7184ba"]
