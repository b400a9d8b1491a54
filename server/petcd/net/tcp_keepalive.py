"""A host that vanishes says nothing, so without probes its connections would stay for ever."""

import socket
from contextlib import suppress

# These are Go's times.
_TIMES = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 9}


def keep_alive(sock: socket.socket) -> None:
    # It fails for a Unix socket, which needs no probes, and for a connection that has been reset
    # already, which the first read will tell.
    with suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TIMES.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
