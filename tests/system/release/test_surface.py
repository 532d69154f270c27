"""Programs written for the release keep working. The snapshot is never edited."""

import json
import signal
from pathlib import Path

import pytest

from tests.support.sdks import scripted_command
from tests.support.suites import finish, wait_for
from tests.support.system import REPO, need
from tests.system.release import surface
from tests.system.release.surface import breaks


def released(part):
    rows = map(json.loads, Path(__file__).with_name("surface-0.1.0.jsonl").read_text().splitlines())
    names = {name: facts for its_part, name, facts in rows if its_part == part}
    assert names
    return names


def test_python_names_and_signatures_hold():
    assert breaks(released("python"), surface.python_surface()) == []


def test_flags_and_arguments_hold():
    assert breaks(released("commands"), surface.command_surface()) == []


def test_typescript_names_hold():
    scripted_command("node")  # installs the compiler
    assert breaks(released("typescript"), surface.typescript_surface(REPO, REPO / "sdk_node")) == []


def test_go_names_hold():
    need("go")
    assert breaks(released("go"), surface.go_surface(REPO)) == []


@pytest.mark.parametrize(
    ("body", "arguments", "code"),
    [
        ("t.check(1, equals(1))", [], 0),
        ("t.check(1, equals(2))", [], 1),
        ("t.check(1, equals(1))", ["--no-such-flag"], 2),
        ("t.check(1, equals(1))", ["no-such-experiment"], 2),
        ("await t.send(script(do('throw', message='down')))", [], 3),
    ],
)
def test_exit_codes_hold(suite, body, arguments, code):
    suite.evals(f"@define_eval\nasync def one(t):\n    await t.send('hello')\n    {body}\n")
    suite.experiment("retries=0").run("exp", *arguments, code=code)


def test_an_interrupted_run_exits_130(suite):
    suite.evals(
        "@define_eval\nasync def one(t):\n    open('began', 'w').close()\n    await asyncio.sleep(600)\n"
    )
    runner = suite.start("exp")
    try:
        wait_for((suite.root / "began").exists)
    finally:
        runner.send_signal(signal.SIGINT)
        assert finish(runner).code == 130


def described(source):
    names = {"__name__": "niceeval.example"}
    exec(f"from abc import *\nfrom dataclasses import *\nfrom typing import *\n{source}", names)
    return surface._describe("x", names["x"]) if "x" in names else {}


FUNCTION = "def x(a, b=1, *, c=2): ..."
OPTIONS = "class O(TypedDict, total=False):\n  a: int\ndef x(**options: Unpack[O]): ..."
CLASS = "@dataclass\nclass x(ABC):\n  a: int = 0\n  def m(self, b): ..."


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (FUNCTION, "def x(a: int | str, b=1, d=0, *, e=0, c=2, **more): ...", None),
        (FUNCTION, "def x(a=0, b=1, c=2): ...", None),
        (FUNCTION, "", "x is gone"),
        (FUNCTION, "def x(z, b=1, *, c=2): ...", "x lost a"),
        (FUNCTION, "def x(a, /, b=1, *, c=2): ...", "x lost a"),
        (FUNCTION, "def x(a, b=5, *, c=2): ...", "x changed the default of b from 1 to 5"),
        (FUNCTION, "def x(a, b, *, c=2): ...", "x changed the default of b from 1 to None"),
        (FUNCTION, "def x(a, d=0, b=1, *, c=2): ...", "x changed the position of b from 1 to 2"),
        (FUNCTION, "def x(a, *, b=1, c=2): ...", "x changed the position of b from 1 to None"),
        (FUNCTION, "def x(a, b=1, *, c=2, d): ...", "x now requires d"),
        (FUNCTION, f"async {FUNCTION}", "x was a function, and is a coroutine function"),
        (OPTIONS, "def x(*, a=1, z=2): ...", None),
        (OPTIONS, OPTIONS.replace("a: int", "z: int"), "x lost a"),
        (CLASS, f"{CLASS}\n  z: int = 0\n  def n(self): ...", None),
        (CLASS, CLASS.replace("def m", "def n"), "x.m is gone"),
        (CLASS, CLASS.replace("a: int", "z: int"), "x.a is gone"),
        (CLASS, f"{CLASS}\n  @abstractmethod\n  def n(self): ...", "x makes subclasses write n"),
        ("class x(KeyError): ...", "class x(Exception): ...", "x lost KeyError from its bases"),
        ("x = Literal['a']", "x = Literal['a', 'b']", None),
        ("x = Literal['a', 'b']", "x = Literal['a']", "x lost b from its values"),
    ],
)
def test_the_checker_tells_growth_from_a_break(old, new, problem):
    found = breaks(described(old), described(new))
    assert problem in found if problem else found == []


def test_the_checker_sees_a_flag_go():
    today = surface.command_surface()
    del today["niceeval exp"]["parameters"]["--quiet"]
    assert breaks(released("commands"), today) == ["niceeval exp lost --quiet"]
