"""Graphs of other shapes than the example's. The flag `variant` picks one."""

import shop
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from niceeval_sdk import define_agent, serve
from niceeval_sdk.converters import LangGraph

model = ChatOpenAI(model="gpt-5.5")


async def refund(order: int) -> str:
    """Refunds an order, if a person agrees."""
    return shop.refund(order) if interrupt({"action": "refund", "args": {"order": order}}) else "declined"


async def research(input: str) -> str:
    """Asks another agent."""
    state = await create_agent(model, [shop.track_parcel]).ainvoke({"messages": [("user", input)]})
    return state["messages"][-1].text


def loop(tools, model=model):
    async def think(state):
        prompt = [SystemMessage(shop.INSTRUCTIONS), *state["messages"]]
        return {"messages": [await model.bind_tools(tools).ainvoke(prompt)]}

    graph = StateGraph(MessagesState).add_node(think)
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True)).add_edge(START, "think")
    return graph.add_conditional_edges("think", tools_condition).add_edge("tools", "think")


async def behind_the_scenes(state):
    await model.ainvoke("classify")
    await tool(shop.track_parcel).ainvoke({"parcel": "PX-7"})
    return {"messages": [("assistant", "by hand")]}


def gated(obeys):
    """Asks in a node of its own, which ends the run on a denial, or takes no notice of it."""

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    def gate(state):
        return Command(goto="tools" if interrupt("May I?") or not obeys else END)

    graph = StateGraph(MessagesState).add_sequence([think, gate]).add_node("tools", ToolNode([shop.refund]))
    return graph.add_edge(START, "think").compile(InMemorySaver())


def only(node):
    return StateGraph(MessagesState).add_node("only", node).add_edge(START, "only").compile(InMemorySaver())


def reviewed(**options):
    review = HumanInTheLoopMiddleware({"refund": True}, **options)
    return create_agent(
        model, [shop.track_parcel, shop.refund], middleware=[review], checkpointer=InMemorySaver()
    )


TOOLS = [shop.find_order, shop.track_parcel, refund, research]
GRAPHS = {
    "plain": loop(TOOLS).compile(InMemorySaver()),
    "responses": loop(TOOLS, ChatOpenAI(model="gpt-5.5", use_responses_api=True)).compile(InMemorySaver()),
    "subgraph": only(loop(TOOLS).compile()),
    "middleware": reviewed(),
    "per_call": reviewed(interrupt_mode="per_call"),
    "breakpoint": loop([shop.refund]).compile(InMemorySaver(), interrupt_before=["tools"]),
    "gate": gated(obeys=True),
    "deaf_gate": gated(obeys=False),
    "hidden": only(behind_the_scenes),
}


async def send(input, ctx):
    return await LangGraph(ctx).run(GRAPHS[ctx.flags["variant"]], input, config={"recursion_limit": 30})


if __name__ == "__main__":
    serve(define_agent(name="langgraph", send=send, accepts_history=True))
