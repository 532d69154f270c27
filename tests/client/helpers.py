"""Holds attempts in flight for as long as a test wants, and reads docs/endpoints.md."""

import re

from tests.support.suites import wait_for
from tests.support.system import REPO

# For evals. An attempt that has come to a gate waits there, with its lease open.
GATE = """
from pathlib import Path

async def gate(name):
    with open(f"{name}.came", "a") as file:
        file.write(".")
    while not Path(f"{name}.open").exists():
        await asyncio.sleep(0.1)
"""
GATED_EVAL = f"""{GATE}
@define_eval
async def held(t):
    await t.send(script(do("set", key="k", value="kept")))
    await gate("held")
    turn = await t.send(script(do("session")))
    t.check(turn.data[0]["state"], equals({{"k": "kept"}}))
"""
HELLO_EVAL = """
@define_eval
async def hello(t):
    await t.send("hello")
    t.message_includes("hello")
"""


def came(suite, name="held"):
    file = suite.root / f"{name}.came"
    return file.stat().st_size if file.exists() else 0


def wait_at_gate(suite, runner, attempts, name="held"):
    """For a run of which no attempt should have ended yet."""

    def ended():
        return "".join(file.read_text() for file in suite.root.glob(".niceeval/*/attempts.jsonl"))

    wait_for(lambda: came(suite, name) >= attempts or ended() or runner.poll() is not None, 250)
    assert runner.poll() is None, "".join(runner.communicate())
    assert not ended()
    assert came(suite, name) == attempts


def open_gate(suite, name="held"):
    (suite.root / f"{name}.open").touch()


def point(suite, agents, options=""):
    """Leaves the suite with one experiment for each name in `agents`."""
    (suite.root / "experiments/local.py").unlink(missing_ok=True)
    for name, agent in agents.items():
        suite.experiment(options, name, agent)
    return suite


def endpoint(*served, options=""):
    return f"endpoint({''.join(f'{each.address!r}, ' for each in served)}{options})"


def documented(language):
    """The page's code blocks in that language."""
    return re.findall(f"```{language}\n(.*?)```", (REPO / "docs/endpoints.md").read_text(), re.DOTALL)


def substitute(text, replacements):
    assert all(old in text for old in replacements), f"the docs no longer have each of {list(replacements)}"
    return re.sub("|".join(map(re.escape, replacements)), lambda found: replacements[found[0]], text)
