"""What the proxy adds to a `Connection`: encoded calls, and their fate when it changes member."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

import grpc

from petcd.api.encoding import unframed
from petcd.api.errors import Code, EtcdError, Status, Stopped, request_too_long
from petcd.api.methods import Method
from petcd.api.pb.rpc_pb2 import RangeStreamResponse, ResponseHeader
from petcd.client.transport.channel import ChannelOptions, call_timeout_s, translate
from petcd.client.transport.connection import Connection, Metadata
from petcd.client.transport.tls import Tls

_WRITE_GRACE_S = 3.0
_HEADER_TAG = 0x0A
# The header of a RangeResponse that is wrapped in another message lies within this many bytes.
_WRAPPED_HEADER_BYTES = 256

log = logging.getLogger(__name__)


class MemberLost(Status):
    """The member failed, or the proxy switched to another. The request may have been applied."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.UNAVAILABLE, message)


class OnSwitch(Enum):
    """What happens to a call under way when the proxy switches to another member."""

    CANCEL = auto()  # Another member can serve it.
    WAIT_BRIEFLY = auto()  # Only this member can tell whether a write was applied.
    WAIT = auto()  # A slow call, such as Defragment, may be why the member seemed to fail.


class UpstreamConnection(Connection):
    def __init__(
        self, endpoint: str, tls: Tls | None, options: ChannelOptions, max_response_bytes: int
    ) -> None:
        super().__init__(endpoint, tls=tls, channel_options=options)
        self.newest = ResponseHeader()
        """The response header with the highest revision that this connection has carried."""
        self.fault = ""
        """grpcio's last message about a failure of the connection."""
        self.on_leave: Callable[[], None] = lambda: None
        self._max_response_bytes = max_response_bytes
        self._calls: dict[grpc.aio.Call, OnSwitch] = {}
        self._idle = asyncio.Event()
        self._broken = False

    @property
    def usable(self) -> bool:
        """Once false, it stays so: grpcio may reconnect to a different member that is behind."""
        self._broken = self._broken or not self.is_up
        return not self._broken

    async def forward(
        self,
        method: Method,
        request: bytes,
        metadata: Metadata,
        timeout_s: float | None,
        on_switch: OnSwitch = OnSwitch.CANCEL,
    ) -> bytes:
        """Makes a call with one message each way."""
        start: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
        start = self._channel.unary_unary(method.path)
        call = start(request, metadata=metadata, timeout=call_timeout_s(timeout_s))
        with self._tracking(method, call, on_switch):
            return self._checked(method, await call)

    async def forward_stream(
        self,
        method: Method,
        requests: bytes | AsyncIterator[bytes],
        metadata: Metadata,
        on_switch: OnSwitch = OnSwitch.CANCEL,
    ) -> AsyncGenerator[bytes, None]:
        """Yields the responses. While the caller does not read, flow control holds them back."""
        call: grpc.aio.UnaryStreamCall[bytes, bytes] | grpc.aio.StreamStreamCall[bytes, bytes]
        # If the member refuses a stream of requests before one is written, grpcio hides the cause.
        if isinstance(requests, bytes):
            ask: grpc.aio.UnaryStreamMultiCallable[bytes, bytes]
            ask = self._channel.unary_stream(method.path)
            call = ask(requests, metadata=metadata)
        else:
            start: grpc.aio.StreamStreamMultiCallable[bytes, bytes]
            start = self._channel.stream_stream(method.path)
            call = start(requests, metadata=metadata)
        with self._tracking(method, call, on_switch):
            async for response in call:
                yield self._checked(method, response)

    def distrust(self, cause: str) -> None:
        """Stops using the connection, because the member's certificate no longer passes."""
        self._broken, self.fault = True, cause

    async def leave(self) -> None:
        """Closes the connection once the calls on it have ended."""
        self._broken = True
        self.on_leave()
        try:
            self._cancel(OnSwitch.CANCEL)
            if self._calls:
                self._idle.clear()
                timer = asyncio.get_running_loop().call_later(
                    _WRITE_GRACE_S, self._cancel, OnSwitch.WAIT_BRIEFLY
                )
                await self._idle.wait()
                timer.cancel()
        finally:
            await self.close()

    def _cancel(self, on_switch: OnSwitch) -> None:
        for call in [call for call, its in self._calls.items() if its is on_switch]:
            call.cancel()

    def _checked(self, method: Method, response: bytes) -> bytes:
        if len(response) > self._max_response_bytes:
            raise request_too_long(len(response), self._max_response_bytes)
        # Only the header is parsed. Members write it first, and its length always fits one byte.
        start = response
        if response and method.response is RangeStreamResponse:
            start = unframed(response[:_WRAPPED_HEADER_BYTES])
        if len(start) > 1 and start[0] == _HEADER_TAG and start[1] < 0x80:
            header = ResponseHeader.FromString(start[2 : 2 + start[1]])
            if header.revision >= self.newest.revision:
                self.newest = header
        return response

    @contextmanager
    def _tracking(self, method: Method, call: grpc.aio.Call, on_switch: OnSwitch) -> Iterator[None]:
        log.debug("calling", extra={"fields": {"endpoint": self.endpoint, "method": method.path}})
        self._calls[call] = on_switch
        try:
            yield
        except grpc.aio.AioRpcError as error:
            raise self._translated(translate(error.code(), error.details())) from None
        except asyncio.CancelledError:
            # grpcio raises this also when only its call was cancelled, and not our task.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise MemberLost("grpc-proxy: the member stopped answering") from None
        finally:
            call.cancel()
            del self._calls[call]
            if not self._calls:
                self._idle.set()

    def _translated(self, error: EtcdError) -> EtcdError:
        if isinstance(error, Stopped):
            self._broken = True
            return MemberLost(error.message)
        if isinstance(error, Status) and (error.code is Code.UNAVAILABLE or not self.usable):
            self._broken, self.fault = True, error.message
            # A client would take grpcio's own message to be about its connection to the proxy.
            return MemberLost("grpc-proxy: the connection to the member was lost")
        return error
