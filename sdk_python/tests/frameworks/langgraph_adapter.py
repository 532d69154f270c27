"""Real graphs behind the converter. The flag `graph` picks one."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from niceeval_sdk import define_agent, serve
from niceeval_sdk.converters import LangGraph

model = ChatOpenAI(model="scripted")
refunded = []


@tool
def weather(city: str) -> dict:
    """The weather."""
    return {"temp": 21}


@tool
def explode() -> str:
    """Always fails."""
    raise RuntimeError("boom")


@tool
def refund(order: int) -> str:
    """Refunds an order."""
    refunded.append(order)
    return "refunded"


@tool("refund")
def asking_refund(order: int) -> str:
    """Refunds an order, if a person agrees."""
    return refund.func(order) if interrupt({"action": "refund", "args": {"order": order}}) else "declined"


@tool
async def research(input: str) -> str:
    """Asks another agent."""
    state = await create_agent(model, [weather]).ainvoke({"messages": [("user", input)]})
    return state["messages"][-1].text


def loop(tools, model=model):
    async def think(state):
        return {"messages": [await model.bind_tools(tools).ainvoke(state["messages"])]}

    graph = (
        StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(tools, handle_tool_errors=True))
    )
    return (
        graph.add_edge(START, "think")
        .add_conditional_edges("think", tools_condition)
        .add_edge("tools", "think")
    )


async def behind_the_scenes(state):
    await model.ainvoke("classify")
    await weather.ainvoke({"city": "Oslo"})
    return {"messages": [("assistant", "by hand")]}


def gated(obeys):
    """Asks in a node of its own, which ends the run on a denial, or takes no notice of it."""

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    def gate(state):
        return Command(goto="tools" if interrupt("May I?") or not obeys else END)

    graph = StateGraph(MessagesState).add_sequence([think, gate]).add_node("tools", ToolNode([refund]))
    return graph.add_edge(START, "think").compile(InMemorySaver())


def only(node):
    return StateGraph(MessagesState).add_node("only", node).add_edge(START, "only")


def reviewed(**options):
    review = HumanInTheLoopMiddleware({"refund": True}, **options)
    return create_agent(model, [weather, refund], middleware=[review], checkpointer=InMemorySaver())


TOOLS = [weather, explode, asking_refund, research]
GRAPHS = {
    "plain": loop(TOOLS).compile(InMemorySaver()),
    "responses": loop(TOOLS, ChatOpenAI(model="scripted", use_responses_api=True)).compile(InMemorySaver()),
    "subgraph": only(loop(TOOLS).compile()).compile(InMemorySaver()),
    "middleware": reviewed(),
    "per_call": reviewed(interrupt_mode="per_call"),
    "breakpoint": loop([refund]).compile(InMemorySaver(), interrupt_before=["tools"]),
    "gate": gated(obeys=True),
    "deaf gate": gated(obeys=False),
    "hidden": only(behind_the_scenes).compile(InMemorySaver()),
}


async def send(input, ctx):
    refunded.clear()
    turn = await LangGraph(ctx).run(GRAPHS[ctx.flags["graph"]], input, config={"recursion_limit": 12})
    ctx.log(sorted(refunded))
    return turn


if __name__ == "__main__":
    serve(define_agent(name="langgraph", send=send))
