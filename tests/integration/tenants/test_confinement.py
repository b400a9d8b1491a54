"""What a tenant can reach, by every RPC and route."""

import http.client
from contextlib import closing

import pytest

from petcd.api import errors, tenants
from petcd.api.errors import Code
from petcd.services.http.json_gateway.paths import paths
from tests.harness.expect import refused
from tests.harness.messages import compare, get_op, prefix, put_op, txn_op
from tests.harness.waiting import PATIENCE_S, eventually
from tests.integration.auth import test_who_is_let_in as everyone
from tests.integration.auth.realm import grant
from tests.integration.auth.test_lasting_calls import cancellation
from tests.integration.tenants.conftest import LIMIT

DENIED, NO_LEASE = errors.PermissionDenied.message, errors.LeaseNotFound.message
# The error that a tenant gets for each request of `everyone.TABLE` when its keys and its lease are
# another's, or None for an answer. Whatever is not listed is denied even on the tenant's own keys.
OPEN_TO_TENANTS = {
    **dict.fromkeys(("KV.Range", "KV.Put", "KV.DeleteRange", "KV.Txn", "Watch.Watch"), DENIED),
    **dict.fromkeys(("Lock.Unlock", "Election.Leader", "Election.Observe"), DENIED),
    **dict.fromkeys(("Election.Resign", "Quotas.Usage", "KV.RangeStream"), DENIED),
    **dict.fromkeys(("Lock.Lock", "Election.Campaign", "Election.Proclaim"), NO_LEASE),
    "Lease.LeaseRevoke": NO_LEASE,
    **dict.fromkeys(("Lease.LeaseGrant", "Lease.LeaseKeepAlive", "Lease.LeaseLeases")),
    **dict.fromkeys(("Lease.LeaseTimeToLive", "Lease.LeaseTimeToLive without keys")),
    **dict.fromkeys(("Cluster.MemberList", "Maintenance.Status", "Maintenance.Alarm list")),
    **dict.fromkeys(("Auth.Authenticate", "Health.Check", "Health.Watch")),
}
KEY = "compact_rev_key"


def walk(realm, send):
    """`send(title, token)` makes the request of each row, as two tenants.

    `everyone.test_the_tables_leave_nothing_out` sees to it that each RPC has a row.
    """
    owner, other = (realm.token(realm.add_tenant(start)) for start in ("k/", "elsewhere/"))
    for title, row in everyone.TABLE.items():
        everyone.prepare(realm, {}, everyone.ROOT)
        before = realm.root.get(**prefix("k/")).kvs
        for outcome in send(title, other):
            assert (outcome and outcome[1]) == OPEN_TO_TENANTS.get(title, DENIED), title
        assert realm.root.get(**prefix("k/")).kvs == before, title
        expected = (row.error or None) if title in OPEN_TO_TENANTS else DENIED
        for outcome in send(title, owner):
            assert (outcome and outcome[1]) == expected, title


def test_every_rpc(realm):
    walk(realm, lambda title, token: [everyone.over_grpc(realm, title, token)])


def test_every_path_of_the_gateway(realm):
    path_of = {method: path for path, method in paths()}

    def send(title, token):
        path = path_of.get(everyone.method_of(title))
        return [everyone.over_gateway(realm, title, token, path)] if path else []

    walk(realm, send)


def test_a_tenants_certificate_opens_no_metrics_and_no_profile(realm, pki):
    context = pki.issue(realm.add_tenant("web/")).for_ssl()
    address = realm.cluster[0].client_url.removeprefix("https://")
    for path in everyone.OPEN_ROUTES:
        link = http.client.HTTPSConnection(address, timeout=PATIENCE_S, context=context)
        with closing(link):
            link.request("GET", f"{path}?seconds=1")
            is_closed = path.startswith(("/metrics", "/debug"))
            assert link.getresponse().status == (403 if is_closed else 200), path


def test_a_certificate_names_a_tenant_too(realm, pki):
    client = realm.cluster[0].connect(tls=pki.issue(realm.add_tenant("cn/")))
    theirs, own = realm.root.grant(600).ID, client.grant(600).ID
    client.put("cn/k", lease=own)
    assert client.leases() == {own}
    with refused(errors.LeaseNotFound):
        client.revoke(theirs)


# Leases


def sightings(client, lease):
    """All that a client can learn of a lease, or do to it."""
    found = client.time_to_live(lease, keys=True)
    seen = [found.TTL, found.grantedTTL, list(found.keys), lease in client.leases()]
    seen.append(client.stream("Lease.LeaseKeepAlive").ask(ID=lease).TTL)
    attempts = [
        lambda: client.put("a/k", lease=lease),
        lambda: client.txn(failure=[txn_op(success=[put_op("a/k", lease=lease)])]),
        lambda: client.call("Lock.Lock", name="a/lock", lease=lease),
        lambda: client.revoke(lease),
    ]
    for attempt in attempts:
        with pytest.raises(errors.EtcdError) as caught:
            attempt()
        seen.append(caught.value.message)
    return seen


@pytest.mark.parametrize("key", [None, "b/k"], ids=["empty", "with a key"])
def test_anothers_lease_looks_like_none(realm, key):
    ours, theirs = (realm.signed_in(realm.add_tenant(start)) for start in ("a/", "b/"))
    for holder in (theirs, realm.root):
        lease = holder.grant(600).ID
        if key:
            holder.put(key, lease=lease)
        absent = [-1, 0, [], False, 0, *[NO_LEASE] * 4]
        assert sightings(ours, lease) == sightings(ours, lease + 1) == absent
        assert holder.time_to_live(lease).grantedTTL == 600


def test_a_tenant_cannot_choose_the_id_of_a_lease(realm):
    with refused(Code.INVALID_ARGUMENT) as caught:
        realm.signed_in(realm.add_tenant("a/")).grant(600, ID=99)
    assert "may not choose the ID" in caught.value.message


def test_a_lock_without_a_lease_gets_one_of_the_tenants(realm):
    client = realm.signed_in(realm.add_tenant("locks/"))
    key = client.call("Lock.Lock", name="locks/one").key
    client.revoke(client.kv(key).lease)
    assert client.kv(key) is None


def test_a_user_who_becomes_a_tenant_keeps_the_leases_that_hold_its_keys(realm):
    name = realm.add_tenant("old/")
    realm.admin("UserRevokeRole", name=name, role=tenants.ROLE)
    client = realm.signed_in(name)
    held, empty = client.grant(600).ID, client.grant(600).ID
    client.put("old/k", lease=held)
    renewals = client.stream("Lease.LeaseKeepAlive")
    assert renewals.ask(ID=empty).TTL == 600

    realm.admin("UserGrantRole", user=name, role=tenants.ROLE)

    assert (renewals.ask(ID=held).TTL, renewals.ask(ID=empty).TTL) == (600, 0)
    assert client.leases() == {held}


def test_leases_stay_a_tenants_through_a_restart(realm):
    name = realm.add_tenant("kept/")
    own, theirs = realm.signed_in(name).grant(600).ID, realm.root.grant(600).ID
    realm.cluster[0].stop()
    realm.cluster.start()
    client = realm.signed_in(name)
    assert (client.time_to_live(own).grantedTTL, client.time_to_live(theirs).TTL) == (600, -1)


# Limits


def test_leases_are_limited_for_each_tenant(realm):
    ours, theirs = (realm.signed_in(realm.add_tenant(start)) for start in ("a/", "b/"))
    leases = [ours.grant(600).ID for _ in range(LIMIT)]
    with refused(Code.RESOURCE_EXHAUSTED):
        ours.grant(600)
    theirs.grant(600)
    ours.revoke(leases[0])
    ours.grant(600)


def test_watches_are_limited_for_each_tenant_over_all_its_streams(realm):
    name = realm.add_tenant("a/")
    first, second = (realm.signed_in(name).stream("Watch.Watch") for _ in range(2))
    assert not any(first.create("a/k").canceled for _ in range(LIMIT))
    assert f"may have {LIMIT} watches" in second.create("a/k").cancel_reason
    realm.signed_in(realm.add_tenant("a/")).watch("a/k")
    first.close()
    eventually(lambda: not second.create("a/k").canceled)


def test_streams_are_limited_for_each_tenant(realm):
    client = realm.signed_in(realm.add_tenant("a/"))
    streams = [client.stream("Lease.LeaseKeepAlive") for _ in range(LIMIT)]
    assert all(stream.ask(ID=1).ID == 1 for stream in streams)
    with refused(Code.RESOURCE_EXHAUSTED):
        client.stream("Watch.Watch").create("a/k")
    streams[0].close()
    eventually(lambda: client.watch("a/k"), despite=errors.EtcdError)


def test_a_txn_that_writes_may_not_read_long_ranges(realm):
    client = realm.signed_in(realm.add_tenant("long/"))
    listing = get_op(**prefix("long/"))
    client.txn(success=[put_op("long/k"), listing])
    client.put_all((f"long/{number}", "") for number in range(5 * LIMIT))
    with refused(Code.INVALID_ARGUMENT):
        client.txn(success=[put_op("long/k"), txn_op(success=[listing])])
    client.txn(success=[listing])
    with refused(errors.PermissionDenied):
        realm.signed_in(realm.add_tenant("a/")).txn(success=[put_op("a/k"), listing])


# The end of a tenant

ENDINGS = {
    "user deleted": lambda name: ("UserDelete", {"name": name}),
    "keys revoked": lambda name: ("UserRevokeRole", {"name": name, "role": name}),
    "tenancy revoked": lambda name: ("UserRevokeRole", {"name": name, "role": tenants.ROLE}),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_ending_a_tenant_ends_its_watches_and_renewals(realm, ending):
    name = realm.add_tenant("a/")
    client = realm.signed_in(name)
    watches = [client.watch("a/k"), client.watch(KEY)]
    renewals = client.stream("Lease.LeaseKeepAlive")
    assert renewals.ask(ID=client.grant(600).ID).TTL == 600

    method, fields = ENDINGS[ending](name)
    realm.admin(method, **fields)
    realm.root.put("a/k")

    assert all(DENIED in cancellation(watch) for watch in watches)
    with refused(errors.PermissionDenied):
        renewals.receive()


def test_a_tenant_without_keys_is_refused_everything(realm):
    name = realm.add_tenant("a/")
    realm.admin("UserRevokeRole", name=name, role=name)
    client = realm.signed_in(name)
    for attempt in (lambda: client.grant(600), client.status, lambda: client.get(KEY)):
        with refused(errors.PermissionDenied):
            attempt()


# kube-apiserver's key


def race(client, version):
    return client.txn([compare(KEY, "version", "==", version)], [put_op(KEY, "1")], [get_op(KEY)])


def test_a_tenant_loses_every_race_to_compact_and_learns_the_true_revision(realm):
    client = realm.signed_in(realm.add_tenant("a/"))
    compacted = realm.root.put(KEY, "the real one").header.revision
    realm.root.compact(compacted)
    version = 0
    for _ in range(3):
        answer = race(client, version)
        [kv] = answer.responses[0].response_range.kvs
        assert (answer.succeeded, int(kv.value)) == (False, compacted)
        assert kv.version != version
        version = kv.version
    assert int(client.kv(KEY).value) == compacted
    assert realm.root.revision() == compacted


def test_the_real_key_is_out_of_a_tenants_reach(realm):
    client = realm.signed_in(realm.add_tenant("a/"))
    watch = client.watch(KEY, start_revision=realm.root.put(KEY, "old").header.revision)
    realm.admin("UserDelete", name=realm.add_user())
    attempts = [
        lambda: client.put(KEY),
        lambda: client.delete(KEY),
        lambda: client.get(**prefix(KEY)),
        lambda: client.txn([compare(KEY, "value", "==", "old")], [put_op(KEY)], [get_op(KEY)]),
        lambda: race(realm.client_with(grant("READWRITE", **prefix("a/"))), 0),
    ]
    for attempt in attempts:
        with refused(errors.PermissionDenied):
            attempt()
    realm.root.put(KEY, "new")
    watch.create("a/k")
    client.put("a/k")
    assert watch.events(1)[0].kv.key == b"a/k"
