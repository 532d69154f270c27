"""How the model layer names failures, gives way to rate limits and finds a form that a server takes."""

import asyncio
import os
import threading
import time

import pytest

from niceeval import Model
from niceeval.llm import Message, ModelError, Models, Tool, pool
from niceeval.llm.failures import was_cut
from niceeval.llm.routes import find_route, renamed
from niceeval.llm.throttle import Throttle
from niceeval.llm.usage import usage_of
from tests.support.judges import Response, completion, stand_in, verdict

HELLO = [Message("user", "Hello.")]
ANSWER = Tool("select_choice", "Answers.", {"type": "object", "properties": {"choice": {"type": "string"}}})


@pytest.fixture
async def models(monkeypatch):
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL"))]:
        monkeypatch.delenv(name)
    models = Models()
    yield models
    await models.close()


def ended(reason, **message):
    return Response({"choices": [{"message": {"content": "So"} | message, "finish_reason": reason}]})


def error(status, **fields):
    return Response({"error": fields}, status)


@pytest.mark.parametrize(
    ("response", "cause", "words"),
    [
        (ended("stop", refusal="I will not."), "refusal", "I will not"),
        (ended("content_filter"), "refusal", "refused"),
        (ended("length"), "cut_reply", "max_tokens"),
        (ended("model_length"), "cut_reply", "max_tokens"),
        (ended("MAX_TOKENS"), "cut_reply", "max_tokens"),
        (ended("sensitive"), "refusal", "sensitive"),
        (ended("abort"), "outage", "broke off"),
        (ended("insufficient_system_resource"), "outage", "broke off"),
        (error(429, code="insufficient_quota", message="See error-code#token-limit"), "rate_limit", "429"),
        (ended("stop", content=" "), "bad_reply", "empty"),
        (error(200, code=429, message="Busy upstream"), "rate_limit", "200 with an error: Busy upstream"),
        (error(200, message="No such model"), "rejected", "No such model"),
        (error(429, code="insufficient_quota", message="Pay"), "quota", "quota is spent"),
        (error(429, message="Request too large for m"), "rejected", "too large"),
        (error(503, message="Down"), "outage", "503: Down"),
    ],
)
async def test_a_failure_is_named(models, response, cause, words):
    with stand_in(response) as server, pytest.raises(ModelError, match=words) as raised:
        await models.complete(Model("m", base_url=server.url, retries=0), HELLO)
    assert (raised.value.cause, raised.value.retryable) == (cause, cause in ("rate_limit", "outage"))


async def test_a_truncated_prompt_gives_no_reply_and_its_usage_is_kept(models):
    reply = completion(text="Fine.", usage={"prompt_tokens": 4096, "completion_tokens": 2})
    with stand_in(reply) as server, pytest.raises(ModelError, match="truncated the prompt") as raised:
        await models.complete(Model("m", base_url=server.url), [Message("user", "word " * 9000)])
    assert [entry.total_tokens for entry in raised.value.usage] == [4098]


@pytest.mark.parametrize("text", ["word " * 3000, " " * 50_000, "=" * 50_000, "你好世界" * 1500])
def test_text_that_takes_few_tokens_is_not_taken_for_truncated(text):
    assert not was_cut(text, 3000)


@pytest.mark.parametrize("says_when", [True, False])
async def test_every_request_gets_through_a_rate_limit(models, says_when):
    lock, let_in = threading.Lock(), []

    def ten_at_a_time(_):
        with lock:
            now = time.monotonic()
            if len(let_in) >= 10 and (wait := let_in[-10] + 0.5 - now) > 0:
                return Response({}, 429, {"retry-after-ms": str(wait * 1000)} if says_when else {})
            let_in.append(now)
        return completion(text="Hi.")

    with stand_in(ten_at_a_time) as server:
        model = Model("m", base_url=server.url, retries=1)
        replies = await asyncio.gather(*(models.complete(model, HELLO) for _ in range(40)))
    assert [(reply.text, len(reply.usage)) for reply in replies] == [("Hi.", 1)] * 40
    assert len(server.bodies) < 70


async def test_a_rate_limit_that_never_clears_is_given_up_for_the_whole_queue(models, monkeypatch):
    monkeypatch.setattr(pool, "MAX_WAIT", 0.3)
    with stand_in(error(429, message="Slow down", details=[{"retryDelay": "0.1s"}])) as server:
        asks = (models.complete(Model("m", base_url=server.url), HELLO) for _ in range(20))
        errors = await asyncio.gather(*asks, return_exceptions=True)
    assert all("did not clear" in str(each) and each.retry_after == 0.1 for each in errors)
    assert len(server.bodies) <= 32


async def test_a_throttle_starts_again_with_one_and_recovers():
    throttle, inside, seen = Throttle(4), [], []

    async def work():
        async with throttle.slot():
            inside.append(1)
            seen.append(len(inside))
            await asyncio.sleep(0)
            throttle.succeeded()
            inside.pop()

    throttle.slow_down(0.01)
    tasks = [asyncio.create_task(work()) for _ in range(30)]
    await asyncio.sleep(0)
    assert seen == []
    tasks.pop(0).cancel()
    await asyncio.gather(*tasks)
    assert (seen[:2], max(seen), len(seen)) == ([1, 1], 4, 29)


async def test_a_server_that_refuses_a_forced_tool_is_asked_without_from_then_on(models):
    def reply(body):
        return verdict("Y") if body["tool_choice"] == "auto" else error(400, message="Bad tool_choice")

    with stand_in(reply) as server:
        for _ in range(2):
            [call] = (await models.complete(Model("m", base_url=server.url), HELLO, answer=ANSWER)).calls
    assert [body["tool_choice"] for body in server.bodies] == ["required", "auto", "auto"]
    assert call.arguments["choice"] == "Y"


async def test_options_reach_a_server_whatever_the_model_is_called(models):
    options = {"temperature": 0, "reasoning_effort": "low"}
    with stand_in(completion(text="Hi.")) as server:
        await models.complete(Model("gpt-5.5", base_url=server.url, extra_body={"seed": 7}, **options), HELLO)
    assert server.bodies[0].items() >= (options | {"seed": 7}).items()
    assert models.warnings() == []


async def test_a_temperature_that_is_left_out_is_reported(models, recwarn):
    with stand_in(completion(text="Hi.")) as server:
        await models.complete(Model("openai:o3", base_url=server.url, api="chat", temperature=0), HELLO)
    assert models.warnings() == ["openai:o3 takes no temperature with these settings, so none was sent."]
    assert not [each for each in recwarn if "Sampling" in str(each.message)]


async def test_a_bare_name_goes_to_its_provider_unless_a_base_url_is_set(models, monkeypatch):
    with pytest.raises(ModelError, match="Set ANTHROPIC_API_KEY"):
        find_route(Model("claude-sonnet-5-5"))
    with pytest.raises(ModelError, match="Nothing says who serves"):
        find_route(Model("qwen3:8b"))
    route = find_route(Model("claude-sonnet-5-5", base_url="http://gateway.test/v1"))
    assert (route.provider, route.api, route.credentials.key) == (None, "chat", None)


async def test_another_name_keeps_the_endpoint_or_leaves_its_headers_behind(models):
    assert renamed(Model("azure:a"), "gpt-5.5").model == "azure:gpt-5.5"
    assert renamed(Model("openai:gpt-5.5", headers={"X-Key": "k"}), "claude-opus-5-5").headers == {}


def test_only_options_that_change_a_reply_change_the_fingerprint():
    same = Model("m", timeout=1, retries=0, headers={"Authorization": "Bearer abcdefgh"})
    others = [{"temperature": 0}, {"api": "chat"}, {"extra_body": {"a": 1}}, {"headers": {"X-Route": "b"}}]
    assert (same.fingerprint(), same.secrets()) == ("m", ["Bearer abcdefgh", "abcdefgh"])
    assert len({"m", *(Model("m", **options).fingerprint() for options in others)}) == 5


def test_deepseeks_cache_hits_and_the_bill_for_ones_own_key_are_read():
    counts = {"prompt_tokens": 100, "completion_tokens": 1, "prompt_cache_hit_tokens": 60, "cost": 0.25}
    bill = {"cost_details": {"upstream_inference_cost": 1}}
    found = [
        usage_of({"usage": counts | more}, "m")
        for more in (bill, bill | {"is_byok": True}, {"is_byok": True})
    ]
    assert [each.cost_usd for each in found] == [1.25, 1.25, None]
    assert (found[0].input_tokens, found[0].cache_read_tokens) == (40, 60)


def responded(status="completed", call_status="completed", **more):
    call = {"type": "function_call", "call_id": "c", "name": "select_choice", "status": call_status}
    output = [call | {"arguments": '{"choice": "Y"}'}]
    fixed = {"id": "r", "object": "response", "created_at": 1, "model": "m"}
    return Response(fixed | {"status": status, "output": output} | more)


def from_claude(reason="end_turn", **usage):
    fixed = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-5-5"}
    content = [{"type": "text", "text": '{"choice": "Y"}'}]
    counts = {"input_tokens": 10, "output_tokens": 5} | usage
    return Response(fixed | {"content": content, "stop_reason": reason, "usage": counts})


def routed(reason):
    response = verdict("Y")
    response.body["choices"][0] |= {"finish_reason": "tool_calls", "native_finish_reason": reason}
    return response


@pytest.mark.parametrize(
    ("name", "response", "cause"),
    [
        ("openrouter:a/m", routed("max_tokens"), "cut_reply"),
        ("openrouter:a/m", routed("refusal"), "refusal"),
        ("openai:m", responded("incomplete"), "outage"),
        (
            "openai:m",
            responded("incomplete", incomplete_details={"reason": "max_output_tokens"}),
            "cut_reply",
        ),
        ("openai:m", responded("in_progress"), "outage"),
        ("openai:m", responded(call_status="incomplete"), "outage"),
        ("anthropic:claude-sonnet-5-5", from_claude("pause_turn"), "outage"),
    ],
)
async def test_an_answer_in_an_unfinished_reply_does_not_count(models, name, response, cause):
    with stand_in(response) as server, pytest.raises(ModelError) as raised:
        await models.complete(Model(name, base_url=server.url, retries=0), HELLO, answer=ANSWER)
    assert raised.value.cause == cause


@pytest.mark.parametrize("reason", [None, "eos_token", "end_turn", "COMPLETE"])
async def test_a_servers_own_word_for_the_end_is_taken(models, reason):
    with stand_in(ended(reason)) as server:
        assert (await models.complete(Model("m", base_url=server.url), HELLO)).text == "So"


async def test_a_server_that_asks_for_responses_gets_it_from_then_on_unless_chat_was_chosen(models):
    def reply(body):
        return responded() if "input" in body else error(400, message="Use /v1/responses for function tools")

    with stand_in(reply) as server:
        for _ in range(2):
            [call] = (await models.complete(Model("m", base_url=server.url), HELLO, answer=ANSWER)).calls
        with pytest.raises(ModelError, match="Use /v1/responses"):
            await models.complete(Model("m", base_url=server.url, api="chat"), HELLO, answer=ANSWER)
    assert call.arguments == {"choice": "Y"}
    assert ["input" in body for body in server.bodies] == [False, True, True, False]


async def test_the_cost_and_the_caches_lifetime_are_read_beyond_chat_completions(models):
    hour = from_claude(cache_creation_input_tokens=9, cache_creation={"ephemeral_1h_input_tokens": 7})
    billed = responded(usage={"input_tokens": 10, "output_tokens": 5, "cost": 0.5})
    with stand_in(hour, billed) as server:
        [claude], [other] = [
            (await models.complete(Model(name, base_url=server.url), HELLO, answer=ANSWER)).usage
            for name in ("anthropic:claude-sonnet-5-5", "openai:m")
        ]
    assert (claude.input_tokens, claude.cache_write_tokens, claude.cache_write_1h_tokens) == (10, 9, 7)
    assert other.cost_usd == 0.5


def test_moonshots_cache_hits_and_a_free_model_are_read():
    counts = {"prompt_tokens": 100, "completion_tokens": 1, "cached_tokens": 60, "cost": 0}
    unknown, free = (usage_of({"usage": counts | more}, "m") for more in ({}, {"is_byok": False}))
    assert (unknown.input_tokens, unknown.cost_usd, free.cost_usd) == (40, None, 0)


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("try again in 1m2.5s. Visit", 62.5),
        ("try again in 1h2m3s", 3723),
        ("Please retry after 4 seconds.", 4),
        ("Try again in 2 minutes", 120),
        ("try again in a while", None),
    ],
)
async def test_a_delay_is_read_from_the_message(models, words, seconds):
    with stand_in(error(429, message=words)) as server, pytest.raises(ModelError) as raised:
        await models.complete(Model("m", base_url=server.url, retries=0), HELLO)
    assert raised.value.retry_after == seconds


@pytest.mark.parametrize("name", ["x-portkey-provider", "x-portkey-config", "X-Max-Tokens", "X-Routing-Key"])
def test_a_header_that_only_resembles_a_credential_changes_the_fingerprint(name):
    assert Model("m", headers={name: "a"}).fingerprint() != Model("m", headers={name: "b"}).fingerprint()


def test_a_gateways_setting_is_not_masked():
    headers = {"x-portkey-provider": "anthropic", "x-portkey-api-key": "abcdefgh"}
    assert set(Model("m", headers=headers).secrets()) == {"abcdefgh"}
