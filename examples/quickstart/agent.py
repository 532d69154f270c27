"""A support agent. Rules stand where a model would, and words are counted as tokens."""

import asyncio
import re
import uuid
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any

import shop

Frame = dict[str, Any]

approvals: dict[str, asyncio.Future[bool]] = {}


@dataclass
class Conversation:
    database: str
    skip_approval: bool
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    order: int | None = None
    """The last order that the customer named."""
    words: int = 0

    async def answer(self, text: str) -> AsyncGenerator[Frame, None]:
        self.words += len(text.split())
        if number := re.search(r"\b\d{4}\b", text):
            self.order = int(number[0])
        wants_refund = re.search(r"refund|money back|return", text, re.I)

        if not (number or wants_refund or re.search(r"order|where|status", text, re.I)):
            reply = "We are open from 9 to 5, Monday to Friday. I can look up an order or refund it."
        elif self.order is None:
            reply = "Which order do you mean?"
        else:
            lookup = _call("lookup_order", self.order)
            yield lookup
            order = shop.find_order(self.database, self.order)
            yield {"type": "tool_result", "id": lookup["id"], "result": order}
            if order is None:
                reply = f"I cannot find order {self.order}."
            elif not wants_refund or order["status"] == "refunded":
                reply = f"Order {order['id']} ({order['item']}) is {order['status']}."
            else:
                call = _call("refund", order["id"])
                yield call
                approved = self.skip_approval
                if not approved:
                    decision = approvals[call["id"]] = asyncio.Future()
                    question = f"Refund ${order['price']:.2f} for the {order['item']}?"
                    try:
                        yield self._usage(question)
                        yield call | {"type": "approval", "question": question}
                        approved = await decision
                    finally:
                        del approvals[call["id"]]
                if approved:
                    shop.refund(self.database, order["id"])
                    yield {"type": "tool_result", "id": call["id"], "result": {"amount": order["price"]}}
                    reply = f"I have refunded ${order['price']:.2f} for order {order['id']}."
                else:
                    yield {"type": "tool_denied", "id": call["id"]}
                    reply = f"The refund of order {order['id']} was not approved."

        for word in re.findall(r"\S+\s*", reply):
            yield {"type": "text", "delta": word}
        yield self._usage(reply)
        yield {"type": "done"}

    def _usage(self, said: str) -> Frame:
        """Like a model, it reads the whole conversation each time that it speaks."""
        read, written = self.words, len(said.split())
        self.words += written
        return {"type": "usage", "input": read, "output": written}


def _call(name: str, order: int) -> Frame:
    return {"type": "tool_call", "id": uuid.uuid4().hex[:12], "name": name, "arguments": {"order": order}}
