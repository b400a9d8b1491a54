"""Locks, elections and transactional memory, beside etcdctl's."""

import asyncio
import time
from contextlib import contextmanager

import pytest

from petcd.client import AsyncClient, LeaseLost, Prefix, Put, Txn
from tests.harness.etcdctl import Etcdctl
from tests.harness.waiting import PATIENCE_S, eventually


def queued(etcd, name, count):
    eventually(lambda: etcd.count(Prefix(f"{name}/")) == count)


@contextmanager
def etcdctl(member, *args):
    with Etcdctl(member).popen(*args) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_lock_is_granted_in_order_with_rising_revisions(etcd, background):
    turns = []

    def take_turn(number):
        with etcd.lock("l") as lock:
            turns.append((lock.revision, number))

    with etcd.lock("l"):
        waiters = []
        for number in range(3):
            waiters.append(background(take_turn, number))
            queued(etcd, "l", number + 2)
        assert turns == []
    for waiter in waiters:
        waiter.result(PATIENCE_S)
    assert turns == sorted(turns)
    assert [number for _, number in turns] == [0, 1, 2]
    assert etcd.count(Prefix("")) == 0


def test_who_gives_up_waiting_leaves_the_queue(etcd):
    lock = etcd.lock("l")
    with etcd.lock("l") as holder:
        assert (lock.acquire(timeout_s=0), lock.acquire(timeout_s=0.1)) == (False, False)
        assert [kv.key for kv in etcd.range(Prefix("")).kvs] == [holder.key]
        with pytest.raises(RuntimeError, match="not held"):
            lock.release()
    assert lock.acquire(timeout_s=0)
    with pytest.raises(RuntimeError, match="already"):
        lock.acquire()
    etcd.put("mine", "", lease=lock.lease_id)
    lock.release()
    assert etcd.count(Prefix("")) == 0


def test_a_waiter_does_not_pass_the_holder_when_the_one_between_them_goes(etcd, background):
    with etcd.lock("l") as holder:
        between = background(etcd.lock("l").acquire)
        queued(etcd, "l", 2)
        last = background(etcd.lock("l").acquire, timeout_s=1)
        queued(etcd, "l", 3)
        etcd.delete(etcd.range(Prefix("l/"), sort_by="create_revision").kvs[1].key)
        with pytest.raises(LeaseLost, match="key was deleted"):
            between.result(PATIENCE_S)
        assert last.result(PATIENCE_S) is False
        assert not holder.lost


def test_a_cancelled_waiter_leaves_the_queue(lone, etcd, namespace):
    async def main():
        async with AsyncClient(lone.client_url, namespace=namespace) as client:
            waiter = asyncio.create_task(client.lock("l", ttl_s=600).acquire())
            await asyncio.to_thread(queued, etcd, "l", 2)
            waiter.cancel()
            await asyncio.wait([waiter])
            assert waiter.cancelled()

    with etcd.lock("l"):
        asyncio.run(main())
        assert etcd.count(Prefix("l/")) == 1


def test_a_holder_that_is_cancelled_as_it_leaves_frees_the_lock(lone, etcd, namespace):
    async def hold(client):
        async with client.lock("l", ttl_s=600):
            asyncio.current_task().cancel()

    async def main():
        async with AsyncClient(lone.client_url, namespace=namespace) as client:
            await asyncio.wait([holder := asyncio.create_task(hold(client))])
            assert holder.cancelled()
            await asyncio.to_thread(queued, etcd, "l", 0)

    asyncio.run(main())


def test_a_lock_that_was_given_up_counts_as_lost_until_it_is_held_again(etcd):
    lock = etcd.lock("l")
    for _ in range(2):
        with lock:
            assert not lock.lost
        assert (lock.lost, lock.wait_lost()) == (True, True)


def test_a_lease_is_lost_if_the_machine_sleeps_through_its_time(etcd, monkeypatch):
    lease, read = etcd.lease(600), time.clock_gettime
    assert not lease.lost
    monkeypatch.setattr(
        time, "clock_gettime", lambda clock: read(clock) + 601 * (clock == time.CLOCK_BOOTTIME)
    )
    assert lease.lost


def test_a_holder_that_was_ousted_is_told_and_fenced(lone, etcd):
    lock = etcd.lock("l", ttl_s=600)
    lock.acquire()
    write = Txn().when(lock.guard).then(Put("k", ""))
    assert etcd.txn(write).succeeded
    assert not lock.wait_lost(0)
    lone.client.revoke(lock.lease_id)
    assert lock.wait_lost(PATIENCE_S)
    assert not etcd.txn(write).succeeded
    with pytest.raises(LeaseLost):
        lock.__exit__(None, None, None)


def test_a_lock_and_etcdctls_wait_for_each_other(lone, etcd, namespace):
    lock = etcd.lock("l")
    lock.acquire()
    with etcdctl(lone, "lock", f"{namespace}l") as theirs:
        queued(etcd, "l", 2)
        assert etcd.range(Prefix("l/"), sort_by="create_revision").kvs[0].key == lock.key
        lock.release()
        assert theirs.stdout.readline().startswith(f"{namespace}l/")
        assert not lock.acquire(timeout_s=0.1)
        theirs.terminate()
        assert lock.acquire(timeout_s=PATIENCE_S)


def test_an_election_with_etcdctl(lone, etcd, namespace, background):
    ours = etcd.election("e")
    leaders = etcd.election("e").observe()
    assert next(leaders) is None
    assert ours.campaign("ours")
    with (
        etcdctl(lone, "elect", "--listen", f"{namespace}e") as listener,
        etcdctl(lone, "elect", f"{namespace}e", "theirs") as theirs,
    ):
        heard = [listener.stdout.readline().strip() for _ in range(2)]
        assert heard == [namespace + ours.key.decode(), "ours"]
        queued(etcd, "e", 2)
        ours.proclaim("ours, again")
        assert ours.leader().value == b"ours, again"
        ours.resign()
        assert [theirs.stdout.readline() for _ in range(2)][1] == "theirs\n"
        assert not ours.campaign("too soon", timeout_s=0)
        with ours:
            again = background(ours.campaign, "back")
            queued(etcd, "e", 2)
            theirs.terminate()
            assert again.result(PATIENCE_S)
    values = [leader and leader.value for leader in (next(leaders) for _ in range(5))]
    assert values == [b"ours", b"ours, again", b"theirs", b"back", None]


def test_a_deposed_leader_cannot_proclaim(etcd):
    election = etcd.election("e")
    election.campaign("first")
    etcd.delete(election.key)
    with pytest.raises(LeaseLost):
        election.proclaim("second")
    assert election.leader() is None


def test_an_observer_outlasts_a_compaction(etcd):
    election = etcd.election("e")
    leaders = election.observe()
    assert next(leaders) is None
    election.campaign("first")
    election.proclaim("second")
    etcd.compact(etcd.put("other", "").revision)
    assert next(leaders).value == b"second"


def test_a_transaction_sees_its_own_writes_and_an_error_undoes_them(etcd):
    etcd.put("old", "1")

    def move(tx):
        tx.put("new", tx.get("old"))
        tx.delete("old")
        return tx.get("old"), tx.get("new")

    def fail(tx):
        move(tx)
        raise KeyError

    with pytest.raises(KeyError):
        etcd.transact(fail)
    assert etcd.get("new") is None
    assert etcd.transact(move) == (None, b"1")
    assert [kv.key for kv in etcd.range(Prefix("")).kvs] == [b"new"]


@pytest.mark.parametrize("compacting", [False, True])
def test_a_transaction_reads_one_revision_and_starts_over_if_that_changed(etcd, compacting):
    seen, runs = [], []

    def copy(tx):
        runs.append(first := tx.get("a"))
        if len(runs) == 1:
            revision = etcd.txn(Txn().then(Put("a", "1"), Put("b", "1"))).revision
            if compacting:
                etcd.compact(revision)
        seen.append((first, tx.get("b")))
        tx.put(f"run {len(runs)}", "")

    etcd.transact(copy)
    assert seen == [(None, None), (b"1", b"1")][compacting:]
    assert [kv.key for kv in etcd.range(Prefix("run")).kvs] == [b"run 2"]


def test_a_run_that_is_over_cannot_write_into_the_next(etcd):
    runs = []

    def function(tx):
        runs.append(tx)
        if tx.get("k") is None:
            etcd.put("k", "changed")
        else:
            with pytest.raises(RuntimeError, match="is over"):
                runs[0].put("stale", "")
        tx.put("done", "")

    etcd.transact(function)
    assert len(runs) == 2
    with pytest.raises(RuntimeError, match="is over"):
        runs[1].delete("k")
    assert [kv.key for kv in etcd.range(Prefix("")).kvs] == [b"done", b"k"]


@pytest.mark.parametrize("fate", ["swallowed", "mistaken for a value", "grouped"])
def test_a_read_that_compaction_spoiled_starts_the_transaction_over(lone, etcd, namespace, fate):
    runs = []

    async def copy(tx):
        runs.append(await tx.get("a"))
        if len(runs) == 1:
            etcd.compact(etcd.put("b", "1").revision)
        if fate == "grouped":
            async with asyncio.TaskGroup() as group:
                read = group.create_task(tx.get("b"))
            value = read.result()
        else:
            [value] = await asyncio.gather(tx.get("b"), return_exceptions=True)
        tx.put("copy", b"none" if fate == "swallowed" and value != b"1" else value)

    async def main():
        async with AsyncClient(lone.client_url, namespace=namespace) as client:
            await client.transact(copy)

    asyncio.run(main())
    assert (etcd.get("copy").value, len(runs)) == (b"1", 2)
