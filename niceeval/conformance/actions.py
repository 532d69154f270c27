"""What a step can do. Each public method of `Actions` is an action, and returns what it saw."""

import asyncio
import dataclasses
import json
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

import grpc
from google.protobuf.json_format import ParseDict

from niceeval.client.wire import REVISION
from niceeval.conformance.adapter_under_test import AdapterUnderTest
from niceeval.conformance.attempt import Attempt, from_newer_runner
from niceeval.conformance.plain import Miss, plain
from niceeval.conformance.relay import Relay
from niceeval.conformance.settings import Settings
from niceeval.conformance.streams import Lease, Seen, Stream, Turn, status
from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1.sandbox_pb2 import SandboxReply
from niceeval.sandbox import host, open_workspace

SERVICE = "/niceeval.protocol.v1.AgentService"
# Less than this could be the order in which two streams happened to be read.
CLEAR_OVERLAP = 0.25


class Actions:
    """One case's dealings with the adapter. What they open is closed by `stack`."""

    def __init__(
        self,
        adapter: AdapterUnderTest,
        settings: Settings,
        stack: AsyncExitStack,
        on_miss: Callable[[Miss], None],
    ) -> None:
        self.id_suffix = f".{secrets.token_hex(16)}"
        self._adapter, self._settings, self._stack, self._on_miss = adapter, settings, stack, on_miss
        self._channel = adapter.channel()
        stack.push_async_callback(self._channel.close, None)
        self._attempts: dict[str, Attempt] = {}

    async def describe(self, revision: int = REVISION, newer: bool = False, token: str = "right") -> Seen:
        request = from_newer_runner(pb.DescribeRequest(revision=revision), newer).SerializeToString()
        describe: Any = self._channel.unary_unary(f"{SERVICE}/Describe")
        try:
            reply = await describe(request, metadata=self._authorization(token))
        except grpc.aio.AioRpcError as error:
            return status(error)
        return {"code": "OK", **plain(pb.DescribeResponse.FromString(reply))}

    async def health(self) -> Seen:
        check: Any = self._channel.unary_unary("/grpc.health.v1.Health/Check")
        try:
            reply = await check(b"")
        except grpc.aio.AioRpcError as error:
            return status(error)
        return {"code": "OK", "serving": reply == b"\x08\x01"}  # status: SERVING

    async def start(
        self,
        attempt: str = "a",
        apart: bool = False,
        newer: bool = False,
        sandboxError: int = 0,
        **fields: Any,
    ) -> Lease:
        opening = self._attempt(attempt)
        opening.echoes = self._settings.scripted
        if apart and not opening.relay:
            opening.relay = Relay(self._adapter.target.address)
            opening.channel = self._adapter.channel(await opening.relay.start())
            self._stack.callback(opening.relay.cut)
            self._stack.push_async_callback(opening.channel.close, None)
        if self._adapter.identity.kind == "sandbox" and not opening.workspace:
            # A script's commands are the cases' own. Any other agent's need isolating.
            provider = host() if self._settings.scripted else None
            opening.workspace = await self._stack.enter_async_context(open_workspace(provider))
        self._stack.push_async_callback(opening.close, self._settings.timeout)
        fields = {
            "revision": REVISION,
            "model": self._settings.model,
            "flags": self._settings.flags,
            **fields,
        }
        for name in {"flags", "fixture"} & fields.keys():
            fields[f"{name}Json"] = json.dumps(fields.pop(name))
        asker = dict.fromkeys(["suite", "experimentId", "runId", "evalId"], "conformance")
        start = ParseDict(asker | fields, pb.AttemptStart())
        return opening.start(from_newer_runner(start, newer), sandboxError)

    async def open(self, patient: bool = True, **arguments: Any) -> Seen:
        while True:
            lease = await self.start(**arguments)
            seen = await lease.wait(lambda seen: seen.get("answer") == "ready")
            if not patient or seen.get("answer") != "busy":
                return seen
            await asyncio.sleep(max(seen["busy"].get("retryAfterMs", 0) / 1000, 0.1))

    async def probe(self) -> Seen:
        name = f"probe{len(self._attempts)}"
        seen = await self.open(attempt=name, patient=False)
        await self.teardown(name)
        return seen

    async def fill(self) -> Seen:
        names = [f"filler{number}" for number in range(self._adapter.identity.max_concurrency)]
        return {"answers": [(await self.open(attempt=name)).get("answer") for name in names]}

    async def knock(self, token: str) -> Seen:
        """A Setup that is written all at once, since a write after a refusal would hide its status."""
        attempt = self._attempt("stranger")
        request = pb.SetupRequest(start=pb.AttemptStart(attempt_id=attempt.id, flags_json="{}"))
        setup: Any = self._channel.unary_stream(f"{SERVICE}/Setup")
        call = setup(request.SerializeToString(), metadata=attempt.metadata(token))
        try:
            await call.read()
        except grpc.aio.AioRpcError as error:
            return status(error)
        finally:
            call.cancel()
        return {"code": "OK"}

    async def begin(
        self,
        attempt: str = "a",
        session: str = "main",
        script: list[Any] | None = None,
        files: list[dict[str, Any]] | None = None,
        newer: bool = False,
        token: str = "right",
        **fields: Any,
    ) -> Turn:
        text = json.dumps(script) if script else self._settings.prompt
        request = ParseDict({"text": text, "sessionKey": session, **fields}, pb.SendRequest())
        for file in files or []:
            data = file["text"].encode() * file.get("repeat", 1)
            request.files.add(name=file["name"], mime_type=file.get("mimeType", ""), data=data)
        for response in request.responses:
            from_newer_runner(response, newer)
        return self._attempt(attempt).send(from_newer_runner(request, newer), token)

    async def send(self, **arguments: Any) -> Seen:
        return await (await self.begin(**arguments)).wait()

    async def finish(self, turn: int, attempt: str = "a") -> Seen:
        return await self._attempt(attempt).turns[turn].wait()

    async def race(self) -> Seen:
        turns = [await self.begin(), await self.begin()]
        ran = [turn for turn in turns if (await turn.wait()).get("code") != "FAILED_PRECONDITION"]
        if len(ran) < 2:
            return {"overlapped": False, **(ran or turns)[0].seen}
        shared = min(turn.last_at for turn in ran) - max(turn.first_at for turn in ran)
        return {"overlapped": shared > CLEAR_OVERLAP, **min(ran, key=lambda turn: "end" in turn.seen).seen}

    async def cancel(self, turn: int, attempt: str = "a") -> None:
        await self._attempt(attempt).cancel(turn)

    async def surprise(self, attempt: str = "a") -> None:
        lease = self._attempt(attempt).open_lease
        lease.write(from_newer_runner(pb.SetupRequest()))
        await lease.write(pb.SetupRequest(sandbox=from_newer_runner(SandboxReply(id=2**63)))).wait()

    async def teardown(self, attempt: str = "a", token: str = "right", newer: bool = False) -> Seen:
        return await self._attempt(attempt).teardown(token, newer)

    async def outside(self, attempt: str = "a") -> Seen:
        """The events and usage that have come outside turns, on the lease and then in Teardown."""
        streams = self._attempt(attempt).outside_turns
        return {
            part: [each for stream in streams for each in stream.seen[part]] for part in ("events", "usage")
        }

    async def hang_up(self, attempt: str = "a") -> None:
        self._attempt(attempt).open_lease.hang_up()

    async def drop(self, attempt: str = "a", turn: int = 0) -> None:
        dropped = self._attempt(attempt)
        stream: Stream = dropped.turns[turn] if turn else dropped.open_lease
        await stream.drop()

    async def kill_runner(self, attempt: str = "a") -> None:
        self._doomed_relay(attempt).cut()

    async def freeze_runner(self, attempt: str = "a") -> None:
        self._doomed_relay(attempt).freeze()

    async def shell(self, script: str, attempt: str = "a") -> Seen:
        workspace = self._attempt(attempt).workspace
        if workspace is None:
            raise Miss("the adapter did not describe itself as a sandbox agent")
        return dataclasses.asdict(await workspace.shell(script))

    async def terminate(self) -> None:
        self._adapter.launched.terminate()

    async def stop(self) -> None:
        self._release_leases()
        self._adapter.launched.terminate()

    async def close_stdin(self) -> None:
        self._release_leases()
        self._adapter.launched.close_stdin()

    async def exit(self) -> Seen:
        await self._adapter.launched.exited.wait()
        return {"exitCode": self._adapter.launched.returncode}

    def _release_leases(self) -> None:
        for attempt in self._attempts.values():
            attempt.open_lease.ending = True

    def _attempt(self, name: str) -> Attempt:
        if name not in self._attempts:
            self._attempts[name] = Attempt(
                name + self.id_suffix, self._channel, self._authorization, self._on_miss
            )
        return self._attempts[name]

    def _authorization(self, which: str) -> list[tuple[str, str]]:
        token = self._adapter.target.token
        if not token or which == "none":
            return []
        # One that only begins like the right one.
        return [("authorization", f"Bearer {token}" if which == "right" else f"Bearer {token}x")]

    def _doomed_relay(self, name: str) -> Relay:
        attempt = self._attempt(name)
        assert attempt.relay, "the case must open this attempt apart"
        attempt.open_lease.ending = True
        return attempt.relay
