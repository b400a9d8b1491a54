"""Seeded writes that make every shape of revision that etcd's API allows."""

from contextlib import suppress

from petcd.api import errors
from tests.harness.messages import delete_op, put_op, txn_op

KEYS = [b"k%02d" % number for number in range(24)]
LEASES = range(1, 5)


def random_ops(rng, leases=(0,), depth=0):
    """The operations of a Txn. etcd refuses some of these Txns for a key that comes twice."""
    ops = []
    for _ in range(rng.choice((1, 1, 2, 3, 6))):
        key, draw = rng.choice(KEYS), rng.random()
        if draw < 0.2 and depth < 2:
            ops.append(txn_op(success=random_ops(rng, leases, depth + 1)))
        elif draw < 0.75:
            ops.append(put_op(key, rng.randbytes(rng.randrange(4)), lease=rng.choice(leases)))
        elif draw < 0.92:
            ops.append(delete_op(key))
        else:
            ops.append(delete_op(key, range_end=rng.choice((b"\0", rng.choice(KEYS)))))
    return ops


def write_randomly(client, rng, count):
    """Lease IDs are used again, with other TTLs."""
    live = sorted(client.leases())
    for _ in range(count):
        lease, draw = rng.choice(LEASES), rng.random()
        if draw > 0.1:
            with suppress(errors.DuplicateKey):
                client.txn(success=random_ops(rng, (0, 0, *live)))
        elif lease in live:
            client.revoke(lease)
            live.remove(lease)
        else:
            client.grant(rng.choice((600, 700, 800)), ID=lease)
            live.append(lease)
