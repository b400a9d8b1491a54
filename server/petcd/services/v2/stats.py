"""/v2/stats. petcd does not count or time Raft's messages, so it leaves those fields out."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from petcd.api import errors
from petcd.config import durations
from petcd.formats.v2_nodes import Action
from petcd.services.v2 import members
from petcd.services.v2.errors import HttpError
from petcd.services.v2.exchange import Exchange
from petcd.services.v2.nodes import Document, timestamp
from petcd.services.v2.session import Backend

_COUNTED = {Action.GET: "gets", Action.SET: "sets"} | {
    it: str(it) for it in Action if it not in (Action.GET, Action.SET, Action.EXPIRE, Action.QUIET)
}


class StoreCounts:
    """What went through this member since it started."""

    def __init__(self) -> None:
        self.outcomes: Counter[tuple[Action, str]] = Counter()
        self.expired = self.watchers = 0

    @contextmanager
    def counting(self, action: Action) -> Iterator[None]:
        try:
            yield
        except errors.EtcdError:
            self.outcomes[action, "Fail"] += 1
            raise
        self.outcomes[action, "Success"] += 1


class Stats:
    def __init__(self, backend: Backend, name: str, counts: StoreCounts) -> None:
        self._backend = backend
        self._replica = backend.replica
        self._name = name
        self._counts = counts
        self._started_ns = self._leader_since_ns = backend.now_ns
        self._replica.on_leader_change.append(self._note_leader)
        self.pages = {
            "/v2/stats/self": self._self,
            "/v2/stats/leader": self._leader,
            "/v2/stats/store": self._store,
        }

    def _note_leader(self) -> None:
        self._leader_since_ns = self._backend.now_ns

    async def serve(self, exchange: Exchange) -> None:
        # Whoever may list the members may ask, but for tenants, who are not shown metrics either.
        await members.listed(exchange.session)
        if exchange.session.rights().tenant:
            raise errors.PermissionDenied
        exchange.respond_json(self.pages[exchange.request.path]())

    def _self(self) -> Document:
        raft, since_ns = self._replica.raft, self._leader_since_ns
        return {
            "name": self._name,
            "id": f"{self._replica.id:x}",
            "state": "StateLeader" if raft.leadership else "StateFollower",
            "startTime": timestamp(self._started_ns),
            "leaderInfo": {
                "leader": f"{raft.leader:x}" if raft.leader else "",
                "uptime": durations.format_ns(max(self._backend.now_ns - since_ns, 0)),
                "startTime": timestamp(since_ns),
            },
        }

    def _leader(self) -> Document:
        if not (leadership := self._replica.raft.leadership):
            raise HttpError(HTTPStatus.FORBIDDEN, "not current leader")
        followers: Document = {f"{it:x}": {} for it in leadership.followers}
        return {"leader": f"{self._replica.id:x}", "followers": followers}

    def _store(self) -> Document:
        counts = self._counts
        outcomes: Document = {
            name + outcome: counts.outcomes[action, outcome]
            for action, name in _COUNTED.items()
            for outcome in ("Success", "Fail")
        }
        return outcomes | {"expireCount": counts.expired, "watchers": counts.watchers}
