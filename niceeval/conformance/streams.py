"""Reads an adapter's streams, and holds every message to the proto's rules, whatever the case."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc

from niceeval.client.sandbox_calls import MAX_PIECE
from niceeval.conformance.plain import Miss, plain, plain_event
from niceeval.model.text import show
from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1.events_pb2 import StreamEvent
from niceeval.protocol.v1.sandbox_pb2 import SandboxCall

MAX_STATUS_TEXT = 1024

Seen = dict[str, Any]


def status(error: grpc.aio.AioRpcError) -> Seen:
    details = error.details() or ""
    if len(details.encode()) > MAX_STATUS_TEXT:
        raise Miss("status text must be under 1 KB, since gRPC drops long trailers; send a Failure instead")
    return {"code": error.code().name, "details": details}


class Stream:
    """One streaming call. `seen` grows as messages come, and has a `code` once the call has ended."""

    def __init__(self, call: Any, on_miss: Callable[[Miss], None], revision: int) -> None:
        self.seen: Seen = {"events": [], "logs": [], "secrets": [], "usage": []}
        self._call, self._on_miss, self._revision = call, on_miss, revision
        self._changed = asyncio.Event()
        self._reading = asyncio.create_task(self._read())

    @property
    def ended(self) -> bool:
        return self._reading.done()

    async def wait(self, enough: Callable[[Seen], bool] = lambda seen: False) -> Seen:
        """Until that much has been seen, or the call has ended."""
        while not (self.ended or enough(self.seen)):
            self._changed.clear()
            await self._changed.wait()
        return self.seen

    async def drop(self) -> None:
        self._call.cancel()
        await self.wait()

    def take(self, message: Any) -> None:
        raise NotImplementedError

    def judge(self) -> None:
        """Applies the rules for how the call may end."""

    async def _read(self) -> None:
        try:
            try:
                async for message in self._call:
                    self.take(message)
                    self._changed.set()
                self.seen["code"] = "OK"
            except grpc.aio.AioRpcError as error:
                self.seen |= status(error)
            self.judge()
        except Miss as miss:
            self._on_miss(miss)
        finally:
            self._changed.set()

    def _take_event(self, event: StreamEvent, session: str = "") -> None:
        fields = plain_event(event) | _in_session(session)
        kind = fields.get("type")
        if kind in ("action.result", "subagent.completed") and not isinstance(fields.get("status"), str):
            given = fields.get("status", 0)
            raise Miss(f"the status of {kind} must be completed, failed or rejected, but is {given}")
        if kind == "input.requested" and "id" not in fields["request"]:
            raise Miss("an InputRequested must have an id, for its answer to name")
        self.seen["events"].append(fields)

    def _add_usage(self, usage: pb.Usage, field: str, session: str = "") -> None:
        if self._revision < 2:
            raise Miss(f"a runner of revision 1 drops {field}, so it must come in a turn's `usage`")
        self.seen["usage"].append(_plain_usage(usage) | _in_session(session))

    def _take_secret(self, secret: str) -> None:
        if (
            secret
            and secret not in self.seen["secrets"]
            and _holds([self.seen["events"], self.seen["logs"]], secret)
        ):
            raise Miss("a secret must be sent before its first use, but came after it")
        self.seen["secrets"].append(secret)

    def _take_part(self, message: pb.SetupResponse | pb.TeardownResponse) -> None:
        if message.HasField("event"):
            self._take_event(message.event, message.session_key)
        elif message.HasField("usage"):
            self._add_usage(message.usage, "usage outside a turn", message.session_key)
        elif message.HasField("log"):
            self.seen["logs"].append(message.log)
        elif message.HasField("failure"):
            self.seen["failure"] = plain(message.failure)


def _in_session(key: str) -> Seen:
    return {"sessionKey": key} if key else {}


def _plain_usage(usage: pb.Usage) -> Seen:
    entry = plain(usage)
    if not all(0 <= amount < math.inf for name, amount in entry.items() if name != "model"):
        raise Miss(f"usage must be finite and not negative, but is {show(entry)}")
    return entry


def _holds(value: Any, text: str) -> bool:
    if isinstance(value, dict | list):
        return any(_holds(item, text) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and text in value


class Teardown(Stream):
    def take(self, message: pb.TeardownResponse) -> None:
        self._take_part(message)


class Turn(Stream):
    def __init__(
        self, call: Any, on_miss: Callable[[Miss], None], revision: int, may_cancel: Callable[[], bool]
    ) -> None:
        super().__init__(call, on_miss, revision)
        self.seen["artifacts"] = {}
        self._has_totals = self._has_entries = False
        self.first_at, self.last_at = math.inf, -math.inf
        self._may_cancel = may_cancel
        self._artifacts: dict[str, bytearray] = {}

    def take(self, message: pb.SendResponse) -> None:
        self.last_at = time.monotonic()
        self.first_at = min(self.first_at, self.last_at)
        if self._has_outcome():
            raise Miss("the message with `end` or `failure` must be a turn's last, but another followed")
        if message.HasField("end") and message.HasField("failure"):
            raise Miss("a turn's last message must have `end` or `failure`, but has both")
        for secret in message.secrets:
            self._take_secret(secret)
        for event in message.events:
            self._take_event(event)
        self.seen["logs"] += message.logs
        for part in message.artifacts:
            self._artifacts.setdefault(part.name, bytearray()).extend(part.data)
        self._has_totals |= bool(message.usage)
        self._has_entries |= bool(message.added_usage)
        if self._has_totals and self._has_entries:
            raise Miss("a turn must use either `usage` or `added_usage`, but used both")
        if message.usage:
            self._take_usage([_plain_usage(entry) for entry in message.usage])
        for entry in message.added_usage:
            self._add_usage(entry, "`added_usage`")
        if message.HasField("failure"):
            self.seen["failure"] = plain(message.failure)
        if message.HasField("end"):
            self._take_end(plain(message.end))

    def judge(self) -> None:
        self.seen["artifacts"] = {
            name: data.decode(errors="replace") for name, data in self._artifacts.items()
        }
        if self.seen["code"] == "OK" and not self._has_outcome():
            raise Miss(
                "a turn's last message must have `end` or `failure`, but the stream ended with neither"
            )

    def _has_outcome(self) -> bool:
        return "end" in self.seen or "failure" in self.seen

    def _take_usage(self, entries: list[Seen]) -> None:
        if len({entry.get("model") for entry in entries}) < len(entries):
            raise Miss(
                f"usage must have one entry for each model, with its total so far, but is {show(entries)}"
            )
        self.seen["usage"] = sorted(entries, key=lambda entry: entry.get("model", ""))

    def _take_end(self, end: Seen) -> None:
        ending = end.get("status", 0)
        if not isinstance(ending, str):
            raise Miss(f"a turn's status must be completed, failed, waiting or cancelled, but is {ending}")
        if ending == "waiting" and all(
            event.get("type") != "input.requested" for event in self.seen["events"]
        ):
            raise Miss("a turn that ends as waiting must have an InputRequested, but has none")
        if ending == "cancelled" and not self._may_cancel():
            raise Miss("a turn may end as cancelled only in answer to CancelTurn")
        self.seen["end"] = end


class Lease(Stream):
    """A Setup call. Once `ending` is set, the adapter has been given a reason to end it."""

    def __init__(
        self,
        dial: Callable[[AsyncIterator[pb.SetupRequest]], Any],
        on_miss: Callable[[Miss], None],
        revision: int,
        on_sandbox_call: Callable[[SandboxCall], None],
    ) -> None:
        self.ending = False
        self._on_sandbox_call = on_sandbox_call
        self._outgoing: asyncio.Queue[tuple[pb.SetupRequest | None, asyncio.Event]] = asyncio.Queue()
        super().__init__(dial(self._requests()), on_miss, revision)
        self._reading.add_done_callback(lambda _: self.hang_up())

    def write(self, request: pb.SetupRequest | None) -> asyncio.Event:
        """None closes the runner's side. The event is set when the message has gone."""
        written = asyncio.Event()
        self._outgoing.put_nowait((request, written))
        return written

    def hang_up(self) -> None:
        self.ending = True
        self.write(None)

    async def drop(self) -> None:
        self.ending = True
        await super().drop()

    async def _requests(self) -> AsyncIterator[pb.SetupRequest]:
        while True:
            request, written = await self._outgoing.get()
            if request is None:
                return
            yield request
            written.set()

    def take(self, message: pb.SetupResponse) -> None:
        kind, answer = message.WhichOneof("kind"), self.seen.get("answer")
        if answer in ("busy", "failure"):
            raise Miss(f"`{answer}` must end the Setup stream, but `{kind}` followed")
        if answer and kind in ("ready", "busy"):
            raise Miss(f"Setup must be answered once, but `{kind}` followed `ready`")
        if kind in ("ready", "busy", "failure"):
            self.seen |= {"answer": kind, kind: plain(getattr(message, kind))}
        elif kind == "secret":
            self._take_secret(message.secret)
        elif kind == "sandbox":
            size = len(message.sandbox.write_file.data) + len(message.sandbox.stdin.data)
            if size > MAX_PIECE:
                raise Miss(f"sandbox data must travel in pieces of at most 1 MiB, but one has {size:,} bytes")
            self._on_sandbox_call(message.sandbox)
        else:
            self._take_part(message)

    def judge(self) -> None:
        if "ready" in self.seen and not self.ending:
            how = show({key: self.seen[key] for key in ("code", "details", "failure") if key in self.seen})
            raise Miss(f"after `ready` the Setup stream must stay open until Teardown, but it ended: {how}")
