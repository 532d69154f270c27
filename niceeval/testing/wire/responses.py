"""OpenAI Responses."""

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


def read(body: Json) -> Conversation:
    if body.get("previous_response_id") or body.get("conversation"):
        raise ValueError("the scripted model keeps no state, so each request must hold the whole history")
    items = body["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    notes = [item.get("content") for item in items if item.get("role") in ("system", "developer")]
    added = [tool for item in items if item.get("type") == "additional_tools" for tool in item["tools"]]
    tool_choice, named_tool = openai_tool_choice(body)
    return Conversation(
        api="responses",
        model=body["model"],
        system="\n".join(filter(None, map(text_of, [body.get("instructions"), *notes]))),
        messages=alternating(filter(None, map(_message, items))),
        tools=dict(_tools([*(body.get("tools") or ()), *added])),
        tool_choice=tool_choice,
        named_tool=named_tool,
        output_schema=openai_schema((body.get("text") or {}).get("format")),
    )


def _tools(tools: list[Json], prefix: str = "") -> Iterator[tuple[str, Json]]:
    for tool in tools:
        if tool["type"] == "namespace":
            yield from _tools(tool["tools"], "" if tool["name"] == "functions" else f"{tool['name']}.")
        else:
            yield f"{prefix}{tool.get('name', tool['type'])}", tool.get("parameters") or {}


def _message(item: Json) -> Message | None:
    match item:
        case {"type": "function_call"}:
            call = Call(item["name"], json.loads(item["arguments"] or "{}"), item["call_id"])
            return Message("assistant", calls=(call,))
        case {"type": "custom_tool_call"}:
            return Message("assistant", calls=(Call(item["name"], item["input"], item["call_id"]),))
        case {"type": "function_call_output" | "custom_tool_call_output"}:
            return Message("user", results=(Result(item["call_id"], text_of(item["output"])),))
        case {"type": "agent_message"}:  # from another of Codex's agents
            texts = [part.get("text") or part.get("encrypted_content", "") for part in item["content"]]
            return Message("user", "\n".join(texts))
        case {"role": "user" | "assistant"}:
            return Message(item["role"], text_of(item["content"]))
    return None


def whole(completion: Completion) -> Json:
    output: list[Json] = []
    if completion.thinking:
        summary = [{"type": "summary_text", "text": completion.thinking}]
        output.append({"type": "reasoning", "id": f"rs_{completion.id}", "summary": summary})
    if completion.text or completion.stop == "refusal":
        content = [{"type": "output_text", "text": completion.text, "annotations": [], "logprobs": []}]
        if completion.stop == "refusal":
            content = [{"type": "refusal", "refusal": completion.text or "I cannot help with that."}]
        message = {"type": "message", "id": f"msg_{completion.id}", "role": "assistant"}
        output.append(message | {"status": "completed", "content": content})
    output += map(_call, completion.calls)
    tokens, cut = completion.tokens, completion.stop == "length"
    return {
        "id": f"resp_{completion.id}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "incomplete" if cut else "completed",
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "model": completion.model,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": tokens.input + tokens.cache_read,
            "input_tokens_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": 0},
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
            "total_tokens": tokens.total,
        },
    }


def _call(call: Call) -> Json:
    namespace, _, name = call.name.rpartition(".")
    item = {"id": f"fc_{call.id}", "call_id": call.id, "name": name, "status": "completed"}
    if namespace:
        item["namespace"] = namespace
    if isinstance(call.input, str):
        return item | {"type": "custom_tool_call", "input": call.input}
    return item | {"type": "function_call", "arguments": json.dumps(call.input)}


def stream(completion: Completion) -> Iterator[bytes]:
    for number, (kind, event) in enumerate(_events(whole(completion))):
        yield frame({"type": f"response.{kind}", "sequence_number": number} | event)


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    opening: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": opening}
    yield "in_progress", {"response": opening}
    for index, item in enumerate(response["output"]):
        empty = {
            key: type(item[key])() for key in ("summary", "content", "arguments", "input") if key in item
        }
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        for kind, event in _deltas(item):
            yield kind, {"output_index": index, "item_id": item["id"]} | event
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _deltas(item: Json) -> Iterator[tuple[str, Json]]:
    match item:
        case {"type": "function_call"}:
            yield from _text("function_call_arguments", "arguments", item, {"name": item["name"]})
        case {"type": "custom_tool_call"}:
            yield from _text("custom_tool_call_input", "input", item, {})
        case {"content": [{"type": "refusal"} as part]}:
            yield from _text("refusal", "refusal", part, {"content_index": 0})
        case {"content": [part]}:
            yield from _part("content_part", "output_text", part, {"content_index": 0, "logprobs": []})
        case {"summary": [part]}:
            yield from _part("reasoning_summary_part", "reasoning_summary_text", part, {"summary_index": 0})


def _part(kind: str, text_kind: str, part: Json, place: Json) -> Iterator[tuple[str, Json]]:
    yield f"{kind}.added", place | {"part": part | {"text": ""}}
    yield from _text(text_kind, "text", part, place)
    yield f"{kind}.done", place | {"part": part}


def _text(kind: str, key: str, owner: Json, place: Json) -> Iterator[tuple[str, Json]]:
    for delta in halves(owner[key]):
        yield f"{kind}.delta", place | {"delta": delta}
    yield f"{kind}.done", place | {key: owner[key]}
