from agents import Runner
from app import support

from niceeval_sdk import AgentContext, Turn, TurnInput, define_agent, serve
from niceeval_sdk.converters import OpenAIAgents


async def send(input: TurnInput, ctx: AgentContext) -> Turn:
    converter = OpenAIAgents(ctx)
    return await converter.read(Runner.run_streamed(converter.last_agent or support, converter.input(input)))


serve(define_agent(name="openai-agents", send=send, accepts_history=True))
