"""Clients that write, read and watch through whichever members are running."""

import itertools

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from tests.simulation.calls import Call
from tests.simulation.history import History

KEYS = [b"a", b"a\0", b"a\0\xff", b"ab", b"b", b"c/1", b"c/2", b"\xff"]
EVERYTHING = {"key": b"\0", "range_end": b"\0"}

_EXPECTED = (
    errors.Timeout,
    errors.TimeoutDueToLeaderFail,
    errors.TimeoutDueToConnectionLost,
    errors.NotSupportedForLearner,
    errors.LeaseNotFound,
    errors.Compacted,
)


def _expected(error):
    assert isinstance(error, _EXPECTED), repr(error)


class Traffic:
    def __init__(self, cluster):
        self.history = History()
        self.stopped = False
        self._cluster = cluster
        self._rng = cluster.clock.rng
        self._values = (b"v%d" % number for number in itertools.count())
        self._leases = [0]
        self._watches = {}
        self._next()
        self._tend_watches()

    def _serving(self):
        return [host for host in self._cluster.running() if host.node.publisher.started]

    def _next(self):
        if self.stopped:
            return
        self._cluster.clock.after(self._rng.expovariate(self._rng.choice([15, 2000])), self._next)
        if hosts := self._serving():
            actions = [self._put, self._swap, self._delete, self._get, self._grant, self._compact]
            self._rng.choices(actions, [30, 15, 5, 40, 2, 1])[0](self._rng.choice(hosts))

    def _call(self, host, name, request, check, *, writes=lambda _: False):
        floor = self.history.floor

        def answered(response):
            revision = response.header.revision
            assert revision >= floor + writes(response), f"{name} went back in time"
            self.history.claim(revision, lambda before, after: check(response, before, after))

        Call(host, name, request, answered, _expected)

    def _put(self, host):
        key, value = self._rng.choice(KEYS), next(self._values)
        lease = self._rng.choice([0, 0, self._leases[-1]])

        def check(response, before, after):
            assert (after[key].value, after[key].mod_revision) == (value, response.header.revision)
            assert (response.prev_kv if response.HasField("prev_kv") else None) == before.get(key)

        request = pb.PutRequest(key=key, value=value, lease=lease, prev_kv=True)
        self._call(host, "KV.Put", request, check, writes=lambda _: True)

    def _swap(self, host):
        key, other = self._rng.sample(KEYS, 2)
        since = self.history.floor - self._rng.randrange(20)
        puts = [pb.PutRequest(key=each, value=next(self._values)) for each in (key, other)]

        def check(response, before, after):
            seen = (before if response.succeeded else after).get(key)
            assert response.succeeded == ((seen.mod_revision if seen else 0) < since)
            assert response.succeeded == all(
                put.key in after and after[put.key].value == put.value for put in puts
            )

        request = pb.TxnRequest(
            compare=[pb.Compare(key=key, target="MOD", result="LESS", mod_revision=since)],
            success=[pb.RequestOp(request_put=put) for put in puts],
        )
        self._call(host, "KV.Txn", request, check, writes=lambda response: response.succeeded)

    def _delete(self, host):
        start, end = sorted(self._rng.sample(KEYS, 2))

        def check(response, before, after):
            assert not [key for key in after if start <= key < end]
            assert response.deleted in (0, len(before) - len(after))

        request = pb.DeleteRangeRequest(key=start, range_end=end)
        self._call(host, "KV.DeleteRange", request, check, writes=lambda it: it.deleted > 0)

    def _get(self, host):
        limit = self._rng.randrange(5)
        past = self._rng.choice([0, max(self.history.floor - self._rng.randrange(30), 1)])

        def compare(response, state):
            assert list(response.kvs) == [state[key] for key in sorted(state)][: limit or None]
            assert response.count == len(state)

        def check(response, _, after):
            if past:
                self.history.claim(past, lambda _, then: compare(response, then))
            else:
                compare(response, after)

        self._call(
            host, "KV.Range", pb.RangeRequest(**EVERYTHING, limit=limit, revision=past), check
        )

    def _grant(self, host):
        request = pb.LeaseGrantRequest(TTL=2)
        Call(host, "Lease.LeaseGrant", request, lambda it: self._leases.append(it.ID), _expected)

    def _compact(self, host):
        # Not past what the watchers have reported, or the history could not be checked.
        revision = next(n for n in itertools.count(2) if n not in self.history.events)
        request = pb.CompactionRequest(revision=max(revision - self._rng.randint(1, 30), 1))
        Call(host, "KV.Compact", request, lambda _: None, lambda _: None)

    def _tend_watches(self):
        self._cluster.clock.after(0.25, self._tend_watches)
        for host in self._serving():
            call = self._watches.get(host.id)
            if call and call.alive:
                call.set_congested(not self.stopped and self._rng.random() < 0.2)
                call.write(pb.WatchRequest(progress_request={}))
            else:
                self._watch(host)

    def _watch(self, host):
        start = max(host.node.machine.store.compacted, 2)
        through = start - 1

        def on_message(response):
            nonlocal through
            if response.canceled:
                assert response.compact_revision > through + 1, "a watch was dropped for nothing"
                call.finish()
            elif response.watch_id == -1:
                assert response.header.revision == through, "progress ran ahead of the events"
            for revision, group in itertools.groupby(
                response.events, lambda it: it.kv.mod_revision
            ):
                assert revision == through + 1, f"the watch went from {through} to {revision}"
                through, events = revision, list(group)
                self.history.record(revision, events)
                self.history.claim(
                    revision, lambda before, _, it=events: _check_previous(it, before)
                )

        create = pb.WatchCreateRequest(**EVERYTHING, start_revision=start, prev_kv=True)
        request = pb.WatchRequest(create_request=create)
        call = self._watches[host.id] = Call(host, "Watch.Watch", request, on_message, _expected)


def _check_previous(events, before):
    for event in events:
        if event.HasField("prev_kv"):
            assert event.prev_kv == before[event.kv.key]
