"""TLS between a socket and a protocol, to which it is the transport.

asyncio's own layer fixes its context when the port is bound, and reports a failed handshake only in
debug mode. Here the protocol is connected at once, so its timers cover the handshake too; what it
writes is held, and it is given nothing, until the other end has passed every check.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any, cast

from petcd.net.connection import ClientConnection, Session, describe_address
from petcd.net.tls.endpoint import TlsEndpoint
from petcd.net.tls.openssl import PIECE_BYTES, TlsSession
from petcd.net.tls.peer_address import check_address
from petcd.net.tls.rechecks import PresentedChain
from petcd.net.tls.rules import parse_presented
from petcd.net.x509.alerts import Rejected
from petcd.net.x509.names import Sans

_LINGER_S = 0.25
_HANDSHAKE_RECORD = b"\x16"
# These methods of a transport have nothing to do with TLS, so the socket's own are used.
_PASSED_ON = ("pause_reading", "resume_reading", "get_write_buffer_size", "set_write_buffer_limits")

log = logging.getLogger(__name__)


class TlsLayer(asyncio.Transport, asyncio.Protocol):
    _socket: asyncio.Transport
    _session: TlsSession

    def __init__(
        self, protocol: asyncio.Protocol, endpoint: TlsEndpoint, dialled_host: str | None = None
    ) -> None:
        super().__init__()
        #: It is called once the other end has passed every check.
        self.on_open: Callable[[], None] | None = None
        self._protocol = protocol
        self._endpoint = endpoint
        self._dialled_host = dialled_host
        self._accepted = dialled_host is None
        self._chain: PresentedChain | None = None
        #: The input so far while the handshake waits in its queue, and None once it has started.
        self._client_hello: bytes | None = b""
        self._held: list[bytes] = []
        self._open = False
        self._ended = False
        self._half_closed = False
        self._address: Any = None
        self._failure: ConnectionError | None = None
        self._pending: asyncio.Task[None] | asyncio.TimerHandle | None = None

    # Called by the socket.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        self._address = transport.get_extra_info("peername")
        for name in _PASSED_ON:
            setattr(self, name, getattr(transport, name))
        self._protocol.connection_made(self)
        if not self._accepted:
            self._start()

    def data_received(self, data: bytes) -> None:
        if self._ended:
            return
        if self._open:
            self._decrypt(data)
        elif self._client_hello is None:
            self._handshake(data)
        else:
            self._client_hello += data
            self._endpoint.handshakes.wait(self._start)
            # Two cases skip the queue: what is not TLS costs nothing to refuse, and a long input
            # must not stay in memory.
            if len(self._client_hello) > PIECE_BYTES or self._client_hello[:1] != _HANDSHAKE_RECORD:
                self._start()

    def eof_received(self) -> bool:
        if self._ended or not self._open:
            return False
        if self._half_closed:
            return True
        self._half_closed = True
        return bool(self._protocol.eof_received())

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended = True
        if self._pending:
            self._pending.cancel()
        self._endpoint.handshakes.leave(self._start)
        self._endpoint.rechecks.discard(self._fail)
        # A connection that sends nothing is a probe.
        if not (self._open or self._failure or self._client_hello == b""):
            self._report("the connection ended during the handshake")
        self._protocol.connection_lost(self._failure or exc)
        # The protocol and the session refer back to us. Breaking the cycles frees the buffers now.
        self._protocol = asyncio.Protocol()
        vars(self).pop("_session", None)
        if self._chain:
            self._chain.give_notice = None

    # Called by the protocol.

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol = cast(asyncio.Protocol, protocol)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._ended:
            return
        if not self._open:
            self._held.append(bytes(data))
            return
        encrypt = self._session.encrypt
        try:
            if len(data) <= PIECE_BYTES:
                self._socket.write(encrypt(bytes(data)))
            else:
                starts = range(0, len(data), PIECE_BYTES)
                self._socket.writelines(
                    [encrypt(bytes(data[at : at + PIECE_BYTES])) for at in starts]
                )
        except Rejected as error:
            self._fail(str(error))

    def write_eof(self) -> None:
        """Unlike a socket's, this ends reading too."""
        self._send_close_notify()
        self._socket.write_eof()

    def close(self) -> None:
        self._send_close_notify()
        self._socket.close()

    def abort(self) -> None:
        self._ended = True
        self._socket.abort()

    def is_closing(self) -> bool:
        return self._failure is not None or self._socket.is_closing()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "common_name":
            return self._chain and self._chain.presented[0].common_name
        return name == "is_tls" or self._socket.get_extra_info(name, default)

    def _decrypt(self, data: bytes) -> None:
        session = self._session
        try:
            data = session.decrypt(data)
        except Rejected as error:
            self._fail(str(error))
            return
        if data:
            self._protocol.data_received(data)
        if session.has_ended and not self.eof_received():
            self.close()

    def _start(self) -> None:
        if self._client_hello is None or self.is_closing():
            return
        side, host = self._endpoint.side, self._dialled_host
        trusts_server = side.self_signed or side.trusts_any_server
        verifies = side.requires_certificate if self._accepted else not trusts_server
        self._session = TlsSession(
            self._endpoint.context(server=self._accepted),
            self._verify if verifies else None,
            host or "",
        )
        client_hello, self._client_hello = self._client_hello, None
        self._handshake(client_hello)

    def _verify(self, presented: list[bytes]) -> None:
        chain = PresentedChain(parse_presented(presented), self._dialled_host)
        chain.check(self._endpoint.trust.rules(), time.time())
        self._chain = chain

    def _handshake(self, data: bytes) -> None:
        try:
            is_over = self._session.handshake(data)
        except Rejected as error:
            self._fail(str(error))
            return
        self._flush()
        if not is_over or self._pending:
            return
        chain = self._chain
        if chain:
            chain.give_notice = self._send_away
            self._endpoint.rechecks.add(self._fail, chain)
        checks_address = self._accepted and self._endpoint.side.checks_address
        if chain and checks_address and isinstance(self._address, tuple):
            self._socket.pause_reading()
            self._pending = asyncio.ensure_future(self._check_address(chain.presented[0].sans))
        else:
            self._begin()

    def _send_away(self) -> None:
        if isinstance(self._protocol, ClientConnection | Session):
            self._protocol.send_away()

    async def _check_address(self, sans: Sans) -> None:
        cause = ""
        try:
            await check_address(sans, self._address[0])
        except Rejected as error:
            cause = str(error)
        if self.is_closing():
            return
        self._socket.resume_reading()
        if cause:
            self._fail(cause)
        else:
            self._begin()

    def _begin(self) -> None:
        self._open = True
        if self._held:
            self.write(b"".join(self._held))
            self._held.clear()
        on_open, self.on_open = self.on_open, None
        if on_open:
            on_open()
        self._decrypt(b"")

    def _flush(self) -> None:
        if (output := self._session.output()) and not self._socket.is_closing():
            self._socket.write(output)

    def _send_close_notify(self) -> None:
        if self._open and not self._ended:
            self._session.send_close_notify()
            self._flush()
        self._ended = True

    def _fail(self, cause: str) -> None:
        if self._ended or self.is_closing():
            return
        self._ended = True
        self._report(cause)
        # Closing with input unread sends a TCP reset, which can overtake the alert.
        self._flush()
        self._socket.write_eof()
        self._pending = asyncio.get_running_loop().call_later(_LINGER_S, self._socket.abort)

    def _report(self, cause: str) -> None:
        self._failure = ConnectionError(f"TLS: {cause}")
        if self._accepted:  # The side that dials logs its own failures.
            fields = {"remote-addr": describe_address(self._address), "error": cause}
            verb = "closed" if self._open else "rejected"
            log.warning(
                f"{verb} connection on {self._endpoint.side.name} endpoint",
                extra={"fields": fields},
            )


class OptionalTlsLayer(TlsLayer):
    """Serves a port that is both http and https. The first byte tells which a client speaks."""

    _is_plain = False

    def data_received(self, data: bytes) -> None:
        if self._client_hello == b"" and not data.startswith(_HANDSHAKE_RECORD):
            self._is_plain = self._open = True
            self._client_hello = None
        super().data_received(data)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if not self._is_plain:
            super().write(data)
        elif not self._ended:
            self._socket.write(data)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if self._is_plain:
            return self._socket.get_extra_info(name, default)
        return super().get_extra_info(name, default)

    def _decrypt(self, data: bytes) -> None:
        if self._is_plain:
            self._protocol.data_received(data)
        else:
            super()._decrypt(data)

    def _send_close_notify(self) -> None:
        self._ended |= self._is_plain
        super()._send_close_notify()
