"""The check "clients" before a promotion. Those of certificates are in tests/unit/member."""

import pytest

from petcd.api.pb.standby_pb2 import Attempt, Check
from tests.harness.binaries import ETCD
from tests.harness.pki import Authority
from tests.harness.ports import Port
from tests.harness.traffic import Traffic
from tests.integration.standby.pairs import await_following, follow, promote

pytestmark = pytest.mark.soak


def checked(standby, name="clients"):
    attempt = promote(standby[0].client, dry_run=True)
    assert attempt.outcome == Attempt.SUCCEEDED, attempt.error
    return next(it for it in attempt.checks if it.name == name)


def test_clients_at_the_source_are_seen_and_relayed_ones_are_not(
    new_cluster, new_standby, source_binary
):
    source = new_cluster(binary=source_binary).start()
    standby, old = new_standby(source, 3), source[0].client
    lease = old.grant(600).ID
    watch, renewals = old.watch("k"), old.stream("Lease.LeaseKeepAlive")
    renewals.ask(ID=lease)
    with Traffic(source, in_flight=1) as traffic:
        traffic.wait_for_more(1)
        found = checked(standby)
    assert found.verdict == Check.WARNING
    assert "1 watch stream at m0, 1 keep-alive stream at m0" in found.detail
    assert "or more writes" in found.detail

    watch.close()
    renewals.close()
    standby[1].client.watch("k")
    standby[1].client.stream("Lease.LeaseKeepAlive").ask(ID=lease)
    with Traffic(standby, in_flight=2) as traffic:
        traffic.wait_for_more(10)
        found = checked(standby)
    assert found.verdict == Check.PASSED, found.detail

    next(it for it in standby.followers() if it is not standby[0]).kill()
    assert "a member here is silent" in checked(standby).detail


def test_members_that_cannot_be_seen_are_named(new_cluster):
    source, port = new_cluster(3, binary=ETCD), Port()
    source[0].flags["listen-client-http-urls"] = port.url
    standby = follow(new_cluster(), source.start().members[:2])
    await_following(standby)
    found = checked(standby)
    port.release()
    assert found.verdict == Check.WARNING
    assert "the clients of m0, m2 cannot be seen" in found.detail
    assert f"{source[0].client_url}: /metrics cannot be read" in found.detail


def test_both_checks_work_under_mutual_tls(new_cluster, new_standby, tmp_path):
    old_ca, new_ca = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    source, own = new_cluster(binary=ETCD, pki=old_ca).start(), old_ca.issue("root")
    flags = {"standby-cacert": own.ca, "standby-cert": own.cert, "standby-key": own.key}
    standby = new_standby(source, pki=new_ca, flags=flags)
    assert checked(standby).verdict == Check.PASSED
    found = checked(standby, "certificates")
    assert found.verdict == Check.WARNING
    assert "would refuse --cert-file" in found.detail
    assert "would be refused here" in found.detail
