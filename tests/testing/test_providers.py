"""The scripted model refuses what each provider refuses."""

import json

import boto3
import openai
import pytest

from niceeval.testing import Call, Reply, ScriptedModel
from niceeval.testing.rate_limit import RateLimit
from tests.testing.test_server import CHAT, frames, post, said

SCHEMA = {"type": "object", "properties": {"choice": {"type": "string"}}}
FUNCTION = {"tools": [{"type": "function", "function": {"name": "pick", "parameters": SCHEMA}}]}
NAMED = FUNCTION | {"tool_choice": {"type": "function", "function": {"name": "pick"}}}
REQUIRED = FUNCTION | {"tool_choice": "required"}
FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"name": "pick", "schema": SCHEMA}}}
ANY = {"tools": [{"name": "pick", "input_schema": SCHEMA}], "tool_choice": {"type": "any"}}
MESSAGES, GEMINI = "/v1/messages", "/v1beta/models/gemini-3.8-flash:generateContent"
CONVERSE = "/model/us.anthropic.{}/converse"
BLOCKS = {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
SPEC = {"toolSpec": {"name": "pick", "inputSchema": {"json": SCHEMA}}}
ANY_SPEC = BLOCKS | {"toolConfig": {"tools": [SPEC], "toolChoice": {"any": {}}}}
PICKED = {"choice": "Y"}


def asked(model, options):
    return said("Hi", **options) | {"model": model}


def declared(**function):
    tools = [{"functionDeclarations": [{"name": "pick", **function}]}]
    return {"contents": [{"parts": [{"text": "Hi"}]}], "tools": tools}


@pytest.mark.parametrize(
    ("provider", "path", "body", "refusal"),
    [
        ("openai", CHAT, asked("gpt-6-luna", FUNCTION), "use /v1/responses"),
        ("openai", CHAT, asked("gpt-6-luna", FUNCTION | {"reasoning_effort": "none"}), None),
        ("openai", CHAT, asked("gpt-5.5", FUNCTION), None),
        ("openai", CHAT, asked("gpt-5.5", FUNCTION | {"reasoning_effort": "low"}), "use /v1/responses"),
        ("openai", CHAT, asked("gpt-5.6", {"temperature": 0}), "temperature"),
        ("openai", CHAT, asked("gpt-5.6", {"max_tokens": 9}), "max_completion_tokens"),
        ("openai", CHAT, asked("gpt-5-mini", {}), "model_not_found"),
        ("openai", MESSAGES, asked("gpt-6-luna", {}), "does not serve"),
        ("azure", "/openai/v1/chat/completions", asked("gpt-5.6-sol", FUNCTION), "use /v1/responses"),
        ("anthropic", MESSAGES, asked("claude-sonnet-5-5", ANY), "not supported for this model"),
        ("anthropic", MESSAGES, asked("claude-sonnet-5", ANY), None),
        ("anthropic", MESSAGES, asked("claude-haiku-4-5", ANY | {"thinking": {"type": "enabled"}}), "forces"),
        ("anthropic", MESSAGES, asked("claude-opus-5-5", {"temperature": 0}), "temperature"),
        ("bedrock", CONVERSE.format("claude-opus-5-5"), ANY_SPEC, "ValidationException"),
        ("bedrock", CONVERSE.format("claude-haiku-4-5-20251001-v1%3A0"), ANY_SPEC, None),
        ("google", GEMINI, declared(parameters={"type": "OBJECT", "properties": {}}), "non-empty"),
        ("google", GEMINI, declared(), None),
        ("deepseek", CHAT, asked("deepseek-v4-pro", REQUIRED), "Thinking mode"),
        ("deepseek", CHAT, asked("deepseek-v4-pro", REQUIRED | {"thinking": {"type": "disabled"}}), None),
        ("deepseek", CHAT, asked("deepseek-v4-pro", FORMAT), "unavailable"),
        ("moonshot", CHAT, asked("kimi-k3", NAMED), "incompatible"),
        ("lmstudio", CHAT, asked("m", NAMED), '{"error": "Invalid tool_choice type'),
        ("lmstudio", CHAT, asked("m", REQUIRED), None),
        (None, CHAT, asked("gpt-5-mini", NAMED), None),
    ],
)
def test_a_provider_refuses_by_its_rules(provider, path, body, refusal):
    with ScriptedModel(lambda _: "Hello.", provider=provider) as model:
        status, text = post(model, path, body)
    assert (status == 200) == (refusal is None)
    assert (refusal or "Hello.") in text


@pytest.mark.parametrize(
    ("provider", "options", "as_call"),
    [
        (None, NAMED, True),
        (None, FUNCTION, True),
        (None, FUNCTION | FORMAT, False),
        (None, {}, False),
        ("llama.cpp", REQUIRED, True),
        ("llama.cpp", NAMED, False),
    ],
)
def test_output_comes_in_the_form_that_was_asked_for(provider, options, as_call):
    with ScriptedModel([{"replies": [{"output": PICKED}]}], provider=provider) as model:
        message = json.loads(post(model, CHAT, asked("m", options))[1])["choices"][0]["message"]
    given = message["tool_calls"][0]["function"]["arguments"] if as_call else message["content"]
    assert json.loads(given) == PICKED


def test_ollama_keeps_the_end_of_a_long_prompt_and_says_nothing():
    with ScriptedModel(lambda seen: seen.text[:5], provider="ollama") as model:
        replies = [json.loads(post(model, CHAT, said("START" + "x" * n))[1]) for n in (15_995, 20_000)]
    seen = [(each["choices"][0]["message"]["content"], each["usage"]["prompt_tokens"]) for each in replies]
    assert seen == [("START", 4000), ("xxxxx", 2050)]


def test_an_error_may_come_under_200():
    with ScriptedModel(lambda _: Reply("Busy.", error=429, fault="error_in_200")) as model:
        status, text = post(model, CHAT, said("Hi"))
        [streamed] = frames(post(model, CHAT, said("Hi", stream=True))[1])
    assert (status, json.loads(text)["error"]["code"], streamed["error"]["message"]) == (200, 429, "Busy.")


@pytest.mark.parametrize("stream", [False, True])
def test_openais_client_sees_a_refusal_and_a_cut_reply(stream):
    with (
        ScriptedModel(lambda seen: Reply("No.", stop=seen.prompt)) as model,
        openai.OpenAI(base_url=model.openai_url, api_key="unused") as client,
    ):
        replies = [client.responses.create(model="m", input=s, stream=stream) for s in ("refusal", "length")]
        refused, cut = [[*events][-1].response for events in replies] if stream else replies
    assert refused.output[0].content[0].refusal == "No."
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_amazons_client_reads_a_reply_whole_and_streamed():
    reply = Reply("Looking.", [Call("pick", PICKED, "c1")], "Hm.")
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "unused", "region_name": "us-east-1"}
    with ScriptedModel(lambda _: reply, api_key="id") as model:
        client = boto3.client("bedrock-runtime", endpoint_url=model.url, **keys)
        whole = client.converse(modelId="arn:aws:bedrock:profile/m:0", **ANY_SPEC)
        events = [*client.converse_stream(modelId="m:0", **ANY_SPEC)["stream"]]
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    assert [each.conversation.model for each in model.requests] == ["arn:aws:bedrock:profile/m:0", "m:0"]
    assert whole["output"]["message"]["content"][2]["toolUse"]["input"] == PICKED
    assert "".join(delta.get("text", "") for delta in deltas) == "Looking."
    assert json.loads("".join(delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta)) == PICKED
    assert events[-1]["metadata"]["usage"] == whole["usage"]


def test_a_rate_limit_says_how_long_to_wait():
    with (
        ScriptedModel(lambda _: "Hello.", requests_per_minute=1) as model,
        openai.OpenAI(base_url=model.openai_url, api_key="unused", max_retries=0) as client,
    ):
        client.responses.create(model="m", input="Hi")
        with pytest.raises(openai.RateLimitError) as limited:
            client.responses.create(model="m", input="Hi")
        details = json.loads(post(model, GEMINI, declared())[1])["error"]["details"]
    assert 0 < int(limited.value.response.headers["retry-after"]) <= 60
    assert 0 < int(details[1]["retryDelay"].removesuffix("s")) <= 60


def test_a_rate_limit_counts_the_last_sixty_seconds():
    limit = RateLimit(2)
    assert [limit.wait(now) for now in (0, 10, 20, 59.5, 60, 61, 70)] == [0, 0, 40, 1, 0, 9, 0]


@pytest.mark.parametrize(
    ("options", "said"),
    [({"provider": "opnai"}, "There are: openai, azure"), ({"requests_per_minute": 0}, "1 or more")],
)
def test_a_bad_option_is_named(options, said):
    with pytest.raises(ValueError, match=said):
        ScriptedModel(lambda _: "", **options)
