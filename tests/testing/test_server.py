import json
import urllib.error
import urllib.request

import openai
import pytest

from niceeval.testing import Call, Reply, Rule, ScriptedModel, Shell, Tokens, WriteFile

TOKENS = Tokens(input=100, output=20, cache_read=30, cache_write=10, reasoning=5)
WEATHER = [
    Rule("weather", [Reply("Looking.", [Call("forecast", {"city": "Oslo"})], "Hm."), "It is {output}."])
]
CHAT = "/v1/chat/completions"


def post(model, path, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(model.url + path, data, headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def frames(text):
    return [json.loads(line.removeprefix("data: ")) for line in text.splitlines() if line.startswith("data:")]


def said(text, **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **more}


@pytest.fixture(scope="module")
def weather():
    with ScriptedModel(WEATHER) as model:
        yield model


@pytest.fixture(scope="module")
def client(weather):
    with openai.OpenAI(base_url=weather.openai_url, api_key="unused", max_retries=0) as client:
        yield client


@pytest.mark.parametrize("stream", [False, True])
def test_openais_client_reads_chat_completions(client, stream):
    def ask(*messages):
        if not stream:
            return client.chat.completions.create(model="m", messages=messages)
        with client.chat.completions.stream(model="m", messages=messages) as chunks:
            return chunks.get_final_completion()

    question = {"role": "user", "content": "The weather?"}
    first = ask(question)
    message = first.choices[0].message
    [call] = message.tool_calls
    assert (message.content, call.function.name) == ("Looking.", "forecast")
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
    assert (first.usage.prompt_tokens, first.usage.prompt_tokens_details.cached_tokens) == (140, 30)

    result = {"role": "tool", "tool_call_id": call.id, "content": "cold"}
    assert ask(question, message.model_dump(), result).choices[0].message.content == "It is cold."


@pytest.mark.parametrize("stream", [False, True])
def test_openais_client_reads_responses(client, stream):
    def ask(*items):
        if not stream:
            return client.responses.create(model="m", input=items)
        with client.responses.stream(model="m", input=items) as events:
            return events.get_final_response()

    question = {"role": "user", "content": "The weather?"}
    first = ask(question)
    reasoning, _, call = first.output
    assert (reasoning.summary[0].text, first.output_text, call.name) == ("Hm.", "Looking.", "forecast")
    assert (first.usage.input_tokens, first.usage.output_tokens, first.usage.total_tokens) == (140, 20, 160)

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "cold"}
    assert ask(question, *(item.model_dump() for item in first.output), result).output_text == "It is cold."


def test_anthropics_stream_adds_up_to_its_whole_message(weather):
    whole = json.loads(post(weather, "/v1/messages", said("weather"))[1])
    events = frames(post(weather, "/v1/messages", said("weather", stream=True))[1])

    def joined(key):
        return "".join(event["delta"].get(key, "") for event in events if "delta" in event)

    thinking, text, call = whole["content"]
    assert (joined("thinking"), joined("text")) == (thinking["thinking"], text["text"]) == ("Hm.", "Looking.")
    assert json.loads(joined("partial_json")) == call["input"] == {"city": "Oslo"}
    assert events[-2]["usage"] == whole["usage"]
    assert list(whole["usage"].values()) == [100, 20, 30, 10]
    assert weather.requests[-1].tokens == TOKENS


def test_gemini_counts_thoughts_apart_and_the_cache_within(weather):
    body = {"contents": [{"role": "user", "parts": [{"text": "weather"}]}]}
    chunks = frames(post(weather, "/v1beta/models/gemini-x:streamGenerateContent?alt=sse", body)[1])
    parts = [part for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"]]
    assert "".join(part.get("text", "") for part in parts if not part.get("thought")) == "Looking."
    assert parts[-1]["functionCall"]["args"] == {"city": "Oslo"}
    assert list(chunks[-1]["usageMetadata"].values()) == [140, 30, 15, 5, 160]
    request = weather.requests[-1]
    assert request.conversation.model == "gemini-x"
    assert request.tokens == Tokens(input=110, output=20, cache_read=30, reasoning=5)


@pytest.mark.parametrize(
    ("call", "tool", "parameter", "input"),
    [
        (Shell("ls"), "Bash", "command", {"command": "ls"}),
        (Shell("ls"), "exec_command", "cmd", {"cmd": "ls"}),
        (WriteFile("a", "b"), "write", "filePath", {"filePath": "a", "content": "b"}),
        (
            WriteFile("a", "b\n"),
            "apply_patch",
            "patchText",
            {"patchText": "*** Begin Patch\n*** Add File: a\n+b\n*** End Patch\n"},
        ),
    ],
)
def test_a_portable_call_uses_the_tool_on_offer(call, tool, parameter, input):
    tools = [{"name": tool, "input_schema": {"properties": {parameter: {}}}}]
    with ScriptedModel(lambda _: Reply(calls=[call])) as model:
        [block] = json.loads(post(model, "/v1/messages", said("go", tools=tools))[1])["content"]
        status, text = post(model, "/v1/messages", said("go"))
    assert (block["name"], block["input"]) == (tool, input)
    assert (status, "the agent offers none of" in text) == (400, True)


def test_a_wrong_key_and_a_scripted_error_cost_nothing():
    with ScriptedModel([Rule("busy", [Reply(error=429)]), Rule(replies=["Hi."])], api_key="right") as model:
        assert post(model, CHAT, said("hi"), authorization="Bearer wrong")[0] == 401
        assert post(model, CHAT, said("busy"), authorization="Bearer right")[0] == 429
        assert model.tokens == Tokens()
        assert post(model, "/v1/messages", said("hi"), **{"x-api-key": "right"})[0] == 200
    assert [request.status for request in model.requests] == [401, 429, 200]
    assert model.tokens == TOKENS


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/embeddings", {}, 404, "does not serve POST /v1/embeddings"),
        (CHAT, b"{", 400, "cannot read this request"),
        (CHAT, b"[" * 100_000, 400, "cannot read this request"),
        (CHAT, {"messages": [7]}, 400, "cannot read this request"),
        (CHAT, said("A joke?"), 400, "no rule matches the prompt 'A joke?'"),
        ("/v1/responses", {"input": "weather", "previous_response_id": "r"}, 400, "keeps no state"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_request_that_cannot_be_answered_says_why(weather, path, body, status, cause):
    answer = post(weather, path, body)
    assert answer[0] == status
    assert cause in json.loads(answer[1])["error"]["message"]
