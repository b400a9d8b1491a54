"""The client's side of one gRPC connection, with which a standby or a backup reads its source.

grpcio spends 130 µs on each message that it receives, and etcd sends one for each revision, so it
could not keep up. It also reconnects unseen, perhaps to another cluster, and does not say whether a
call that failed was sent. This connection never reconnects, and says so.
"""

import asyncio
from collections import deque
from collections.abc import Iterable
from typing import cast
from urllib.parse import unquote

from petcd.api import errors
from petcd.api.encoding import MAX_RESPONSE_BYTES
from petcd.api.errors import EtcdError
from petcd.api.outbound import Broken, NotSent, Receiver
from petcd.net.grpc.framing import CONTENT_TYPE, PREFIX, MessageReader
from petcd.net.grpc.transport import Headers
from petcd.net.http2 import frames, hpack
from petcd.net.http2.frames import HEAD, ProtocolError, frame

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
# How far the server may get ahead of a receiver that is congested.
_STREAM_WINDOW_BYTES = 4 << 20
_FRAME_BYTES = 16_384
_MAX_FIELDS = 1000
_CANCEL = (8).to_bytes(4)


class ClientCall:
    def __init__(self, client: "GrpcClient", head: bytes, body: bytes, receiver: Receiver) -> None:
        self.id = 0
        self.head = head
        self.unsent = memoryview(body)
        self.window_bytes = 0
        # What has been received since the server's window was last refilled.
        self.received_bytes = 0
        self.reader = MessageReader(MAX_RESPONSE_BYTES, None)
        self.receiver = receiver
        self._client = client

    def resume(self) -> None:
        self._client.refill(self)

    def cancel(self) -> None:
        self._client.cancel(self)


class GrpcClient(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, scheme: str, authority: str) -> None:
        self._origin = ((b":scheme", scheme.encode()), (b":authority", authority.encode()))
        # Why no more calls can start, once that is so.
        self._ended = ""
        self._input = b""
        self._output: list[bytes] = []
        self._decoder = hpack.Decoder(_MAX_FIELDS)
        self._block, self._block_ends_stream = b"", False
        self._next_id = 1
        self._open: dict[int, ClientCall] = {}
        # Calls that wait for the server's limit on streams, and calls with more to send.
        self._queued: deque[ClientCall] = deque()
        self._sending: dict[ClientCall, None] = {}
        self._max_streams = frames.MAX_31_BITS
        self._window_bytes = self._initial_window_bytes = frames.DEFAULT_WINDOW_BYTES
        self._received_bytes = 0
        self._has_settings = False

    @property
    def usable(self) -> bool:
        return not self._ended

    def start(
        self, path: str, requests: Iterable[bytes], metadata: Headers, receiver: Receiver
    ) -> ClientCall:
        """Sends all the requests of a call, and then half-closes it."""
        fields: tuple[tuple[bytes, bytes], ...]
        fields = ((b":method", b"POST"), *self._origin, (b":path", path.encode()))
        fields += ((b"content-type", CONTENT_TYPE), (b"te", b"trailers"), *metadata)
        body = b"".join(PREFIX.pack(0, len(it)) + it for it in requests)
        call = ClientCall(self, hpack.encode(fields), body, receiver)
        self._queued.append(call)
        self._advance()
        return call

    def close(self) -> None:
        """Closes the connection once the calls on it have ended."""
        self._ended = self._ended or "the connection is closed"
        self._advance()

    def abort(self) -> None:
        self._fail("the connection is closed")

    def cancel(self, call: ClientCall) -> None:
        if call in self._queued:
            self._queued.remove(call)
        elif call.id in self._open:
            self._send(frame(frames.RST_STREAM, 0, call.id, _CANCEL))
            self._end(call, errors.Canceled())
            self._advance()

    def refill(self, call: ClientCall) -> None:
        is_due = call.received_bytes >= _STREAM_WINDOW_BYTES // 4
        if is_due and call.id in self._open and not call.receiver.congested:
            self._send(frame(frames.WINDOW_UPDATE, 0, call.id, call.received_bytes.to_bytes(4)))
            call.received_bytes = 0

    # Sending

    def _advance(self) -> None:
        while self._queued and (self._ended or len(self._open) < self._max_streams):
            call = self._queued.popleft()
            if self._ended:
                call.receiver.on_end(NotSent(self._ended))
            else:
                self._begin(call)
        for call in list(self._sending):
            self._send_body(call)
        if self._ended and not self._open:
            self._transport.abort()

    def _begin(self, call: ClientCall) -> None:
        call.id, call.window_bytes = self._next_id, self._initial_window_bytes
        self._next_id += 2
        if self._next_id > frames.MAX_31_BITS:
            self._ended = "the connection has run out of stream IDs"
        self._open[call.id] = call
        self._sending[call] = None
        self._send(frame(frames.HEADERS, frames.END_HEADERS, call.id, call.head))

    def _send_body(self, call: ClientCall) -> None:
        while call.unsent:
            size = min(len(call.unsent), call.window_bytes, self._window_bytes, _FRAME_BYTES)
            if size <= 0:
                return
            data, call.unsent = bytes(call.unsent[:size]), call.unsent[size:]
            call.window_bytes -= size
            self._window_bytes -= size
            self._send(frame(frames.DATA, 0 if call.unsent else frames.END_STREAM, call.id, data))
        del self._sending[call]

    def _send(self, data: bytes) -> None:
        # The frames of one turn of the loop share one write.
        if not self._output:
            asyncio.get_running_loop().call_soon(self._flush)
        self._output.append(data)

    def _flush(self) -> None:
        output, self._output = self._output, []
        if not self._transport.is_closing():
            self._transport.write(b"".join(output))

    # Receiving

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        settings = frames.SETTING.pack(frames.ENABLE_PUSH, 0)
        settings += frames.SETTING.pack(frames.INITIAL_WINDOW_SIZE, _STREAM_WINDOW_BYTES)
        growth = (frames.MAX_31_BITS - frames.DEFAULT_WINDOW_BYTES).to_bytes(4)
        self._send(_PREFACE + frame(frames.SETTINGS, 0, 0, settings))
        self._send(frame(frames.WINDOW_UPDATE, 0, 0, growth))

    def connection_lost(self, exc: Exception | None) -> None:
        hint = "" if self._has_settings else " at once; check http:// against https://"
        self._fail(str(exc or "") or f"the server closed the connection{hint}")

    def _fail(self, cause: str) -> None:
        self._ended = self._ended or cause
        for call in list(self._open.values()):
            self._end(call, Broken(cause))
        self._advance()

    def data_received(self, data: bytes) -> None:
        data, start = self._input + data, 0
        try:
            while len(data) - start >= HEAD.size:
                sized, flags, stream_id = HEAD.unpack_from(data, start)
                size, kind = sized >> 8, sized & 0xFF
                if size > _FRAME_BYTES or not (self._has_settings or kind == frames.SETTINGS):
                    raise ProtocolError("it does not speak gRPC; check http:// against https://")
                end = start + HEAD.size + size
                if end > len(data):
                    break
                self._on_frame(kind, flags, stream_id, data[start + HEAD.size : end])
                start = end
        except (ProtocolError, EtcdError) as error:
            self._fail(f"the server's answer cannot be read: {error}")
            return
        self._input = data[start:]
        if self._received_bytes > frames.MAX_31_BITS // 2:
            self._send(frame(frames.WINDOW_UPDATE, 0, 0, self._received_bytes.to_bytes(4)))
            self._received_bytes = 0
        self._advance()

    def _on_frame(self, kind: int, flags: int, stream_id: int, payload: bytes) -> None:
        call = self._open.get(stream_id)
        if kind == frames.DATA:
            self._received_bytes += len(payload)
            if call:
                self._on_data(call, flags, payload)
        elif kind in (frames.HEADERS, frames.CONTINUATION):
            self._on_headers(call, kind, flags, payload)
        elif kind == frames.WINDOW_UPDATE and not stream_id:
            self._window_bytes += int.from_bytes(payload)
        elif kind == frames.WINDOW_UPDATE and call:
            call.window_bytes += int.from_bytes(payload)
        elif kind == frames.RST_STREAM and call:
            code = int.from_bytes(payload)
            outcome = NotSent if code == frames.ErrorCode.REFUSED_STREAM else Broken
            self._end(call, outcome(f"the server reset the call with code {code}"))
        elif kind == frames.SETTINGS and not flags & frames.ACK:
            self._on_settings(payload)
        elif kind == frames.PING and not flags & frames.ACK:
            self._send(frame(frames.PING, frames.ACK, 0, payload))
        elif kind == frames.GOAWAY:
            self._ended = "the server is going away"
            last_id = int.from_bytes(payload[:4]) & frames.MAX_31_BITS
            for refused in [it for it in self._open.values() if it.id > last_id]:
                self._end(refused, NotSent(self._ended))

    def _on_data(self, call: ClientCall, flags: int, payload: bytes) -> None:
        call.received_bytes += len(payload)
        for message in call.reader.feed(frames.content(payload, flags & frames.PADDED)):
            call.receiver.on_message(message)
        if flags & frames.END_STREAM:
            self._end(call, Broken("the answer ended without a gRPC status"))
        else:
            self.refill(call)

    def _on_headers(self, call: ClientCall | None, kind: int, flags: int, payload: bytes) -> None:
        if kind == frames.HEADERS:
            self._block = frames.content(payload, flags)
            self._block_ends_stream = bool(flags & frames.END_STREAM)
        elif len(self._block) > _STREAM_WINDOW_BYTES:
            raise ProtocolError("a header block does not end")
        else:
            self._block += payload
        if not flags & frames.END_HEADERS:
            return
        # Every block is decoded, even for a call that has ended, since it may change the table.
        fields = dict(self._decoder.decode(self._block)[0])
        if not call:
            return
        status = fields.get(b"grpc-status", b"")
        if status.isdigit():
            text = unquote(fields.get(b"grpc-message", b""))
            self._end(call, errors.from_status(int(status), text) if int(status) else None)
        elif self._block_ends_stream or fields.get(b":status") != b"200":
            http_status = fields.get(b":status", b"").decode(errors="replace")
            self._end(call, Broken(f"the server answered with HTTP {http_status}, not with gRPC"))

    def _on_settings(self, payload: bytes) -> None:
        if len(payload) % frames.SETTING.size:
            raise ProtocolError("its settings are cut off")
        self._has_settings = True
        for setting, value in frames.SETTING.iter_unpack(payload):
            if setting == frames.MAX_CONCURRENT_STREAMS:
                self._max_streams = value
            elif setting == frames.INITIAL_WINDOW_SIZE:
                for call in self._open.values():
                    call.window_bytes += value - self._initial_window_bytes
                self._initial_window_bytes = value
        self._send(frame(frames.SETTINGS, frames.ACK, 0))

    def _end(self, call: ClientCall, error: EtcdError | None) -> None:
        del self._open[call.id]
        if call in self._sending:
            # The server has answered early, and would count the stream as open.
            del self._sending[call]
            self._send(frame(frames.RST_STREAM, 0, call.id, _CANCEL))
        call.receiver.on_end(error)
