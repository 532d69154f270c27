"""The support desk does what its README says, and the page on simulated users runs in it."""

import re
import shlex

from tests.support import pages
from tests.support.suites import Suite


def test_the_readmes_commands(tmp_path):
    suite, runs = Suite.example("support-desk", tmp_path), []
    for words, code in re.findall(
        r"^niceeval (.+?) +# exit (\d)", (tmp_path / "README.md").read_text(), re.M
    ):
        suite.run(*shlex.split(words), code=int(code))
        runs.append(suite.results)
    good, careless, _, rescored = runs

    assert [result.outcome for result in good.values()] == ["passed"] * 9
    assert all(result.user_cost_usd > 0 and result.estimated_cost_usd > 0 for result in good.values())
    for results in (careless, rescored):
        failed = {
            name.rpartition("/")[2]: [each.label for each in result.assertions if each.outcome != "passed"]
            for name, result in results.items()
            if result.outcome != "passed"
        }
        wrong = ("too-late-to-cancel", "already-shipped", "not-their-order")
        assert failed == {name: ["the database's end state"] for name in wrong}


def test_the_documented_examples(tmp_path):
    suite = Suite.example("support-desk", tmp_path).write(pages.files("simulated-users.md"))
    pages.check_commands("simulated-users.md", suite)
    assert {name: result.outcome for name, result in suite.results.items()} == {
        "middle/too_late": "passed",
        "scripted/kettle": "passed",
    }
