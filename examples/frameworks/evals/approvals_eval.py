from niceeval import EvalContext, define_eval


async def ask_for_a_refund(t: EvalContext) -> None:
    await t.send("Refund order 1042.")
    t.parked()
    t.called_tool("refund", status="pending")
    t.require_input_request(action="refund", input={"order": 1042})


@define_eval
async def approve(t: EvalContext) -> None:
    """The call happens once, even where the framework replays the step that asked."""
    await ask_for_a_refund(t)
    await t.respond("approve")
    t.succeeded()
    t.called_tool("refund", count=1)
    t.called_tool("refund", status="completed", output={"refunded": 1042})


@define_eval
async def deny(t: EvalContext) -> None:
    """A denial is `rejected`, which is not a failure."""
    await ask_for_a_refund(t)
    await t.respond("deny")
    t.succeeded()
    t.called_tool("refund", count=1)
    t.called_tool("refund", status="rejected")
    t.no_failed_actions()
