"""niceeval works at its dependencies' floors and on the newest Python, and installs beside applications."""

import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.environments import UV, environment
from tests.support.offline import run_offline
from tests.support.suites import Suite
from tests.support.system import REPO
from tests.support.toolchains import newest_python, run_installer

LOWEST = Path(__file__).with_name("lowest.txt")
# The newest of each in December 2026.
APPLICATIONS = [
    "langgraph-api==0.16.7",
    "crewai==1.15.44",
    "autogen-agentchat==0.7.5",
    "litellm==1.114.2",
    "openai-agents==0.28.0",
    "google-adk==2.17.1",
]
SCRIPT = [{"replies": [{"output": {"reasons": "It does.", "choice": "Y"}}]}]
FILES = {
    ".env": "GREETING=Hello\n",
    "evals/cases.yaml": "- {id: yaml, text: Hi}\n",
    "evals/cases_eval.py": """
        import os

        from niceeval import define_eval, load_cases
        from niceeval.expect import conforms, equals, similarity

        @define_eval(cases=load_cases("cases.yaml") + load_cases("cases.xlsx"))
        async def echo(t, case):
            turn = await t.send(case["text"])
            t.check(os.environ["GREETING"], equals("Hello"))
            t.check(turn.message, conforms({"type": "string", "minLength": 2}))
            t.check(turn.message, similarity(case["text"]))
            t.judge.closed_qa("Does it greet?")
            t.judge.closed_qa("Does it greet?", model="anthropic:claude-haiku-4-5")
    """,
    "niceeval_config.py": """
        from niceeval import Judge, define_config

        config = define_config(judge=Judge("openai:gpt-6-luna"))
    """,
    "experiments/local.py": """
        from niceeval import define_experiment, launch

        experiment = define_experiment(agent=launch("../adapter.py"), model="claude-haiku-4-5")
    """,
    "adapter.py": """
        import time, urllib.request

        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        from niceeval_sdk import Tracing, Turn, define_agent, events, serve

        def send(input, ctx):
            export, now = ExportTraceServiceRequest(), time.time_ns()
            trace = bytes.fromhex(ctx.telemetry.headers["traceparent"].split("-")[1])
            span = export.resource_spans.add().scope_spans.add().spans.add(trace_id=trace, name="echo")
            span.span_id, span.start_time_unix_nano, span.end_time_unix_nano = b"12345678", now, now
            body, kind = export.SerializeToString(), {"content-type": "application/x-protobuf"}
            urllib.request.urlopen(urllib.request.Request(ctx.telemetry.endpoint, body, kind))
            ctx.report_usage(input_tokens=1000, output_tokens=0, requests=1)
            return Turn(events=[events.message(input.text)])

        serve(define_agent(name="echo", send=send, tracing=Tracing()))
    """,
}


def dependencies():
    return tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["dependencies"]


def test_the_lowest_versions_are_the_floors():
    """If this fails, run `make lock`."""
    pinned = dict(re.findall(r"^([\w-]+)==(\S+)", LOWEST.read_text(), re.MULTILINE))
    for requirement in map(Requirement, dependencies()):
        [floor] = requirement.specifier
        assert f"{pinned.get(canonicalize_name(requirement.name))}.".startswith(f"{floor.version}."), (
            requirement
        )


@pytest.fixture(scope="module", params=["lowest", "newest"])
def niceeval(request, tmp_path_factory):
    """Runs this checkout's command line in another environment, beside a scripted model."""
    if request.param == "lowest":
        folder = environment("lowest", LOWEST)
    else:
        wanted = tmp_path_factory.mktemp("newest") / "requirements.txt"
        wanted.write_text("\n".join(dependencies()))
        folder = environment("newest", wanted, python=newest_python(), pins=REPO / "requirements-dev.txt")

    def run(suite, *arguments):
        env = {"PYTHONPATH": f"{REPO}:{REPO / 'sdk_python'}", "PYTHONDONTWRITEBYTECODE": ""}
        done = run_offline(
            folder / "python", "-m", "niceeval", *arguments, script=SCRIPT, cwd=suite.root, env=env
        )
        assert (done.returncode, done.stderr) == (0, ""), done.output
        return done.stdout

    return run


@pytest.mark.slow
def test_the_quickstart_runs(niceeval, tmp_path):
    suite = Suite.example("quickstart", tmp_path)
    niceeval(suite, "exp", "local", "--junit", "junit.xml")
    assert (
        len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase"))
        == suite.latest.summary.passed
        > 5
    )
    assert "Refund order 1042" in niceeval(suite, "show", "refunds/approved")
    assert "--budget" in niceeval(suite, "exp", "--help")
    niceeval(suite, "conformance", "--only", "describe", "--", "adapter.py")


@pytest.mark.slow
def test_datasets_judges_prices_and_traces_work(niceeval, tmp_path):
    suite, book = Suite(tmp_path).write(FILES), openpyxl.Workbook()
    for row in (["id", "text"], ["xlsx", "Good day"]):
        book.active.append(row)
    book.save(tmp_path / "evals/cases.xlsx")
    niceeval(suite, "exp")
    run = suite.latest
    assert sorted(suite.results) == ["cases/echo/xlsx", "cases/echo/yaml"]
    for attempt in run.attempts:
        evidence = run.evidence(attempt)
        assert [call.score for call in evidence.judge_calls] == [1, 1]
        assert [span.name for span in evidence.trace] == ["echo"]
        assert attempt.estimated_cost_usd == 0.001


@pytest.mark.slow
@pytest.mark.parametrize("project", [".", "sdk_python"])
@pytest.mark.parametrize("application", APPLICATIONS)
def test_an_application_keeps_its_version_beside(project, application):
    ours = REPO / project / "pyproject.toml"
    run_installer(*UV, "pip", "compile", "--python-version", "3.11", ours, "-", input=application)
