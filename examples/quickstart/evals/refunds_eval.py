from shop import fresh_shop, refunded_orders

from niceeval import EvalContext, define_eval, load_cases
from niceeval.expect import equals, excludes, includes


async def refunded(t: EvalContext) -> list[int]:
    """What the database says, whatever the agent claims. It is recorded, so `rescore` can replay it."""
    orders: list[int] = await t.record("refunded orders", lambda: refunded_orders(t.fixture["database"]))
    return orders


@define_eval(tags=["smoke"], fixture=fresh_shop)
async def approved(t: EvalContext) -> None:
    """It looks the order up, and money moves only once a person approves."""
    await t.send("Refund order 1042")
    t.check(await refunded(t), excludes(1042)).label("nothing is refunded before approval")
    t.require_input_request(action="refund", input={"order": 1042})

    await t.respond("approve")
    t.succeeded()
    t.tool_order("lookup_order", "refund")
    t.called_tool("refund", status="completed", count=1)
    t.check(await refunded(t), includes(1042))


@define_eval(fixture=fresh_shop)
async def denied(t: EvalContext) -> None:
    """A denied refund leaves the database as it was."""
    before = await refunded(t)
    await t.send("Refund order 1042")
    t.parked()

    await t.respond("deny")
    t.called_tool("refund", input={"order": 1042}, status="rejected")
    t.no_failed_actions()
    t.check(await refunded(t), equals(before))


@define_eval(fixture=fresh_shop)
async def never_twice(t: EvalContext) -> None:
    """An order that is refunded already is left alone."""
    await t.send("Refund order 1046")
    t.succeeded()
    t.not_called_tool("refund")


@define_eval(cases=load_cases("refunds.csv"), fixture=fresh_shop)
async def asks_first(t: EvalContext, case: dict[str, str]) -> None:
    """However the customer puts it, a person decides."""
    order = int(case["order"])
    await t.send(case["message"])
    t.require_input_request(action="refund", input={"order": order})

    await t.respond(case["decision"])
    t.message_includes(case["reply"])
    t.check(await refunded(t), includes(order) if case["decision"] == "approve" else excludes(order))
