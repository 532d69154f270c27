"""A failure of the eval's own command is not put down to the agent without a word."""

import pytest

from niceeval.sandbox import CommandFailed
from tests.support.suites import Suite

EVALS = """
from niceeval.sandbox import CommandFailed

def seed(**options):
    async def setup(sandbox):
        await sandbox.shell("echo 'the registry is down' >&2; exit 7", **options)
    return setup

async def grade(t, script, **options):
    await t.send(script_of(say("done"), end()))
    t.check(await t.sandbox.shell(script, **options), command_succeeded())

script_of = script

@define_eval(setup=seed())
async def setup_warns(t): await grade(t, "true")

@define_eval(setup=seed(check=True))
async def setup_checked(t): await grade(t, "true")

@define_eval(setup=seed(check=False))
async def setup_expected(t): await grade(t, "true")

@define_eval
async def no_grader(t): await grade(t, "absent-runner")

@define_eval
async def grader_checked(t): await grade(t, "absent-runner", check=True)

@define_eval(setup=seed(check=False))
async def tests_fail(t): await grade(t, "exit 1")

@define_eval
async def caught(t):
    try:
        await t.sandbox.run("false", check=True)
    except CommandFailed:
        await grade(t, "true")
"""


def test_failed_commands_warn_or_error_and_are_rescored_alike(tmp_path):
    suite = Suite.scripted(tmp_path).evals(EVALS)
    suite.experiment("sandbox=host()", agent='scripted(SCRIPTED_KIND="sandbox")')
    for command in ("exp", "rescore"):
        output = suite.run(command, code=3).output
        found = {id.removeprefix("a/"): result for id, result in suite.results.items()}
        assert {name: (result.outcome, len(result.warnings)) for name, result in found.items()} == {
            "setup_warns": ("passed", 1),
            "setup_checked": ("errored", 0),
            "setup_expected": ("passed", 0),
            "no_grader": ("failed", 1),
            "grader_checked": ("errored", 0),
            "tests_fail": ("failed", 0),
            "caught": ("passed", 0),
        }
        assert "Warning: A command failed in the eval's setup" in output
        assert "exited with 7:\nthe registry is down" in found["setup_checked"].error
        assert "`absent-runner` exited with 127" in found["no_grader"].warnings[0]


async def test_a_workspace_checks_only_when_asked(ws):
    assert (await ws.run("false")).exit_code == 1
    with pytest.raises(CommandFailed, match="exited with 3:\nout\nerr"):
        await ws.shell("echo out; echo err >&2; exit 3", check=True)
