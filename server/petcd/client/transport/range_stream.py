"""Reads a range with KV.RangeStream, and goes on from the next key if the member fails."""

import asyncio
from collections.abc import AsyncGenerator

from petcd.api.errors import Code, Status
from petcd.api.pb import rpc_pb2 as pb
from petcd.client.transport.active_connection import ActiveConnection, CallKind
from petcd.client.transport.connection import RangeStreamCall, translated
from petcd.client.transport.endpoints import Endpoints


async def range_stream(
    endpoints: Endpoints, request: pb.RangeRequest
) -> AsyncGenerator[pb.RangeResponse, None]:
    """Yields one chunk at least. Each has the header and the count, and `more` if keys follow it.

    A stream names its revision only at its end, which is too late to resume it. So the keys are
    counted first, and then streamed at the revision of that count.
    """
    counting = pb.RangeRequest()
    counting.CopyFrom(request)
    counting.count_only = True
    totals = await endpoints.call(counting, pb.RangeResponse)
    if request.count_only or not totals.count:
        yield totals
        return
    rest = pb.RangeRequest()
    rest.CopyFrom(request)
    rest.revision = request.revision if request.revision > 0 else totals.header.revision
    rest.limit = request.limit if 0 < request.limit < totals.count else totals.count
    is_cut = rest.limit < totals.count
    reader = _Reader(rest, endpoints.timeout_s)
    try:
        while rest.limit > 0:
            chunk = await endpoints.retry(
                reader.read, CallKind.REPEATABLE, require_leader=not request.serializable
            )
            chunk.header.CopyFrom(totals.header)
            chunk.count, chunk.more = totals.count, is_cut or rest.limit > 0
            yield chunk
    finally:
        reader.close()


class _Reader:
    """Keeps `rest` asking for the keys that have yet to come, so that any member can serve it."""

    def __init__(self, rest: pb.RangeRequest, timeout_s: float) -> None:
        self._rest = rest
        self._timeout_s = timeout_s
        self._open: tuple[ActiveConnection, RangeStreamCall] | None = None

    async def read(self, active: ActiveConnection) -> pb.RangeResponse:
        if not self._open or self._open[0] is not active:
            self.close()
            self._open = active, active.connection.range_stream(self._rest)
        try:
            chunk = await self._receive(self._open[1])
        except BaseException:
            self.close()
            raise
        self._rest.key = chunk.kvs[-1].key + b"\0"
        self._rest.limit -= len(chunk.kvs)
        return chunk

    async def _receive(self, call: RangeStreamCall) -> pb.RangeResponse:
        try:
            with translated():
                async with asyncio.timeout(self._timeout_s):
                    message = await call.read()
        except TimeoutError:
            raise Status(Code.DEADLINE_EXCEEDED, "the next keys did not come in time") from None
        if not (isinstance(message, pb.RangeStreamResponse) and message.range_response.kvs):
            raise Status(Code.DATA_LOSS, f"the stream lacks its last {self._rest.limit} keys")
        return message.range_response

    def close(self) -> None:
        if self._open:
            self._open[1].cancel()
            self._open = None
