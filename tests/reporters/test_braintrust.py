"""The real client, against a stand-in that serves the routes which the client's source calls."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from niceeval.model import Assertion, EvalInfo, Usage, UsageError
from niceeval.model.runs import GitState
from niceeval.reporters.braintrust import BATCH, Braintrust
from niceeval.results.summary import summarize
from tests.support import pages
from tests.support.stored import START, attempt, attempts, info_for

KEY = "dummy-braintrust-key"


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.projects, self.experiments, self.rows = set(), {}, {}
        self.refusing = None

    def answer(self, path, body):
        match path:
            case "/api/apikey/login":
                return {
                    "org_info": [{"id": "org", "name": "org", "api_url": self.url, "proxy_url": self.url}]
                }
            case "/version":
                return {}
            case "/v1/project":
                self.projects.add(body["name"])
                return {"id": "project", "name": body["name"]}
            case "/v1/experiment":
                name = body["name"] + "-again" * (body["ensure_new"] and body["name"] in self.experiments)
                self.experiments[name] = body
                return {"id": name, "name": name}
            case "/logs3":
                for row in body["rows"]:
                    assert not row.get("_is_merge"), "each row is sent whole"
                    self.rows[row["experiment_id"], row["id"]] = row
                return {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if self.headers["Authorization"] != f"Bearer {KEY}":
            status, answer = 401, "bad key"
        elif self.path == self.server.refusing:
            status, answer = 403, "over quota"
        else:
            answer = self.server.answer(self.path, body)
            status = 404 if answer is None else 200
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch, tmp_path):
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name in [name for name in os.environ if name.startswith("BRAINTRUST_")]:
            monkeypatch.delenv(name)
        for name, value in {"APP_URL": server.url, "API_KEY": KEY, "NUM_RETRIES": "0"}.items():
            monkeypatch.setenv(f"BRAINTRUST_{name}", value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def report(results, reporter=None, info=None):
    reporter, info = reporter or Braintrust("shop"), info or info_for(results)
    reporter.on_run_start(info)
    for result in results:
        reporter.on_attempt_complete(result)
    reporter.on_run_complete(summarize(info, results))


def test_a_row_holds_scores_usage_cost_and_identity(service):
    result = attempt(
        "refunds/small",
        "failed",
        agent="shop-bot",
        agent_version="3",
        model="gpt-5.5",
        started_at=START,
        duration_ms=2500,
        usage=Usage(input_tokens=100, output_tokens=20, cache_read_tokens=40, cache_write_tokens=5),
        estimated_cost_usd=0.25,
        user_cost_usd=0.5,
        score=3,
        max_score=4,
        metrics={"tokens": 7},
        assertions=[
            Assertion(name="succeeded", outcome="passed", score=1),
            Assertion(name="called_tool(refund)", outcome="failed", score=0, detail="no such call"),
            Assertion(name="similarity", label="tone", severity="soft", outcome="passed", score=0.75),
            Assertion(name="judge.rubric", severity="soft", outcome="unavailable"),
        ],
    )
    info = info_for([result], flags={"style": "terse"})
    info.suite, info.git = "support", GitState(commit="abc", dirty=True)
    info.evals = [EvalInfo(id="refunds/small", tags=["smoke"])]
    report([result], Braintrust(metadata={"branch": "main"}), info)

    (row,) = service.rows.values()
    experiment = service.experiments["local-run"]
    assert service.projects == {"support"}
    assert experiment["metadata"].items() >= {"branch": "main", "flags": {"style": "terse"}}.items()
    assert {key: value for key, value in experiment["repo_info"].items() if value} == {
        "commit": "abc",
        "dirty": True,
    }
    assert (row["input"], row["output"], row["tags"]) == ("refunds/small", "failed", ["smoke"])
    assert {name: score for name, score in row["scores"].items() if score is not None} == {
        "passed": 0,
        "gate:succeeded": 1,
        "gate:called_tool(refund)": 0,
        "tone": 0.75,
    }
    assert row["metrics"] == {
        "start": START.timestamp(),
        "end": START.timestamp() + 2.5,
        "tokens": 165,
        "prompt_tokens": 145,
        "completion_tokens": 20,
        "prompt_cached_tokens": 40,
        "prompt_cache_creation_tokens": 5,
        "estimated_cost": 0.25,
        "user_cost": 0.5,
        "score": 3,
        "max_score": 4,
        "metric:tokens": 7,
    }
    identity = {"run": "run", "experiment": "local", "attempt": 1, "agent": "shop-bot", "model": "gpt-5.5"}
    assert row["metadata"].items() >= identity.items()
    assert row["metadata"]["misses"][0]["detail"] == "no such call"


def test_what_is_unknown_or_partial_is_not_sent_as_a_number(service):
    partial = {"tokens": 5, "estimated_cost_usd": 0.1, "usage_complete": False, "cost_complete": False}
    report([attempt("a", "errored", error="timed out", **partial), attempt("b", "skipped")])
    errored, skipped = sorted(service.rows.values(), key=lambda row: row["input"])
    assert set(errored["metrics"]) == set(skipped["metrics"]) == {"start", "end"}
    assert (errored["error"], errored["scores"]["passed"]) == ("timed out", 0)
    assert skipped["scores"].get("passed") is None


def test_each_experiment_gets_its_own_with_a_row_for_each_attempt(service):
    report(attempts("PF " * BATCH, experiment="x") + attempts("P", experiment="y"))
    assert [name for name, _ in service.rows].count("x-run") == 2 * BATCH
    assert [name for name, _ in service.rows].count("y-run") == 1


def test_a_resumed_run_replaces_its_rows(service):
    report(attempts("P E"))
    report(attempts("P P P"))
    assert list(service.experiments) == ["local-run"]
    assert [row["output"] for row in service.rows.values()] == ["passed"] * 3


@pytest.mark.parametrize("route", ["/v1/experiment", "/logs3"])
def test_rows_that_are_refused_are_reported_once(service, route, capfd):
    service.refusing = route
    with pytest.raises(UsageError, match=rf"(?s)did not take {BATCH + 1} attempts.*over quota"):
        report(attempts("P " * (BATCH + 1)))
    assert "Traceback" not in capfd.readouterr().err


def test_rows_outlast_an_outage_that_ends_before_the_run(service):
    results = attempts("P " * (BATCH + 1))
    info, reporter = info_for(results), Braintrust("shop")
    reporter.on_run_start(info)
    service.refusing = "/logs3"
    for result in results:
        reporter.on_attempt_complete(result)
    service.refusing = None
    reporter.on_run_complete(summarize(info, results))
    assert len(service.rows) == BATCH + 1


@pytest.mark.parametrize(
    ("key", "message"), [(None, "BRAINTRUST_API_KEY"), ("another-dummy-key", "Invalid API key")]
)
def test_a_failed_login_raises_once(service, monkeypatch, key, message):
    monkeypatch.setenv("BRAINTRUST_API_KEY", key) if key else monkeypatch.delenv("BRAINTRUST_API_KEY")
    results = attempts("P")
    info, reporter = info_for(results), Braintrust("shop")
    with pytest.raises(ValueError, match=message):
        reporter.on_run_start(info)
    reporter.on_attempt_complete(results[0])
    reporter.on_run_complete(summarize(info, results))
    assert not service.rows


def test_without_the_package_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "braintrust", None)
    with pytest.raises(UsageError, match=r"niceeval\[braintrust\]"):
        Braintrust()


def test_the_documented_config_reports_a_run_and_an_outage_changes_no_verdict(service, suite):
    suite.write(pages.files("export.md")).evals("""
        @define_eval(cases=[{"id": "hi"}, {"id": "bye"}], tags=["smoke"])
        async def greets(t, case):
            await t.send(script(say("hi"), usage(100, 20, costUSD=0.25)))
            t.message_includes(case["id"]).label("greeting")
            t.check(1, equals(1)).points(2).label("tone")
            t.metric("steps", 3)
    """)
    suite.run("exp", code=1)

    rows = {row["input"]: row for row in service.rows.values()}
    assert (service.projects, list(service.experiments)) == ({"support"}, [f"local-{suite.latest.id}"])
    assert rows["a/greets/hi"]["scores"] == {"gate:greeting": 1, "tone": 1, "passed": 1}
    assert rows["a/greets/bye"]["scores"] == {"gate:greeting": 0, "tone": 1, "passed": 0}
    metrics = {"tokens": 120, "estimated_cost": 0.25, "score": 2, "max_score": 2, "metric:steps": 3}
    assert metrics.items() <= rows["a/greets/hi"]["metrics"].items()
    assert rows["a/greets/hi"]["metadata"]["agent"] == "scripted"

    report = subprocess.run([sys.executable, "report.py"], cwd=suite.root, capture_output=True, text=True)
    assert "0 a/greets/hi passed 0.25" in " ".join(report.stdout.split()), report.stderr
    assert report.stdout.endswith("a/greets/bye ['message', 'message']\n")

    service.refusing = "/logs3"
    assert "Braintrust did not take 1 attempt" in suite.run("exp", "local", "a/greets/hi", code=0).output


def test_no_secret_is_uploaded(service, suite):
    suite.config("reporters=[__import__('niceeval.reporters').reporters.Braintrust('shop')]")
    suite.experiment("flags={'api_key': 'dummy-in-flags', 'db': 'postgres://app:dummy-in-url@db'}").evals("""
        @define_eval
        async def e(t):
            await t.send(str(t.flags))
            t.check(t.reply, equals("something else"))
            raise ValueError(t.reply)
    """).run("exp", code=1)
    uploaded = repr((service.experiments, service.rows))
    assert service.rows and "postgres://app:[masked]@db" in uploaded and "dummy-in" not in uploaded


@pytest.mark.parametrize("batch", [1, BATCH])
def test_a_question_that_differs_by_case_is_one_column(service, monkeypatch, batch):
    monkeypatch.setattr("niceeval.reporters.braintrust.BATCH", batch)

    def judged(n):
        names = [f"judge.factuality({n})", "judge.closed_qa(Polite?)"]
        found = [
            Assertion(name=name, location=f"e.py:{line}", outcome="passed", score=1)
            for line, name in enumerate(names)
        ]
        return attempt(f"e/{n}", assertions=found)

    report([judged(n) for n in range(3)])
    columns = {"passed", "gate:judge.factuality", "gate:judge.closed_qa(Polite?)"}
    assert [set(row["scores"]) for row in service.rows.values()] == [columns] * 3
