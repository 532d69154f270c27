"""OpenAI Agents with a handoff and an agent as a tool. The flag `variant` picks how they run."""

import shop
from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from pydantic import BaseModel

from niceeval_sdk import define_agent, serve
from niceeval_sdk.converters import OpenAIAgents

set_tracing_disabled(True)
find, track = function_tool(shop.find_order), function_tool(shop.track_parcel)
refund = function_tool(shop.refund, needs_approval=True)
chat = OpenAIChatCompletionsModel("gpt-5.5", AsyncOpenAI())


class Place(BaseModel):
    city: str


def make(model):
    common = {"model": model, "model_settings": ModelSettings(include_usage=True)}
    research = Agent("Researcher", tools=[track], **common).as_tool("research", "Looks things up.")
    own = {"tools": [find, track, refund, research], "handoffs": [Agent("Billing", **common)]}
    return Agent("Support", instructions=shop.INSTRUCTIONS, **own, **common)


async def send(input, ctx):
    mode, converter = ctx.flags["variant"], OpenAIAgents(ctx)
    agent = converter.last_agent or make(chat if mode == "chat" else "gpt-5.5")
    if "JSON" in input.text:
        agent = agent.clone(output_type=Place)
    if mode == "whole":
        return converter.convert(await Runner.run(agent, converter.input(input)))
    return await converter.read(Runner.run_streamed(agent, converter.input(input), max_turns=15))


if __name__ == "__main__":
    serve(define_agent(name="agents", send=send))
