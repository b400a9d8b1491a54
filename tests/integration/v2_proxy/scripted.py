"""Members whose answers a test writes, to fail at moments that a real one cannot be made to."""

import json
import select
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness.ports import HOST
from tests.harness.waiting import PATIENCE_S


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        cluster = self.server.cluster
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/members":
            self.answer(json.dumps(cluster.listing).encode())
            return
        cluster.seen.append(self)
        with suppress(OSError):
            cluster.script(self)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass

    def answer(self, body=b"ok", status=200):
        self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n" % (status, len(body)))
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def begin(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def hang_up(self):
        self.close_connection = True

    def wait_until_left(self):
        self.was_left = bool(select.select([self.connection], [], [], PATIENCE_S)[0])
        self.hang_up()


class ScriptedMember(ThreadingHTTPServer):
    """One port is both its peer port and its client port."""

    def __init__(self, name, cluster):
        super().__init__((HOST, 0), Exchange)
        self.name, self.cluster = name, cluster
        self.client_url = self.peer_url = f"http://{HOST}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        """The proxy aborts the connections that it no longer needs."""

    def close(self):
        self.shutdown()
        self.server_close()


class ScriptedCluster:
    """`script` is called with the Exchange of each relayed request, and `seen` lists those."""

    def __init__(self, size):
        self.script, self.seen = Exchange.answer, []
        self.members = [ScriptedMember(f"m{number}", self) for number in range(size)]
        self.listing = [
            {"peerURLs": [it.peer_url], "clientURLs": [it.client_url]} for it in self.members
        ]

    def close(self):
        for member in self.members:
            member.close()
