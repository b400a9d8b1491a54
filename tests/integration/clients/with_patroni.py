"""Usage: with_patroni.py HOST:PORT [USER PASSWORD]. Two Patroni nodes contend for the leader key.

This drives Patroni's own etcd3 layer as its main loop does, without a PostgreSQL.
"""

import logging
import sys
import time

from patroni.dcs import get_dcs

TTL_S = 4


class Complaints(logging.Handler):
    """Patroni retries after most faults, and only logs them."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.seen = []

    def emit(self, record):
        self.seen.append(self.format(record))


def node(name, address, *account):
    etcd3 = {"host": address, **dict(zip(("username", "password"), account, strict=False))}
    timing = {"ttl": TTL_S, "loop_wait": 1, "retry_timeout": 10}
    dcs = get_dcs({"name": name, "scope": "db", "namespace": "/service", "etcd3": etcd3, **timing})
    assert dcs.touch_member({"state": "running"})
    return dcs


def await_leader(dcs, name):
    """Patroni reads from a cache that only its watch keeps fresh."""
    while True:
        cluster = dcs.get_cluster()
        if (cluster.leader and cluster.leader.name) == name:
            return cluster
        dcs.watch(None, 0.1)


def main(*arguments):
    complaints = Complaints()
    logging.getLogger().addHandler(complaints)
    first, second = node("first", *arguments), node("second", *arguments)

    assert first.attempt_to_acquire_leader()
    taken = await_leader(second, "first").leader
    assert not second.attempt_to_acquire_leader()

    outlived_s = time.monotonic() + 1.5 * TTL_S
    while time.monotonic() < outlived_s:
        assert first.update_leader(await_leader(first, "first"), None)
        first.watch(None, 0.5)
    assert second.get_cluster().leader.version == taken.version

    stale = first.get_cluster()
    await_leader(second, None)
    assert second.attempt_to_acquire_leader()
    assert not first.update_leader(stale, None)
    await_leader(first, "second")

    assert second.delete_leader(await_leader(second, "second").leader)
    await_leader(first, None)
    # Patroni cuts its own watch after a failed attempt on the key, and logs that as a fault.
    assert [text.split(":")[0] for text in complaints.seen] == ["watchprefix failed"], (
        complaints.seen
    )
    print("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
