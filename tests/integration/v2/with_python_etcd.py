"""Usage: with_python_etcd.py HOST:PORT,... direct|proxied [USER PASSWORD]. See clients.py."""

import sys
from concurrent.futures import ThreadPoolExecutor

import etcd


def raises(error, call, *args, **options):
    try:
        call(*args, **options)
    except error:
        return True
    return False


def main(addresses, mode, username=None, password=None):
    hosts = tuple(
        (host, int(port)) for host, port in (it.split(":") for it in addresses.split(","))
    )
    options = {"allow_reconnect": True, "use_proxies": mode == "proxied"}
    client, other = (
        etcd.Client(hosts, username=username, password=password, **options) for _ in "12"
    )

    written = client.write("/python/k", "één", ttl=1000)
    assert (client.read("/python/k", quorum=True).value, written.ttl) == ("één", 1000)
    assert raises(etcd.EtcdAlreadyExist, client.write, "/python/k", "", prevExist=False)
    assert raises(etcd.EtcdCompareFailed, client.test_and_set, "/python/k", "new", "other")
    assert raises(etcd.EtcdNotDir, client.write, "/python/k/below", "")
    assert client.refresh("/python/k", ttl=500).ttl == 500
    for value in "abc":
        client.write("/python/queue", value, append=True)
    queue = client.read("/python/queue", sorted=True, quorum=True)
    assert [it.value for it in queue.leaves] == ["a", "b", "c"]
    assert len(client.machines) == len(client.members) == 3
    assert client.leader["id"] in client.members

    lock, rival = etcd.Lock(client, "python"), etcd.Lock(other, "python")
    assert lock.acquire(lock_ttl=1000)
    assert not rival.acquire(blocking=False, lock_ttl=1000)

    print("lose the leader", flush=True)
    input()

    with ThreadPoolExecutor() as pool:
        acquired = pool.submit(rival.acquire, lock_ttl=1000, timeout=30)
        lock.release()
        assert acquired.result()
    rival.release()
    client.write("/python/k", "last", prevValue="één", ttl=1)
    events = other.eternal_watch("/python/k", index=written.modifiedIndex + 1)
    assert [next(events).action for _ in range(2)] == ["compareAndSwap", "expire"]
    client.delete("/python", recursive=True)
    assert raises(etcd.EtcdKeyNotFound, client.read, "/python", quorum=True)
    print("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
