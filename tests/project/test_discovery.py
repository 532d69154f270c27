import json
import subprocess
import sys

from tests.support.system import need

EVALS = """
    @define_eval(tags=["smoke"])
    async def one(t):
        '''The first.'''
        await t.send("hi")

    @define_eval(cases=[{"id": "x"}, {"id": "y"}])
    async def one_more(t, case):
        await t.send("hi")
"""


def test_ids_come_from_paths_and_selection_goes_by_whole_segments(suite):
    suite.evals(EVALS, "deep/a").write(
        {"evals/helper.py": "raise Exception", "experiments/_helper.py": "1/0"}
    )
    suite.write(
        {
            "experiments/team/styles.py": """
                from niceeval import define_experiment
                from steps import scripted
                experiments = {
                    "by-prefix": define_experiment(agent=scripted(), evals=["deep/a/one"]),
                    "by-tag": define_experiment(agent=scripted(), tags=["smoke"]),
                    "but": define_experiment(agent=scripted(), exclude=["deep/a/one_more/x"]),
                }
            """
        }
    )
    listed = json.loads(suite.run("-C", "evals/deep", "list", "--json", code=0).stdout)
    assert {each["id"]: each["evals"] for each in listed["experiments"]} == {
        "local": ["deep/a/one", "deep/a/one_more/x", "deep/a/one_more/y"],
        "team/styles/by-prefix": ["deep/a/one"],
        "team/styles/by-tag": ["deep/a/one"],
        "team/styles/but": ["deep/a/one", "deep/a/one_more/y"],
    }
    assert "deep/a/one  #smoke  The first." in suite.run("list", code=0).stdout
    suite.run("exp", "team,local", "deep/a/one_more/y", code=0)
    assert [each.experiment for each in suite.latest.attempts] == ["local", "team/styles/but"]
    assert len(list((suite.latest.folder).glob("_adapters/*"))) <= 1


def test_the_real_environment_wins_over_dotenv(suite):
    suite.write({".env": "\ufeffFIRST=file\r\nSECOND=file\r\n"}).evals("""
        import os
        @define_eval
        async def e(t):
            t.check([os.environ["FIRST"], os.environ["SECOND"]], equals(["file", "real"]))
    """)
    suite.run("exp", env={"SECOND": "real"}, code=0)
    assert suite.latest.summary.passed == 1


def test_what_an_attempt_does_to_its_case_reaches_no_other(suite):
    suite.experiment("runs=3").evals("""
        @define_eval(cases=[{"id": "x", "seen": []}])
        async def e(t, case):
            case["seen"].append(1)
            t.check(case["seen"], equals([1]))
    """)
    suite.run("exp", code=0)
    assert suite.latest.summary.passed == 3


def test_the_git_commit_is_recorded(suite):
    git = [need("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-C", suite.root]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    suite.evals(EVALS).run("exp", code=0)
    state = suite.latest.info.git
    assert (state.commit, state.dirty) == (
        subprocess.check_output([*git, "rev-parse", "HEAD"]).decode()[:-1],
        True,
    )


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "niceeval", "--help"]
    loaded = {
        line.split()[-1]
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "typer" in loaded
    assert not loaded & {"grpc", "pydantic", "docker", "openai", "aiohttp", "genai_prices", "ray"}


def test_a_run_dials_nothing_and_loads_no_tracer(suite):
    watch = """
        import sys
        DIALS = ("socket.connect", "socket.getaddrinfo", "socket.sendto")
        sys.addaudithook(lambda event, arguments: event in DIALS and print("DIALLED", arguments))
    """
    suite.write({"sitecustomize.py": watch}).experiment("model='gpt-4o'").evals("""
        import sys
        @define_eval
        async def e(t):
            await t.send(script(usage()))
            t.max_cost(1)
            assert "sitecustomize" in sys.modules
            assert not {"opentelemetry.trace", "openai", "docker", "ray"} & set(sys.modules)
    """)
    assert "DIALLED" not in suite.run("exp", env={"PYTHONPATH": str(suite.root)}, code=0).output
