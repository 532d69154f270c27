"""The agent as a web application, which knows nothing of niceeval. Usage: python app.py [PORT]"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

from agent import Conversation, approvals
from aiohttp import web
from shop import fresh_shop

DEMO_DATABASE = web.AppKey("database", str)
conversations: dict[str, Conversation] = {}
routes = web.RouteTableDef()


@routes.post("/chat")
async def chat(request: web.Request) -> web.StreamResponse:
    """Takes `text`, and either a `conversation` or the options for a new one. Streams the answer."""
    body = await request.json()
    if not body.get("conversation"):
        database = body.get("database") or request.app[DEMO_DATABASE]
        conversation = Conversation(database, skip_approval=bool(body.get("skip_approval")))
        conversations[conversation.id] = conversation
    elif body["conversation"] in conversations:
        conversation = conversations[body["conversation"]]
    else:
        raise web.HTTPNotFound(text="no such conversation")

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)

    async def write(frame: object) -> None:
        await response.write(f"data: {json.dumps(frame)}\n\n".encode())

    await write({"type": "conversation", "id": conversation.id})
    async with aclosing(conversation.answer(body["text"])) as frames:
        async for frame in frames:
            await write(frame)
    return response


@routes.post("/approvals/{id}")
async def decide(request: web.Request) -> web.Response:
    """Takes `approved`. The stream that asked then goes on."""
    body = await request.json()
    decision = approvals.get(request.match_info["id"])
    if decision is None or decision.done():
        raise web.HTTPNotFound(text="no such approval")
    decision.set_result(body.get("approved") is True)
    return web.Response(status=204)


@asynccontextmanager
async def running(port: int = 0) -> AsyncIterator[str]:
    """Serves on loopback, by default on any free port, and gives the URL."""
    async with fresh_shop() as demo:
        app = web.Application()
        app[DEMO_DATABASE] = demo["database"]
        app.add_routes(routes)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()


async def main(port: int) -> None:
    async with running(port) as url:
        print(f"The support app is at {url}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 8400))
