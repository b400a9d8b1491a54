"""The interfaces between an HTTP/2 session and the requests on its streams."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from petcd.api.errors import EtcdError
from petcd.net.limits.memory_budget import ConnectionBudget

Headers = Sequence[tuple[bytes, bytes]]
RequestHeaders = Mapping[bytes, bytes]
"""Holds the first value of each name. Requests with equal headers share one, so never change it."""

FRAME_BYTES = 16 * 1024
"""The largest frame that every client accepts. A longer body takes turns with other streams."""


class Http2Stream(Protocol):
    """One request and its answer, as the session sees them: a gRPC call or a plain HTTP request."""

    ended: bool
    """The answer is complete, or no longer wanted."""

    half_closed: bool
    """The request is complete."""

    arrived_s: float
    headers: RequestHeaders

    def receive(self, data: bytes, last: bool) -> None:
        """Takes a piece of the request's body. May raise a StreamError."""

    def fail(self, error: EtcdError) -> None: ...

    def abandon(self) -> None:
        """The stream was reset, or its connection lost, before the answer was complete."""


class Http2Transport(Protocol):
    """The session, as its streams see it. Output for a stream that is gone is dropped."""

    max_message_bytes: int
    common_name: str | None
    budget: ConnectionBudget

    backlogged: bool
    """The client has too many answers to read, so new requests must go through `defer`."""

    @property
    def write(self) -> Callable[[int, bytes], None]:
        """Add to the body of a stream."""

    @property
    def congested(self) -> Callable[[int], bool]:
        """Whether a stream should send no more for now."""

    def charge_to(self, user: str) -> None:
        """See `Call.charge_to`."""

    def has_room(self, size_bytes: int, *, streamed: bool) -> bool:
        """Whether a message of more than a frame may be queued for the client.

        It may not if too much is unread on this connection or, unless `streamed`, on the whole
        port. A stream is exempt from the port's budget because `congested` already bounds it.
        """

    def respond(self, stream_id: int, message: bytes) -> None:
        """Send the only message of a gRPC call, of about one frame, and the status OK."""

    def begin(self, stream_id: int, headers: Headers) -> None:
        """Start an answer whose body takes turns with the others."""

    def end(self, stream_id: int, trailers: Headers) -> None:
        """Complete what `begin` started. Without a `begin`, `trailers` is the whole answer."""

    def break_off(self, stream_id: int) -> None:
        """Reset a stream whose answer cannot be completed."""

    def when_writable(self, stream_id: int, callback: Callable[[], None]) -> None:
        """Call back once, when the stream is no longer congested."""

    def send_away(self) -> None:
        """See `Session.send_away`."""

    def defer(self, start: Callable[[], None], size_bytes: int) -> None:
        """Call `start` once the connection is no longer `backlogged`. May raise an EtcdError."""
