"""The same random requests go to petcd and to etcd 3.5, which must answer alike.

Left out is what etcd promises nothing about (ties in a sort; which of several faults fails a txn)
or gets wrong (an open-ended delete in a txn, which can crash it).
"""

import random

import pytest

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from tests.harness.binaries import ETCD
from tests.harness.messages import EVERYTHING, compare

KEYS = [b"\0", b"a", b"a\0", b"ab", b"b", b"b\xff", b"c", b"d", b"\xff"]
VALUES = [b"", b"x", b"y", b"z" * 200]
LEASES = [1, 2, -3]
REQUESTS = 1000
FAULTS_ON_THE_PATH = (errors.KeyNotFound, errors.LeaseNotFound, errors.Compacted, errors.FutureRev)


class Requests:
    """Few keys, leases and values, so that requests meet. Each method returns fields."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._pick = self._random.choice
        self.revision = 1

    def next(self):
        makers = {
            "KV.Put": (5, self._put),
            "KV.Range": (5, self._range),
            "KV.Txn": (8, self._txn),
            "KV.DeleteRange": (1, lambda: self._delete() | self._span(open_ended=True)),
            "KV.Compact": (0.3, lambda: {"revision": self._revision(), "physical": True}),
            "Lease.LeaseGrant": (1, lambda: {"ID": self._pick(LEASES), "TTL": 3600}),
            "Lease.LeaseRevoke": (0.5, lambda: {"ID": self._pick(LEASES)}),
        }
        [name] = self._random.choices(list(makers), [weight for weight, _ in makers.values()])
        return name, makers[name][1]()

    def _sometimes(self, chance, **fields):
        return {name: value for name, value in fields.items() if self._random.random() < chance}

    def _revision(self):
        return max(1, self.revision + self._pick([1, 0, 0, -1, -2, -5, -10, -30]))

    def _span(self, open_ended):
        ends = [b""] * 4 + KEYS[0 if open_ended else 1 :]
        span = {"key": self._pick(KEYS), "range_end": self._pick(ends)}
        return dict(EVERYTHING) if open_ended and self._random.random() < 0.3 else span

    def _put(self):
        fields = {"key": self._pick(KEYS), **self._sometimes(0.5, prev_kv=True)}
        fields |= self._sometimes(0.1, ignore_value=True) or {"value": self._pick(VALUES)}
        lease = self._sometimes(0.2, lease=self._pick(LEASES))
        return fields | (self._sometimes(0.1, ignore_lease=True) or lease)

    def _delete(self):
        return self._span(open_ended=False) | self._sometimes(0.5, prev_kv=True)

    def _range(self):
        bounds = [f"{end}_{of}_revision" for end in ("min", "max") for of in ("mod", "create")]
        return (
            self._span(open_ended=True)
            | self._sometimes(0.3, limit=self._pick([1, 2, 3]), revision=self._revision())
            | self._sometimes(0.15, keys_only=True, count_only=True, serializable=True)
            | self._sometimes(0.2, sort_order=self._pick(["ASCEND", "DESCEND"]))
            | self._sometimes(0.1, **{bound: self._revision() for bound in bounds})
        )

    def _compare(self):
        operands = {
            "version": self._pick([0, 1, 2]),
            "create_revision": self._pick([0, self._revision()]),
            "mod_revision": self._revision(),
            "lease": self._pick([0, *LEASES]),
            "value": self._pick(VALUES),
        }
        target, operand = self._pick(list(operands.items()))
        result = self._pick(["==", "!=", "<", ">"])
        return compare(target=target, result=result, operand=operand, **self._span(open_ended=True))

    def _txn(self, depth=2):
        makers = {
            "request_put": self._put,
            "request_range": self._range,
            "request_delete_range": self._delete,
            **({"request_txn": lambda: self._txn(depth - 1)} if depth else {}),
        }

        def branch():
            kinds = self._random.choices(list(makers), k=self._pick([0, 1, 2, 3]))
            return [pb.RequestOp(**{kind: makers[kind]()}) for kind in kinds]

        compares = [self._compare() for _ in range(self._pick([0, 1, 1, 2]))]
        return {"compare": compares, "success": branch(), "failure": branch()}


def outcome(client, name, fields):
    try:
        response = client.call(name, **fields)
    except errors.EtcdError as error:
        if name == "KV.Txn" and isinstance(error, FAULTS_ON_THE_PATH):
            return FAULTS_ON_THE_PATH
        return error.code, error.message
    response.header.CopyFrom(pb.ResponseHeader(revision=response.header.revision))
    return response


def events_through_the_end(stream):
    events = []
    while not events or events[-1].kv.key != b"end":
        events += stream.receive().events
    return events


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 30))]
)
def test_random_requests_get_etcds_answers_and_events(new_cluster, seed):
    members = [new_cluster()[0].start(), new_cluster(binary=ETCD)[0].start()]
    ours, theirs = (member.wait_ready().connect(timeout_s=300) for member in members)
    live = [client.watch(**EVERYTHING) for client in (ours, theirs)]
    requests, compacted = Requests(seed), 1
    for _ in range(REQUESTS):
        name, fields = requests.next()
        expected = outcome(theirs, name, fields)
        assert outcome(ours, name, fields) == expected, f"{name} {fields}"
        if not isinstance(expected, tuple):
            requests.revision = expected.header.revision
            compacted = fields["revision"] if name == "KV.Compact" else compacted
    assert requests.revision > REQUESTS // 10, "most writes were refused"

    for client in (ours, theirs):
        client.put("end")
    replayed = [
        client.watch(**EVERYTHING, start_revision=compacted + 1, prev_kv=True)
        for client in (ours, theirs)
    ]
    for our_stream, their_stream in (live, replayed):
        assert events_through_the_end(our_stream) == events_through_the_end(their_stream)
