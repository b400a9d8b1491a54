"""A client of the v2 API, which shows each answer as it came."""

import http.client
import json
from base64 import b64encode
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from tests.harness.waiting import PATIENCE_S

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    # It is parsed if it is JSON.
    body: Any

    @property
    def index(self):
        return int(self.headers["X-Etcd-Index"])

    @property
    def node(self):
        assert self.status in (200, 201), self.body
        return self.body["node"]

    @property
    def error(self):
        return self.body.get("errorCode")


class V2:
    """Each request has a connection of its own. `account` is a name and a password."""

    def __init__(self, url, *, account=None, tls=None):
        self._url = urlsplit(url)
        self._tls = tls
        self._headers = {}
        if account:
            self._headers["Authorization"] = (
                "Basic " + b64encode(":".join(account).encode()).decode()
            )

    @contextmanager
    def open(self, method, target, body=None, headers=()):
        """The response, with its body unread."""
        address = self._url.netloc
        connection = (
            http.client.HTTPSConnection(address, timeout=PATIENCE_S, context=self._tls.for_ssl())
            if self._tls
            else http.client.HTTPConnection(address, timeout=PATIENCE_S)
        )
        with closing(connection):
            connection.request(method, target, body, self._headers | dict(headers))
            with connection.getresponse() as response:
                yield response

    def request(self, method, target, body=None, headers=()):
        with self.open(method, target, body, headers) as response:
            data = response.read()
        is_json = data and response.headers["Content-Type"] == "application/json"
        return Answer(response.status, response.headers, json.loads(data) if is_json else data)

    def get(self, key, **query):
        return self.request("GET", _target(key, query))

    def delete(self, key, **query):
        return self.request("DELETE", _target(key, query))

    def put(self, key, **form):
        return self.request("PUT", _target(key, {}), urlencode(form), FORM)

    def post(self, key, **form):
        return self.request("POST", _target(key, {}), urlencode(form), FORM)

    @contextmanager
    def wait(self, key, **query):
        """The events, once the server has begun to watch."""
        with self.open("GET", _target(key, {"wait": True, **query})) as response:
            assert response.status == 200, response.read()
            yield map(json.loads, response)

    def stats(self):
        return self.request("GET", "/v2/stats/store").body


def _target(key, query):
    return f"/v2/keys{quote(key)}" + (f"?{urlencode(query)}" if query else "")
