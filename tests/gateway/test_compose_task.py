"""Real Claude Code on a task with a second service, with no network but the gateway."""

import os

from tests.agents import real
from tests.gateway.images import GLIBC, import_glibc
from tests.support.sandboxes import docker_engine
from tests.support.suites import Suite

pytestmark = real.SLOW

FILES = {
    "compose.yaml": f"""
        services:
          vault:
            image: {GLIBC}
            command: [sh, -c, "echo code-$$(hostname) > /srv/code; exec httpd -f -vv -h /srv 2>/tmp/log"]
            healthcheck: {{test: "nc 127.0.0.1 80 </dev/null", interval: 300ms, retries: 200}}
    """,
    "model.py": """
        from niceeval.testing import Reply, Shell

        # Static BusyBox looks up a name only with nslookup.
        FETCH = '''vault=$(nslookup -type=a vault. | sed -n 's/^Address: //p' | tail -n 1)
        wget -Y off -qO answer http://$vault/code; echo "$no_proxy" > direct'''

        def script(conversation):
            if any(message.role == "assistant" for message in conversation.turn):
                return "Done."
            return Reply(calls=[Shell(FETCH)])
    """,
    "experiments/claude.py": f"""
        from niceeval import define_experiment
        from niceeval.agents import claude_code
        from niceeval.sandbox import docker

        sandbox = docker("{GLIBC}", compose="../compose.yaml", network="model")
        experiment = define_experiment(agent=claude_code(), model="claude-sonnet-4-6", sandbox=sandbox)
    """,
    "evals/vault_eval.py": """
        from niceeval import define_eval
        from niceeval.expect import equals, includes

        @define_eval
        async def fetch(t):
            await t.send("Save the vault's code in a file named answer.", timeout=600)
            t.succeeded()
            t.called_tool("shell")
            vault = t.sandbox.service("vault")
            t.check(await t.sandbox.read_text("answer"), equals(await vault.read_text("/srv/code")))
            t.check(await vault.read_text("/tmp/log"), includes("/code"))
            t.check(await t.sandbox.read_text("direct"), includes("vault"))
    """,
}


def test_claude_code_passes_a_compose_task_through_the_gateway(tmp_path):
    real.install("claude_code")
    suite = Suite(tmp_path).write(FILES)
    with docker_engine() as engine:
        import_glibc(engine)
        env = {"DOCKER_HOST": engine.host, "DOCKER_CONFIG": os.environ["DOCKER_CONFIG"]}
        ran = real.exp(suite.root, env=env)
        [result] = ran.run.attempts
        assert (result.outcome, result.refused_connections) == ("passed", ()), result
        assert real.counts(result) == real.sent(ran.finished.requests) != [0, 0, 0, 0]
        assert not engine.containers()
