"""An adapter written from the proto alone, with no SDK. It is sound, but for the fault named by argv[1]."""

import asyncio
import os
import signal
import sys
import threading

import grpc
from grpc import StatusCode
from grpc_health.v1 import health, health_pb2_grpc

from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1 import agent_pb2_grpc

FAULT = sys.argv[1] if len(sys.argv) > 1 else ""
HELLO = {"events": [{"message": {"text": "hello"}}]}
DONE = {"end": {"status": "TURN_STATUS_COMPLETED"}}

# The messages of a turn, for the faults that lie in nothing else.
TURNS = {
    "no_end": [HELLO],
    "after_end": [DONE, HELLO],
    "end_and_failure": [{**DONE, "failure": {"message": "both"}}],
    "always_fails": [{"failure": {"message": "no \x1b[31m[bold]key"}}],
    "no_status": [{"end": {}}],
    "unknown_status": [{"end": {"status": 99}}],
    "waits_for_nothing": [{"end": {"status": "TURN_STATUS_WAITING"}}],
    "cancels_itself": [{"end": {"status": "TURN_STATUS_CANCELLED"}}],
    "bad_data": [{"end": {**DONE["end"], "data_json": "NaN"}}],
    "bad_input": [{"events": [{"action_called": {"input_json": "{'a': 1}"}}], **DONE}],
    "no_call_status": [{"events": [{"action_result": {"call_id": "c"}}], **DONE}],
    "unknown_subagent_status": [{"events": [{"subagent_completed": {"status": 99}}], **DONE}],
    "no_request_id": [{"events": [{"input_requested": {"prompt": "?"}}], **DONE}],
    "negative_usage": [{"usage": [{"input_tokens": -1}], **DONE}],
    "usage_as_deltas": [{"usage": [{"input_tokens": 1}, {"input_tokens": 2}], **DONE}],
    "usage_twice": [{"usage": [{"requests": 1}], "added_usage": [{"requests": 1}], **DONE}],
    "late_secret": [HELLO, {"secrets": ["hello"], **DONE}],
    # Not a fault: the runner must put up with these.
    "newer": [{"events": [{}, {"message": {"role": 99}}], "end": {**DONE["end"], "coverage": 99}}],
}
ABILITIES = {"revision": 2, "features": ["history"]}
READY = {"ready": ABILITIES}
ANSWERS = {
    "never_ready": [],
    "forgets_features": [{"ready": {"revision": 2}}],
    "usage_on_the_lease": [{"usage": {"requests": 1}}, READY],
    "ready_twice": [READY, READY],
    "ready_after_busy": [{"busy": {}}, READY],
    "bad_manifest": [{"ready": {"manifest_json": "{"}}],
    "big_piece": [{"sandbox": {"id": 1, "write_file": {"path": "a", "data": bytes(2**20 + 1)}}}, READY],
}


def has_unknown_fields(message):
    size = message.ByteSize()
    message.DiscardUnknownFields()
    return message.ByteSize() < size


class Adapter(agent_pb2_grpc.AgentServiceServicer):
    def __init__(self):
        self.attempts = {}  # id -> the sessions that are mid-turn
        self.ended = set()
        self.draining = False

    async def admit(self, context):
        token = dict(context.invocation_metadata()).get("authorization", "")
        wanted = f"Bearer {os.environ['NICEEVAL_TOKEN']}"
        if not (
            token == wanted or FAULT == "no_token" or (FAULT == "token_prefix" and token.startswith(wanted))
        ):
            await context.abort(StatusCode.UNAUTHENTICATED, "wrong token")

    async def Describe(self, request, context):
        await self.admit(context)
        if FAULT == "one_revision" and request.revision > 2:
            await context.abort(StatusCode.INVALID_ARGUMENT, "unknown revision")
        return pb.DescribeResponse(name="" if FAULT == "no_name" else "plain", max_concurrency=2, **ABILITIES)

    async def Setup(self, requests, context):
        await self.admit(context)
        id = (await anext(requests)).start.attempt_id
        if self.draining or (len(self.attempts) >= 2 and FAULT != "never_busy"):
            yield pb.SetupResponse(busy={})
            return
        self.attempts[id] = set()
        try:
            for answer in ANSWERS.get(FAULT, [READY]):
                yield pb.SetupResponse(**answer)
            if FAULT == "short_lease":
                return
            async for request in requests:
                if FAULT == "strict_lease" and has_unknown_fields(request):
                    await context.abort(StatusCode.INVALID_ARGUMENT, "unknown message")
                if FAULT == "no_cancel" and request.HasField("cancel_turn"):
                    await context.abort(StatusCode.NOT_FOUND, "unknown turn")
        finally:
            if FAULT not in ("leaks", "short_lease", "remembers"):
                self.attempts.pop(id, None)

    async def Send(self, request, context):
        await self.admit(context)
        if FAULT == "crashes":
            print("out of cheese", flush=True)
            os._exit(7)
        running = self.attempts.get(request.attempt_id, set() if FAULT == "any_attempt" else None)
        if running is None:
            await context.abort(StatusCode.NOT_FOUND, "x" * 2000 if FAULT == "long_status" else "unknown")
        if request.session_key in running and FAULT != "overlaps":
            await context.abort(StatusCode.FAILED_PRECONDITION, "mid-turn")
        running.add(request.session_key)
        for message in TURNS.get(FAULT, [HELLO, DONE]):
            if message is DONE:
                await asyncio.sleep({"overlaps": 3, "hangs": 3600}.get(FAULT, 0.02))
                running.discard(request.session_key)
            yield pb.SendResponse(**message)
        running.discard(request.session_key)

    async def Teardown(self, request, context):
        await self.admit(context)
        id = request.attempt_id
        if (FAULT == "strict_teardown" and id not in self.attempts) or (FAULT == "once" and id in self.ended):
            await context.abort(StatusCode.NOT_FOUND, "unknown")
        self.ended.add(id)
        if FAULT != "remembers":
            self.attempts.pop(id, None)
        yield pb.TeardownResponse(log="done")


async def main():
    adapter = Adapter()
    limit = [] if FAULT == "small_messages" else [("grpc.max_receive_message_length", 64 * 2**20)]
    server = grpc.aio.server(options=limit)
    agent_pb2_grpc.add_AgentServiceServicer_to_server(adapter, server)
    if FAULT != "no_health":
        health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    if FAULT != "no_drain":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, setattr, adapter, "draining", True)
    if FAULT != "ignores_stdin":
        threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    server.add_insecure_port(os.environ["NICEEVAL_LISTEN"])
    await server.start()
    while adapter.attempts or not adapter.draining:
        await asyncio.sleep(0.05)
    await server.stop(5)


asyncio.run(main())
