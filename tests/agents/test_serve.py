import pytest

from niceeval.testing import ScriptedModel
from tests.support.suites import finish


def test_a_served_adapter_answers_a_suite_and_stops_on_sigterm(suite, tmp_path):
    address = f"unix:{tmp_path}/s"
    suite.write({"options.py": "options = {'system': 'Be brief.'}"}).experiment(
        agent=f"endpoint({address!r})"
    )
    suite.evals("""
        @define_eval
        async def hello(t):
            t.check((await t.send("Hello")).message, equals("Be brief."))
    """)
    with ScriptedModel(lambda conversation: conversation.system) as model:
        flags = "--listen", address, "--base-url", model.openai_url, "--options", "options.py"
        server = suite.start("serve", "openai_chat", *flags)
        try:
            assert "is listening on" in server.stderr.readline()
            suite.run("exp", code=0)
        finally:
            server.terminate()
            stopped = finish(server)
    assert stopped.code == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["claude"], "Choose from: claude_code, codex"),
        (["codex", "--options", "options.py"], "git cannot fetch HEAD"),
        (["codex", "--options", "missing.py"], "missing.py"),
        (["codex", "--listen", "7400"], "must be HOST:PORT or unix:PATH"),
    ],
)
def test_it_refuses_to_start_and_says_why(suite, arguments, cause):
    suite.write({"options.py": "from niceeval.agents import Skill\noptions = {'skills': [Skill(repo='.')]}"})
    ran = suite.run("serve", *arguments, code=2)
    assert cause in ran.stderr
    assert "Traceback" not in ran.stderr
