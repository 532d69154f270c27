"""Plays the turn of a degraded conversation that each prompt names."""

import asyncio
import json
import sys

from conversations import degraded

from niceeval_sdk import Turn, define_agent, define_sandbox_agent, serve

IN_SANDBOX = "sandbox" in sys.argv


def report(ctx, events, usage):
    ctx.emit(*events)
    for each in usage:
        ctx.report_usage(**each)


async def send(input, ctx):
    seed, degradation, share, number = json.loads(input.text)
    turn = degraded(seed, degradation, share)[number]
    for word in turn.masks:
        ctx.mask(word)
    report(ctx, turn.events, turn.usage)
    if turn.breaks:
        raise ConnectionError("the agent went away")
    for path, data in turn.files.items() if IN_SANDBOX else ():
        await ctx.sandbox.write(path, data)

    async def later():
        await asyncio.sleep(0.005)
        report(ctx, turn.late_events, turn.late_usage)

    if turn.late_events or turn.late_usage:
        ctx.state.setdefault("late", []).append(later() if turn.in_teardown else asyncio.create_task(later()))
    return Turn(status=turn.status, data=turn.data, coverage=turn.coverage)


async def teardown(ctx):
    await asyncio.gather(*ctx.state.get("late", ()))


define = define_sandbox_agent if IN_SANDBOX else define_agent
serve(define(name="player", version="1", send=send, teardown=teardown))
