"""An adapter written from the proto alone, with no SDK. A turn's text names how it misbehaves."""

import asyncio
import os
import sys
import threading

import grpc

from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1 import agent_pb2_grpc
from niceeval.protocol.v1 import events_pb2 as ev

DONE = pb.TurnEnd(status=pb.TURN_STATUS_COMPLETED, coverage=pb.COVERAGE_COMPLETE)
HELLO = ev.StreamEvent(message=ev.ChatMessage(role=ev.ROLE_ASSISTANT, text="hello"))


def called(input_json):
    return ev.StreamEvent(action_called=ev.ActionCalled(call_id="c", name="a", input_json=input_json))


def turn(*events, end=DONE, **fields):
    return [pb.SendResponse(events=events, end=end, **fields)]


REPLIES = {
    "fine": lambda: turn(HELLO),
    "no end": lambda: turn(HELLO, end=None),
    "after the end": lambda: turn(HELLO) * 2,
    "no status": lambda: turn(end=pb.TurnEnd()),
    "newer status": lambda: turn(end=pb.TurnEnd(status=99)),
    "unasked cancel": lambda: turn(end=pb.TurnEnd(status=pb.TURN_STATUS_CANCELLED)),
    "waits for nothing": lambda: turn(end=pb.TurnEnd(status=pb.TURN_STATUS_WAITING)),
    "bad json": lambda: turn(called("{oops")),
    "nan": lambda: turn(called("NaN")),
    "deep": lambda: turn(called("[" * 100_000 + "]" * 100_000)),
    "just deep enough": lambda: turn(called("[" * 100 + "]" * 100)),
    "lone surrogate": lambda: turn(called('"\\ud800"')),
    "negative usage": lambda: turn(usage=[pb.Usage(input_tokens=-1)]),
    "newer event": lambda: turn(ev.StreamEvent()),
    "newer coverage": lambda: turn(end=pb.TurnEnd(status=pb.TURN_STATUS_COMPLETED, coverage=99)),
    "huge message": lambda: turn(logs=["x" * (65 << 20)]),
    "endless events": lambda: turn(*[HELLO] * 10_000, end=None) * 1000,
    "endless bytes": lambda: turn(end=None, artifacts=[pb.Attachment(name="a", data=bytes(16 << 20))]) * 1000,
    "endless logs": lambda: turn(logs=[str(n) for n in range(5000)]),
}


class Service(agent_pb2_grpc.AgentServiceServicer):
    async def Describe(self, request, context):
        return pb.DescribeResponse(name="bare")

    async def Setup(self, requests, context):
        async for request in requests:
            if request.HasField("start"):
                yield pb.SetupResponse(ready=pb.AttemptReady())

    async def Send(self, request, context):
        metadata = dict(context.invocation_metadata())
        assert metadata["authorization"] == f"Bearer {os.environ['NICEEVAL_TOKEN']}"
        assert metadata["niceeval-attempt"] == request.attempt_id
        if request.text == "status":
            await context.abort(grpc.StatusCode.DATA_LOSS, "disk on fire")
        if request.text == "flood":
            sys.stderr.write("x" * (20 << 20))
            request.text = "fine"
        if request.text in ("crash", "deaf"):
            yield pb.SendResponse(events=[HELLO])
            await asyncio.sleep(0.2 if request.text == "crash" else 600)
            print("dying now", end="", flush=True)
            os._exit(7)
        for message in REPLIES[request.text]():
            yield message

    async def Teardown(self, request, context):
        if os.environ.get("BAD_TEARDOWN"):
            yield pb.TeardownResponse(failure=pb.Failure(message="could not tidy up"))


async def main():
    server = grpc.aio.server()
    agent_pb2_grpc.add_AgentServiceServicer_to_server(Service(), server)
    server.add_insecure_port(os.environ["NICEEVAL_LISTEN"])
    await server.start()
    await server.wait_for_termination()


threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
asyncio.run(main())
