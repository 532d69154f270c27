"""Holds conversations with an adapter over gRPC, and prints each turn in short. Reads them as JSON."""

import asyncio
import json
import sys

from niceeval.protocol.v1.events_pb2 import CallStatus
from sdk_python.tests.wire import adapter, pb


def summarize(reply, calls):
    lines = []
    for event in reply.all("events"):
        kind = event.WhichOneof("kind")
        body = getattr(event, kind)
        match kind:
            case "message":
                line = f"say {body.text}"
            case "action_called":
                calls[body.call_id] = f"{body.name}{body.input_json}"
                line = f"call {calls[body.call_id]}"
            case "action_result":
                line = f"{CallStatus.Name(body.status).split('_')[-1].lower()} {calls[body.call_id]}"
            case "input_requested":
                line = f"ask {body.action}{body.input_json}"
            case "subagent_called":
                line = f"subagent {body.name}"
            case _:
                line = kind
        lines.append(f"  {line}" if event.parent_call_id else line)
    counts = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    return {
        "events": lines,
        "status": pb.TurnStatus.Name(reply.end.status).split("_")[-1].lower(),
        "lost": reply.end.coverage_note,
        "complete": reply.end.coverage == pb.COVERAGE_COMPLETE,
        "data": reply.end.data_json,
        "requests": sum(usage.requests for usage in reply.usage),
        "tokens": sum(getattr(usage, name) for usage in reply.usage for name in counts),
        "refunded": json.loads(reply.all("logs")[0]),
    }


async def talk(running, flags, turns):
    """A turn is text, or a mapping from an order's number, or "", to the option that answers its request."""
    lease, calls, asked, summaries = await running.open(flags), {}, [], []
    for turn in turns:
        responses = [
            pb.InputResponse(request_id=request.id, option_id=option)
            for order, option in (turn.items() if isinstance(turn, dict) else ())
            for request in asked
            if order in request.input_json
        ]
        reply = await lease.send("answers" if responses else turn, responses=responses)
        asked = [event.input_requested for event in reply.all("events") if event.HasField("input_requested")]
        summaries.append(summarize(reply, calls))
    await lease.close()
    return summaries


async def main():
    async with adapter(*sys.argv[1:]) as running:
        print(json.dumps({name: await talk(running, *case) for name, case in json.load(sys.stdin).items()}))


asyncio.run(main())
