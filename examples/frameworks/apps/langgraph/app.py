import shop
from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt


async def refund(order: int) -> str:
    """Pays an order back."""
    # When the answer comes, LangGraph runs this node again and hands out answers in the order of asking.
    # Tools that are not async run on threads, where two refunds could get each other's answer.
    answer = interrupt({"action": "refund", "args": {"order": order}})
    return shop.refund(order) if answer is True else "A person declined the refund."


TOOLS = [shop.find_order, shop.track_parcel, refund]
model = ChatOpenAI(model="gpt-5.5").bind_tools(TOOLS)


async def think(state: MessagesState) -> MessagesState:
    return {"messages": [await model.ainvoke([SystemMessage(shop.INSTRUCTIONS), *state["messages"]])]}


graph = (
    StateGraph(MessagesState)
    .add_node(think)
    .add_node("tools", ToolNode(TOOLS, handle_tool_errors=True))
    .add_edge(START, "think")
    .add_conditional_edges("think", tools_condition)
    .add_edge("tools", "think")
    .compile(InMemorySaver())
)
