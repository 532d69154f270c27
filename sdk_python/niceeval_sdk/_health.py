"""grpc.health.v1, which needs no token. grpclib's own imports protobuf."""

import asyncio
from dataclasses import dataclass

import betterproto2
from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler

from ._service import SERVICE
from ._transport import Stream, receive_bytes

# HealthCheckResponse, whose one field is the status.
_SERVING, _NOT_SERVING, _SERVICE_UNKNOWN = b"\x08\x01", b"\x08\x02", b"\x08\x03"


@dataclass(eq=False, repr=False)
class _Request(betterproto2.Message):
    service: str = betterproto2.field(1, betterproto2.TYPE_STRING)


class Health:
    def __init__(self, draining: asyncio.Event) -> None:
        self._draining = draining

    def __mapping__(self) -> dict[str, Handler]:
        return {
            "/grpc.health.v1.Health/Check": Handler(self._check, Cardinality.UNARY_UNARY, bytes, bytes),
            "/grpc.health.v1.Health/Watch": Handler(self._watch, Cardinality.UNARY_STREAM, bytes, bytes),
        }

    async def _status(self, stream: Stream) -> bytes:
        if _Request.parse(await receive_bytes(stream, 4096) or b"").service not in ("", SERVICE):
            return _SERVICE_UNKNOWN
        return _NOT_SERVING if self._draining.is_set() else _SERVING

    async def _check(self, stream: Stream) -> None:
        status = await self._status(stream)
        if status == _SERVICE_UNKNOWN:
            raise GRPCError(Status.NOT_FOUND, f"the only service here is {SERVICE}")
        await stream.send_message(status)

    async def _watch(self, stream: Stream) -> None:
        status = await self._status(stream)
        await stream.send_message(status)
        if status == _SERVING:
            await self._draining.wait()
            await stream.send_message(_NOT_SERVING)
        await asyncio.Event().wait()  # a watch lasts until the client leaves
