"""One suite on each real CLI, in bubblewrap with network="model", against the scripted model."""

import json
from collections import Counter

import pytest

from niceeval.testing.server import API_KEY
from tests.agents import real

pytestmark = real.SLOW

# The model that each experiment asks for, and how its API spells a low reasoning effort.
ASKED = {
    "claude_code": ("claude-sonnet-4-6", '"effort": "low"'),
    "codex": ("gpt-5.5", '"effort": "low"'),
    "codex-scripts": ("gpt-6.3-astra", '"effort": "low"'),
    "bub": ("gpt-5.5", '"reasoning_effort": "low"'),
    "pi": ("gpt-5.5", '"effort": "low"'),
    "opencode": ("gpt-5.5", '"effort": "low"'),
    "gemini": ("gemini-2.5-pro", '"thinkingBudget": 1024'),
}


@pytest.fixture(scope="module", params=ASKED)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def agent(name):
    return name.partition("-")[0]


@pytest.fixture(scope="module")
def ran(name, agent, tmp_path_factory):
    real.install(agent)
    return real.exp(real.copy_suite(tmp_path_factory.mktemp(name)), f"all/{name}", env={"NETWORK": "model"})


def graded(ran):
    return [attempt for attempt in ran.run.attempts if not attempt.id.startswith("trouble/")]


def test_the_evals_pass_with_complete_coverage(ran):
    assert {"basics/work", "extras/everything"} <= {attempt.id for attempt in graded(ran)}
    for attempt in graded(ran):
        assert attempt.outcome == "passed", attempt
        assert {turn.coverage for turn in ran.run.evidence(attempt).turns} == {"complete"}


def test_token_totals_equal_what_the_server_sent(ran):
    work = ran.result("basics/work")
    assert real.counts(work) == real.sent(ran.requests("[work]"))
    assert work.usage.requests == len(ran.requests("[work]")) == 6
    # With subagents and compaction. A turn that was cancelled may lose the request in flight.
    cancelled = ran.requests("[endless]")
    assert real.counts(*graded(ran)) == real.sent(r for r in ran.finished.requests if r not in cancelled)


def test_the_adapter_and_the_gateway_agree_and_little_else_is_asked_for(ran, name):
    assert not [warning for attempt in graded(ran) for warning in attempt.warnings]
    refused = {each.host for attempt in graded(ran) for each in attempt.refused_connections}
    # As they start, OpenCode looks for its plugin package, and Codex with plugins for its vendor's list.
    known = {
        "opencode": {host for host in refused if "npm" in host},
        "codex-scripts": {"chatgpt.com", "api.github.com", "github.com"},
    }
    assert refused <= known.get(name, set())


def test_it_follows_the_model_and_the_reasoning_effort(ran, name):
    model, effort = ASKED[name]
    for request in ran.requests("[work]"):
        assert request["conversation"]["model"] == model
        assert effort in json.dumps(request["body"])


def test_a_401_is_errored(ran):
    result = ran.result("trouble/bad_key")
    assert (result.outcome, result.error_kind, result.retried) == ("errored", "adapter", ())
    assert "HTTP 401: check the key" in result.error
    assert ran.finished.returncode == 3


def test_a_limit_stops_the_agent_while_it_runs(ran):
    result = ran.result("trouble/endless")
    assert result.outcome == "failed"
    assert result.usage.output_tokens > 0
    assert [turn.status for turn in ran.evidence("trouble/endless").turns] == ["cancelled"]


def test_spans_arrive_on_the_right_turn(ran, agent):
    trace = ran.evidence("basics/work").trace
    spans = Counter((span.turn, span.kind) for span in trace if span.name != "exec")
    found = [spans[turn, kind] for turn in (1, 2) for kind in ("model", "tool")]
    if agent == "opencode":  # It exits without waiting for its last spans to be sent.
        assert all(found[:2])
        assert all(count <= most for count, most in zip(found, [4, 4, 2, 1], strict=True))
    else:
        assert found == ([0, 0, 0, 0] if agent == "pi" else [4, 4, 2, 1])
    assert all("gen_ai.tool.name" in span.attributes for span in trace if span.kind == "tool")


def test_the_manifest_says_what_went_in(ran, name, agent):
    manifest = ran.evidence("extras/everything").manifest
    assert manifest["agent"] == {"name": agent, "version": real.package(agent).version}
    assert [(skill["name"], len(skill["sha256"])) for skill in manifest["skills"]] == [("tidy", 64)]
    assert [list(server) for server in manifest["mcpServers"]] == [["name", "command", "args"]] * (
        agent != "bub"
    )
    plugins = {"claude_code": ["greeter"], "codex-scripts": ["greeter"], "bub": ["bub-pirate"]}.get(name, [])
    assert [(p["name"], p["version"]) for p in manifest["plugins"]] == [(each, "1.2.0") for each in plugins]
    if agent == "bub":
        assert "Say ahoy." in ran.requests("[work]")[0]["conversation"]["system"]


def test_the_raw_transcript_is_kept_and_secrets_are_not(ran):
    files = {file.name: file.read_text() for file in ran.run.artifacts(ran.result("extras/everything"))}
    assert {"transcript-1.jsonl", "transcript-2.jsonl"} <= files.keys()
    assert "echo [masked] | tee key.txt" in "".join(files.values())
    stored = [file.read_text() for file in ran.run.folder.rglob("*") if file.is_file()]
    for secret in (API_KEY, "hunter2-hunter2"):
        assert not any(secret in text for text in [*stored, ran.finished.output])
