"""OpenAI Chat Completions."""

import json
import time
from collections.abc import Iterator

from niceeval.testing.conversation import Conversation, Message, Result, alternating
from niceeval.testing.replies import Call
from niceeval.testing.wire.common import (
    Completion,
    Json,
    frame,
    halves,
    openai_error,
    openai_schema,
    openai_tool_choice,
    text_of,
)

error = openai_error
_SYSTEM = ("system", "developer")


def read(body: Json) -> Conversation:
    functions = [tool["function"] for tool in body.get("tools") or () if "function" in tool]
    tool_choice, named_tool = openai_tool_choice(body)
    return Conversation(
        api="chat",
        model=body["model"],
        system="\n".join(text_of(m["content"]) for m in body["messages"] if m["role"] in _SYSTEM),
        messages=alternating(_message(m) for m in body["messages"] if m["role"] not in _SYSTEM),
        tools={function["name"]: function.get("parameters", {}) for function in functions},
        tool_choice=tool_choice,
        named_tool=named_tool,
        output_schema=openai_schema(body.get("response_format")),
    )


def _message(message: Json) -> Message:
    text = text_of(message.get("content"))
    if message["role"] == "tool":
        return Message("user", results=(Result(message["tool_call_id"], text),))
    calls = tuple(
        Call(call["function"]["name"], json.loads(call["function"]["arguments"] or "{}"), call["id"])
        for call in message.get("tool_calls") or ()
    )
    return Message(message["role"], text, calls)


def whole(completion: Completion) -> Json:
    message: Json = {"role": "assistant", "content": completion.text or None, "refusal": None}
    if completion.thinking:
        message["reasoning_content"] = completion.thinking
    if completion.calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.input)}}
            for c in completion.calls
        ]
    if completion.stop == "refusal":
        message |= {"content": None, "refusal": completion.text or "I cannot help with that."}
    finish = "length" if completion.stop == "length" else "tool_calls" if completion.calls else "stop"
    tokens = completion.tokens
    return {
        "id": f"chatcmpl-{completion.id}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": completion.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish, "logprobs": None}],
        "usage": {
            "prompt_tokens": tokens.input + tokens.cache_read,
            "completion_tokens": tokens.output,
            "total_tokens": tokens.total,
            "prompt_tokens_details": {"cached_tokens": tokens.cache_read},
            "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
        },
    }


def stream(completion: Completion) -> Iterator[bytes]:
    response = whole(completion)
    [choice] = response["choices"]
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": part} for part in halves(completion.thinking)]
    for key in ("content", "refusal"):
        deltas += [{key: part} for part in halves(choice["message"][key] or "")]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        parts = [{"function": {"arguments": part}} for part in halves(call["function"]["arguments"])]
        opening = call | {"function": call["function"] | {"arguments": ""}}
        deltas += [{"tool_calls": [{"index": index} | part]} for part in (opening, *parts)]

    chunk = response | {"object": "chat.completion.chunk", "usage": None}
    for delta in deltas:
        yield frame(chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
    yield frame(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    yield frame(chunk | {"choices": [], "usage": response["usage"]})
    yield b"data: [DONE]\n\n"
