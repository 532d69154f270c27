from niceeval import EvalContext, define_eval

FIND = {
    "id": "call_1",
    "type": "function",
    "function": {"name": "find_order", "arguments": '{"order": 1042}'},
}
EARLIER = [
    {"role": "user", "content": "My name is Ada. What did I buy in order 1042?"},
    {"role": "assistant", "content": "Let me look.", "tool_calls": [FIND]},
    {"role": "tool", "tool_call_id": "call_1", "content": '{"item": "saddle", "parcel": "PX-7"}'},
    {"role": "assistant", "content": "You bought a saddle."},
]


@define_eval
async def remembers(t: EvalContext) -> None:
    """The agent starts in the middle of a conversation, and gets no credit for what came before."""
    session = t.new_session(history=EARLIER)
    await session.send("Hello again.")
    (await session.send("What is my name?")).message_includes("Ada")
    t.used_no_tools()
