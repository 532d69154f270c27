"""Prints vectors of what the Python libraries yield."""

import asyncio
import json

import agents_variants
import graphs
from agents import Runner
from openai import OpenAI

from niceeval_sdk import TurnInput
from niceeval_sdk._values import dumps
from niceeval_sdk.converters import ChatCompletions, LangGraph, OpenAIAgents, Responses

WRITTEN = {
    "reasoning, and arguments that are not JSON": [
        {"type": "reasoning", "id": "r1", "summary": [{"type": "summary_text", "text": "Look it up."}]},
        {"type": "function_call", "call_id": "c1", "name": "find_order", "arguments": '{"order": '},
    ],
    "a shell command that fails, and a patch": [
        {"type": "shell_call", "call_id": "s", "action": {"commands": ["false"]}},
        {
            "type": "shell_call_output",
            "call_id": "s",
            "output": [{"outcome": {"type": "exit", "exit_code": 3}}],
        },
        {"type": "apply_patch_call", "call_id": "p", "operation": {"type": "create_file", "path": "f"}},
        {"type": "apply_patch_call_output", "call_id": "p", "status": "failed", "output": "It exists."},
    ],
    "an unknown item": [{"type": "teleport_call", "id": "t1"}],
}


def vector(name, kind, items):
    items = json.loads(dumps(items))
    converter = kind()
    for item in items:
        converter.feed(item)
    turn = converter.end()
    expected = {
        "events": turn.events,
        "status": turn.status,
        "coverage": turn.coverage,
        "usage": converter.usage,
    }
    return {"name": name, "items": items, **expected}


def bare(item):
    return item.model_dump(mode="json", exclude_none=True) if hasattr(item, "model_dump") else item


def openai_vectors(kind, create, **streaming):
    for prompt in ("Hello", "Do it all"):
        yield vector(f"{prompt}, whole", kind, [bare(create(prompt))])
        yield vector(f"{prompt}, streamed", kind, list(map(bare, create(prompt, stream=True, **streaming))))


async def agents_vector(prompt, answer=""):
    agent = agents_variants.make("gpt-5.5")
    result = await Runner.run(agent, prompt)
    if answer:
        state = result.to_state()
        getattr(state, answer)(result.interruptions[0])
        result = await Runner.run(agent, state)
    items = [bare(item.raw_item) for item in result.new_items if item.type != "tool_approval_item"]
    return vector(f"{prompt} {answer}".strip(), OpenAIAgents, items)


async def graph_vector(name, prompt):
    given, config = LangGraph().input(TurnInput(prompt)), {"configurable": {"thread_id": prompt}}
    stream = graphs.GRAPHS[name].astream(given, config, stream_mode="updates", subgraphs=True)
    return vector(f"{name}: {prompt}", LangGraph, [json.loads(dumps(item)) async for item in stream])


async def main():
    client = OpenAI()

    def chat(prompt, **options):
        messages = [{"role": "user", "content": prompt}]
        return client.chat.completions.create(model="gpt-5.5", messages=messages, **options)

    def respond(prompt, **options):
        return client.responses.create(model="gpt-5.5", input=prompt, **options)

    prompts = ["Hello", "Where is order 1042 now?", "Where is order 9 now?", "Hand over"]
    runs = [
        *((prompt, "") for prompt in prompts),
        ("Refund order 1.", "approve"),
        ("Refund order 1.", "reject"),
    ]
    shapes = {
        "Where is order 9 now?": "plain",
        "Delegate": "subgraph",
        "Refund order 1.": "plain",
        "Do it all": "middleware",
    }
    files = {
        "chat": list(openai_vectors(ChatCompletions, chat, stream_options={"include_usage": True})),
        "responses": list(openai_vectors(Responses, respond)),
        "langgraph": [await graph_vector(name, prompt) for prompt, name in shapes.items()],
        "openai-agents": [await agents_vector(*each) for each in runs]
        + [vector(name, OpenAIAgents, items) for name, items in WRITTEN.items()],
    }
    print(json.dumps(files))


asyncio.run(main())
