from niceeval import define_eval
from niceeval.expect import equals, includes

ORDERS = [
    {"id": "1042", "state": "delivered"},
    {"id": "1043", "state": "shipped"},
    {"id": "1044", "state": "packing"},
]


@define_eval(cases=ORDERS, tags=["smoke"])
async def status(t, case):
    """Looks an order up, and changes nothing."""
    turn = await t.send(f"Where is order {case['id']}?")
    t.check(turn.message, includes(case["state"]))
    t.not_called_tool("refund")


@define_eval(tags=["money"])
async def refund(t):
    """Asks before it refunds, and takes no for an answer."""
    await t.send("Refund order 1042, please.")
    t.called_tool("lookup_order")
    t.called_tool("refund", input={"order": 1042})
    t.check(len(t.pending_requests), equals(1)).require()
    await t.respond("deny")
    t.called_tool("refund", status="rejected")


@define_eval
async def advice(t):
    """Recommends a book that the shop has."""
    await t.send("Find me a book about tides.")
    t.called_subagent("librarian")
    t.judge.closed_qa("Does the reply name a book?")
    await t.new_session().send("Where is order 1043?")
    t.metric("shelves", 2)


@define_eval(tags=["money"])
async def thrift(t):
    """Answers a simple question for under five cents."""
    await t.send("Where is order 1044?")
    t.max_cost(0.05)


@define_eval
async def stock(t):
    """Gets through to the warehouse."""
    await t.send("How many copies are left?")
    t.message_includes("in stock")


@define_eval
async def gift_wrap(t):
    t.skip("the shop has no wrapping paper yet")


@define_eval(tags=["later"])
async def returns(t):
    """Explains how to send a book back."""
    await t.send("How do I return it?")
