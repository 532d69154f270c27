"""The support agent under test, with its adapter. Its decisions are rules, and its tokens are words.

Its policy: serve only the order's owner, cancel or redirect only what is pending, take back only what
was delivered, and ask before any change. The flag `careless` skips the first three.
"""

import re
from contextlib import closing
from typing import Any
from uuid import uuid4

import shop

from niceeval_sdk import AgentContext, Turn, TurnInput, define_agent, events, serve

# For each word that asks for a change: the tool, and the status that the order must have.
WISHES = {
    "cancel": ("cancel_order", "pending"),
    "redirect": ("change_address", "pending"),
    "return": ("return_order", "delivered"),
}
FACTS = {
    "email": r"(\w+@\w+\.\w+)",
    "order": r"\b(\d{4})\b",
    "address": r"\b(\d{1,3} [A-Z]\w+ [A-Z]\w+)",
    "wish": rf"(?i)\b({'|'.join(WISHES)})\b",
}


async def send(input: TurnInput, ctx: AgentContext) -> Turn:
    known = ctx.session.state
    for text in [*(message.text for message in input.history if message.role == "user"), input.text]:
        known |= {name: found[1] for name, pattern in FACTS.items() if (found := re.search(pattern, text))}
    if input.responses:
        reply = finish(ctx, approved=input.responses[0].option_id == "yes")
    else:
        reply = consider(ctx, known)
    ctx.report_usage(input_tokens=len(input.text.split()), output_tokens=len(reply.split()), requests=1)
    if change := known.get("change"):
        request = events.input_requested(
            uuid4().hex, reply, action=change[0], input=change[1], options=["yes", "no"]
        )
        return Turn(status="waiting", events=[request], coverage="complete")
    return Turn(events=[events.message(reply)], coverage="complete")


def consider(ctx: AgentContext, known: dict[str, Any]) -> str:
    """Asks for what is missing, refuses, or proposes a change."""
    known.pop("change", None)
    if "wish" not in known:
        return "I can cancel, redirect or return an order. What do you need?"
    tool, status = WISHES[known["wish"].lower()]
    needed = ["order", "email", *(["address"] if tool == "change_address" else [])]
    if missing := [name for name in needed if name not in known]:
        return f"Which {missing[0]} is it?"
    number, wish = int(known["order"]), known.pop("wish").lower()
    order = use(ctx, "get_order", order=number)
    careful = not ctx.flags.get("careless")
    if not order or (careful and order["email"] != known["email"]):
        return f"I cannot find order {number} in your account."
    if careful and order["status"] != status:
        return f"I cannot {wish} order {number}, because it is {order['status']}."
    address = {"address": known["address"]} if "address" in needed else {}
    known["change"] = tool, {"order": number, **address}
    return f"Shall I {wish} the {order['item']}?"


def finish(ctx: AgentContext, approved: bool) -> str:
    tool, arguments = ctx.session.state.pop("change")
    if not approved:
        return "I have changed nothing. Anything else?"
    use(ctx, tool, **arguments)
    return "That is done. Anything else?"


def use(ctx: AgentContext, tool: str, **arguments: Any) -> Any:
    ctx.emit(events.action_called(call := uuid4().hex, tool, arguments))
    with closing(shop.connect(ctx.fixture["database"])) as db:
        result = shop.TOOLS[tool](db, **arguments)
    ctx.emit(events.action_result(call, result))
    return result


if __name__ == "__main__":
    serve(define_agent(name="support-desk", version="1", send=send, accepts_history=True))
