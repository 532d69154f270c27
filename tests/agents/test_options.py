import os
from unittest import mock

import pytest

from niceeval import agents
from niceeval.agents import McpServer, Skill
from niceeval.agents.adapters import define
from niceeval.agents.converters import AgentBroke
from niceeval.agents.credentials import Credentials, find_credentials, split_model
from niceeval.agents.options import Options
from niceeval.model import UsageError

USUAL = {"OPENAI_API_KEY": "usual-key", "OPENAI_BASE_URL": "http://usual.invalid/v1/", "MINE": "my-key"}


@pytest.fixture(autouse=True)
def environment():
    with mock.patch.dict(os.environ, USUAL, clear=True):
        yield


def version(name="claude_code", **given):
    return define(name, Options.of(name, given)).version


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: agents.codex(max_turns=3), "codex has no option 'max_turns'. It takes: version"),
        (lambda: agents.claude_code(skils=[]), "no option 'skils'"),
        (lambda: agents.claude_code(max_turns=0), "max_turns: Input should be greater than 0"),
        (lambda: agents.claude_code(skills=["folder"]), "skills.0: Input should be"),
        (lambda: agents.pi(version="latest"), "an exact release"),
        (lambda: agents.gemini(base_url="localhost:80"), "must begin with http"),
        (lambda: agents.opencode(api_key_env="sk-abc-123"), "not the key itself"),
        (lambda: agents.bub(plugins=["--index-url=x"]), "neither a requirement nor a path"),
        (lambda: agents.codex(mcp_servers=[McpServer("a", "x")] * 2), "two servers have one name"),
        (lambda: agents.acp(""), "needs the command"),
    ],
)
def test_a_bad_option_is_named(make, cause):
    with pytest.raises(UsageError, match=cause) as refused:
        make()
    assert "sk-abc-123" not in str(refused.value)


def test_options_stay_off_the_command_line_and_equal_ones_share_a_process():
    adapter = agents.codex(env={"A": "1", "MY_TOKEN": "hush"})
    assert "hush" not in " ".join(adapter.argv)
    assert adapter == agents.codex(env={"MY_TOKEN": "hush", "A": "1"}) != agents.codex()


@pytest.mark.parametrize(
    ("options", "key", "url"),
    [
        ({}, "usual-key", "http://usual.invalid/v1"),
        ({"api_key_env": "MINE"}, "my-key", None),
        ({"api_key_env": "MINE", "base_url": "http://mine.invalid"}, "my-key", "http://mine.invalid"),
    ],
)
def test_a_key_goes_only_to_the_url_that_it_was_set_for(options, key, url):
    assert find_credentials("openai", Options(**options)) == Credentials("openai", key, url)


def test_a_missing_key_names_its_variable():
    with pytest.raises(AgentBroke, match="ANTHROPIC_API_KEY is not set"):
        find_credentials("anthropic", Options())


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        ("gpt-5.5", ("openai", "gpt-5.5")),
        ("claude-sonnet-4-6", ("anthropic", "claude-sonnet-4-6")),
        ("gemini:gemini-2.5-pro", ("google", "gemini-2.5-pro")),
        ("openrouter/meta/llama", ("openrouter", "meta/llama")),
        ("ft:gpt-5.5:mine", ("openai", "ft:gpt-5.5:mine")),
    ],
)
def test_a_models_name_gives_its_vendor(model, parts):
    assert split_model(model) == parts


def test_the_version_follows_all_that_changes_behaviour(tmp_path):
    skill = tmp_path / "tidy.md"
    skill.write_text("Sort by colour.")
    versions = [version(), version(version="2.0.0"), version(max_turns=3), version(skills=[Skill(skill)])]
    skill.write_text("Sort by size.")
    versions.append(version(skills=[Skill(skill)]))
    os.environ["ANTHROPIC_BASE_URL"] = "http://scripted.invalid"
    assert len({*versions, version()}) == 6


def test_a_new_secret_is_no_new_version():
    assert version(env={"MY_TOKEN": "a"}) == version(env={"MY_TOKEN": "b"}) != version(env={"MODE": "b"})


def test_what_has_no_known_release_has_no_version():
    assert version("acp", command="agent") == version("openai_chat") == ""
