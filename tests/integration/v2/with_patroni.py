"""Usage: with_patroni.py HOST:PORT,... direct|proxied [USER PASSWORD]. See clients.py.

Two Patroni nodes contend for the leader key. This drives Patroni's own `etcd:` layer as its main
loop does, without a PostgreSQL.
"""

import sys
import time

from patroni.dcs import get_dcs


def node(name, addresses, mode, *account):
    etcd = {"hosts": addresses, "use_proxies": mode == "proxied"}
    etcd |= dict(zip(("username", "password"), account, strict=False))
    timing = {"ttl": 100, "loop_wait": 1, "retry_timeout": 10}
    dcs = get_dcs({"name": name, "scope": "db", "namespace": "/service", "etcd": etcd, **timing})
    assert dcs.touch_member({"state": "running"})
    return dcs


def await_leader(dcs, name):
    """Patroni reads without `quorum`, so the member that it asks may be a moment behind."""
    while True:
        cluster = dcs.get_cluster()
        if (cluster.leader and cluster.leader.name) == name:
            return cluster
        time.sleep(0.05)


def main(*arguments):
    first, second = node("first", *arguments), node("second", *arguments)
    assert first.initialize(create_new=True, sysid="1")
    assert not second.initialize(create_new=True, sysid="2")
    assert first.set_config_value('{"ttl": 100}')
    assert first.attempt_to_acquire_leader()
    assert not second.attempt_to_acquire_leader()
    seen = await_leader(second, "first")
    assert [it.name for it in seen.members] == ["first", "second"]
    assert not second.set_config_value("{}", seen.config.version + 1)

    print("lose the leader", flush=True)
    input()

    assert first.update_leader(seen, 1)
    assert not second.attempt_to_acquire_leader()
    assert second.watch(seen.leader.version, 10)

    first.set_ttl(1)
    assert first.update_leader(seen, 2)
    await_leader(second, None)
    assert second.attempt_to_acquire_leader()
    assert not first.update_leader(seen, 3)
    assert second.delete_leader(await_leader(first, "second").leader)
    await_leader(first, None)
    assert second.delete_cluster()
    print("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
