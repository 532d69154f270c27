"""The tests share one cluster, and the last of them destroys it."""

import json
import os
import signal
from collections import Counter
from functools import partial

import pytest

from niceeval.results.flights import read_flight
from tests.cluster.nodes import ADDRESS
from tests.support.suites import finish, wait_for
from tests.support.system import need
from tests.system.faults.namespaces import send

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

NODE_KEY = "node-key-5c1d9e7b"
CODER = 'scripted(SCRIPTED_KIND="sandbox")'

# Each attempt notes where it is once its first turn is paid for. All but the first four then wait.
HELD = """
    import json, os, pathlib, socket

    @define_eval(cases=[{"id": n} for n in range(12)])
    async def held(t, case):
        server = do("shell", script="sleep 999 >/dev/null 2>&1 &")
        await t.send(script(server, say("hi"), usage(costUSD=0.25)))
        note = {"id": f"a/held/{case['id']}", "node": socket.gethostname(), "worker": os.getpid()}
        with open(t.flags["notes"], "a") as notes:
            print(json.dumps(note | {"actor": os.getppid()}), file=notes)
        while case["id"] >= 4 and not pathlib.Path(t.flags["notes"] + ".go").exists():
            await asyncio.sleep(0.05)
        t.message_includes("hi")
"""


@pytest.fixture(scope="module")
def cluster(net):
    need("bwrap")
    for name in ("one", "two"):
        net.start_node(name, env={"NODE_API_KEY": NODE_KEY, "VENDOR_BASE_URL": "http://127.0.0.1:1/node"})
    return net


@pytest.fixture
def suite(cluster):
    yield cluster.suite("travels", RAY_ADDRESS=ADDRESS)
    wait_for(lambda: not cluster.leftovers())


class Held:
    """A run of HELD, four wide."""

    def __init__(self, suite, folder):
        self.suite, self.file = suite, folder / "notes"
        self.file.touch()
        suite.evals(HELD).experiment(f"flags={{'notes': '{self.file}'}}, max_concurrency=4", agent=CODER)

    @property
    def notes(self):
        return [json.loads(line) for line in self.file.read_text().split("\n")[:-1]]

    def in_flight(self, process):
        """Waits until four attempts are stored and four are held."""
        wait_for(lambda: len(self.notes) == 8 or process.poll() is not None, 300)
        assert process.poll() is None, process.communicate()
        return [note for note in self.notes if int(note["id"].split("/")[-1]) >= 4]

    def release(self):
        self.file.with_suffix(".go").touch()


@pytest.fixture
def held(suite, tmp_path):
    return Held(suite, tmp_path)


def nodes_of(run):
    return Counter((run.folder_of(each) / "node.txt").read_text().strip() for each in run.attempts)


def outcomes(run):
    return Counter(each.outcome for each in run.attempts)


def steady(run):
    """All that is stored of its attempts, less times and stacks."""

    def plain(value):
        if isinstance(value, dict):
            varying = {"time", "durationMs", "startedAt", "stack"}
            return {key: plain(item) for key, item in value.items() if key not in varying}
        return [plain(item) for item in value] if isinstance(value, list) else value

    files = {
        str(f.relative_to(run.folder)): json.loads(f.read_text()) for f in run.folder.glob("*/**/*.json")
    }
    results = [each.model_dump(mode="json") for each in run.attempts]
    return json.dumps(plain([results, files]), indent=1, sort_keys=True)


def test_results_equal_a_local_runs_and_both_nodes_work(suite):
    suite.write(
        {
            "evals/cities.csv": "id,city\n" + "".join(f"{n},City {n}\n" for n in range(6)),
            "evals/tasks/one/run.sh": "#!/bin/sh\necho ran\n",
            "adapter.py": "import runpy; runpy.run_module('niceeval_sdk.scripted', run_name='__main__')",
        }
    )
    (suite.root / "evals/tasks/one/run.sh").chmod(0o755)
    suite.evals("""
        @define_eval(cases=load_cases("cities.csv"))
        async def weather(t, case):
            await t.send(script(call("weather", {"city": case["city"]}), say("mild"), usage(costUSD=0.5)))
            t.called_tool("weather", input={"city": re.compile("[0-3]")})
            t.metric("length", len(case["city"]))

        @define_eval
        async def raises(t):
            await t.send("hello")
            raise ValueError("a mistake")

        @define_eval
        async def skips(t):
            t.skip("not today")

        @define_eval
        async def attaches(t):
            await t.send(script(do("attach", name="a.txt", text="kept")))
            t.check(t.flags["style"], equals("terse"))
    """)
    suite.evals(
        """
        from pathlib import Path

        @define_eval(cases=[{"id": p.name, "folder": p} for p in Path(__file__).parent.glob("tasks/*")])
        async def codes(t, case):
            await t.sandbox.upload(case["folder"])
            await t.send(script(do("shell", script="./run.sh > out.txt")))
            t.sandbox.file_changed("out.txt")
            t.check(await t.sandbox.read_text("out.txt"), equals("ran\\n"))
        """,
        "b",
    )
    suite.experiment("evals=['a'], flags={'style': 'terse'}", agent="launch('../adapter.py')")
    suite.experiment("evals=['b'], runs=2", "coder", CODER)

    suite.run("exp", code=3)
    local = suite.latest
    suite.on_ray(code=3)

    assert outcomes(suite.latest) == {"passed": 7, "failed": 2, "errored": 1, "skipped": 1}
    assert suite.latest.id != local.id
    assert steady(suite.latest).splitlines() == steady(local).splitlines()
    assert suite.latest.summary.estimated_cost_usd == 3
    assert [file.read_text() for file in suite.latest.folder.rglob("a.txt")] == ["kept"]
    assert nodes_of(suite.latest).keys() == {"one", "two"}
    assert "2 attempts would run, and 9 would not" in suite.on_ray("--cached", "--dry", code=0).stdout
    suite.run("rescore", code=3)
    assert outcomes(suite.latest) == outcomes(local)


def test_budget_and_early_exit_hold_across_nodes(suite):
    suite.evals("""
        @define_eval(cases=[{"id": n} for n in range(10)])
        async def pays(t, case):
            await t.send(script(usage(costUSD=1)))
            t.succeeded()
    """)
    suite.experiment("budget=4").experiment("runs=3, early_exit=True", "early")

    found = {"RAY_ADDRESS": "auto", "RAY_TMPDIR": str(suite.network.folder)}
    assert "budget of $4 is spent" in suite.on_ray(env=found, code=3).output
    attempts = Counter((each.experiment, each.attempt) for each in suite.latest.attempts)
    assert attempts == {("local", 1): 4, ("early", 1): 10}


def test_keys_stay_where_they_are_and_are_masked(suite):
    stays, sent = "runner-key-83f0a6d2", "vendor-key-47be21c9"
    suite.write(
        {
            ".env": f"RUNNER_API_KEY={stays}\nVENDOR_API_KEY={sent}\nNICEEVAL_RAY_ENV=VENDOR_API_KEY\n",
            "evals/app/.env": "PASSWORD=part-of-the-task\n",
        }
    )
    suite.evals(f"""
        import os, time

        @define_eval
        async def leaks(t):
            t.check(os.path.exists(".env"), is_false())
            t.check([os.getenv("RUNNER_API_KEY"), os.getenv("VENDOR_BASE_URL")], equals([None, None]))
            keys = " ".join([os.environ["NODE_API_KEY"], os.environ["VENDOR_API_KEY"], "{stays[::-1]}"[::-1]])
            print("printed", keys)
            await t.send(script(say(keys)))
            t.check(t.reply, equals("something else")).soft()

        @define_eval
        async def lists(t):
            t.check(os.listdir("evals/app"), equals([]))

        @define_eval
        async def blocks(t):
            time.sleep(4)
            t.check(True, is_true())
    """)

    ran = suite.on_ray(code=3)

    assert suite.results["a/leaks"].outcome == "passed"
    assert "a node lacks its RUNNER_API_KEY. " in ran.output
    stored = "".join(file.read_text() for file in suite.latest.folder.rglob("*") if file.is_file())
    assert "printed [masked] [masked] [masked]" in stored
    assert not [key for key in (stays, sent, NODE_KEY) if key in stored + ran.output]
    assert suite.results["a/lists"].outcome == "errored"
    assert "Add the line !evals/app/.env to .niceevalignore" in suite.results["a/lists"].error
    assert any("time.sleep(4)" in warning for warning in suite.latest.info.warnings)


def test_a_node_that_cannot_run_an_experiment_is_left_out_by_name(suite):
    suite.write(
        {
            "../outside.py": "",
            "picky.py": """
                import os, runpy
                assert os.environ["NODE"] == "one", "not here"
                runpy.run_module("niceeval_sdk.scripted", run_name="__main__")
            """,
        }
    )
    suite.evals("@define_eval\nasync def talks(t):\n    await t.send('hi')\n")
    suite.experiment("runs=4", agent="launch('../picky.py')")
    suite.experiment(name="outside", agent="launch('../../outside.py')")
    suite.experiment(name="nearby", agent="endpoint('127.0.0.1:7400')")

    suite.on_ray(code=3)

    run = suite.latest
    assert nodes_of(run) == {"one": 4}
    assert outcomes(run) == {"passed": 4}
    (warning,) = run.info.warnings
    assert warning.startswith("Experiment local does not run on two: ") and "not here" in warning
    nearby, outside = sorted(run.info.problems)
    assert "nearby.py: on one, two: 127.0.0.1:7400 is an address on the runner's machine" in nearby
    assert f"needs {suite.root.parent}/outside.py, which did not travel" in outside


def test_a_suite_that_comes_out_differently_does_not_run(suite):
    suite.evals("@define_eval\nasync def talks(t):\n    await t.send('hi')\n")
    suite.experiment("model=__import__('os').getenv('MODEL', 'small')")

    ran = suite.on_ray(env={"MODEL": "large"}, code=3)

    assert "on one, two: the model of experiment local comes out differently there" in ran.output
    assert not suite.latest.attempts


def test_ctrl_c_stores_what_is_in_flight_and_resume_finishes(suite, held):
    with suite.running() as process:
        held.in_flight(process)
        os.killpg(process.pid, signal.SIGINT)
        assert finish(process).code == 130
    stopped = [each for each in suite.latest.attempts if each.error_kind == "interrupted"]
    assert [each.estimated_cost_usd for each in stopped] == [0.25] * 4
    assert suite.latest.summary.unstarted == 4

    held.release()
    suite.on_ray("--resume", code=0)
    assert outcomes(suite.latest) == {"passed": 12}
    assert suite.latest.summary.estimated_cost_usd == 16 * 0.25


def test_ctrl_c_reaches_an_eval_that_blocks_its_worker(suite, tmp_path):
    suite.evals(f"""
        import os, time

        @define_eval
        async def blocks(t):
            os.mkdir("{tmp_path}/blocking")
            time.sleep(999)
    """)
    with suite.running() as process:
        wait_for((tmp_path / "blocking").exists, 300)
        os.killpg(process.pid, signal.SIGINT)
        assert finish(process).code == 130
    assert suite.results["a/blocks"].error_kind == "interrupted"


def test_a_killed_runner_leaves_nothing_on_the_nodes(suite, held, cluster):
    with suite.running() as process:
        held.in_flight(process)
        assert cluster.leftovers()
    wait_for(lambda: not cluster.leftovers())
    assert outcomes(suite.latest) == {"passed": 4}


@pytest.mark.parametrize(
    ("victim", "number", "cause"),
    [
        ("worker", signal.SIGKILL, "it was ended by signal 9"),
        ("actor", signal.SIGKILL, "Ray lost it"),
        ("worker", signal.SIGSTOP, "it stopped answering"),
    ],
)
def test_a_lost_worker_costs_only_its_attempts_in_flight(suite, held, victim, number, cause):
    if number == signal.SIGSTOP:
        patient = "from niceeval.cluster import pool\npool.SILENCE_SECONDS = 10\n"
        suite.write({"niceeval_config.py": f"import niceeval\n{patient}config = niceeval.define_config()\n"})
    with suite.running() as process:
        doomed = [note for note in held.in_flight(process) if note["node"] == "two"]
        flights = [partial(read_flight, suite.latest.folder, ("local", note["id"], 1)) for note in doomed]
        wait_for(lambda: all((flight := read()) and flight.result.usage for read in flights))
        send(doomed[0][victim], number)
        wait_for(lambda: outcomes(suite.latest)["errored"] == len(doomed), 120)
        held.release()
        assert finish(process).code == 3

    lost = [each for each in suite.latest.attempts if each.outcome != "passed"]
    assert {each.id for each in lost} == {note["id"] for note in doomed}
    for each in lost:
        assert each.error.startswith(f"the worker on two was lost: {cause}")
        assert (each.estimated_cost_usd, each.cost_complete, each.usage.total_tokens) == (0.25, False, 15)
        assert suite.latest.evidence(each).events[-1].text == "hi"
    assert len(suite.latest.attempts) == len(held.notes) == 12


def test_nodes_come_and_go_and_a_run_is_resumed_after_its_cluster_is_lost(suite, held, cluster, tmp_path):
    (starts := tmp_path / "starts").touch()
    note = f"import sys; print(sys.argv[0], file=open('{starts}', 'a'))"
    (tmp_path / "niceeval.py").write_text(f"{note}; raise ImportError('not on this node')")
    with suite.running(env={"RAY_gcs_rpc_server_reconnect_timeout_s": "15"}) as process:
        doomed = [note for note in held.in_flight(process) if note["node"] == "two"]
        cluster.start_node("bare", env={"PYTHONPATH": str(tmp_path)})
        wait_for(lambda: starts.read_text().split().count("-m") > 1, 120)
        cluster.kill_node("two")
        wait_for(lambda: len(held.notes) == 8 + len(doomed), 120)
        assert {note["node"] for note in held.notes[8:]} == {"one"}
        cluster.kill_node("one")
        cluster.kill_node("bare")
        ran = finish(process)
    assert ran.code == 3
    assert f"the Ray cluster at {ADDRESS} was lost" in ran.output
    assert "on bare was lost: it did not start (ImportError: not on this node). Install" in ran.output
    assert outcomes(suite.latest) == {"passed": 4, "errored": 4 + len(doomed)}

    held.release()
    suite.run("exp", "--resume", code=3)
    assert len(suite.latest.attempts) == len(held.notes) == 12
