"""Root sets and removes quotas and asks for usage, while clients fill a prefix that has limits."""

from petcd.api import errors
from petcd.api.pb import quota_pb2
from petcd.api.pb import rpc_pb2 as pb
from petcd.state.mvcc import layout
from tests.simulation import accounts
from tests.simulation.checks import Check
from tests.simulation.traffic.keys import RESERVED

LIMITED = RESERVED + b"q/"
# These get no limits, since the other clients write there. Some of them overlap.
_OPEN = (b"a", b"a\0", b"c/", b"c/2", RESERVED + b"lease/")
_REFUSALS = (errors.NoSpace, errors.RequestTooManyRequests)


class Quotas:
    def __init__(self, clients, keys):
        self._clients = clients
        self._keys = keys
        self._rng = rng = clients.rng
        clients.repeat(lambda: rng.expovariate(2), self._administer)
        clients.repeat(lambda: rng.expovariate(rng.choice([5, 2000])), self._write)

    def _administer(self, host):
        rng = self._rng
        quota = quota_pb2.Quota(prefix=rng.choice([*_OPEN, LIMITED, LIMITED, LIMITED]))
        if quota.prefix == LIMITED:
            quota.limit_bytes = rng.choice([150, 300, 500])
            quota.writes_per_second = rng.choice([0, 0, 3])
        if (choice := rng.random()) < 0.2:
            self._ask_usage(host, rng.choice([b"", quota.prefix]))
            return
        name, request = "Quotas.Set", quota_pb2.QuotaSetRequest(quota=quota)
        if choice < 0.35:
            name, request = "Quotas.Remove", quota_pb2.QuotaRemoveRequest(prefix=quota.prefix)
        self._clients.call(host, name, request, lambda _: None, expected=(errors.Status,))

    def _ask_usage(self, host, prefix):
        def answered(response):
            def holds(_, state):
                kvs = [kv for key, kv in state.items() if key.startswith(prefix)]
                sizes = [layout.size_of(kv.key, kv.SerializeToString()) for kv in kvs]
                return (response.total.keys, response.total.live_bytes) == (len(kvs), sum(sizes))

            self._clients.history.claim(response.header.revision, "Quotas.Usage", holds)

        request = quota_pb2.UsageRequest(prefix=prefix, depth=1)
        self._clients.call(host, "Quotas.Usage", request, answered)

    def _write(self, host):
        rng, history = self._rng, self._clients.history
        gone, *keys = (LIMITED + b"%d" % number for number in rng.sample(range(7), 3))
        if rng.random() < 0.5:
            lease = rng.choice([0, *self._keys.leases[-1:]])
            self._keys.put(host, gone, lease, refused=self._count, expected=_REFUSALS)
            return
        puts = [pb.PutRequest(key=it, value=history.new_value()) for it in keys[: rng.randrange(3)]]
        ops = [pb.RequestOp(request_put=put) for put in puts]
        ops.append(pb.RequestOp(request_delete_range=pb.DeleteRangeRequest(key=gone)))
        history.deletions.add((gone, gone + b"\0"))

        def refused(error):
            history.refused.update(put.value for put in puts)
            self._count(error)

        request, expected = pb.TxnRequest(success=ops), _REFUSALS if puts else ()
        self._clients.call(host, "KV.Txn", request, lambda _: None, refused, expected)

    def _count(self, error):
        self._clients.cluster.reached["quota: a write does not fit"] += isinstance(
            error, errors.NoSpace
        )

    def verify(self, leader):
        """Once all is swept and counted, an account also equals what Usage finds."""
        cluster = self._clients.cluster
        for member in leader.node.machine.membership.members:
            host = cluster.hosts[member]
            counted = host.node.machine.store.accounts
            is_counted = cluster.clock.run(5, until=lambda: not counted.uncounted)  # noqa: B023
            Check.PROGRESS.require(is_counted, "%x never counts its history", member)
            accounts.check(host.node.machine)
        root = {"common_name": "root"}
        for listed in leader.call("Quotas.List", quota_pb2.QuotaListRequest(), **root).quotas:
            request = quota_pb2.UsageRequest(prefix=listed.quota.prefix)
            found = leader.call("Quotas.Usage", request, **root).total
            Check.ACCOUNTS.require(listed.usage == found, "%s, and not %s", found, listed.usage)
