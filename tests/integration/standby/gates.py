"""Stops a hand-back at a chosen point, by holding what it sends to its target."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from tests.harness.ports import HOST
from tests.harness.waiting import PATIENCE_S


class Gate:
    """A TCP relay to each of `members`. Iterate it for their stand-ins.

    The first chunk for which `closes(chunk)` is true waits until `open`, and so does all after it.
    """

    def __init__(self, members, closes):
        self._closes = closes
        self._closed, self._opened = threading.Event(), threading.Event()
        self._sockets = []
        self._urls = [self._listen(urlsplit(it.client_url).port) for it in members]

    def __iter__(self):
        return iter(self._urls)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def await_closed(self):
        assert self._closed.wait(PATIENCE_S), "the hand-back did not get to the gate"

    def open(self):
        self._opened.set()

    def _listen(self, port):
        listener = socket.create_server((HOST, 0))
        self._sockets.append(listener)
        _spawn(self._accept, listener, port)
        return f"http://{HOST}:{listener.getsockname()[1]}"

    def _accept(self, listener, port):
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                self._sockets.append(near)
                try:
                    self._sockets.append(far := socket.create_connection((HOST, port)))
                except ConnectionRefusedError:
                    near.close()
                    continue
                _spawn(self._pump, near, far, True)
                _spawn(self._pump, far, near, False)

    def _pump(self, source, sink, is_gated):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                is_armed = is_gated and not self._opened.is_set()
                if is_armed and (self._closed.is_set() or self._closes(chunk)):
                    self._closed.set()
                    self._opened.wait()
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


def _spawn(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()
