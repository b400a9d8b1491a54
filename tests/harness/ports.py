"""Loopback ports that stay free while a member is down."""

import socket

HOST = "127.0.0.1"


class Port:
    """A reservation, until `release`.

    The socket is bound but never listens. Linux then gives its port to no other test and to no
    outgoing connection, refuses connections to it, and still lets a server listen there.
    """

    def __init__(self):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind((HOST, 0))
        self.number = self._socket.getsockname()[1]
        self.url = f"http://{HOST}:{self.number}"

    def release(self):
        self._socket.close()
