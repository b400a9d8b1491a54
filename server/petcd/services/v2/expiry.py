"""Removes the nodes whose time has come, by the wall clock, as etcd's v2 store does.

Every member keeps the times in memory, from one scan of the nodes and a watch on them. A removal is
a Txn that holds only while the node is unchanged, so it does no harm if it comes late or twice.
The leader makes it, so a follower's wrong clock ends no TTL early. Followers do so only while the
leader runs without `enable-v2`. Likewise, a standby does so only for a source that does not.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from sortedcontainers import SortedList

from petcd.api import errors
from petcd.api.pb.health_pb2 import HealthCheckRequest, HealthCheckResponse
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.peer_pb2 import Question
from petcd.api.pb.rpc_pb2 import WatchResponse
from petcd.api.span import Span
from petcd.config.durations import NS_PER_S
from petcd.formats import v2_nodes
from petcd.formats.v2_nodes import Action
from petcd.node.scheduler import JobQueue
from petcd.services.v2 import plans
from petcd.services.v2.commit import commit
from petcd.services.v2.nodes import Node
from petcd.services.v2.session import Backend
from petcd.services.v2.stats import StoreCounts
from petcd.services.v2.tree import Tree
from petcd.state.waiter import Callbacks
from petcd.state.watch import events
from petcd.state.watch.feed import WatchFeed
from petcd.state.watch.watchers import EventOptions, Watcher
from petcd.system.coroutines import Task, sleep

_RETRY_NS = NS_PER_S
_AT_ONCE = 200
_PAGE_KEYS = 100
_ALL = Span.under(v2_nodes.ROOT)


class Expiry:
    def __init__(
        self, backend: Backend, feed: WatchFeed, jobs: JobQueue, counts: StoreCounts
    ) -> None:
        self._backend = backend
        self._replica = backend.replica
        self._feed = feed
        self._jobs = jobs
        self._counts = counts
        # When each node that has a TTL is next looked at, and the same in the order of the times.
        self._due_ns: dict[bytes, int] = {}
        self._queue: SortedList[tuple[int, bytes]] = SortedList()
        self._removing: set[bytes] = set()
        # While it is None, the nodes have to be scanned anew.
        self._watcher: Watcher | None = None
        # What is yet to be read, one slice at a time: the scan, and then the watch's events.
        self._backlog: deque[Iterator[None]] = deque()
        # The last term whose leader was asked, and the last whose leader lacked `enable-v2`.
        self._asked_term = self._term_without_v2 = 0
        self._asking_source: Task[None] | None = None
        backend.peer_rpc.handlers[Question.V2_EXPIRY] = lambda waiter, _: waiter.reply(b"")
        self._replica.on_tick.append(self._tick)

    def _tick(self) -> None:
        replica = self._replica
        if replica.machine.standby.is_seeding:
            self._stop_watching()
            return
        if self._watcher is None:
            first = replica.machine.store.revision + 1
            self._watcher = Watcher(0, self, _ALL, EventOptions(), first)
            self._feed.add(self._watcher)
            self._read_later(self._scan())
        raft = replica.raft
        if not (self._queue and raft.leader) or replica.is_learner:
            return
        if raft.leadership or raft.term == self._term_without_v2:
            if not replica.machine.standby.relays:
                self._remove_due()
            elif self._is_any_due() and (not self._asking_source or self._asking_source.done):
                self._asking_source = Task(self._backend.runtime, self._remove_for_source())
        elif raft.term != self._asked_term:
            self._asked_term = raft.term
            waiter = Callbacks(fail=partial(self._on_no_answer, raft.term))
            self._backend.peer_rpc.call_leader(Question.V2_EXPIRY, b"", waiter)

    def _on_no_answer(self, term: int, error: errors.EtcdError) -> None:
        if isinstance(error, errors.NotCapable):
            self._term_without_v2 = max(term, self._term_without_v2)
        else:
            self._asked_term = 0

    # Keeping track of the times

    def _stop_watching(self) -> None:
        if self._watcher:
            self._feed.remove(self._watcher)
        self._watcher = None

    def _read_later(self, work: Iterator[None]) -> None:
        if not self._backlog:
            self._jobs.submit(self._read_slice)
        self._backlog.append(work)

    def _read_slice(self) -> bool:
        if next(self._backlog[0], True):
            self._backlog.popleft()
        if not self._backlog:
            self._feed.resume()
        return bool(self._backlog)

    def _scan(self) -> Iterator[None]:
        """It pins no revision, since the watch tells of whatever changes meanwhile."""
        start: bytes | None = _ALL.start
        while start and not self._replica.machine.standby.is_seeding:
            tree = Tree.now(self._replica)
            page, start = tree.store.page(Span(start, _ALL.end), tree.revision, _PAGE_KEYS)
            for key, record in page:
                self._track(tree.kv_of(record))
                if tree.store.slice_exhausted():
                    start = key + b"\0"
                    break
            yield

    def _read_events(self, encoded: list[bytes]) -> Iterator[None]:
        for run in events.runs(encoded):
            for count, change in enumerate(WatchResponse.FromString(run).events, 1):
                self._track(change.kv)
                if not count % _PAGE_KEYS:
                    yield
            yield

    def _track(self, kv: KeyValue) -> None:
        node = Node.of(kv)
        self._schedule(kv.key, node.stored.expiration_ns if node else 0)

    def _schedule(self, key: bytes, due_ns: int) -> None:
        if old_ns := self._due_ns.pop(key, 0):
            self._queue.remove((old_ns, key))
        if due_ns:
            self._due_ns[key] = due_ns
            self._queue.add((due_ns, key))

    # The methods of `EventSink`

    @property
    def congested(self) -> bool:
        return len(self._backlog) > _AT_ONCE

    def deliver(self, watcher: Watcher, encoded: list[bytes]) -> None:
        self._read_later(self._read_events(encoded))

    def on_compacted(self, watcher: Watcher, compacted: int) -> None:
        self._stop_watching()

    def on_interrupted(self, watcher: Watcher) -> None:
        self._stop_watching()

    # Removing

    def _is_any_due(self) -> bool:
        return self._queue[0][0] <= self._backend.now_ns

    async def _remove_for_source(self) -> None:
        """It asks each time, since the source may have been restarted with `enable-v2`."""
        with suppress(errors.EtcdError):
            if not await self._source_serves_v2():
                self._remove_due()
                return
        await sleep(self._backend.runtime, _RETRY_NS / NS_PER_S)

    async def _source_serves_v2(self) -> bool:
        session = await self._backend.source.session()
        request = HealthCheckRequest(service=v2_nodes.HEALTH_SERVICE)
        try:
            health: HealthCheckResponse = await session.call("Health.Check", request)
        except errors.EtcdError as error:
            if error.code in (errors.Code.NOT_FOUND, errors.Code.UNIMPLEMENTED):
                return False
            raise
        return health.status == health.SERVING

    def _remove_due(self) -> None:
        tree, now_ns = Tree.now(self._replica), self._backend.now_ns
        for due_ns, key in list(self._queue.islice(0, _AT_ONCE - len(self._removing))):
            if due_ns > now_ns or tree.store.slice_exhausted():
                break
            node = Node.of(kv) if (kv := tree.kv(key)) else None
            expiration_ns = tree.expiration_ns(node) if node else 0
            if not (node and 0 < expiration_ns <= now_ns):
                self._schedule(key, expiration_ns)
                continue
            self._schedule(key, now_ns + _RETRY_NS)
            if key not in self._removing:
                self._removing.add(key)
                Task(self._backend.runtime, self._remove(node))

    async def _remove(self, node: Node) -> None:
        plan = plans.removal(Action.EXPIRE, node, plans.unchanged(node.key, node.modified_index))
        try:
            if await commit(self._backend, plan):
                self._counts.expired += 1
        finally:
            self._removing.discard(node.key)
