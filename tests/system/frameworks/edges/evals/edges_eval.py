"""What every framework must get right beyond the example's evals."""

import base64
from pathlib import Path

from niceeval import Limits, define_eval
from niceeval.expect import equals, includes

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"


@define_eval(cases=[{"id": "together", "most": 2}, {"id": "one_by_one", "most": 1}])
async def several(t, case):
    await t.send("Do it all")
    asked = []
    while requests := t.pending_requests[: case["most"]]:
        t.parked()
        asked += [request.input["order"] for request in requests]
        await t.respond({each.id: "approve" if each.input["order"] == 1 else "deny" for each in requests})
    t.check(sorted(asked), equals([1, 2]))
    t.check(len(t.tool_calls), equals(3))
    t.called_tool("track_parcel", status="completed", count=1)
    t.called_tool("refund", input={"order": 1}, status="completed", count=1)
    t.called_tool("refund", input={"order": 2}, status="rejected", count=1)
    t.event("message", count=1)
    t.max_cost(1)


@define_eval
async def goes_on_after_an_answer(t):
    await t.send("My name is Ada.")
    for answer, status in (("approve", "completed"), ("deny", "rejected")):
        await t.send("Refund order 1042.")
        turn = await t.respond(answer)
        turn.called_tool("refund", status=status, count=1)
    turn = await t.send("What is my name?")
    turn.used_no_tools()
    t.check(turn.message, includes("Ada"))


@define_eval
async def dropped_question(t):
    await t.send("Refund order 1042.")
    turn = await t.send("Never mind")
    t.succeeded()
    t.check(turn.message, equals("All right."))
    t.not_called_tool("refund", status="completed")
    t.no_failed_actions()


@define_eval
async def never_answered(t):
    await t.send("Refund order 1042.")
    t.parked()
    t.max_tokens(1000)


@define_eval
async def denied_with_a_reason(t):
    await t.send("Refund order 1042.")
    await t.respond(text="Too late for that")
    t.called_tool("refund", status="rejected", count=1)


@define_eval
async def the_same_calls_twice(t):
    for _ in range(2):
        turn = await t.send("Where is order 1042 now?")
        t.check(
            [(call.name, call.status) for call in turn.tool_calls],
            equals([("find_order", "completed"), ("track_parcel", "completed")]),
        )
        t.check(turn.usage.total_tokens, equals(465))


@define_eval
async def invalid_input(t):
    await t.send("Get it wrong")
    t.check([(call.name, call.status) for call in t.tool_calls], equals([("find_order", "failed")]))


@define_eval
async def image(t):
    path = Path(f"pixel-{id(t)}.png").absolute()
    path.write_bytes(base64.b64decode(PIXEL))
    await t.send_file(path, "Look at this")
    t.message_includes("Hello")


@define_eval
async def wrong_key(t):
    await t.send("Use a wrong key", may_fail=True)


@define_eval
async def no_tokens(t):
    await t.send("Say nothing of tokens")
    t.max_tokens(1000)


@define_eval(limits=Limits(tool_calls=2))
async def cancelled(t):
    await t.send("Go round in circles")
