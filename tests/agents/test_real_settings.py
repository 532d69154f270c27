"""Options, ways to sign in and faults, on the real CLIs. Each is judged by what the model was sent."""

import json
import shutil

import pytest

from niceeval.results import open_results
from tests.agents import real

pytestmark = real.SLOW

SUBSCRIPTION = "sk-ant-oat01-not-real"
HOST = {
    "HTTPS_PROXY": "http://127.0.0.1:8766",
    "CLAUDE_CODE_OAUTH_TOKEN": SUBSCRIPTION,
}


def run(group, folders):
    real.install(*real.AGENTS)
    suite = real.copy_suite(folders.mktemp(group), real.SUITE.with_name("configured"))
    shutil.copytree(real.SUITE / "bub_plugin", suite / "bub_plugin")
    env = HOST | dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), suite / "ca.pem")
    finished = real.offline(suite, "python", "servers.py", "niceeval", "exp", f"all/{group}", env=env)
    return real.Ran(finished, open_results(suite).run())


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    return run("configured", tmp_path_factory)


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    return run("signed", tmp_path_factory)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return run("faults", tmp_path_factory)


@pytest.mark.parametrize(
    ("agent", "sent", "without"),
    [
        ("claude_code", ['"effort": "low"', "mcp__weather__forecast"], ["Bash", "Edit", "Write"]),
        ("codex", ['"effort": "low"', '"verbosity": "high"', "From setup.", "weather"], ["exec_command"]),
        ("bub", ["room-9", '"temperature": 0.25', 'tokens": 777'], []),
        ("pi", ["From args.", '"effort": "low"', "weather__forecast", "mine__forecast"], ["bash"]),
        ("opencode", ['"effort": "low"', "weather_forecast"], ["bash", "glob", "grep"]),
        ("gemini", ['"temperature": 0.25', "weather_forecast"], ["run_shell_command", "glob"]),
    ],
)
def test_options_and_the_file_from_setup_all_reach_the_model_through_the_proxy(
    configured, agent, sent, without
):
    result = configured.result("all/configured", f"/{agent}")
    assert result.outcome == "passed", result.error
    [request] = configured.requests(f"[{agent}]")
    body, tools = json.dumps(request["body"]), request["conversation"]["tools"]
    assert request["headers"]["host"] == "model.test"
    assert [text for text in [r"Speak \"plainly\".\nAlways.", *sent] if text not in body] == []
    assert (bool(tools), [name for name in without if name in tools]) == (True, [])


def test_a_servers_header_is_not_stored(configured):
    manifest = configured.evidence("all/configured", "/codex").manifest
    assert manifest["mcpServers"] == [{"name": "weather", "url": "http://127.0.0.1:8766/mcp"}]


@pytest.mark.parametrize(
    ("name", "path", "authorization"),
    [
        *(
            (f"{agent}-bearer", "/messages", "Bearer gateway-token-1")
            for agent in ("claude_code", "pi", "opencode")
        ),
        *(
            (f"{agent}-subscription", "/messages", f"Bearer {SUBSCRIPTION}")
            for agent in ("claude_code", "pi")
        ),
        ("relayed", "/messages", f"Bearer {SUBSCRIPTION}"),
        ("claude_code-signed", "/invoke-with-response-stream", "AWS4-HMAC-SHA256 Credential=AKIANOTREAL/"),
        ("opencode-signed", "/converse-stream", "AWS4-HMAC-SHA256 Credential=AKIANOTREAL/"),
        ("codex-bedrock", "/responses", "Bearer bedrock-token-1"),
        ("pi-bedrock", "/converse-stream", "Bearer bedrock-token-1"),
        ("claude_code-vertex", ":streamRawPredict", "Bearer gateway-token-1"),
        *(
            (f"{agent}-vertex", ":streamGenerateContent", "Bearer from-google")
            for agent in ("pi", "opencode", "gemini")
        ),
    ],
)
def test_an_agent_signs_in(signed, name, path, authorization):
    result = signed.result("all/plain", f"/{name}")
    assert result.outcome == "passed", result
    [request] = signed.requests(f"[{name}]")
    assert request["path"].endswith(path)
    assert request["headers"]["authorization"].startswith(authorization)
    assert not request["headers"].get("x-api-key")


@pytest.mark.parametrize("name", ["server", "brief"])
def test_claude_waits_for_a_short_command_in_the_background_and_leaves_a_server_running(faults, name):
    assert faults.result(f"all/{name}").outcome == "passed", faults.result(f"all/{name}")
    assert {turn.coverage for turn in faults.evidence(f"all/{name}").turns} == {"complete"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("down", "codex: "),
        ("cloud", "Bedrock cannot be reached through the model gateway"),
        ("mcp", "the MCP server weather did not answer from the sandbox"),
        ("approvals", "approvals names 'mcp__absent', which matches none of its tools"),
    ],
)
def test_a_fault_errors_the_attempt_before_its_timeout(faults, name, cause):
    result = faults.result("all/plain", f"/{name}")
    assert (result.outcome, result.error_kind, cause in result.error) == ("errored", "adapter", True), result
