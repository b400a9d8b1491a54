"""An HTTP/1.1 connection that has become a WebSocket: each message is one JSON document."""

import asyncio
from dataclasses import replace

from wsproto import WSConnection, events
from wsproto.connection import ConnectionState, ConnectionType
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import RemoteProtocolError

from petcd.api import errors
from petcd.net.call import HttpRequest, HttpResponse
from petcd.net.connection import ClientConnection, Session
from petcd.net.http import messages
from petcd.net.http.request_handler import RequestHandler

# A browser cannot set headers on a WebSocket, so etcd takes "Bearer, TOKEN" as its subprotocols.
_BEARER = "Bearer"
_TOKEN_COOKIE = "token="


class HandshakeError(Exception):
    pass


class WebSocketSession(Session):
    """Takes over from an `Http1Session`. It is the `ResponseWriter` of its only request."""

    def __init__(self, connection: ClientConnection, request: HttpRequest) -> None:
        """Accepts the upgrade, or raises HandshakeError with nothing written."""
        self._connection = connection
        self._engine = WSConnection(ConnectionType.SERVER)
        fields = [(n.encode("latin-1"), v.encode("latin-1")) for n, v in request.headers.items()]
        try:
            self._engine.initiate_upgrade_connection(fields, "/")
        except Exception as error:  # wsproto lets the errors of h11 and of codecs through.
            hint = str(error) if isinstance(error, RemoteProtocolError) else "a header is malformed"
            raise HandshakeError(hint) from error
        offer = next(self._engine.events())
        assert isinstance(offer, events.Request)
        headers = dict(request.headers)
        bearer = offer.subprotocols[:1] == [_BEARER]
        if token := "".join(offer.subprotocols[1:2]) if bearer else _cookie_token(request):
            headers.setdefault("authorization", token)
        connection.write(self._engine.send(events.AcceptConnection(_BEARER if bearer else None)))
        self.congested = False
        self._max_message_bytes = messages.max_body_bytes(connection.limits)
        self._message = bytearray()
        self._handler = RequestHandler(
            connection, replace(request, method="POST", headers=headers), self
        )
        self._started = self._handler.duplex
        if self._started:
            self._handler.start()

    def data_received(self, data: bytes) -> None:
        if not self._open:
            return
        self._engine.receive_data(data)
        for event in self._engine.events():
            if isinstance(event, events.CloseConnection):
                self._close(event.code)
                return
            if isinstance(event, events.Ping):
                self._send(event.response())
            elif isinstance(event, events.Message):
                part = event.data.encode() if isinstance(event.data, str) else bytes(event.data)
                self._on_part(part, event.message_finished)

    def pause_writing(self) -> None:
        self.congested = True
        self._connection.set_reading(False)

    def resume_writing(self) -> None:
        self.congested = False
        self._connection.set_reading(True)
        asyncio.get_running_loop().call_soon(self._handler.on_writable)

    def stop(self) -> None:
        self._handler.fail(errors.Stopped())
        self._close(CloseReason.GOING_AWAY)

    def abandon(self) -> None:
        self._handler.abandon()

    def send_whole(self, response: HttpResponse) -> None:
        if response.body:
            self.send_part(response.body, more=False)
        self.send_end()

    def send_head(self, head: HttpResponse) -> None:
        """A WebSocket has no place for a status. An error's body names its code."""

    def send_part(self, data: bytes, more: bool) -> None:
        text = (data if more else data.removesuffix(b"\n")).decode(errors="replace")
        self._send(events.TextMessage(text, message_finished=not more))

    def send_end(self) -> None:
        self._close(CloseReason.NORMAL_CLOSURE)

    def break_off(self) -> None:
        self._close(CloseReason.INTERNAL_ERROR)

    @property
    def _open(self) -> bool:
        return self._engine.state is ConnectionState.OPEN

    def _on_part(self, part: bytes, last: bool) -> None:
        if self._handler.duplex:
            self._handler.feed(part, last=False)
        elif not self._started:
            self._message += part
            if len(self._message) > self._max_message_bytes:
                self._handler.respond(messages.TOO_LARGE)
            elif last:
                self._started = True
                self._handler.start(bytes(self._message))
                self._message.clear()

    def _send(self, event: events.Event) -> None:
        if self._open:
            self._connection.write(self._engine.send(event))

    def _close(self, code: int) -> None:
        if self._open or self._engine.state is ConnectionState.REMOTE_CLOSING:
            self._connection.write(self._engine.send(events.CloseConnection(code)))
        self.hang_up()


def _cookie_token(request: HttpRequest) -> str:
    for cookie in map(str.strip, request.headers.get("cookie", "").split(";")):
        if cookie.startswith(_TOKEN_COOKIE):
            return cookie.removeprefix(_TOKEN_COOKIE).strip('"')
    return ""
