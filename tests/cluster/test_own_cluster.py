import os
import signal

import pytest

from tests.support import pages
from tests.support.suites import finish, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_the_documented_command_starts_a_private_cluster_and_ends_it(net):
    suite = net.suite("alone").write({".env": "AGENT_API_KEY=from-the-dotenv\n"})
    suite.evals("""
        import os, pathlib, signal, subprocess

        @define_eval
        async def looks_around(t):
            await t.send("hi")
            t.check(os.environ["AGENT_API_KEY"][-6:], equals("dotenv"))
            t.check(os.environ["HOME"], includes("/home"))
            t.check(list(signal.pthread_sigmask(signal.SIG_BLOCK, [])), equals([]))
            listening = subprocess.check_output(["ss", "-Hltn"], text=True).splitlines()
            t.check({"127.0.0.1" in line.split()[3] for line in listening} == {True}, is_true())
            ray = pathlib.Path(f"/proc/{os.getppid()}/environ").read_text().split("\\0")
            t.check(ray, includes("RAY_USAGE_STATS_ENABLED=0") & includes("RAY_AUTH_MODE=token"))
            home = next(each[5:] for each in ray if each.startswith("HOME="))
            t.check(home != os.environ["HOME"] and os.listdir(home), includes("ray_bootstrap_config.yaml"))
    """)

    pages.check_commands("cluster.md", suite)

    assert suite.results["a/looks_around"].outcome == "passed"
    wait_for(lambda: not net.processes() and not net.leftovers())


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_runner_that_ends_while_ray_starts_leaves_nothing(net, number, code):
    suite = net.suite("hasty").evals("@define_eval\nasync def talks(t):\n    await t.send('hi')\n")
    with suite.running() as process:
        wait_for(lambda: any("gcs_server" in line for line in net.processes().values()), 200)
        os.killpg(process.pid, number)
        assert finish(process).code == code
    wait_for(lambda: not net.processes() and not net.leftovers())


def test_a_cluster_that_does_not_answer_is_named(net):
    suite = net.suite("lonely").evals("@define_eval\nasync def talks(t):\n    await t.send('hi')\n")

    ran = suite.on_ray(env={"RAY_ADDRESS": "127.0.0.2:6379"}, code=3)

    assert "no Ray cluster could be joined at 127.0.0.2:6379" in ran.output
    assert "Traceback" not in ran.output
    assert suite.latest.summary.unstarted == 1
