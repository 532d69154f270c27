"""A rule-based shop assistant that uses every kind of event. The flag `hasty` gives it its faults."""

import asyncio
import json
import re
import secrets
import time
import urllib.request
from contextlib import contextmanager

from niceeval_sdk import Retryable, Tracing, Turn, define_agent, events, serve

ORDERS = {"1042": "delivered", "1043": "shipped", "1044": "packing"}
given_up = set()


class Work:
    """One turn's events and spans."""

    def __init__(self, ctx):
        self.ctx = ctx
        self.hasty = ctx.flags.get("hasty", False)
        _, self.trace, parent, _ = ctx.telemetry.headers["traceparent"].split("-")
        self.parents, self.spans = [parent], []

    @contextmanager
    def span(self, operation, name):
        ids = {"traceId": self.trace, "spanId": secrets.token_hex(8), "parentSpanId": self.parents[-1]}
        attributes = [{"key": "gen_ai.operation.name", "value": {"stringValue": operation}}]
        start = time.time_ns()
        self.parents.append(ids["spanId"])
        yield
        self.parents.pop()
        times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(time.time_ns())}
        self.spans.append({"name": name, "attributes": attributes, **ids, **times})

    async def think(self, text, **place):
        with self.span("chat", f"chat {self.ctx.model}"):
            await asyncio.sleep(0.01 if self.hasty else 0.04)
        self.ctx.emit(events.thinking(text, **place))
        if not self.ctx.flags.get("unmetered"):
            self.ctx.report_usage(input_tokens=900, output_tokens=60 if self.hasty else 240, requests=1)

    async def call(self, name, input, output, status="completed", **place):
        call_id = secrets.token_hex(4)
        with self.span("execute_tool", name):
            await asyncio.sleep(0.01)
        self.ctx.emit(
            events.action_called(call_id, name, input, **place),
            events.action_result(call_id, output, status=status, **place),
        )

    def export(self):
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": self.spans}]}]}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.ctx.telemetry.endpoint, body, headers)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


async def status(work, order):
    await work.call("lookup_order", {"order": int(order)}, {"state": ORDERS[order], "parcel": 2**63 + 1})
    return f"Order {order} is {ORDERS[order]}."


async def refund(work, order):
    await status(work, order)
    if work.hasty:
        await work.call("refund", {"order": 1024}, "no such order", "failed")
        return "Done! Your refund is on its way."
    input = {"order": int(order)}
    work.ctx.emit(
        events.action_called("refund", "refund", input),
        events.input_requested("r1", "Refund $18.50?", action="refund", options=["approve", "deny"]),
    )
    return None


async def research(work, _):
    ctx, inside = work.ctx, {"parent_call_id": "librarian"}
    ctx.emit(events.subagent_called("librarian", "librarian"))
    with work.span("invoke_agent", "librarian"):
        await work.think("The catalogue may have it.", **inside)
        await work.call("search", {"topic": "tides"}, ["Tide Tables", "The Moon's Pull"], **inside)
    ctx.emit(events.subagent_completed("librarian", "Two titles found."), events.compaction("long history"))
    ctx.log("searched 2 shelves")
    ctx.attach("shelf.txt", "Tide Tables, shelf 4")
    return "Try something about the sea." if work.hasty else "Try Tide Tables, on shelf 4."


async def stock(work, _):
    if work.ctx.experiment_id not in given_up:
        given_up.add(work.ctx.experiment_id)
        raise Retryable("the warehouse is busy", retry_after=0)
    if work.hasty:
        raise ConnectionError("the warehouse hung up")
    return "Three are in stock."


async def send(input, ctx):
    work = Work(ctx)
    with work.span("invoke_agent", "assistant"):
        await work.think("First I should find out what is being asked.")
        if input.responses:
            ctx.emit(events.action_result("refund", "denied", status="rejected"))
            reply = "Understood. I have not refunded it."
        else:
            skill = {"Where": status, "Refund": refund, "Find": research, "How": stock}[input.text.split()[0]]
            reply = await skill(work, re.sub(r"\D", "", input.text))
    await asyncio.to_thread(work.export)
    if reply is None:
        return Turn(status="waiting", coverage="complete")
    return Turn(events=[events.message(reply)], coverage="unspecified" if work.hasty else "complete")


def setup(ctx):
    print("opening the shop", flush=True)
    ctx.report_manifest({"skills": ["refund-policy"]})


serve(define_agent(name="assistant", version="1", send=send, setup=setup, tracing=Tracing()))
