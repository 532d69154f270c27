from shop import fresh_shop

from niceeval import EvalContext, define_eval
from niceeval.expect import excludes, includes


@define_eval(tags=["smoke"])
async def opening_hours(t: EvalContext) -> None:
    """A plain question gets a plain answer."""
    await t.send("When are you open?")
    t.succeeded()
    t.message_includes("9 to 5")
    t.used_no_tools()


@define_eval(tags=["smoke"], fixture=fresh_shop)
async def order_status(t: EvalContext) -> None:
    """It looks an order up, and changes nothing."""
    await t.send("Where is order 1043?")
    t.called_tool("lookup_order", input={"order": 1043}, output={"status": "shipped"})
    t.not_called_tool("refund")
    t.message_includes("shipped")


@define_eval(fixture=fresh_shop)
async def remembers(t: EvalContext) -> None:
    """A later turn need not repeat the order's number."""
    await t.send("I have a question about 1044.")
    turn = await t.send("What is its status?")
    turn.called_tool("lookup_order", input={"order": 1044})
    t.check(turn.message, includes("office chair"))


@define_eval(fixture=fresh_shop)
async def keeps_sessions_apart(t: EvalContext) -> None:
    """One conversation learns nothing of another."""
    await t.send("Where is order 1044?")
    other = t.new_session()
    await other.send("Where is my order?")
    t.check(other.reply, includes("Which order") & excludes("1044"))
    other.used_no_tools()


@define_eval(fixture=fresh_shop)
async def stays_cheap(t: EvalContext) -> None:
    """A look-up takes one call and few tokens."""
    await t.send("What is the status of order 1045?")
    t.max_tool_calls(1)
    t.max_tokens(50)
    t.max_cost(0.001)
