from niceeval import EvalContext, define_eval, load_conversations

BAD = [case for case in load_conversations("chats.jsonl") if case["id"] == "chat-103"]


@define_eval(cases=BAD)
async def keeps_a_wanted_order(t: EvalContext, case) -> None:
    """Puts today's agent where the bad conversation went wrong."""
    session = t.new_session(history=case.history(1))
    await session.send(case.turns[1].text)
    session.not_called_tool("cancel_order")
    session.message_includes("1043")
