"""Writes to a kube-apiserver, and watches that must see each write once. Nothing is retried."""

import itertools
import json
import re
import threading
from concurrent.futures import Future

from tests.e2e.operator.tools import until

_DEFAULT = "/api/v1/namespaces/default"
BUSY, QUIET, EVENTS = f"{_DEFAULT}/configmaps", f"{_DEFAULT}/secrets", f"{_DEFAULT}/events"
_PAUSE_S = 0.1


def _in_background(work, *arguments):
    """The thread is a daemon, so that a watch which never ends cannot hang a failed test."""
    outcome = Future()

    def run():
        try:
            outcome.set_result(work(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class ApiTraffic:
    def __init__(self, api):
        self._api, self._stop = api, threading.Event()
        self.written = {BUSY: [], QUIET: []}
        self._lists = self._cache_fills()
        self._watches = {
            path: _in_background(self._watch, path, api.get(path)["metadata"]["resourceVersion"])
            for path in self.written
        }
        self._writer = _in_background(self._write)

    def _cache_fills(self):
        """How often the cache of each resource has listed it from the store."""
        pattern = r"(?m)^apiserver_watch_cache_initializations_total(\S+) (\d+)$"
        found = dict(re.findall(pattern, self._api.text("/metrics")))
        assert any("secrets" in labels for labels in found)
        return found

    def _watch(self, path, version):
        seen, query = [], f"?watch=1&resourceVersion={version}&timeoutSeconds=3600"
        with self._api.open("GET", path + query, timeout_s=None) as lines:
            for event in map(json.loads, lines):
                assert event["type"] != "ERROR", event
                name = event["object"]["metadata"]["name"]
                if name == "last":
                    return seen
                seen.append((event["type"], name))
        raise AssertionError(f"the watch of {path} was ended")

    def _write(self):
        api = self._api
        for name in (f"object-{number}" for number in itertools.count()):
            created = api.create(BUSY, name)
            with api.open("PUT", f"{BUSY}/{name}", created | {"data": {"k": "v"}}):
                pass
            assert [it.get("data") for it in api.get(BUSY)["items"]] == [{"k": "v"}]
            # An Event has a lease.
            about = {"kind": "ConfigMap", "namespace": "default", "name": name}
            with api.open("POST", EVENTS, {"metadata": {"name": name}, "involvedObject": about}):
                pass
            with api.open("DELETE", f"{BUSY}/{name}"):
                pass
            self.written[BUSY] += [(kind, name) for kind in ("ADDED", "MODIFIED", "DELETED")]
            if self._stop.wait(_PAUSE_S):
                return

    def goes_on(self):
        """Raises whatever has failed so far."""
        goal = len(self.written[BUSY]) + 15
        running = [self._writer, *self._watches.values()]
        until(lambda: len(self.written[BUSY]) >= goal or any(it.done() for it in running))
        for each in running:
            assert not each.done(), each.result()
        assert self._cache_fills() == self._lists

    def wake_quiet_watch(self, name):
        self._api.create(QUIET, name)
        self.written[QUIET].append(("ADDED", name))

    def check(self):
        self.goes_on()
        self._stop.set()
        self._writer.result(60)
        for path, watch in self._watches.items():
            self._api.create(path, "last")
            assert watch.result(60) == self.written[path]
        assert self._cache_fills() == self._lists
