"""Ways to sign in, config files and tool names, without an agent."""

import json
import os
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from niceeval import agents
from niceeval.agents import McpServer
from niceeval.agents.adapters import claude_code
from niceeval.agents.clouds import find_cloud
from niceeval.agents.config_files import Also, merge, parse
from niceeval.agents.converters import Acp, AgentBroke, ClaudeCode
from niceeval.agents.credentials import Credentials, chosen_cloud, find_credentials
from niceeval.agents.host_network import proxy_variables
from niceeval.agents.options import Options
from niceeval.model import UsageError

CLAUDE = claude_code.Adapter


@pytest.fixture(autouse=True)
def environment():
    with mock.patch.dict(os.environ, clear=True):
        yield


@pytest.mark.parametrize(
    ("host", "options", "found"),
    [
        ({"ANTHROPIC_API_KEY": "k", "ANTHROPIC_AUTH_TOKEN": "t"}, {}, ("k", None, "key")),
        ({"ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_BASE_URL": "http://g/"}, {}, ("t", "http://g", "bearer")),
        ({"ANTHROPIC_API_KEY": " ", "CLAUDE_CODE_OAUTH_TOKEN": "t\n"}, {}, ("t", None, "subscription")),
        ({"ANTHROPIC_API_KEY": "k"}, {"env": {"ANTHROPIC_AUTH_TOKEN": "t"}}, ("t", None, "bearer")),
        ({"MINE": "sk-ant-oat01"}, {"api_key_env": "MINE"}, ("sk-ant-oat01", None, "subscription")),
    ],
)
def test_the_way_to_sign_in(host, options, found):
    os.environ.update(host)
    assert find_credentials("anthropic", Options(**options), CLAUDE.tokens) == Credentials(
        "anthropic", *found
    )


def test_the_hosts_cloud_switch_yields_to_a_key():
    def cloud(model="claude-sonnet-4-6", **options):
        return chosen_cloud(model, Options(**options), CLAUDE.cloud_switches, "anthropic", CLAUDE.tokens)

    os.environ["CLAUDE_CODE_USE_BEDROCK"] = "1"
    assert (cloud(), cloud(base_url="http://mine")) == ("bedrock", "")
    os.environ["ANTHROPIC_API_KEY"] = "key"
    assert [cloud(), cloud("vertex/claude"), cloud(env={"CLAUDE_CODE_USE_VERTEX": "1"})] == [
        "",
        "vertex",
        "vertex",
    ]


@pytest.mark.parametrize(
    ("cloud", "env", "cause"),
    [
        ("bedrock", {"AWS_PROFILE": "work"}, "export-credentials"),
        ("bedrock", {"AWS_BEARER_TOKEN_BEDROCK": "token"}, "AWS_REGION is not set"),
        ("vertex", {}, "GOOGLE_APPLICATION_CREDENTIALS is not set"),
        ("vertex", {"GOOGLE_APPLICATION_CREDENTIALS": __file__}, "not a readable JSON key file"),
    ],
)
def test_what_a_cloud_lacks_is_named(cloud, env, cause):
    with pytest.raises(AgentBroke, match=cause):
        find_cloud(cloud, Options(env=env))


def test_a_key_files_secrets_are_masked(tmp_path):
    line, token = "MIIE" + "a1" * 30, "1//0refresh-token-42"
    (tmp_path / "key").write_text(
        json.dumps({"private_key": f"-----\n{line}\n-----", "refresh_token": token})
    )
    env = {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "key"), "GOOGLE_CLOUD_PROJECT": "mine"}
    assert {line, token} <= set(find_cloud("vertex", Options(env=env)).secrets)


def test_loopback_and_the_trace_receiver_bypass_a_proxy():
    assert proxy_variables() == {}
    os.environ.update(HTTPS_PROXY="http://proxy:1", no_proxy=".corp")
    found = proxy_variables("http://172.17.0.1:9/v1/traces")
    assert (found["https_proxy"], found["NO_PROXY"]) == (
        "http://proxy:1",
        ".corp,localhost,127.0.0.1,172.17.0.1",
    )


def test_layers_merge_at_every_depth():
    layers = (
        {"a": {"b": 1, "c": [1], "d": [1]}},
        {"a": {"b": None, "c": Also([2]), "d": [2]}},
        {"a": {"c": [3, 1]}},
    )
    assert merge(*layers) == {"a": {"b": 1, "c": [1, 2, 3], "d": [2]}}


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(text := st.text('/*,]}"\\ a\n', max_size=6), st.lists(text, max_size=2), min_size=1))
def test_comments_and_last_commas_are_dropped_but_never_from_text(table):
    written = f'\ufeff// "a\n{json.dumps(table)[:-1]}, /* , */ }}'
    assert parse("settings.json", written.encode()) == table


@pytest.mark.parametrize(("name", "data"), [("a.json", b"[]"), ("a.toml", b"a ="), ("a.yml", b"\xff")])
def test_a_broken_config_file_is_named(name, data):
    with pytest.raises(AgentBroke, match=f"cannot add to {name}"):
        parse(name, data)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: agents.claude_code(approvals=["bash"]), "can match none of its tools. Did you mean 'Bash'"),
        (lambda: agents.claude_code(approvals=["Bash(git push *)"]), "can match none"),
        (lambda: agents.claude_code(approvals=["list_dir"], version="9.0.0"), "can match none"),
        (lambda: agents.codex(disallowed_tools=["file_edit"]), "There are: shell, web_search"),
        (lambda: agents.pi(config={"a": object()}), "config.a"),
        (lambda: McpServer("a"), "takes `command`"),
        (lambda: McpServer("a", "x", url="http://a"), "or else `url`"),
        (lambda: McpServer("a", "http://a"), "Give it as url="),
        (lambda: McpServer("a", url="a:80"), "must begin with http"),
    ],
)
def test_a_bad_setting_is_named(make, cause):
    with pytest.raises(UsageError, match=cause):
        make()


@pytest.mark.parametrize(
    ("wanted", "tool", "waits"),
    [
        ("shell", "Bash", True),
        ("shell", "Write", False),
        ("Task", "Agent", True),
        ("mcp__db", "mcp__db__drop", True),
        ("mcp__db__*", "mcp__db__drop", True),
        ("mcp__db", "mcp__dbx__drop", False),
    ],
)
def test_approvals_take_canonical_names_and_servers(wanted, tool, waits):
    agents.claude_code(approvals=[wanted])
    converter = ClaudeCode(approvals=[wanted])
    request = {"subtype": "can_use_tool", "tool_name": tool, "input": {}}
    converter.feed(json.dumps({"type": "control_request", "request_id": "r", "request": request}))
    assert converter.waiting == waits


def test_secrets_in_headers_args_and_config_are_masked_and_a_new_header_token_is_no_new_version():
    def options(token):
        server = McpServer("a", url="http://a", headers={"Authorization": f"Bearer {token}"})
        return Options(
            mcp_servers=[server], args="--api-key arg-secret-1", config={"a": {"apiKey": "cfg-secret-1"}}
        )

    assert {"mcp-secret-1", "arg-secret-1", "cfg-secret-1"} <= set(options("mcp-secret-1").secrets())
    assert options("one").fingerprint() == options("two").fingerprint()


def test_acp_sets_config_options_and_refuses_one_that_the_agent_lacks():
    converter = Acp(config={"mode": "plan", "mood": "calm"})
    converter.prompt("Hello", ())
    for result in ({}, {"sessionId": "s", "configOptions": [{"id": "mode"}]}, {}):
        converter.feed(json.dumps({"id": converter.replies[-1]["id"], "result": result}))
    assert converter.replies[-1]["params"] == {"sessionId": "s", "configId": "mode", "value": "plan"}
    with pytest.raises(AgentBroke, match="config has 'mood', and its options are: mode"):
        converter.end()
