"""One connection to one member, in protobuf messages.

It neither retries nor fails over: a write that timed out may have happened, and only the caller
knows whether sending it again is safe.
"""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from typing import Self, TypeAlias, TypeVar

import grpc
from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from petcd.client.transport.channel import ChannelOptions, call_timeout_s, open_channel, translate
from petcd.client.transport.tls import Tls

DEFAULT_TIMEOUT_S = 5.0

_PACKAGES = ("etcdserverpb.", "petcdpb.")
# It takes the same request as Range, so its type does not lead to it.
_RANGE_STREAM = METHODS["KV.RangeStream"]
_HEALTH = METHODS["Health.Check"]
_PATHS = {
    method.request: method.path
    for method in METHODS.values()
    if (method.service.startswith(_PACKAGES) and method is not _RANGE_STREAM) or method is _HEALTH
}

Metadata = tuple[tuple[str, str], ...]
WatchCall: TypeAlias = "grpc.aio.StreamStreamCall[pb.WatchRequest, pb.WatchResponse]"
RangeStreamCall: TypeAlias = "grpc.aio.UnaryStreamCall[bytes, pb.RangeStreamResponse]"
_Response = TypeVar("_Response", bound=Message)


class Connection:
    """Calls raise `EtcdError`, and never grpcio's errors.

    A member that cannot be reached gives a `Status` with code UNAVAILABLE at once; one that does
    not answer within `timeout_s`, a `Status` with code DEADLINE_EXCEEDED.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        tls: Tls | None = None,
        channel_options: ChannelOptions = (),
    ) -> None:
        self.endpoint = endpoint
        self.token = ""
        self._timeout_s = timeout_s
        self._channel = open_channel(endpoint, tls, channel_options)

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def is_up(self) -> bool:
        return self._channel.get_state() is grpc.ChannelConnectivity.READY

    async def sign_in(self, user: str, password: str) -> None:
        """Later calls carry the token, until it expires. While auth is off, this does nothing."""
        self.token = ""
        request = pb.AuthenticateRequest(name=user, password=password)
        with suppress(errors.AuthNotEnabled):
            self.token = (await self.call(request, pb.AuthenticateResponse)).token

    async def call(
        self,
        request: Message,
        response: type[_Response],
        *,
        timeout_s: float | None = None,
        require_leader: bool = False,
    ) -> _Response:
        """The method follows from the request's type. On the wire, a stream that carries one
        message each way is a unary call, so this also renews a lease.
        """
        timeout_s = self._timeout_s if timeout_s is None else timeout_s
        send: grpc.aio.UnaryUnaryMultiCallable[bytes, _Response] = self._channel.unary_unary(
            _PATHS[type(request)], response_deserializer=response.FromString
        )
        with translated():
            return await send(
                request.SerializeToString(),
                timeout=call_timeout_s(timeout_s),
                metadata=self._metadata(require_leader),
            )

    async def status(self) -> pb.StatusResponse:
        """The member's own view. It needs no leader, and learners answer too."""
        return await self.call(pb.StatusRequest(), pb.StatusResponse)

    async def ping(self, timeout_s: float | None = None) -> None:
        """Raises if the member cannot be reached. Any answer will do, even a refusal.

        It makes a call, since grpcio tells only a call why there is no connection.
        """
        try:
            await self.call(pb.StatusRequest(), pb.StatusResponse, timeout_s=timeout_s)
        except errors.EtcdError as error:
            if error.code in (errors.Code.UNAVAILABLE, errors.Code.DEADLINE_EXCEEDED):
                raise

    async def snapshot(self) -> AsyncGenerator[pb.SnapshotResponse, None]:
        """Streams the database, without `timeout_s`. Closing the generator ends the call."""
        start: grpc.aio.UnaryStreamMultiCallable[bytes, pb.SnapshotResponse] = (
            self._channel.unary_stream(
                _PATHS[pb.SnapshotRequest], response_deserializer=pb.SnapshotResponse.FromString
            )
        )
        call = start(b"", metadata=self._metadata(require_leader=False))
        try:
            with translated():
                async for response in call:
                    yield response
        finally:
            call.cancel()

    def range_stream(self, request: pb.RangeRequest) -> RangeStreamCall:
        """It has no `timeout_s`. Use it inside `translated`."""
        start: grpc.aio.UnaryStreamMultiCallable[bytes, pb.RangeStreamResponse] = (
            self._channel.unary_stream(
                _RANGE_STREAM.path, response_deserializer=pb.RangeStreamResponse.FromString
            )
        )
        metadata = self._metadata(require_leader=not request.serializable)
        return start(request.SerializeToString(), metadata=metadata)

    def watch_stream(self) -> WatchCall:
        """The stream ends if the member loses its leader. Use it inside `translated`."""
        start: grpc.aio.StreamStreamMultiCallable[pb.WatchRequest, pb.WatchResponse] = (
            self._channel.stream_stream(
                _PATHS[pb.WatchRequest],
                pb.WatchRequest.SerializeToString,
                pb.WatchResponse.FromString,
            )
        )
        return start(metadata=self._metadata(require_leader=True))

    def _metadata(self, require_leader: bool) -> Metadata:
        signed = (("token", self.token),) if self.token else ()
        return (*signed, ("hasleader", "true")) if require_leader else signed


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except grpc.aio.AioRpcError as error:
        raise translate(error.code(), error.details()) from None
