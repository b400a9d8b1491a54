"""Loopback ports that stay free while a member is down."""

import socket

HOST = "127.0.0.1"


def _bound(number):
    bound = socket.socket()
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((HOST, number))
    except OSError:
        bound.close()
        raise
    return bound


class Port:
    """A reservation, until `release`.

    The socket is bound but never listens. Linux then gives its port to no other test and to no
    outgoing connection, refuses connections to it, and still lets a server listen there.
    """

    def __init__(self):
        self._socket = _bound(0)
        self.number = self._socket.getsockname()[1]
        self.url = f"http://{HOST}:{self.number}"

    def is_listened_on(self):
        """It makes no connection, which the server would count or log."""
        try:
            _bound(self.number).close()
        except OSError:
            return True
        return False

    def release(self):
        self._socket.close()
