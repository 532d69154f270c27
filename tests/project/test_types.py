"""What a type checker finds in an eval file."""

import re
import subprocess
import sys
from typing import get_args

import pytest

from niceeval.model.events import AGENT_EVENT_TYPES, EventType
from tests.support.system import REPO

SOURCE = """
from pydantic import BaseModel
from niceeval import EvalContext, define_eval, load_cases

class Order(BaseModel):
    number: int

@define_eval
async def events(t: EvalContext) -> None:
    t.event("message")
    t.event("mesage")  # wrong
    t.not_event("action.call")  # wrong
    t.event_order("action.called", "reply")  # wrong

@define_eval(cases=load_cases("a.csv", Order), tags=lambda case: [str(case.number)])
async def typed(t: EvalContext, case: Order) -> None: ...

@define_eval(cases=load_cases("a.csv"))
async def rows(t: EvalContext, case: dict[str, str]) -> None: ...

@define_eval(cases=load_cases("a.csv"))  # wrong
async def rows_as_models(t: EvalContext, case: Order) -> None: ...

@define_eval(cases=[1, 2])  # wrong
async def numbers_as_texts(t: EvalContext, case: str) -> None: ...

@define_eval(tags=["a"])  # wrong
async def no_cases(t: EvalContext, case: str) -> None: ...
"""


def test_the_event_types_are_those_that_exist():
    assert get_args(EventType) == AGENT_EVENT_TYPES


@pytest.mark.slow
def test_mypy_finds_each_mistake_and_no_other(tmp_path):
    (file := tmp_path / "a_eval.py").write_text(SOURCE)
    ran = subprocess.run([sys.executable, "-m", "mypy", file], cwd=REPO, capture_output=True, text=True)
    found = {int(line) for line in re.findall(r"a_eval\.py:(\d+): error", ran.stdout)}
    assert found == {n for n, line in enumerate(SOURCE.split("\n"), 1) if "# wrong" in line}, ran.stdout
