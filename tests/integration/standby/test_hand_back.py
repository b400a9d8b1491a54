"""petcd hands back to a cluster that was restored from its snapshot, and becomes its standby."""

import pytest

from petcd.api.pb.standby_pb2 import FOLLOWING, Attempt, Check
from tests.harness import snapshots
from tests.harness.binaries import ETCD, SERVER
from tests.harness.traffic import Traffic
from tests.integration.standby.pairs import assert_same, outcome, status


@pytest.fixture
def restore(new_cluster, tmp_path):
    """`restore(client, size)` makes a target from a snapshot, and does not start it."""

    def make(client, size=1, *, binary=ETCD, more=(snapshots.KEEP,), **options):
        target = new_cluster(size, binary=binary, **options)
        path = tmp_path / "snapshot.db"
        stream = client.stream("Maintenance.Snapshot")
        path.write_bytes(b"".join(it.blob for it in iter(stream.receive, None)))
        for member in target:
            snapshots.restore_member(member, path, *more)
        return target

    return make


def begin(client, target):
    return client.call("Standby.HandBack", endpoints=[it.client_url for it in target]).attempt


def hand_back(client, target):
    attempt = outcome(client, begin(client, target))
    assert attempt.outcome == Attempt.SUCCEEDED, attempt
    return attempt


@pytest.mark.parametrize(
    "binary", [ETCD, pytest.param(SERVER, marks=pytest.mark.soak)], ids=["etcd", "petcd"]
)
def test_no_write_fails_or_is_lost(new_cluster, restore, binary):
    ours = new_cluster().start()
    client = ours[0].client
    client.put("old", "v")
    target = restore(client, binary=binary).start()
    with Traffic(ours, in_flight=2, pause_s=0.02) as traffic:
        traffic.wait_for_more(50)
        attempt = hand_back(client, target)
        traffic.wait_for_more(20)
    assert not traffic.failures
    assert status(client).state == FOLLOWING
    assert {it.name: it.verdict for it in attempt.checks}["hashes"] == Check.PASSED
    assert attempt.paused_seconds > 0
    assert attempt.final_revision < client.revision()
    traffic.check(target.agreed_contents())
    assert_same(target[0].client, client)
