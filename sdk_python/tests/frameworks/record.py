"""Records what the real libraries yield, as vectors: `make -C sdk_python vectors`.

The expected events are whatever the converters make today, so read the diff before committing it.
"""

import asyncio
import json
from pathlib import Path

import agents_adapter
import langgraph_adapter
from agents import Runner
from openai import OpenAI

from niceeval_sdk import TurnInput
from niceeval_sdk._values import dumps
from niceeval_sdk.converters import ChatCompletions, LangGraph, OpenAIAgents, Responses

TESTS = Path(__file__).parents[1]


def vector(name, kind, items):
    items = json.loads(dumps(items))
    converter = kind()
    for item in items:
        converter.feed(item)
    turn = converter.end()
    return {"name": name, "items": items, "events": turn.events, "coverage": turn.coverage} | (
        {} if kind is OpenAIAgents else {"status": turn.status, "usage": converter.usage}
    )


def bare(item):
    return item.model_dump(mode="json", exclude_none=True) if hasattr(item, "model_dump") else item


def openai_vectors(kind, create, streaming):
    for prompt in ("hello", "refund two"):
        yield vector(f"{prompt}, whole", kind, [bare(create(prompt))])
        yield vector(
            f"{prompt}, streamed", kind, [bare(item) for item in create(prompt, stream=True, **streaming)]
        )


async def agents_vectors():
    agent, vectors = agents_adapter.make("scripted"), []
    for name, prompt, answer in (
        ("a plain answer", "hello", None),
        ("a tool that works and one that fails", "weather", None),
        ("a handoff", "hand over", None),
        ("an approved call", "refund one", "approve"),
        ("a denied call", "refund one", "reject"),
    ):
        result = await Runner.run(agent, prompt)
        if answer:
            state = result.to_state()
            getattr(state, answer)(result.interruptions[0])
            result = await Runner.run(agent, state)
        items = [bare(item.raw_item) for item in result.new_items if item.type != "tool_approval_item"]
        vectors.append(vector(name, OpenAIAgents, items))
    return vectors


async def langgraph_vectors():
    vectors = []
    for name, prompt in (
        ("plain", "weather"),
        ("subgraph", "delegate"),
        ("plain", "refund one"),
        ("middleware", "refund two"),
    ):
        stream = langgraph_adapter.GRAPHS[name].astream(
            LangGraph().input(TurnInput(prompt)),
            {"configurable": {"thread_id": prompt}},
            stream_mode="updates",
            subgraphs=True,
        )
        vectors.append(
            vector(f"{name}: {prompt}", LangGraph, [json.loads(dumps(item)) async for item in stream])
        )
    return vectors


def save(path, vectors):
    path.write_text(json.dumps(list(vectors), indent=1) + "\n")


async def main():
    client = OpenAI()

    def chat(prompt, **options):
        return client.chat.completions.create(
            model="scripted", messages=[{"role": "user", "content": prompt}], **options
        )

    def respond(prompt, **options):
        return client.responses.create(model="scripted", input=prompt, **options)

    save(
        TESTS / "vectors/chat.json",
        openai_vectors(ChatCompletions, chat, {"stream_options": {"include_usage": True}}),
    )
    save(TESTS / "vectors/responses.json", openai_vectors(Responses, respond, {}))
    save(TESTS / "vectors/langgraph.json", await langgraph_vectors())
    written = [
        vector(
            "reasoning, and arguments that are not JSON",
            OpenAIAgents,
            [
                {
                    "type": "reasoning",
                    "id": "r1",
                    "summary": [{"type": "summary_text", "text": "Look it up."}],
                },
                {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": '{"city": '},
            ],
        ),
        vector("an unknown item", OpenAIAgents, [{"type": "teleport_call", "id": "t1"}]),
    ]
    save(TESTS.parents[1] / "tests/vectors/openai-agents.json", [*await agents_vectors(), *written])


asyncio.run(main())
