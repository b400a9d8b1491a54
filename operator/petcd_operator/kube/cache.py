"""What the API server last answered to one resource's passes, kept until a watch outdates it.

A pass is of one of two sorts. A fresh pass asks the API server everything, in its own order, and
may write. A cached pass gets the same answers again and may write nothing but Events: any
other attempt raises NeedsFreshReads, and it is run again as a fresh pass. So no change rests on a
kept answer, and whatever a pass does before its first write must bear being done twice.
"""

import json
import random
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Self

from petcd_operator.kube.api_server import Answer, ApiServer, Request, collection_path
from petcd_operator.kube.watches import ObjectChange, Watch, Watches

# This often the oldest answer is asked for again, in case a watch seems to work and does not.
RECHECK_S = 150.0
MAX_RETRY_PAUSE_S = 300.0

_EQUALITY = re.compile(r"([\w./-]+)==?([\w.-]*)")


class NeedsFreshReads(Exception):
    """A cached pass was about to change something."""


@dataclass(frozen=True)
class Subject:
    """What a read is about: the object of one name, or else all that have these labels."""

    kind: str
    name: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def selected(cls, kind: str, selector: str) -> Self:
        """Ignores terms other than equalities, so it may include more than was selected."""
        terms = (_EQUALITY.fullmatch(term.strip()) for term in selector.split(","))
        return cls(kind, labels={term[1]: term[2] for term in terms if term})

    def includes(self, change: ObjectChange) -> bool:
        return self.name in ("", change.name) and self.labels.items() <= change.labels.items()


@dataclass
class _Entry:
    subject: Subject | None
    # None if no watch would tell that the answer has changed, as for a dry run.
    watch: Watch | None
    asked_at: float
    # None while the request is under way.
    answer: Answer | None = None
    changes_meanwhile: list[ObjectChange] = field(default_factory=list)
    # The resourceVersion of each object in the answer, by name.
    versions: dict[str, str] = field(default_factory=dict)

    def is_outdated_by(self, change: ObjectChange) -> bool:
        if change.name in self.versions:
            return change.deleted or change.version != self.versions[change.name]
        return bool(self.subject and self.subject.includes(change) and not change.deleted)


class Cache:
    def __init__(
        self, api: ApiServer, watches: Watches, namespace: str, wake: Callable[[], None]
    ) -> None:
        self._api = api
        self._watches = watches
        self._namespace = namespace
        self._wake = wake
        self._entries: dict[Request, _Entry] = {}
        self._outdated = True
        self._pass_is_fresh = True
        self._changed_at = time.monotonic()
        self._recheck_at = time.monotonic() + random.uniform(0, RECHECK_S)
        # The step that was last taken, and when.
        self._last_step = ("", 0.0)

    def __enter__(self) -> Self:
        self._watches.subscribe(self._namespace, self)
        return self

    def __exit__(self, *_: object) -> None:
        self._watches.unsubscribe(self._namespace, self)

    def begin_pass(self, *, fresh: bool = False) -> None:
        entries, now = self._entries, time.monotonic()
        unwatched = any(entry.watch and not entry.watch.working for entry in entries.values())
        self._pass_is_fresh, self._outdated = fresh or unwatched or self._outdated, False
        if self._pass_is_fresh:
            entries.clear()
        if now >= self._recheck_at:
            self._recheck_at = now + RECHECK_S
            if entries:
                del entries[min(entries, key=lambda request: entries[request].asked_at)]

    def require_fresh_reads(self) -> None:
        """Makes the rest of this pass fresh, and the next pass too."""
        self._pass_is_fresh = self._outdated = True

    def invalidate(self) -> None:
        """Something has changed, so a fresh pass is due at once."""
        self._outdated, self._changed_at = True, time.monotonic()
        self._wake()

    async def read(self, request: Request, subject: Subject | None = None) -> Answer:
        """Sends a request that changes nothing, or repeats its answer. A dry run has no subject."""
        now, kept = time.monotonic(), self._entries.get(request)
        if kept and kept.answer and not self._pass_is_fresh:
            watched = kept.watch and kept.answer.status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND)
            if watched or now - kept.asked_at < self.retry_pause_s():
                return kept.answer
        watch = None
        if subject:
            watch = self._watches.covering(subject.kind, self._namespace, subject.labels)
        entry = self._entries[request] = _Entry(subject, watch, now)
        answer = await self._api.send(request)
        if watch and answer.status == HTTPStatus.OK:
            entry.versions = _versions(answer)
        entry.answer = answer
        if any(map(entry.is_outdated_by, entry.changes_meanwhile)):
            self.invalidate()
        entry.changes_meanwhile.clear()
        return answer

    def is_watched(self, namespace: str) -> bool:
        return not {namespace, ""}.isdisjoint(self._watches.namespaces)

    async def read_everywhere(self, kind: str) -> list[tuple[Request, Answer]]:
        """Lists a kind wherever the operator watches. It always asks, and keeps nothing."""
        lists = (Request("GET", collection_path(kind, each)) for each in self._watches.namespaces)
        return [(request, await self._api.send(request)) for request in lists]

    async def write(self, request: Request) -> Answer:
        # An Event changes no state, and a repeated pass might not post it again.
        is_event = request.path == collection_path("Event", self._namespace)
        if not (self._pass_is_fresh or is_event):
            raise NeedsFreshReads
        answer = await self._api.send(request)
        if HTTPStatus.OK <= answer.status < HTTPStatus.MULTIPLE_CHOICES:
            self._outdated, self._changed_at = True, time.monotonic()
        elif answer.status in (0, HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            self._outdated = True
        return answer

    def may_take(self, step: str) -> bool:
        """Whether to take the step now. A cached pass raises unless it has just tried this one."""
        now, (last, taken_at) = time.monotonic(), self._last_step
        if self._pass_is_fresh:
            self._last_step = (step, now)
            return True
        if step == last and now - taken_at < self.retry_pause_s():
            return False
        raise NeedsFreshReads

    def retry_pause_s(self) -> float:
        """The longer nothing has changed, the less likely it is that a new try ends otherwise."""
        return min((time.monotonic() - self._changed_at) / 4, MAX_RETRY_PAUSE_S)

    def changed(self, watch: Watch, change: ObjectChange) -> None:
        for entry in self._entries.values():
            if entry.watch is not watch:
                continue
            if entry.answer is None:
                entry.changes_meanwhile.append(change)
            elif entry.is_outdated_by(change):
                self.invalidate()

    def missed_changes(self, watch: Watch) -> None:
        # Waking every resource at once would flood an API server that has just come back.
        self._outdated |= any(entry.watch is watch for entry in self._entries.values())


def _versions(answer: Answer) -> dict[str, str]:
    body = json.loads(answer.data)
    described = (each["metadata"] for each in body.get("items", [body]))
    return {metadata["name"]: metadata["resourceVersion"] for metadata in described}
