"""The first depth: `send` alone."""

from app import graph

from niceeval_sdk import AgentContext, Turn, TurnInput, define_agent, serve
from niceeval_sdk.converters import LangGraph


async def send(input: TurnInput, ctx: AgentContext) -> Turn:
    return await LangGraph(ctx).run(graph, input)


serve(define_agent(name="langgraph", send=send, accepts_history=True))
