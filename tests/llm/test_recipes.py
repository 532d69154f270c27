"""Each recipe of docs/providers.md, with the provider's own client against a stand-in as strict as it."""

import contextlib
import os
import re

import pytest

from niceeval.judges import Judge, Judges
from niceeval.model import JudgeQuestion
from niceeval.results.cost import PriceList
from niceeval.testing import Reply, ScriptedModel
from niceeval.testing.providers import PROVIDERS, RETIRED_MODELS
from tests.support.system import REPO

KEY = "sk-made-up-for-this-test"
YES = Reply(output={"reasons": "It says so.", "choice": "Y"})
LOCAL = ("ollama", "lmstudio", "llama.cpp")
ROWS = re.findall(r"^\| ([\w. ]+) \| `(Judge\(.*\))` \|", (REPO / "docs/providers.md").read_text(), re.M)
RECIPES = {name.lower().replace(" ", ""): recipe for name, recipe in ROWS}
VENDORS = ("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI", "AZURE", "AWS", "OPENROUTER", "DEEPSEEK", "OLLAMA")

every_provider = pytest.mark.parametrize("provider", PROVIDERS)
# The others share a client with one of these.
every_client = pytest.mark.parametrize(
    "provider", ["openai", "anthropic", "google", "bedrock", "openrouter", "deepseek", "lmstudio"]
)


@pytest.fixture
def ask(monkeypatch, tmp_path):
    """Asks a recipe's judge, with only that provider's variables set. The last reply is repeated."""
    for name in [name for name in os.environ if name.startswith(VENDORS)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))

    async def ask(provider, *replies, material="It shipped today.", env=None, **options):
        queue, judge = [*replies], eval(RECIPES[provider])
        key = None if provider in LOCAL else KEY

        def script(_):
            return queue.pop(0) if len(queue) > 1 else queue[0]

        with ScriptedModel(script, provider=provider, api_key=key) as model:
            variables = model.env
            if judge.base_url:
                options["base_url"] = model.openai_url
                variables = {judge.api_key_env: KEY} if judge.api_key_env else {}
            for name, value in (variables | (env or {})).items():
                monkeypatch.setenv(name, value)
            question = JudgeQuestion(
                kind="closed_qa", criterion="Shipped?", prompt="Well?", material=material
            )
            judges = Judges()
            async with contextlib.AsyncExitStack() as stack:
                stack.push_async_callback(judges.close)
                return await judges.ask(Judge(**judge.model_dump() | options), question), model

    return ask


@every_provider
async def test_headers_that_were_set_for_openai_reach_no_other_provider(ask, provider):
    env = {
        "OPENAI_ORG_ID": "private-org",
        "OPENAI_PROJECT_ID": "private-project",
        "OPENAI_CUSTOM_HEADERS": "X-Gateway-Key: private-key\nContent-Token: private-token",
    }
    call, model = await ask(provider, YES, env=env)
    assert call.score == 1
    assert str(model.requests[-1].headers).count("private-") == (4 if provider == "openai" else 0)


@every_provider
async def test_a_judge_gets_a_verdict_and_its_bill(ask, provider):
    call, model = await ask(provider, YES)
    assert (call.error, call.score, call.reasoning) == (None, 1, "It says so.")
    [usage], sent = call.usage, model.tokens
    counts = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    assert [count or 0 for count in counts] == [sent.input, sent.output, sent.cache_read, sent.cache_write]
    assert (PriceList().cost(usage) is None) == (provider in LOCAL)
    # Nothing in Moonshot's URL says that it refuses a forced tool, so that takes one request to learn.
    assert [each.status for each in model.requests] == ([400, 200] if provider == "moonshot" else [200])


@every_client
@pytest.mark.parametrize("options", [{"temperature": 0}, {"reasoning_effort": "low", "max_tokens": 4000}])
async def test_common_options_are_sent_as_the_provider_takes_them(ask, provider, options):
    call, _ = await ask(provider, YES, **options)
    assert (call.error, call.score) == (None, 1)


@every_client
@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Reply(stop="refusal"), "refused"),
        (Reply(output=YES.output, stop="length"), "cut off"),
    ],
    ids=["refusal", "length"],
)
async def test_a_lasting_failure_is_named_and_not_retried(ask, provider, reply, said):
    call, _ = await ask(provider, reply, YES)
    assert call.score is None
    assert said in call.error


@pytest.mark.parametrize("provider", [name for name in PROVIDERS if name not in LOCAL])
async def test_a_spent_quota_is_named_and_not_waited_for(ask, provider):
    call, _ = await ask(provider, Reply(fault="quota"), YES)
    assert call.score is None
    assert "quota is spent" in call.error


@every_client
async def test_a_rate_limit_is_waited_out(ask, provider):
    call, model = await ask(provider, Reply(error=429, retry_after=0.1), YES)
    assert (call.error, call.score) == (None, 1)
    assert [each.status for each in model.requests][-2:] == [429, 200]


async def test_an_error_under_200_is_named(ask):
    call, _ = await ask("openrouter", Reply("Upstream is down.", fault="error_in_200"), retries=0)
    assert call.score is None
    assert "200 with an error: Upstream is down" in call.error


async def test_openrouters_bill_includes_what_ones_own_key_paid(ask):
    call, model = await ask("openrouter", YES)
    assert call.usage[0].cost_usd == pytest.approx(model.tokens.total / 1e6 * 1.05)


async def test_a_prompt_that_ollama_cut_gets_no_score(ask):
    call, _ = await ask("ollama", YES, material="It shipped today. " * 1000)
    assert call.score is None
    assert "truncated the prompt" in call.error


async def test_bedrock_takes_a_bearer_token_and_aws_region(ask):
    unset = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"], "")
    call, _ = await ask(
        "bedrock", YES, env=unset | {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_REGION": "us-west-2"}
    )
    assert (call.error, call.score) == (None, 1)


def test_no_page_or_example_names_a_retired_model():
    files = [REPO / "README.md", *REPO.glob("docs/*.md"), *REPO.glob("examples/*/*.*")]
    files += REPO.glob("examples/*/experiments/*.py")
    texts = [file.read_text(errors="replace") for file in files if file.is_file()]
    named = {name for text in texts for name in re.findall(r"\b(?:gpt-|o\d-)[\w.-]*\w", text)}
    assert "gpt-6-luna" in named
    assert [name for name in named if RETIRED_MODELS.match(name)] == []
