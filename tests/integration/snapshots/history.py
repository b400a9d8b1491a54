"""A history with a bit of everything, and all that a client can learn of one."""

from random import Random

from tests.harness.messages import EVERYTHING, delete_op, put_op

LEASES = (7, -3, 2**62)
TTL_S = 3600
_KEYS = [b"k%02d" % number for number in range(25)] + [b"k\0", b"k\0\xff", b"\xff\xff"]


def grant_leases(client):
    for lease in LEASES:
        client.grant(TTL_S, ID=lease)


def write(client, seed, changes=150):
    """The same for the same seed. It ends with a deletion, whose revision it returns."""
    rng = Random(seed)
    for _ in range(changes):
        first, second, third = rng.sample(_KEYS, 3)
        value = rng.randbytes(rng.choice([0, 5, 300, 5000, 40_000]))
        dice = rng.random()
        if dice < 0.6:
            client.put(first, value, lease=rng.choice((0, 0, *LEASES)))
        elif dice < 0.75:
            client.delete(first)
        elif dice < 0.8:
            client.delete(first, range_end=second)
        else:
            client.txn(success=[put_op(first, value), delete_op(second), put_op(third)])
    client.put("last")
    return client.delete("last").header.revision


def hash_kv(client, revision=0):
    response = client.call("Maintenance.HashKV", revision=revision)
    return response.hash, response.compact_revision


def observe(client, revision=None):
    """Equal for two members if they hold the same, up to `revision`."""
    revision = revision or client.revision()
    compacted = hash_kv(client)[1]
    oldest = max(compacted, 1)
    # etcd 3.5 forgets, as it starts, a deletion at the compacted revision.
    watch = client.watch(**EVERYTHING, start_revision=oldest + 1, prev_kv=True)
    events = []
    while oldest < revision and (not events or events[-1].kv.mod_revision < revision):
        events += watch.receive().events
    watch.close()
    leases = {lease: client.time_to_live(lease, keys=True) for lease in client.leases()}
    return {
        "revision": revision,
        "hash": hash_kv(client, revision) if compacted < revision else None,
        "ranges": [
            list(client.get(**EVERYTHING, revision=at).kvs)
            for at in (*range(oldest, revision, 9), revision)
        ],
        "events": events,
        "leases": {lease: (it.grantedTTL, sorted(it.keys)) for lease, it in leases.items()},
    }
