"""An adapter with no SDK. A turn's text names what happens when the attempt is torn down."""

import asyncio
import os
import sys
import threading

import grpc

from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1 import agent_pb2_grpc
from niceeval.protocol.v1 import events_pb2 as ev

ENDINGS = {}
# Field 100, which no revision has.
NEWER = ev.StreamEvent.FromString(b"\xa2\x06\x00")
REFUND = ev.StreamEvent(action_called=ev.ActionCalled(call_id="c", name="refund"))
BAD_JSON = ev.StreamEvent(action_called=ev.ActionCalled(call_id="c", name="refund", input_json="{oops"))


class Service(agent_pb2_grpc.AgentServiceServicer):
    async def Describe(self, request, context):
        return pb.DescribeResponse(name="late", version="1", revision=2)

    async def Setup(self, requests, context):
        async for request in requests:
            if request.HasField("start"):
                attempt = request.start.attempt_id
                yield pb.SetupResponse(ready=pb.AttemptReady(version="1", revision=2))
        if ENDINGS[attempt] == "lease breaks":
            await context.abort(grpc.StatusCode.INTERNAL, "reset")
        if ENDINGS[attempt] == "bad json on the lease":
            yield pb.SetupResponse(event=BAD_JSON)

    async def Send(self, request, context):
        ENDINGS[request.attempt_id] = request.text
        yield pb.SendResponse(
            events=[ev.StreamEvent(message=ev.ChatMessage(role=ev.ROLE_ASSISTANT, text="hello"))],
            added_usage=[pb.Usage(input_tokens=10, output_tokens=1, cost_usd=0.25)],
            end=pb.TurnEnd(status=pb.TURN_STATUS_COMPLETED, coverage=pb.COVERAGE_COMPLETE),
        )

    async def Teardown(self, request, context):
        match ENDINGS[request.attempt_id]:
            case "breaks":
                await context.abort(grpc.StatusCode.INTERNAL, "reset")
            case "unimplemented":
                await context.abort(grpc.StatusCode.UNIMPLEMENTED, "none")
            case "bad json":
                yield pb.TeardownResponse(event=BAD_JSON)
            case "newer event":
                yield pb.TeardownResponse(event=NEWER)
            case "refunds":
                yield pb.TeardownResponse(event=REFUND)


async def main():
    server = grpc.aio.server()
    agent_pb2_grpc.add_AgentServiceServicer_to_server(Service(), server)
    server.add_insecure_port(os.environ["NICEEVAL_LISTEN"])
    await server.start()
    await server.wait_for_termination()


threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
asyncio.run(main())
