"""An instant agent: two tool calls and a message, after BENCH_SLEEP seconds."""

import asyncio
import os

from niceeval_sdk import AgentContext, Turn, TurnInput, define_agent, events, serve

SLEEP = float(os.environ.get("BENCH_SLEEP", 0))


async def send(input: TurnInput, ctx: AgentContext) -> Turn:
    if SLEEP:
        await asyncio.sleep(SLEEP)
    found = [events.message(f"echo {input.text}")]
    for index in range(int(os.environ.get("BENCH_CALLS", 2))):
        name = "refund" if index else "lookup"
        found += [
            events.action_called(f"c{index}", name, {"order": 1}),
            events.action_result(f"c{index}", "ok"),
        ]
    return Turn(events=found)


serve(define_agent(name="instant", version="1", send=send))
