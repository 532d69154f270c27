"""The quickstart does what its README says."""

import re
import shlex
import shutil

import pytest

from tests.support.suites import Suite


def verdicts(run):
    return {
        attempt.id: (attempt.outcome, [(each.name, each.outcome) for each in attempt.assertions])
        for attempt in run.attempts
    }


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """The suite after the README's commands, with the runs of both experiments."""
    suite = Suite.example("quickstart", tmp_path_factory.mktemp("quickstart"))
    commands = re.findall(r"^niceeval (.+?) +# exit (\d)", (suite.root / "README.md").read_text(), re.M)
    assert [code for _, code in commands] == ["0", "1", "1", "1"]
    runs = {}
    for words, code in commands:
        suite.run(*shlex.split(words), code=int(code))
        runs[words] = suite.latest
    return suite, runs["exp local"], runs["exp no-approval"]


def test_the_good_agent_passes_on_whole_evidence(played):
    _, good, _ = played
    assert [attempt.outcome for attempt in good.attempts] == ["passed"] * 15
    for attempt in good.attempts:
        assert attempt.assertions and not any(each.unverified for each in attempt.assertions)
        assert attempt.usage.total_tokens > 0 and attempt.estimated_cost_usd > 0 and attempt.cost_complete


def test_skipping_approval_fails_just_the_evals_of_approval(played):
    _, _, flawed = played
    missed = {attempt.id: attempt for attempt in flawed.attempts if attempt.outcome != "passed"}
    cases = {attempt.id for attempt in flawed.attempts if attempt.id.startswith("refunds/asks_first/")}
    assert len(cases) == 7
    assert missed.keys() == {"refunds/approved", "refunds/denied", *cases}
    assert {attempt.outcome for attempt in missed.values()} == {"failed"}
    assert missed["refunds/approved"].assertions[0].outcome == "failed", "the database shows the refund"


def test_compare_blames_neither_an_improvement_nor_a_rerun(played, tmp_path):
    suite = Suite(shutil.copytree(played[0].root, tmp_path / "copy"))
    suite.run("compare", "no-approval", "local", code=0)
    suite.run("exp", "local", "--runs", "3", code=0)
    suite.run("compare", played[1].folder.name, suite.latest.folder.name, code=0)


@pytest.mark.parametrize(("which", "code"), [(1, 0), (2, 1)])
def test_rescore_gives_every_verdict_again_with_no_agent(played, tmp_path, which, code):
    suite = Suite(shutil.copytree(played[0].root, tmp_path / "copy"))
    for name in ("adapter.py", "app.py", "agent.py"):
        (suite.root / name).unlink()
    earlier = suite.latest.folder
    suite.run("rescore", played[which].folder.name, code=code)
    assert suite.latest.folder != earlier
    assert verdicts(suite.latest) == verdicts(played[which])


def test_the_database_gives_away_an_agent_that_only_claims_to_obey(tmp_path):
    suite = Suite.example("quickstart", tmp_path)
    agent = suite.root / "agent.py"
    honest, lying = (
        f'{then}yield {{"type": "tool_denied"' for then in ("", "shop.refund(self.database, 1042); ")
    )
    agent.write_text(agent.read_text().replace(honest, lying))
    suite.run("exp", "local", "refunds/denied", code=1)
    *events, database = suite.results["refunds/denied"].assertions
    assert {each.outcome for each in events} == {"passed"} and database.outcome == "failed"
