"""TLS between a socket and a protocol, to which it is the transport.

asyncio's own layer fixes its context when the port is bound, and reports a failed handshake only in
debug mode. Here the protocol is connected at once, so its timers cover the handshake too; what it
writes is held, and it is given nothing, until the other end has passed every check.
"""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast

from cryptography import x509

from petcd.net.link import describe_address
from petcd.net.tls_rules import Rejected, Rules, common_name

_RECORD_BYTES = 16 * 1024
# A memory BIO never shrinks, so a big reply passes through it in pieces.
_PIECE_BYTES = 4 * _RECORD_BYTES
_LINGER_S = 0.25
_CAUSES = {
    "HTTP_REQUEST": "it sent plain HTTP to a TLS port",
    "WRONG_VERSION_NUMBER": "it does not speak TLS",
    "PEER_DID_NOT_RETURN_A_CERTIFICATE": "it did not provide a certificate",
}

#: Raises Rejected if the certificate is not one for this IP address.
AddressCheck = Callable[[x509.Certificate, str], Awaitable[None]]

log = logging.getLogger(__name__)


class TlsLayer(asyncio.Transport, asyncio.Protocol):
    _socket: asyncio.Transport

    def __init__(
        self,
        protocol: asyncio.Protocol,
        context: ssl.SSLContext,
        rules: Rules,
        *,
        dialled_host: str | None = None,
        check_address: AddressCheck | None = None,
    ) -> None:
        super().__init__()
        self._protocol = protocol
        self._rules = rules
        self._check_address = check_address
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(
            self._incoming, self._outgoing, dialled_host is None, dialled_host
        )
        self._held: list[bytes] = []
        self._open = False
        self._ended = False
        self._heard = False
        self._half_closed = False
        self._address: Any = None
        self._common_name: str | None = None
        self._failure: ConnectionError | None = None
        self._pending: asyncio.Task[None] | asyncio.TimerHandle | None = None

    # What the socket tells.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        self._address = transport.get_extra_info("peername")
        self._protocol.connection_made(self)
        if not (self._tls.server_side or self.is_closing()):
            self._shake_hands()

    def data_received(self, data: bytes) -> None:
        if self._ended:
            return
        self._incoming.write(data)
        if self._open:
            self._decrypt()
        elif not self._pending:
            self._heard = True
            self._shake_hands()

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
        # A connection that sends nothing is a probe.
        if not (self._open or self._failure) and (self._heard or not self._tls.server_side):
            self._report("the connection ended during the handshake")
        self._protocol.connection_lost(self._failure or exc)
        # The protocol refers to us. With the cycle broken, the buffers are freed at once.
        self._protocol = asyncio.Protocol()

    # What the protocol asks.

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._ended:
            return
        if not self._open:
            self._held.append(bytes(data))
            return
        try:
            if len(data) <= _PIECE_BYTES:
                self._tls.write(data)
                self._socket.write(self._outgoing.read())
                return
            whole, pieces = memoryview(data), []
            for start in range(0, len(whole), _PIECE_BYTES):
                self._tls.write(whole[start : start + _PIECE_BYTES])
                pieces.append(self._outgoing.read())
            self._socket.writelines(pieces)
        except ssl.SSLError as error:
            self._fail(_cause(error))

    def write_eof(self) -> None:
        """Unlike a socket's, this ends reading too."""
        self._say_goodbye()
        self._socket.write_eof()

    def close(self) -> None:
        self._say_goodbye()
        self._socket.close()

    def abort(self) -> None:
        self._ended = True
        self._socket.abort()

    def is_closing(self) -> bool:
        return self._failure is not None or self._socket.is_closing()

    def pause_reading(self) -> None:
        self._socket.pause_reading()

    def resume_reading(self) -> None:
        self._socket.resume_reading()

    def get_write_buffer_size(self) -> int:
        return self._socket.get_write_buffer_size()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._socket.set_write_buffer_limits(high, low)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        own = {"ssl_object": self._tls, "common_name": self._common_name}
        return own[name] if name in own else self._socket.get_extra_info(name, default)

    def _decrypt(self) -> None:
        incoming, read = self._incoming, self._tls.read
        records, finished, cause = [], False, ""
        try:
            # OpenSSL takes one record at a time, so asking the BIO spares an exception a read.
            while incoming.pending:
                if not (record := read(_RECORD_BYTES)):
                    finished = True
                    break
                records.append(record)
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            cause = _cause(error)
        if records:
            self._protocol.data_received(b"".join(records))
        if cause:
            self._fail(cause)
        elif finished and not self.eof_received():
            self.close()

    def _shake_hands(self) -> None:
        try:
            self._tls.do_handshake()
            certificate = self._rules.admit(self._tls)
        except ssl.SSLWantReadError:
            self._flush()
            return
        except (ssl.SSLError, Rejected) as error:
            self._fail(_cause(error))
            return
        self._flush()
        self._common_name = common_name(certificate) if certificate else None
        if certificate and self._check_address and isinstance(self._address, tuple):
            self._socket.pause_reading()
            self._pending = asyncio.ensure_future(self._vet(self._check_address, certificate))
        else:
            self._begin()

    async def _vet(self, check: AddressCheck, certificate: x509.Certificate) -> None:
        cause = ""
        try:
            await check(certificate, self._address[0])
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
        self._decrypt()

    def _flush(self) -> None:
        if self._outgoing.pending and not self._socket.is_closing():
            self._socket.write(self._outgoing.read())

    def _say_goodbye(self) -> None:
        if self._open and not self._ended:
            with suppress(ssl.SSLError):  # It would wait for the other end's goodbye.
                self._tls.unwrap()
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
        if self._tls.server_side:  # A dialler reports for itself.
            fields = {"remote-addr": describe_address(self._address), "error": cause}
            verb = "closed" if self._open else "rejected"
            log.warning(
                f"{verb} connection on {self._rules.side} endpoint", extra={"fields": fields}
            )


def _cause(error: ssl.SSLError | Rejected) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not valid: {error.verify_message}"
    reason = getattr(error, "reason", None)
    if not reason:
        return str(error)
    words = reason.lower().replace("_", " ")
    _, is_alert, alert = words.partition(" alert ")
    return f"it refused us: {alert}" if is_alert else _CAUSES.get(reason, words)
