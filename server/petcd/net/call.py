"""What a service sees of a client, whichever protocol carried the request.

Everything is a plain callback on encoded messages: a task or a future per call would cost more
than the work that most calls ask for.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from petcd.api.errors import EtcdError
from petcd.api.methods import Kind
from petcd.net.meter import Meter

LONG_MESSAGE_BYTES = 1 << 20
"""From this size on, a message is sent in its parts, since joining them would hold up the loop."""


class Call(Protocol):
    """One RPC. Once it has ended, for whatever reason, its methods do nothing."""

    proposed: bool
    """The service sets this for a write, so that a client whose answer is dropped for lack of
    memory is told that the write was applied.
    """

    @property
    def ended(self) -> bool:
        """Whether it was answered or cancelled, is past its deadline, or lost its connection."""

    @property
    def congested(self) -> bool:
        """Whether the client reads too slowly. If so, send nothing until `Stream.on_writable`."""

    @property
    def common_name(self) -> str | None:
        """The CN of the client's verified certificate. Always None through the JSON gateway."""

    def metadata(self, name: bytes) -> bytes | None:
        """The value of a request header, by its lower-case name."""

    def charge_to(self, user: str) -> None:
        """From now on, the time and memory that its connection takes count as this user's."""

    def require_room(self, size_bytes: int) -> None:
        """Call it before each chunk of a long answer, since a stream's messages are not refused.

        Raises an EtcdError if memory is short, and the connection would have much left to read.
        """

    def reply(self, message: bytes) -> None:
        """Send the only message and end the call with OK."""

    def send(self, message: bytes) -> None:
        """Send one message of a stream."""

    def send_parts(self, parts: list[bytes]) -> None:
        """Like `send`, for a long message. Each part holds whole protobuf fields."""

    def finish(self) -> None:
        """End a stream with OK, after what was sent."""

    def fail(self, error: EtcdError) -> None:
        """End the call with an error, after what was sent."""


class Stream(Protocol):
    """The service's side of a streaming call. An EtcdError that it raises fails the call.

    A class that inherits from this ignores the events for which it has no method.
    """

    def on_message(self, message: bytes) -> None:
        return

    def on_half_close(self) -> None:
        """The client will send no more, and may go on reading."""
        return

    def on_writable(self) -> None:
        """The call is no longer congested. Never called from inside a method of the call."""
        return

    def on_end(self) -> None:
        """The call has ended. Called exactly once, also after `finish` and `fail`."""
        return


UnaryHandler = Callable[[Call, bytes], None]
StreamHandler = Callable[[Call], Stream]


@dataclass(frozen=True)
class HttpRequest:
    method: str
    path: str
    query: Mapping[str, list[str]] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    is_tls: bool = False
    common_name: str | None = None
    target: bytes = b""
    """The path and the query as the client spelled them."""
    remote_host: str = ""
    """The client's IP address, unless it came through a Unix socket."""


@dataclass(frozen=True)
class HttpResponse:
    status: int
    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


Respond = Callable[[HttpResponse], None]
HttpHandler = Callable[[HttpRequest, Respond], None]
RequestFilter = Callable[[HttpRequest], HttpResponse | Mapping[str, str]]
"""Sees each HTTP request before its handler. Returns an answer, or headers for the handler's."""


class HttpChannel(Protocol):
    """The answer to an HTTP request: `respond` alone, or `begin`, `write` and then `respond`."""

    @property
    def ended(self) -> bool:
        """Whether it was answered or lost its connection. The methods then do nothing."""

    @property
    def congested(self) -> bool:
        """Whether the client reads too slowly. If so, write nothing until `Stream.on_writable`."""

    def charge_to(self, user: str) -> None:
        """See `Call.charge_to`."""

    def respond(self, response: HttpResponse) -> None:
        """After `begin`, this only ends the answer, and `response` is not sent."""

    def begin(self, head: HttpResponse) -> None: ...

    def write(self, data: bytes, more: bool = False) -> None:
        """With `more`, the next write continues the same message."""

    def break_off(self) -> None:
        """After `begin`: end the answer so that the client sees that it is incomplete."""

    def hold(self, size_bytes: int, *, applied: bool) -> None:
        """Count a long answer against the port's memory budget until `release`.

        Raises an EtcdError if there is no room. With `applied`, that says that the write was
        applied.
        """

    def release(self, size_bytes: int) -> None:
        """Undo a `hold`. What is still held when the request ends is released without this."""


class HttpStream(Stream, Protocol):
    def fail(self, error: EtcdError) -> None:
        """The listener is ending the request, and the handler must tell the client why."""


@dataclass(frozen=True)
class HttpStreamRoute:
    """A handler that may answer in parts, hears when its client leaves, and takes WebSockets.

    A BIDI_STREAM is opened before its body has come, and gets each JSON object of the body as a
    message. The other kinds find the whole body in the request.
    """

    kind: Kind
    open: Callable[[HttpRequest, HttpChannel], HttpStream]


@dataclass(frozen=True)
class Routes:
    """What one listener serves.

    gRPC keys are paths such as b"/etcdserverpb.KV/Put". An HTTP key that ends in a slash matches
    everything below it. A handler may answer at once or later, and may raise an EtcdError.
    """

    unary: Mapping[bytes, UnaryHandler] = field(default_factory=dict)
    streams: Mapping[bytes, StreamHandler] = field(default_factory=dict)
    http: Mapping[str, HttpHandler] = field(default_factory=dict)
    http_streams: Mapping[str, HttpStreamRoute] = field(default_factory=dict)
    request_filter: RequestFilter = lambda _: {}
    meters: Mapping[bytes, Meter] = field(default_factory=lambda: defaultdict(Meter))
    """It has an entry for each path of `unary` and `streams`."""
    fallback: Callable[[HttpRequest], HttpStreamRoute | None] = lambda _: None
    """It may route an HTTP request whose exact path has no route. That takes no WebSockets."""
    grpc_refusal: str = ""
    """If the listener serves no gRPC, what it tells a client that sends some."""
