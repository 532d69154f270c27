"""Real OpenAI Agents behind the converter. The flag `mode` picks how they run."""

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
refunded = []


class Place(BaseModel):
    city: str


@function_tool
def weather(city: str) -> str:
    return '{"temp": 21}'


@function_tool
def explode() -> str:
    raise RuntimeError("boom")


@function_tool(needs_approval=True)
def refund(order: int) -> str:
    refunded.append(order)
    return "refunded"


def make(model):
    common = {"model": model, "model_settings": ModelSettings(include_usage=True)}
    research = Agent("Researcher", tools=[weather], **common).as_tool("research", "Looks things up.")
    return Agent(
        "Support", tools=[weather, explode, refund, research], handoffs=[Agent("Billing", **common)], **common
    )


async def send(input, ctx):
    refunded.clear()
    mode, converter = ctx.flags["mode"], OpenAIAgents(ctx)
    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI()) if mode == "chat" else "scripted"
    agent = converter.last_agent or make(model)
    if input.text == "structured":
        agent = agent.clone(output_type=Place)
    if mode == "whole":
        turn = converter.convert(await Runner.run(agent, converter.input(input)))
    else:
        turn = await converter.read(Runner.run_streamed(agent, converter.input(input), max_turns=4))
    ctx.log(sorted(refunded))
    return turn


if __name__ == "__main__":
    serve(define_agent(name="agents", send=send))
