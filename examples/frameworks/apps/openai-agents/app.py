import shop
from agents import Agent, function_tool, set_tracing_disabled

set_tracing_disabled(True)  # By default the SDK sends its traces to OpenAI.

support = Agent(
    name="Support",
    model="gpt-5.5",
    instructions=shop.INSTRUCTIONS,
    tools=[
        function_tool(shop.find_order),
        function_tool(shop.track_parcel),
        function_tool(shop.refund, needs_approval=True),
    ],
)
