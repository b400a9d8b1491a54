"""Watches the kinds that passes read, so that the caches know when an answer is outdated.

The watches ask for metadata alone and keep nothing, so the operator's memory does not grow with the
Secrets, ConfigMaps or Pods that are not its own.
"""

import asyncio
import json
import logging
import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Protocol

import aiohttp

from petcd_operator import metrics, names
from petcd_operator.crd.model import Json
from petcd_operator.kube.api_server import READ_TIMEOUT_S, ApiServer, collection_path

# The API server sends a bookmark each minute, so a watch that is silent for longer is in doubt.
SILENCE_S = 70.0
# A watch in doubt is opened for this long. If the server ends it on time, the connection works.
PROBE_S = 1
PROBE_GRACE_S = 5.0
LIFETIME_S = (1800, 3600)
FIRST_RETRY_S = 0.5
MAX_RETRY_S = 30.0

# The label that an object must have to be watched. Only Pods and Deployments change often enough to
# need one. Of other kinds, passes also read objects without our labels, such as a user's Secret.
_LABELS = {
    **dict.fromkeys(names.PLURALS, ""),
    "ConfigMap": "",
    "Deployment": names.CLUSTER_LABEL,
    "Job": "",
    "PersistentVolumeClaim": "",
    "Pod": names.CLUSTER_LABEL,
    "PodDisruptionBudget": "",
    "Secret": "",
    "Service": "",
    "StatefulSet": "",
}
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"
# One event is one line, and an object is smaller than this.
_MAX_LINE_BYTES = 2**21

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ObjectChange:
    name: str
    labels: Mapping[str, str]
    version: str
    deleted: bool


class Listener(Protocol):
    def changed(self, watch: "Watch", change: ObjectChange) -> None: ...

    def missed_changes(self, watch: "Watch") -> None: ...


class _Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"HTTP {status}: {message[:300]}")
        self.status = status


class Watch:
    """Watches one kind in one namespace or, if that is empty, in all."""

    def __init__(
        self, api: ApiServer, kind: str, namespace: str, listeners: Mapping[str, set[Listener]]
    ) -> None:
        # While this holds, each change is told to the listeners of its namespace.
        self.working = False
        self._api = api
        self._kind = kind
        self._namespace = namespace
        self._listeners = listeners
        self._url = api.url + collection_path(kind, namespace)
        # The resourceVersion to resume from, so that a lost connection loses no change.
        self._version = ""

    async def run(self) -> None:
        retry_s, in_doubt = FIRST_RETRY_S, True
        while True:
            try:
                if not self._version:
                    await self._start_over()
                if in_doubt:
                    await self._probe()
                    self._set_working(True)
                    in_doubt = False
                in_doubt = not await self._follow()
                retry_s = FIRST_RETRY_S
            except Exception as error:
                self._set_working(False)
                expired = isinstance(error, _Refused) and error.status == HTTPStatus.GONE
                # After an outage, the API server's store may be back at an earlier version, and
                # a watch from a later one would hear nothing.
                if expired or in_doubt:
                    self._version = ""
                in_doubt = True
                if not expired:
                    where = self._namespace or "all namespaces"
                    log.warning("cannot watch %ss in %s, so polling: %r", self._kind, where, error)
                await asyncio.sleep(retry_s)
                retry_s = min(2 * retry_s, MAX_RETRY_S)

    def _set_working(self, working: bool) -> None:
        self.working = working
        metrics.watch_seen(self._kind, self._namespace, working)

    async def _start_over(self) -> None:
        """Goes on from the present version, and tells the listeners that they missed changes."""
        headers = {"Accept": _METADATA.format("List")}
        async with (
            asyncio.timeout(READ_TIMEOUT_S),
            self._api.session.get(self._url, params={"limit": 1}, headers=headers) as response,
        ):
            await _check(response)
            self._version = json.loads(await response.read())["metadata"]["resourceVersion"]
        for listeners in self._listeners.values():
            for listener in listeners:
                listener.missed_changes(self)

    async def _probe(self) -> None:
        async with asyncio.timeout(PROBE_S + PROBE_GRACE_S):
            await self._stream(PROBE_S, lambda: None)

    async def _follow(self) -> bool:
        """Returns False if the watch fell silent, and True if the server ended it."""
        now = asyncio.get_running_loop().time
        silence = asyncio.timeout(SILENCE_S)
        try:
            async with silence:
                lifetime_s = random.randint(*LIFETIME_S)
                await self._stream(lifetime_s, lambda: silence.reschedule(now() + SILENCE_S))
        except TimeoutError:
            if silence.expired():
                return False
            raise
        return True

    async def _stream(self, lifetime_s: int, heard: Callable[[], None]) -> None:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "labelSelector": _LABELS[self._kind],
            "resourceVersion": self._version,
            "timeoutSeconds": str(lifetime_s),
        }
        headers, began_at = {"Accept": _METADATA.format("")}, time.monotonic()
        async with self._api.session.get(
            self._url, params=query, headers=headers, read_bufsize=_MAX_LINE_BYTES
        ) as response:
            await _check(response)
            async for line in response.content:
                heard()
                self._notify(json.loads(line))
        if time.monotonic() - began_at < PROBE_S / 2:
            raise ConnectionError("the watch was ended at once")

    def _notify(self, event: Json) -> None:
        body = event["object"]
        if event["type"] == "ERROR":
            raise _Refused(body.get("code", 0), body.get("message", ""))
        metadata = body["metadata"]
        self._version = metadata["resourceVersion"]
        if event["type"] != "BOOKMARK":
            labels, deleted = metadata.get("labels") or {}, event["type"] == "DELETED"
            change = ObjectChange(metadata["name"], labels, self._version, deleted)
            for listener in self._listeners.get(metadata["namespace"], ()):
                listener.changed(self, change)


async def _check(response: aiohttp.ClientResponse) -> None:
    if response.status != HTTPStatus.OK:
        raise _Refused(response.status, await response.text(errors="replace"))


class Watches:
    """One Watch for each kind, in each of the given namespaces or, if there are none, in all."""

    def __init__(self, api: ApiServer, namespaces: Sequence[str]) -> None:
        self.namespaces = tuple(namespaces) or ("",)
        self._listeners: defaultdict[str, set[Listener]] = defaultdict(set)
        self._watches = {
            (kind, namespace): Watch(api, kind, namespace, self._listeners)
            for kind in _LABELS
            for namespace in self.namespaces
        }

    async def run(self) -> None:
        await asyncio.gather(*(watch.run() for watch in self._watches.values()))

    def covering(self, kind: str, namespace: str, labels: Mapping[str, str]) -> Watch | None:
        """The watch that hears of every such object with these labels, if there is one."""
        if (needed := _LABELS.get(kind)) and needed not in labels:
            return None
        return self._watches.get((kind, namespace)) or self._watches.get((kind, ""))

    def subscribe(self, namespace: str, listener: Listener) -> None:
        self._listeners[namespace].add(listener)

    def unsubscribe(self, namespace: str, listener: Listener) -> None:
        self._listeners[namespace].discard(listener)
        if not self._listeners[namespace]:
            del self._listeners[namespace]
