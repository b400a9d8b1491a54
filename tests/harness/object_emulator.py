"""An emulator of the XML API that Google Cloud Storage and S3 share, which records each request.

Google ships no emulator, and those of others serve its JSON API, which obstore does not use. This
one also stands in for the services that give out a workload's identity.
"""

import json
import re
import ssl
import threading
import uuid
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.harness.ports import HOST

_MODIFIED = "Thu, 01 Jan 2026 00:00:00 GMT"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes


def refusal(status, code, message=""):
    return status, f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"


class ObjectEmulator:
    """`intercept` may answer a Request in its place, with a status and a body."""

    def __init__(self, tls=None):
        self.objects, self.uploads, self.requests = {}, {}, []
        self.intercept = lambda request: None
        self.keeps_conditions = True
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer((HOST, 0), _Handler)
        self._server.emulator = self
        # A client that gives up, as many tests make it, breaks the pipe.
        self._server.handle_error = lambda *_: None
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.cert, tls.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.address = f"{HOST}:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        self.requests.append(request)
        if answer := self.intercept(request):
            return answer
        key = request.path[1:].partition("/")[2]
        with self._lock:
            if "uploads" in request.query or "uploadId" in request.query:
                return self._in_parts(request, key)
            return self._whole(request, key) if key else self._list(request.query)

    def _whole(self, request, key):
        if request.method == "PUT":
            headers = request.headers
            only_new = headers["x-goog-if-generation-match"] == "0" or headers["If-None-Match"]
            if only_new and self.keeps_conditions and key in self.objects:
                return refusal(412, "PreconditionFailed")
            self.objects[key] = request.body
            return 200, ""
        if key not in self.objects:
            return refusal(404, "NoSuchKey", "The specified key does not exist.")
        if request.method == "DELETE":
            del self.objects[key]
            return 204, ""
        content = self.objects[key]
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers["Range"] or "")):
            return 200, content
        start = int(asked[1])
        if not (part := content[start : int(asked[2] or len(content)) + 1]):
            return refusal(416, "InvalidRange")
        return 206, part, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"}

    def _in_parts(self, request, key):
        if "uploads" in request.query:
            self.uploads[upload := uuid.uuid4().hex] = {}
            return 200, f"<Result><UploadId>{upload}</UploadId></Result>"
        if (upload := request.query["uploadId"]) not in self.uploads:
            return refusal(404, "NoSuchUpload")
        if request.method == "PUT":
            self.uploads[upload][int(request.query["partNumber"])] = request.body
            return 200, ""
        parts = self.uploads.pop(upload)
        if request.method == "DELETE":
            return 204, ""
        numbers = map(int, re.findall(rb"<PartNumber>(\d+)", request.body))
        self.objects[key] = b"".join(parts[number] for number in numbers)
        return 200, "<Result><ETag>e</ETag></Result>"

    def _list(self, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        entries = (
            f"<Contents><Key>{escape(key)}</Key><Size>{len(content)}</Size>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key, content in sorted(self.objects.items())
            if key.startswith(prefix) and not (delimiter and delimiter in key[len(prefix) :])
        )
        return 200, f"<ListBucketResult>{''.join(entries)}</ListBucketResult>"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        request = Request(self.command, unquote(url.path), query, self.headers, body)
        status, content, *more = self.server.emulator.answer(request)
        content = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        usual = {"Content-Length": len(content), "ETag": '"e"', "Last-Modified": _MODIFIED}
        for name, value in (usual | dict(*more)).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = _serve

    def log_message(self, *_):
        pass


def google_key():
    """A service account's key file, and the public key that checks what it signs."""
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()
    )
    fields = {"type": "service_account", "private_key_id": "1", "client_email": "a@example.test"}
    return json.dumps(fields | {"private_key": pem.decode()}, indent=2), key.public_key()
