"""Usage: with_aetcd.py HOST:PORT [USER PASSWORD]. Uses a three-member cluster over gRPC."""

import asyncio
import sys

import aetcd


async def keys(client):
    await client.put(b"/a/1", b"one")
    await client.put(b"/a/2", b"two")
    assert [kv.value for kv in await client.get_prefix(b"/a/", "descend")] == [b"two", b"one"]
    assert await client.replace(b"/a/1", b"one", b"uno")
    assert not await client.replace(b"/a/1", b"one", b"eins")
    assert (await client.get(b"/a/1")).value == b"uno"
    assert (await client.delete_prefix(b"/a/")).deleted == 2


async def watched_lease(client):
    watch = await client.watch(b"/held")
    lease = await client.lease(600)
    await client.put(b"/held", b"v", lease=lease)
    assert (await client.refresh_lease(lease.id)).TTL == 600
    assert list((await client.get_lease_info(lease.id)).keys) == [b"/held"]
    await lease.revoke()
    events = aiter(watch)
    kinds = [(await anext(events)).kind for _ in range(2)]
    assert kinds == [aetcd.EventKind.PUT, aetcd.EventKind.DELETE]
    await watch.cancel()


async def lock(client):
    first, second = client.lock(b"/lock"), client.lock(b"/lock")
    assert await first.acquire()
    assert not await second.acquire(timeout=0)
    await first.release()
    assert await second.acquire()


async def maintenance(client):
    members = [member.id async for member in client.members()]
    assert len(members) == 3
    assert (await client.status()).leader.id in members
    await client.compact((await client.put(b"/last", b"")).header.revision, physical=True)
    await client.defragment()


async def main(address, *account):
    host, port = address.split(":")
    async with aetcd.Client(host, int(port), *account) as client:
        for story in (keys, watched_lease, lock, maintenance):
            await story(client)
    print("done")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
