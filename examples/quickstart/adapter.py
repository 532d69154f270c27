"""Turns the support app's HTTP and server-sent events into niceeval's turns and events."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import aiohttp
import app

from niceeval_sdk import AgentContext, Event, Turn, TurnInput, define_agent, events, serve_async
from niceeval_sdk.streams import Deltas, drive, sse

# No time limit, since a stream stays open while a person decides. The runner has its own.
post = partial(aiohttp.request, "POST", raise_for_status=True, timeout=aiohttp.ClientTimeout())


async def send(url: str, input: TurnInput, ctx: AgentContext) -> Turn:
    for response in input.responses:
        decision = {"approved": response.option_id == "approve"}
        async with post(f"{url}/approvals/{response.request_id}", json=decision):
            pass

    async def start() -> AsyncIterator[dict[str, Any]]:
        body = {
            "text": input.text,
            "conversation": ctx.session.id,
            "database": (ctx.fixture or {}).get("database"),
            "skip_approval": ctx.flags.get("skip_approval"),
        }
        async with post(f"{url}/chat", json=body) as response:
            async for frame in sse(response.content.iter_any()):
                yield frame.json()

    text = Deltas()

    def step(frame: dict[str, Any]) -> Event | Turn | None:
        match frame["type"]:
            case "conversation":
                ctx.session.capture(frame["id"])
            case "text":
                text.add(frame["delta"])
            case "usage":
                ctx.report_usage(input_tokens=frame["input"], output_tokens=frame["output"], requests=1)
            case "tool_call":
                return events.action_called(frame["id"], frame["name"], frame["arguments"])
            case "tool_result":
                return events.action_result(frame["id"], frame["result"])
            case "tool_denied":
                return events.action_result(frame["id"], status="rejected")
            case "approval":
                request = events.input_requested(
                    frame["id"],
                    frame["question"],
                    action=frame["name"],
                    input=frame["arguments"],
                    options=["approve", "deny"],
                )
                return Turn(status="waiting", events=[request], coverage="complete")
            case "done":
                return Turn(events=[events.message(text.take())], coverage="complete")
            case unknown:
                # Skipping it would make the claim of complete coverage false.
                raise ValueError(f"the app sent a frame of the unknown type {unknown!r}")
        return None

    # On a waiting turn, `drive` holds the half-read stream; the turn that brings the answer reads on.
    return await drive(input, ctx, start, step)


async def main() -> None:
    # Your own app probably runs already. Then all that you need here is its URL.
    async with app.running() as url:
        await serve_async(define_agent(name="support", version="1", send=partial(send, url)))


if __name__ == "__main__":
    asyncio.run(main())
