"""TLS sessions over memory buffers, on the OpenSSL that the `cryptography` package ships.

The standard library's `ssl` cannot leave the verdict on a certificate to its caller, and loads keys
only from paths. pyOpenSSL, which wraps this same binding, needs memory that is both writable and
executable for its callbacks, and systemd's MemoryDenyWriteExecute forbids that. ctypes does not.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any

from cryptography.hazmat.bindings.openssl.binding import Binding

from petcd.config.urls import is_ip
from petcd.net.x509 import alerts
from petcd.net.x509.alerts import Alert, Rejected

_ffi: Any = Binding.ffi
_lib: Any = Binding.lib

#: The most that one call of `TlsSession.encrypt` takes. OpenSSL's memory buffers never shrink.
PIECE_BYTES = 64 * 1024

_VERSIONS = {"TLS1.2": _lib.TLS1_2_VERSION, "TLS1.3": _lib.TLS1_3_VERSION, "": 0}
_DEFAULT_SUITES = ("ECDHE+AESGCM", "ECDHE+CHACHA20", "ECDHE+AES", "!AESCCM")
_PROTOCOLS = (b"\x02h2", b"\x08http/1.1")
_VERIFY_ERRORS = {
    Alert.BAD: _lib.X509_V_ERR_CERT_REJECTED,
    Alert.REVOKED: _lib.X509_V_ERR_CERT_REVOKED,
    Alert.EXPIRED: _lib.X509_V_ERR_CERT_HAS_EXPIRED,
    Alert.UNKNOWN_CA: _lib.X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY,
}
_CAUSES = {
    "http request": "it sent plain HTTP to a TLS port",
    "wrong version number": "it does not speak TLS",
    "peer did not return a certificate": "it did not provide a certificate",
}

#: Takes the other end's certificates in DER, its own first. Raises Rejected.
Verifier = Callable[[list[bytes]], None]


class TlsContext:
    """The settings that sessions share. It and its sessions belong to one thread."""

    def __init__(self, *, server: bool, oldest: str, newest: str, suites: Sequence[str]) -> None:
        """`suites` are OpenSSL's names for those of TLS 1.2."""
        self.server = server
        self.handle = handle = _ffi.gc(_lib.SSL_CTX_new(_lib.TLS_method()), _lib.SSL_CTX_free)
        self.scratch = _ffi.new("char[]", 2 * PIECE_BYTES)
        self.scratch_view = _ffi.buffer(self.scratch)
        _lib.SSL_CTX_set_min_proto_version(handle, _VERSIONS[oldest])
        _lib.SSL_CTX_set_max_proto_version(handle, _VERSIONS[newest])
        # The `Verifier`, and not OpenSSL, decides which keys and signatures are strong enough.
        ciphers = ":".join(("@SECLEVEL=0", *(suites or _DEFAULT_SUITES)))
        if _lib.SSL_CTX_set_cipher_list(handle, ciphers.encode()) != 1:
            raise ValueError(f"OpenSSL has none of the cipher suites: {_take_error()}")
        # Otherwise OpenSSL checks every signature in a stranger's chain, however costly its keys.
        _lib.SSL_CTX_set_verify_depth(handle, 0)
        # Resumption would save little on long-lived connections, and it presents no certificates.
        _lib.SSL_CTX_set_session_cache_mode(handle, _lib.SSL_SESS_CACHE_OFF)
        options = _lib.SSL_OP_NO_TICKET | _lib.SSL_OP_NO_RENEGOTIATION | _lib.SSL_OP_NO_COMPRESSION
        _lib.SSL_CTX_set_options(handle, options | _lib.SSL_OP_CIPHER_SERVER_PREFERENCE)
        _lib.SSL_CTX_set_mode(handle, _lib.SSL_MODE_RELEASE_BUFFERS)
        if server:
            _lib.SSL_CTX_set_keylog_callback(handle, _ON_SECRET)

    def use_key_pair(self, chain: Sequence[bytes], key: bytes) -> None:
        """Takes the certificates and the key in DER. Raises ValueError."""
        for depth, der in enumerate(chain):
            certificate = _decode(_lib.d2i_X509_bio, der, "a certificate")
            if depth:
                # The context now owns it.
                _lib.SSL_CTX_add_extra_chain_cert(self.handle, certificate)
            elif not _lib.SSL_CTX_use_certificate(
                self.handle, _ffi.gc(certificate, _lib.X509_free)
            ):
                raise ValueError(f"the certificate is not one for TLS: {_take_error()}")
        private = _ffi.gc(_decode(_lib.d2i_PrivateKey_bio, key, "the key"), _lib.EVP_PKEY_free)
        used = _lib.SSL_CTX_use_PrivateKey(self.handle, private)
        matches = used and _lib.SSL_CTX_check_private_key(self.handle)
        _lib.ERR_clear_error()
        if not matches:
            raise ValueError("the key does not belong to the certificate")

    def serve_http(self) -> None:
        _lib.SSL_CTX_set_alpn_select_cb(self.handle, _ON_PROTOCOLS, _ffi.NULL)

    def ask_for_http2(self) -> None:
        _lib.SSL_CTX_set_alpn_protos(self.handle, b"\x02h2", 3)


class TlsSession:
    """One connection. After a call raises Rejected, `output` may hold an alert to send."""

    def __init__(self, context: TlsContext, verify: Verifier | None, server_name: str = "") -> None:
        """With `verify`, the other end must present a certificate."""
        self.has_ended = False
        self._context = context
        self._verify = verify
        self._rejection: Rejected | None = None
        self._traffic_secret = self._alert = b""
        self._scratch, self._view = context.scratch, context.scratch_view
        self._ssl = ssl = _ffi.gc(_lib.SSL_new(context.handle), _lib.SSL_free)
        self._incoming, self._outgoing = (_lib.BIO_new(_lib.BIO_s_mem()) for _ in range(2))
        _lib.SSL_set_bio(ssl, self._incoming, self._outgoing)
        (_lib.SSL_set_accept_state if context.server else _lib.SSL_set_connect_state)(ssl)
        if verify:
            mode = _lib.SSL_VERIFY_PEER | _lib.SSL_VERIFY_FAIL_IF_NO_PEER_CERT
            _lib.SSL_set_verify(ssl, mode, _ON_CERTIFICATE)
        if server_name and not is_ip(server_name):
            _lib.SSL_set_tlsext_host_name(ssl, server_name.rstrip(".").encode())

    def handshake(self, data: bytes) -> bool:
        """Feeds the handshake, and returns whether it is complete and verified. Raises Rejected."""
        _lib.BIO_write(self._incoming, data, len(data))
        _lib.ERR_clear_error()
        _current.session = self
        try:
            result = _lib.SSL_do_handshake(self._ssl)
        finally:
            _current.session = None
        if result != 1:
            if _lib.SSL_get_error(self._ssl, result) == _lib.SSL_ERROR_WANT_READ:
                return False
            cause = _take_error()
            raise self._rejection or Rejected(cause)
        _lib.ERR_clear_error()
        self._run_verifier()
        secret, self._traffic_secret = self._traffic_secret, b""
        if self._rejection:
            self.output()  # Drop OpenSSL's last message, which would report success.
            self._alert = self._alert_record(self._rejection.alert, secret)
            raise self._rejection
        return True

    def output(self) -> bytes:
        """Returns what the handshake, an alert or `send_close_notify` has for the other end."""
        pieces, self._alert = [self._alert], b""
        while (size := _lib.BIO_read(self._outgoing, self._scratch, PIECE_BYTES)) > 0:
            pieces.append(self._view[:size])
        return b"".join(pieces)

    def decrypt(self, data: bytes) -> bytes:
        """Sets `has_ended` when the other end sends close_notify."""
        ssl, incoming, scratch, records = self._ssl, self._incoming, self._scratch, []
        _lib.BIO_write(incoming, data, len(data))
        while (size := _lib.SSL_read(ssl, scratch, PIECE_BYTES)) > 0:
            records.append(self._view[:size])
            # OpenSSL reads one record at a time. A look at the buffer saves a read that would fail.
            if not _lib.BIO_get_mem_data(incoming, _ffi.NULL):
                break
        else:
            error = _lib.SSL_get_error(ssl, size)
            self.has_ended = error == _lib.SSL_ERROR_ZERO_RETURN
            if not (self.has_ended or error == _lib.SSL_ERROR_WANT_READ):
                raise Rejected(_take_error())
        # OpenSSL declines a renegotiation with a warning and goes on, so warnings would pile up.
        if _lib.BIO_get_mem_data(self._outgoing, _ffi.NULL) and self._is_tls_1_2():
            raise Rejected("it asked to renegotiate")
        return b"".join(records)

    def encrypt(self, piece: bytes) -> bytes:
        if piece and _lib.SSL_write(self._ssl, piece, len(piece)) <= 0:
            raise Rejected(_take_error())
        size = _lib.BIO_read(self._outgoing, self._scratch, 2 * PIECE_BYTES)
        return self._view[:size] if size > 0 else b""

    def send_close_notify(self) -> None:
        _lib.SSL_shutdown(self._ssl)
        _lib.ERR_clear_error()

    def _is_tls_1_2(self) -> bool:
        return bool(_lib.SSL_version(self._ssl) == _lib.TLS1_2_VERSION)

    def _run_verifier(self) -> None:
        """Runs it at most once. If it crashes, the certificate stays rejected."""
        verify, self._verify = self._verify, None
        if verify:
            self._rejection = Rejected("its certificate could not be checked")
            try:
                verify(self._presented())
            except Rejected as rejection:
                self._rejection = rejection
            else:
                self._rejection = None

    def _presented(self) -> list[bytes]:
        stack = _lib.SSL_get_peer_cert_chain(self._ssl)
        presented = [_lib.sk_X509_value(stack, at) for at in range(_lib.sk_X509_num(stack))]
        if self._context.server:  # A server's stack leaves out the client's own.
            presented.insert(0, _ffi.gc(_lib.SSL_get_peer_certificate(self._ssl), _lib.X509_free))
        return [_encode(certificate) for certificate in presented]

    def _alert_record(self, alert: Alert, traffic_secret: bytes) -> bytes:
        if not traffic_secret:
            return alerts.plain_record(alert)
        suite = _ffi.string(_lib.SSL_CIPHER_get_name(_lib.SSL_get_current_cipher(self._ssl)))
        return alerts.first_encrypted_record(alert, suite.decode(), traffic_secret)


class _CurrentHandshake(threading.local):
    """OpenSSL calls back only within a handshake, on the thread that asked for it."""

    session: TlsSession | None = None


_current = _CurrentHandshake()


def _on_certificate(_: int, store: int) -> bool:
    """Overrides OpenSSL's verdict. A server verifies later, since it gets the chain only then."""
    session = _current.session
    assert session
    if not session._context.server:
        session._run_verifier()
    error = _VERIFY_ERRORS[session._rejection.alert] if session._rejection else _lib.X509_V_OK
    _lib.X509_STORE_CTX_set_error(_ffi.cast("X509_STORE_CTX *", store), error)
    return not session._rejection


def _on_secret(_: int, line: bytes) -> None:
    if _current.session and line.startswith(b"SERVER_TRAFFIC_SECRET_0 "):
        _current.session._traffic_secret = bytes.fromhex(line.split()[2].decode())


def _on_protocols(_: int, chosen: Any, chosen_size: Any, offer: int, size: int, __: int) -> int:
    offered, starts, at = ctypes.string_at(offer, size), {}, 0
    while at < size:
        starts[offered[at : at + 1 + offered[at]]] = at
        at += 1 + offered[at]
    for protocol in _PROTOCOLS:
        if protocol in starts:
            chosen[0], chosen_size[0] = offer + starts[protocol] + 1, protocol[0]
            return int(_lib.SSL_TLSEXT_ERR_OK)
    return int(_lib.SSL_TLSEXT_ERR_NOACK)


_callbacks: list[object] = []


def _callback(function: Callable[..., object], result: Any, *arguments: Any) -> Any:
    _callbacks.append(wrapped := ctypes.CFUNCTYPE(result, *arguments)(function))
    return _ffi.cast("void *", ctypes.cast(wrapped, ctypes.c_void_p).value)


_INT, _ADDRESS = ctypes.c_int, ctypes.c_void_p
_ON_CERTIFICATE = _callback(_on_certificate, _INT, _INT, _ADDRESS)
_ON_SECRET = _callback(_on_secret, None, _ADDRESS, ctypes.c_char_p)
_ON_PROTOCOLS = _callback(
    _on_protocols,
    _INT,
    *(_ADDRESS, ctypes.POINTER(_ADDRESS), ctypes.POINTER(ctypes.c_ubyte)),
    *(_ADDRESS, ctypes.c_uint, _ADDRESS),
)


def _new_buffer() -> Any:
    return _ffi.gc(_lib.BIO_new(_lib.BIO_s_mem()), _lib.BIO_free)


def _decode(function: Any, der: bytes, what: str) -> Any:
    buffer = _new_buffer()
    _lib.BIO_write(buffer, der, len(der))
    if (decoded := function(buffer, _ffi.NULL)) == _ffi.NULL:
        raise ValueError(f"{what} cannot be read: {_take_error()}")
    return decoded


def _encode(certificate: Any) -> bytes:
    buffer, start = _new_buffer(), _ffi.new("char **")
    _lib.i2d_X509_bio(buffer, certificate)
    size = _lib.BIO_get_mem_data(buffer, start)
    return bytes(_ffi.buffer(start[0], size))


def _take_error() -> str:
    """Empties this thread's errors, and describes the last, which is nearest to the protocol."""
    words = "an unknown error"
    while code := _lib.ERR_get_error():
        if reason := _lib.ERR_reason_error_string(code):
            words = _ffi.string(reason).decode()
    _, is_alert, alert = words.partition(" alert ")
    return f"it refused us: {alert}" if is_alert else _CAUSES.get(words, words)
