"""The examples of docs/adapters.md and the Python SDK's README run as printed."""

import re

import pytest

from niceeval.testing import Rule, ScriptedModel
from tests.support.suites import Suite
from tests.support.system import REPO

GUIDE = (REPO / "docs/adapters.md").read_text()
REFERENCE = (REPO / "sdk_python/README.md").read_text()
SECTIONS = {part.partition("\n")[0]: part for part in GUIDE.split("\n## ") if "```python" in part}


def files_in(text):
    """Each block of Python, by the name on its first line."""
    blocks = re.findall(r"```python\n(# (\S+)\n.*?)```", text, re.S)
    assert len(blocks) == text.count("```python")
    return {name: source for source, name in blocks}


@pytest.mark.parametrize("title", SECTIONS)
def test_each_section_of_the_guide_is_a_suite_that_passes(tmp_path, title):
    experiment = {"experiments/local.py": files_in(GUIDE)["experiments/local.py"]}
    suite = Suite(tmp_path).write(experiment | files_in(SECTIONS[title]))
    suite.run("exp", code=0)
    assert [attempt.outcome for attempt in suite.latest.attempts] == ["passed"]


def test_the_guides_chat_is_what_the_quickstart_says(tmp_path):
    printed = re.search(r"```text\n(.*?)```", GUIDE, re.S)[1]
    typed = "".join(re.findall(r"^(?:answer)?> (.*\n)", printed, re.M))
    ran = Suite.example("quickstart", tmp_path).run("chat", input=typed, code=0)
    timeless = re.compile(r"<?[\d.]+m?s,")
    assert timeless.sub("", printed) in timeless.sub("", ran.stdout)


def test_each_adapter_of_the_reference_works(suite):
    files = files_in(REFERENCE)
    assert files.keys() == {"adapter.py", "plain.py", "completions.py", "coder.py"}
    for name in files:
        agent = f'launch("../../{name}")'
        suite.experiment('model="m", sandbox=host()', name=f"readme/{name.removesuffix('.py')}", agent=agent)
    suite.write(files).evals("""
        @define_eval
        async def talks(t):
            await t.send("one two three")
            await t.send("and two more")
            t.succeeded()
    """)
    rules = [Rule("two more", ["I remember."], seen="one two three"), Rule(replies=["Hello."])]
    with ScriptedModel(rules) as model:
        suite.run("exp", "readme", env=model.env, code=0)
    run = suite.latest
    assert {attempt.agent: run.evidence(attempt).events[-1].text for attempt in run.attempts} == {
        "weather": "It is 21 °C.",
        "plain": "Done.",
        "assistant": "I remember.",
        "coder": "That is 3 words.",
    }
