"""Makes an HTTP request look like an RPC. The handler sees a `Call`, and `net` an `HttpStream`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from petcd.api.errors import Code, EtcdError, Status, request_too_long
from petcd.api.methods import Kind, Method
from petcd.config.settings import Config
from petcd.net.call import HttpChannel, Routes, Stream
from petcd.net.grpc.calls import status_for
from petcd.node.protocols import Runtime
from petcd.services.http.json_gateway.decoding import decode
from petcd.services.http.json_gateway.writer import JsonWriter
from petcd.services.rpc.watch import GRPC_OVERHEAD_BYTES

_PASSED_HEADERS = (b"authorization", b"traceparent", b"tracestate")
_SPARE_VALUES = 50_000
_VALUES_PER_TXN_OP = 30


@dataclass(eq=False, repr=False)
class GatewayCall:
    _config: Config
    _runtime: Runtime
    _routes: Routes
    _method: Method
    _headers: Mapping[str, str]
    _channel: HttpChannel

    common_name = None
    proposed = False

    def __post_init__(self) -> None:
        self._path = self._method.path.encode()
        self._writer = JsonWriter(self._method, self._channel, self._runtime, self._on_drained)
        self._stream: Stream | None = None
        self._meter = self._routes.meters[self._path]
        self._meter.started += 1
        self._arrived_s = self._runtime.now_s()
        self._concluded = False

    def start(self, body: bytes) -> None:
        self._guard(self._start, body)

    # The methods of `Call`

    @property
    def ended(self) -> bool:
        return self._concluded or self._channel.ended

    @property
    def congested(self) -> bool:
        return not self.ended and self._writer.congested

    def metadata(self, name: bytes) -> bytes | None:
        key = name.decode()
        value = self._headers.get(f"grpc-metadata-{key}")
        if value is None and name in _PASSED_HEADERS:
            value = self._headers.get(key)
        if name == b":authority":
            value = self._headers.get("host")
        return None if value is None else value.encode("latin-1")

    def charge_to(self, user: str) -> None:
        self._channel.charge_to(user)

    def require_room(self, size_bytes: int) -> None:
        """Does nothing, since no call that answers in chunks has a path here."""

    def reply(self, message: bytes) -> None:
        self.send(message)
        self.finish()

    def send(self, message: bytes) -> None:
        self.send_parts([message])

    def send_parts(self, parts: list[bytes]) -> None:
        self._guard(self._send, parts)

    def finish(self) -> None:
        if self._conclude(Code.OK):
            self._writer.complete(None)

    def fail(self, error: EtcdError) -> None:
        if self._conclude(error.code):
            self._writer.complete(error)

    # The methods of `HttpStream`

    def on_message(self, message: bytes) -> None:
        if self._stream is not None and not self.ended:
            self._stream.on_message(self._decode(message))

    def on_half_close(self) -> None:
        if self._stream is not None and not self.ended:
            self._stream.on_half_close()

    def on_writable(self) -> None:
        self._writer.resume()

    def on_end(self) -> None:
        self._conclude(Code.CANCELLED)
        self._writer.discard()
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.on_end()

    def _start(self, body: bytes) -> None:
        routes, path, kind = self._routes, self._path, self._method.kind
        if path not in (routes.unary if kind is Kind.UNARY else routes.streams):
            raise Status(Code.UNIMPLEMENTED, f"unknown method {self._method.name}")
        if kind is Kind.BIDI_STREAM:
            self._stream = routes.streams[path](self)
            return
        message = self._decode(body)
        if kind is Kind.UNARY:
            routes.unary[path](self, message)
            return
        self._stream = routes.streams[path](self)
        if not self.ended:
            self._stream.on_message(message)
        self.on_half_close()

    def _decode(self, text: bytes) -> bytes:
        config = self._config
        max_values = _SPARE_VALUES + _VALUES_PER_TXN_OP * config.max_txn_ops
        message = decode(text, self._method.request, max_values)
        max_bytes = config.max_request_bytes + GRPC_OVERHEAD_BYTES
        if len(message) > max_bytes:
            raise request_too_long(len(message), max_bytes)
        self._meter.received_bytes += len(message)
        self._meter.received += 1
        return message

    def _send(self, parts: list[bytes]) -> None:
        self._meter.sent_bytes += sum(map(len, parts))
        self._meter.sent += 1
        self._writer.add(parts, applied=self.proposed)

    def _on_drained(self) -> None:
        if self._stream is not None:
            self._guard(self._stream.on_writable)

    def _conclude(self, code: Code) -> bool:
        """Records the end of the call. Returns False if it had ended before."""
        if self._concluded:
            return False
        self._concluded = True
        code = Code.CANCELLED if self._channel.ended else code
        self._meter.end(self, code, self._runtime.now_s() - self._arrived_s)
        return True

    def _guard(self, action: Callable[..., None], *arguments: object) -> None:
        """Some actions run on the node's runtime, where an exception would stop the member."""
        if self.ended:
            return
        try:
            action(*arguments)
        except Exception as error:
            self.fail(status_for(error, self._method.path))
