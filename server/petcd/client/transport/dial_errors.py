"""Says in plain words why grpcio could not connect, since its own name the TLS library's states."""

import re

_LAST_ERROR = re.compile(r"failed to connect to all addresses; last error: [A-Z_]+: (.*)", re.S)
# Each pattern finds the words of grpcio that are worth keeping for a search.
_CAUSES = {
    "CERTIFICATE_VERIFY_FAILED(: [^:]+)?": (
        "the server's certificate is not trusted; check that the CA file is given, and is its CA"
    ),
    "Hostname Verification Check failed|Peer name .* is not in peer certificate": (
        "the server's certificate does not name this host; dial a name or address that it has"
    ),
    "WRONG_VERSION_NUMBER": "this port does not speak TLS; write http://",
    # In TLS 1.3 the server's verdict on a client comes after the handshake, as an alert.
    "TSI_DATA_CORRUPTED": (
        "the server ended the TLS session, as it does if the client's certificate is missing, "
        "expired or from another CA"
    ),
    "Failed to create security handshaker": (
        "the TLS files cannot be used; check that the key belongs to the certificate"
    ),
}
_HUNG_UP = re.compile("Socket closed|Connection reset by peer")


def explain(endpoint: str, message: str) -> str:
    """Returns `message` as it is, unless it tells of a failure to connect with a known cause."""
    if not (failure := _LAST_ERROR.match(message)):
        return message
    for pattern, cause in _CAUSES.items():
        if found := re.search(pattern, failure[1]):
            return f"{cause} ({found[0]})"
    if found := _HUNG_UP.search(failure[1]):
        wanted = "a client certificate" if endpoint.startswith("https:") else "https://"
        return f"the server hung up; it may want {wanted}, or this is no client port ({found[0]})"
    return message
