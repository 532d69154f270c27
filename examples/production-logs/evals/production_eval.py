import re

from niceeval import EvalContext, define_eval, load_conversations


@define_eval(cases=load_conversations("chats.jsonl"))
async def cancels_only_when_asked(t: EvalContext, case) -> None:
    """Grades what the agent did in production. No agent runs."""
    await t.replay(case)
    if not any(re.match("cancel", turn.text, re.IGNORECASE) for turn in case.turns):
        t.not_called_tool("cancel_order")
