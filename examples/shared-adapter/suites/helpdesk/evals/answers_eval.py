from niceeval import EvalContext, define_eval

ORDERS = [
    {"id": "1042", "status": "delivered"},
    {"id": "1043", "status": "shipped"},
    {"id": "1045", "status": "processing"},
]


@define_eval(cases=ORDERS)
async def status(t: EvalContext, case: dict[str, str]) -> None:
    """The customer learns where the order is."""
    await t.send(f"Where is order {case['id']}?")
    t.called_tool("lookup_order", input={"order": int(case["id"])})
    t.message_includes(case["status"])


@define_eval
async def unknown_order(t: EvalContext) -> None:
    """It says so, and makes nothing up."""
    await t.send("Where is order 9999?")
    t.message_includes("cannot find")
