"""After a restore, no client takes new writes for the lost ones that it has seen."""

from types import SimpleNamespace

import pytest

from petcd.api import errors
from tests.harness.binaries import ETCD, PETCD
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, get_op, put_op
from tests.harness.proxy import Proxy
from tests.harness.snapshots import KEEP, restored, save
from tests.harness.soak import in_soak
from tests.integration.snapshots import history


def write(client, count):
    return [client.put("k", str(number)).header.revision for number in range(count)][-1]


def compact_revision(client, start):
    return client.watch(**EVERYTHING, start_revision=start).receive().compact_revision


@pytest.fixture(scope="module")
def lost(module_cluster, tmp_path_factory):
    """A snapshot of revision `saved`, and the last revision that clients have `seen` since."""
    source = module_cluster(binary=PETCD).start()[0]
    saved = write(source.client, 5)
    file = save(source, tmp_path_factory.mktemp("lost") / "db")
    return SimpleNamespace(file=file, saved=saved, seen=write(source.client, 20))


@pytest.fixture(scope="module")
def heir(module_cluster, lost):
    """Restored with no flags. It began at revision `first`, and has had 30 writes."""
    member = restored(module_cluster(binary=PETCD), lost.file)[0]
    first = member.client.revision()
    write(member.client, 30)
    return SimpleNamespace(member=member, client=member.client, first=first)


def test_a_watch_that_resumes_after_lost_writes_must_list_anew(lost, heir, tmp_path):
    with Proxy(tmp_path, [heir.member]) as proxy:
        for client in (heir.client, proxy.start().wait_ready().client):
            for start in (lost.saved + 1, lost.seen, lost.seen + 1):
                assert compact_revision(client, start) == heir.first
            events = client.watch("k", start_revision=lost.saved).events(31)
            revisions = [lost.saved, *range(heir.first + 1, heir.first + 31)]
            assert [event.kv.mod_revision for event in events] == revisions


def test_lost_revisions_cannot_be_read_and_the_history_around_them_can(lost, heir):
    client = heir.client
    assert lost.seen < heir.first < 10**14
    assert [client.kv("k", revision=it).value for it in (2, lost.saved, heir.first)] == [
        b"0",
        b"4",
        b"4",
    ]
    for read in (
        lambda: client.get("k", revision=lost.seen),
        lambda: client.get(**EVERYTHING, revision=lost.seen),
        lambda: client.txn(success=[get_op("k", revision=lost.seen)]),
        lambda: client.txn(success=[put_op("other"), get_op("k", revision=lost.seen)]),
        lambda: client.call("Maintenance.HashKV", revision=lost.seen),
    ):
        with refused(errors.Compacted):
            read()


def test_a_second_restore_of_the_snapshot_skips_the_revisions_of_the_first(lost, heir, new_cluster):
    client = restored(new_cluster(binary=PETCD), lost.file)[0].client
    first = client.revision()
    write(client, 40)
    assert compact_revision(client, heir.client.revision() + 1) == first


def test_founders_and_a_joiner_skip_alike_and_only_once(lost, new_cluster):
    cluster = restored(new_cluster(2, binary=PETCD), lost.file)
    first = cluster[0].client.revision()
    cluster.add(learner=True).start().wait_serving()
    cluster[1].kill()
    cluster[1].start().wait_ready()
    for member in cluster:
        assert member.client.get("k", serializable=True).header.revision == first
        with refused(errors.Compacted):
            member.client.get("k", revision=lost.seen, serializable=True)
    assert compact_revision(cluster[1].client, lost.seen) == first


def test_a_compaction_at_a_lost_revision_drops_the_history_before_it(lost, new_cluster):
    client = restored(new_cluster(binary=PETCD), lost.file)[0].client
    first = client.revision()
    client.compact(lost.seen, physical=True)
    assert compact_revision(client, 2) == first
    assert client.kv("k", revision=first).value == b"4"
    assert compact_revision(client, lost.seen) == first
    client.compact(last := write(client, 2))
    assert compact_revision(client, lost.seen) == last


@pytest.mark.parametrize("writes", [in_soak(0), 3])
def test_the_skip_passes_through_snapshots_and_through_etcd(lost, new_cluster, tmp_path, writes):
    source = restored(new_cluster(binary=PETCD), lost.file)[0]
    first = source.client.revision()
    for _ in range(writes):
        source.client.put("k")
    etcd = restored(new_cluster(binary=ETCD), save(source, tmp_path / "db"))[0]
    assert etcd.client.get(**EVERYTHING).kvs == source.client.get(**EVERYTHING).kvs
    for member in (source, etcd):
        assert member.client.put("next").header.revision == first + writes + 1

    back = restored(new_cluster(binary=PETCD), save(etcd, tmp_path / "back"), KEEP)[0]
    assert history.hash_kv(back.client) == history.hash_kv(source.client)
    assert compact_revision(back.client, lost.seen) == first
