"""A member's HTTP side: the JSON gateway and the metrics."""

import http.client
import json
from base64 import b64encode
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.harness.waiting import PATIENCE_S


def b64(data):
    return b64encode(data.encode() if isinstance(data, str) else data).decode()


class Web:
    """Each request gets an HTTP/1.1 connection of its own."""

    def __init__(self, member, *, url=None, token=None, tls=None):
        self._url = urlsplit(url or member.client_url)
        self._tls = tls or member.tls
        self._headers = {"Authorization": token} if token else {}

    @contextmanager
    def send(self, path, body=None, *, method="POST", headers=()):
        """The connection, with the request sent. A `body` that is a dict goes as JSON."""
        address = self._url.netloc
        connection = (
            http.client.HTTPSConnection(address, timeout=PATIENCE_S, context=self._tls.for_ssl())
            if self._url.scheme == "https"
            else http.client.HTTPConnection(address, timeout=PATIENCE_S)
        )
        with closing(connection):
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, body, self._headers | dict(headers))
            yield connection

    @contextmanager
    def open(self, path, body=None, **options):
        """The response, with its body unread."""
        with self.send(path, body, **options) as connection, connection.getresponse() as response:
            yield response

    def post(self, path, body=None, **options):
        """The status, and the first JSON document of the answer."""
        with self.open(path, body, **options) as response:
            return response.status, json.loads(response.readline())

    def metrics(self, path="/metrics"):
        """A function from a series' name and some of its labels to the sum of what matches."""
        with self.open(path, method="GET") as response:
            families = text_string_to_metric_families(response.read().decode())
        samples = [sample for family in families for sample in family.samples]

        def value(name, /, **labels):
            """None if nothing matches."""
            values = [
                it.value
                for it in samples
                if it.name == name and labels.items() <= it.labels.items()
            ]
            return sum(values) if values else None

        return value

    def metric(self, name, /, **labels):
        return self.metrics()(name, **labels)
