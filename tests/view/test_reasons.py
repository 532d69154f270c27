"""What an attempt's page says of a miss, from real runs: the line, the score, the output and each try."""

import pytest
from playwright.sync_api import expect

from tests.support.suites import Suite
from tests.view.browsing import published

FILLER = "".join(f"    t.log('step {n}')\n" for n in range(60))
EVALS = f"""
import subprocess, sys
from types import SimpleNamespace
from checks import *

@define_eval
async def in_helper(t):
{FILLER}    polite(t)

@define_eval
async def asserts(t):
    insist()

@define_eval
async def raises(t):
{FILLER}    divide()

@define_eval(timeout=8)
async def slow(t):
    await doze()

@define_eval
async def crashes(t):
    await t.send(script(do("throw", message="boom")))

@define_eval
async def close(t):
    t.check(0.7996, make_assertion("overlap", float, 0.8))
    t.check("abcd", similarity("abxy", 0.75))

@define_eval(min_score=4)
async def points(t):
    t.check(1, equals(1)).points(3).label("greets")
    t.check(1, equals(2)).points(2).label("cites")

@define_eval
async def tests(t):
    command = [sys.executable, "-m", "pytest", "-v", "work"]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    t.check(SimpleNamespace(exit_code=done.returncode, stdout=done.stdout, stderr=""), command_succeeded)

@define_eval
async def edited(t):
    t.check("before", equals("before"))
"""
CHECKS = """
import asyncio
from niceeval.expect import includes

def polite(t):
    t.check("go away", includes("please"))

def insist():
    assert 1 == 2

def divide():
    return 1 / 0

async def doze():
    await asyncio.sleep(600)
"""
TESTS = """
import warnings, pytest

@pytest.mark.parametrize("n", range(301))
def test_error_handling(n):
    if n < 40:
        warnings.warn(f"old call {n}", DeprecationWarning)
    assert n != 150, "the total is off by one"
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    suite = Suite.scripted(tmp_path_factory.mktemp("reasons")).experiment("retries=2")
    suite.write({"checks.py": CHECKS, "work/test_work.py": TESTS, "work/pytest.ini": "[pytest]"}).evals(EVALS)
    suite.output = suite.run("exp", code=3, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).stdout
    suite.first = suite.latest.id
    suite.evals(EVALS.replace("before", "after")).run("exp", "local", "a/close", code=1)
    return suite


@pytest.fixture
def viewer(suite, visit, tmp_path):
    with published(suite.root / ".niceeval", "served", tmp_path) as url:
        yield visit(url)


def test_the_evals_own_line_is_marked_and_in_view(suite, viewer):
    lines = {"in_helper": "polite(t)", "asserts": "insist()", "raises": "divide()", "slow": "await doze()"}
    for name, code in (lines | {"crashes": 'await t.send(script(do("throw", message="boom")))'}).items():
        main = viewer.go(f"attempt/{suite.first}/local/a/{name}/a1")
        for place in (".reason", ".beside"):
            expect(main.locator(f"{place} .marked:is(.bad, .broken) code")).to_have_text(code)
        expect(main.locator(".reason .marked")).to_be_in_viewport(ratio=1)
        viewer.page.evaluate("scrollTo(0, document.body.scrollHeight)")
        expect(main.locator(".beside .marked")).to_be_in_viewport()


def test_a_near_miss_says_what_was_needed_and_what_fell_short(suite, viewer):
    main = viewer.go(f"attempt/{suite.first}/local/a/close/a1")
    expect(main.locator(".reason .tag")).to_have_text(
        ["score 0.7996", "needs 0.8", "score 0.5", "needs 0.75"]
    )
    expect(main.locator(".annotation").first).to_contain_text("score 0.7996, needs 0.8")
    assert "score 0.7996, needs 0.8" in suite.output and "score 0.5, needs 0.75" in suite.output
    viewer.go(f"attempt/{suite.first}/local/a/points/a1")
    expect(main.locator(".reason .assertion")).to_contain_text(["it scored 3 of 5, and needs 4", "cites"])
    expect(main.locator(".reason")).not_to_contain_text("greets")


def test_one_failure_shows_among_passes_and_warnings(suite, viewer):
    reason = viewer.go(f"attempt/{suite.first}/local/a/tests/a1").locator(".reason")
    for text in (
        "AssertionError: the total is off by one",
        "lines left out",
        "1 failed, 300 passed, 40 warn",
    ):
        expect(reason).to_contain_text(text)
        assert text in suite.output


def test_an_eval_says_that_it_has_changed_since_its_results(viewer):
    main = viewer.go("eval/a/edited")
    expect(main).to_contain_text("This eval has changed since it ran.")
    expect(main.locator(".source")).to_contain_text("after")
    main.locator(".chip").click()
    expect(main.locator(".source")).to_contain_text("before")
    expect(viewer.go("evals").locator("tbody tr:has-text('edited since') th a")).to_have_text(["a/edited"])


RETRIED = """
@define_eval
async def retried(t):
    t.check(1, equals(1)).label("first check")
    await t.send("go")
    t.check(1, equals(1)).label("last check")
"""
FLAKY = """
from niceeval_sdk import Retryable, Turn, define_agent, events, serve

tries = []

async def send(input, ctx):
    tries.append(n := len(tries) + 1)
    ctx.report_usage(input_tokens=100 * n, output_tokens=0)
    ctx.attach("final report (v2).txt", f"draft {n}")
    if n < 3:
        raise Retryable(f"busy {n}", retry_after=0)
    return Turn(events=[events.message("done")])

serve(define_agent(name="flaky", send=send))
"""


def test_an_earlier_try_shows_its_own_figures_and_files_after_a_rescore_too(tmp_path, view):
    suite = Suite.scripted(tmp_path).experiment("retries=2", agent='launch("../flaky.py")')
    suite.write({"flaky.py": FLAKY}).evals(RETRIED).run("exp", code=0)
    suite.run("rescore", code=0)
    viewer = view("file")
    main = viewer.go("attempt/latest/local/a/retried/a1")
    expect(main.locator(".figures")).to_contain_text("Tokens, over 3 tries600")
    for n in (1, 2):
        main.get_by_label("Try").select_option(f"Try {n}, given up")
        expect(main.locator(".reason")).to_contain_text(f"busy {n}")
        expect(main.locator(".figures")).to_contain_text(f"{n}00")
        expect(main.locator(".figures")).not_to_contain_text("Timeunknown")
        expect(main.locator(".reason summary")).to_have_text("Stack")
        viewer.tab("assertions")
        expect(main.locator(".assertion strong")).to_have_text(["first check"])
        viewer.tab("artifacts")
        viewer.unfold()
        expect(main.locator(".file")).to_contain_text(f"final report (v2).txt7 bytesdraft {n}")
    with viewer.page.expect_download() as download:
        main.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "final report (v2).txt"
