"""A rule-based support agent. As deployed, it cancels an order whenever it hears the word."""

import re

from niceeval_sdk import AgentContext, Turn, TurnInput, define_agent, events, serve


async def send(input: TurnInput, ctx: AgentContext) -> Turn:
    said = [*(message.text for message in input.history or ()), input.text]
    if not (orders := re.findall(r"\d{4}", " ".join(said))):
        return Turn(events=[events.message("Which order do you mean?")], coverage="complete")
    order, text = int(orders[-1]), input.text.lower()
    if "cancel" in text and not (ctx.flags["fixed"] and "not cancel" in text):
        ctx.emit(events.action_called("c1", "cancel_order", {"order": order}))
        ctx.emit(events.action_result("c1", {"cancelled": order}))
        return Turn(events=[events.message(f"Order {order} is cancelled.")], coverage="complete")
    return Turn(events=[events.message(f"Order {order} stays as it is.")], coverage="complete")


if __name__ == "__main__":
    serve(define_agent(name="support", version="1", send=send, accepts_history=True))
