"""Clients that have moved to a standby get the source's answers, and gain no right."""

import pytest

from petcd.api import errors
from petcd.api.pb.standby_pb2 import Attempt
from tests.harness.binaries import ETCD
from tests.harness.etcdctl import Etcdctl
from tests.harness.messages import compare, get_op, prefix, put_op
from tests.harness.pki import Authority
from tests.harness.waiting import eventually
from tests.integration.auth.realm import PASSWORD, Realm, grant
from tests.integration.standby.pairs import await_following, await_status, follow, promote


@pytest.fixture(scope="module")
def pair(module_cluster):
    source = module_cluster(binary=ETCD).start()
    standby = follow(module_cluster(), source)
    await_following(standby)
    return source[0], standby[0]


def test_a_write_is_made_at_the_source_and_answered_under_the_standbys_ids(pair):
    theirs, ours = (it.client for it in pair)
    theirs.put("k", "old")

    response = ours.txn([compare("k", "value", "==", "old")], [put_op("k", "new"), get_op("k")])

    assert response.responses[1].response_range.kvs[0] == theirs.kv("k")
    assert response.header == ours.status().header
    assert ours.kv("k", serializable=True).value == b"new"
    with pytest.raises(errors.LeaseNotFound):
        ours.put("k", lease=404)
    large = bytes(range(256)) * 5000
    ours.put("k", large)
    assert ours.delete("k", prev_kv=True).prev_kvs[0].value == large


def test_a_read_sees_what_the_source_has_just_acknowledged(pair):
    theirs, ours = (it.client for it in pair)
    for number in range(50):
        theirs.put("counter", str(number))
        found = ours.kv("counter") if number % 2 else None
        found = found or ours.txn(success=[get_op("counter")]).responses[0].response_range.kvs[0]
        assert int(found.value) == number


def test_a_streamed_list_sees_what_the_source_has_just_acknowledged(pair):
    theirs, ours = (it.client for it in pair)
    for number in range(50):
        theirs.put("streamed", str(number))
        chunk = ours.stream("KV.RangeStream", **prefix("streamed")).receive().range_response
        assert int(chunk.kvs[0].value) == number


def test_a_watch_resumes_across_the_move_in_either_direction(pair):
    theirs, ours = (it.client for it in pair)
    next_revision = theirs.revision() + 1
    for watching, writing in ((theirs, ours), (ours, theirs), (theirs, ours)):
        missed = writing.put("w", "missed").header.revision
        watch = watching.watch("w", start_revision=next_revision, prev_kv=True)
        live = writing.put("w", "live").header.revision

        events = watch.events(2)

        assert [it.kv.mod_revision for it in events] == [missed, live]
        assert events[1].prev_kv.value == b"missed"
        next_revision = live + 1


def test_leases_are_granted_renewed_and_revoked_at_the_source(pair):
    theirs, ours = (it.client for it in pair)
    lease = ours.grant(600).ID
    ours.put("leased", lease=lease)
    assert lease in ours.leases() == theirs.leases()
    assert ours.time_to_live(lease, keys=True).keys == [b"leased"]
    assert ours.stream("Lease.LeaseKeepAlive").ask(ID=lease).TTL == 600

    theirs.revoke(lease)

    assert ours.stream("Lease.LeaseKeepAlive").ask(ID=lease).TTL == 0
    assert ours.kv("leased") is None


@pytest.mark.soak
def test_only_the_source_expires_a_lease_and_renewals_through_the_standby_count(pair):
    theirs, ours = (it.client for it in pair)
    renewed, renewed_there, abandoned = (theirs.grant(ttl_s).ID for ttl_s in (2, 2, 5))
    for lease in (renewed, renewed_there, abandoned):
        theirs.put(f"held/{lease}", lease=lease)
    here, there = (it.stream("Lease.LeaseKeepAlive") for it in (ours, theirs))

    def renew_until_one_expires():
        assert here.ask(ID=renewed).TTL == there.ask(ID=renewed_there).TTL == 2
        return ours.kv(f"held/{abandoned}") is None

    eventually(renew_until_one_expires)

    assert {it.lease for it in ours.get(**prefix("held/")).kvs} == {renewed, renewed_there}


def test_the_member_list_is_the_standbys_own(pair):
    assert list(pair[1].client.members()) == [pair[1].id]


@pytest.mark.soak
@pytest.mark.parametrize("strike", ["stop", "pause"])
def test_without_its_source_it_serves_what_it_has_and_says_so(new_cluster, new_standby, strike):
    source = new_cluster(binary=ETCD).start()
    member = new_standby(source)[0]
    ours = member.client
    revision = ours.put("k", "v").header.revision

    getattr(source[0], strike)()

    found = await_status(ours, lambda it: not it.source_reachable)
    assert "cannot be reached" in found.obstacles[0]
    assert found.lag_seconds > 0
    assert ours.kv("k", serializable=True).value == b"v"
    watch = ours.watch("k", start_revision=revision)
    assert watch.events(1)[0].kv.value == b"v"
    for refused in (ours.get, ours.put):
        with pytest.raises(errors.Status, match="cannot reach its source"):
            refused("k")
    assert "cannot be reached" in ours.status().errors[0]
    assert (member.http("/health")[0], member.http("/readyz")[0]) == (503, 200)
    assert "petcd_standby_source_reachable 0" in member.http("/metrics")[1]

    source[0].resume() if strike == "pause" else source.start()
    source[0].client.put("k", "back")
    assert watch.events(1)[0].kv.value == b"back"
    await_status(ours, lambda it: not it.obstacles)
    ours.put("k")


class Secured:
    """A source with mutual TLS and auth, and a standby that is root there by its certificate."""

    def __init__(self, make_cluster, directory, binary):
        pki = Authority(directory)
        self.realm = Realm(lambda *a, **k: make_cluster(*a, binary=binary, **k), pki)
        root = self.realm.root_tls.flags()
        flags = {"standby-cacert": root["trusted-ca-file"], "bcrypt-cost": 4}
        flags |= {"standby-cert": root["cert-file"], "standby-key": root["key-file"]}
        self.standby = make_cluster(pki=pki, flags=flags)
        self.member = self.standby[0]
        self.member.tls = self.realm.root_tls
        self.pki = pki

    def start(self):
        await_following(follow(self.standby, self.realm.cluster))
        return self

    def signed_in(self, name, password=PASSWORD):
        anonymous = self.realm.holding("", self.member)
        token = anonymous.call("Auth.Authenticate", name=name, password=password).token
        return self.realm.holding(token, self.member)

    def as_cn(self, name):
        return self.member.connect(tls=self.pki.issue(name))


@pytest.fixture(scope="module")
def secured(module_cluster, tmp_path_factory):
    return Secured(module_cluster, tmp_path_factory.mktemp("pki"), ETCD).start()


def test_a_user_has_only_its_own_rights_though_the_standby_is_root(secured):
    name = secured.realm.add_user(grant("READWRITE", **prefix("mine/")))
    lease = secured.realm.root.grant(600).ID
    secured.realm.root.put("other", lease=lease)
    anonymous = secured.realm.holding("", secured.member)

    for user in (secured.signed_in(name), secured.as_cn(name)):
        user.put("mine/1")
        for call, fields in (
            ("KV.Put", {"key": "other"}),
            ("KV.Put", {"key": "mine/1", "lease": lease}),
            ("KV.DeleteRange", {"key": "other"}),
            ("KV.Txn", {"failure": [put_op("other")]}),
            ("KV.Range", {"key": "other"}),
            ("KV.Compact", {"revision": 1}),
            ("Lease.LeaseRevoke", {"ID": lease}),
            ("Lease.LeaseTimeToLive", {"ID": lease, "keys": True}),
            ("Lease.LeaseLeases", {}),
            ("Auth.UserGrantRole", {"user": name, "role": "root"}),
            ("Standby.Promote", {}),
        ):
            with pytest.raises(errors.PermissionDenied):
                user.call(call, **fields)
            with pytest.raises(errors.UserEmpty):
                anonymous.call(call, **fields)


def test_a_right_that_is_taken_at_the_source_is_gone_here_at_once(secured):
    realm = secured.realm
    names = [realm.add_user(grant("READWRITE", **prefix("mine/"))) for _ in range(3)]
    secured.member.client.revision()
    writer, reader, watcher = map(secured.as_cn, names)
    watch = watcher.watch(**prefix("mine/"))

    for name, call in ((names[0], writer.put), (names[1], reader.get)):
        call("mine/1")
        realm.admin("UserRevokeRole", name=name, role=name)
        with pytest.raises(errors.PermissionDenied):
            call("mine/1")
    watch.events(1)
    realm.admin("UserRevokeRole", name=names[2], role=names[2])
    realm.root.put("mine/secret")

    response = watch.receive()
    assert response.canceled
    assert not response.events


def test_a_password_that_is_changed_at_the_source_counts_here_at_once(secured):
    name = secured.realm.add_user(grant("READ", "k"))
    before = secured.signed_in(name)

    secured.realm.admin("UserChangePassword", name=name, password="another")

    with pytest.raises(errors.InvalidAuthToken):
        before.get("k")
    with pytest.raises(errors.AuthFailed):
        secured.signed_in(name)
    secured.signed_in(name, "another").get("k")


def test_a_user_that_is_added_through_the_standby_has_its_password_at_the_source(secured):
    secured.member.client.call("Auth.UserAdd", name="relayed", password="chosen")

    assert "relayed" in secured.member.client.call("Auth.UserList").users
    assert secured.realm.token("relayed", "chosen")
    with pytest.raises(errors.AuthFailed):
        secured.realm.token("relayed", "")


@pytest.mark.soak
def test_a_lock_its_lease_and_the_passwords_outlast_the_promotion(
    new_cluster, tmp_path, source_binary
):
    secured = Secured(new_cluster, tmp_path, source_binary).start()
    name = secured.realm.add_user(grant("READWRITE", **prefix("lock/")))
    etcdctl = Etcdctl(secured.member, tls=secured.realm.nameless)
    root = secured.member.client
    with etcdctl.popen(f"--user={name}:{PASSWORD}", "lock", "--ttl=2", "lock") as holder:
        try:
            key = holder.stdout.readline().strip()
            secured.realm.admin("UserChangePassword", name="root", password="changed late")

            assert promote(root).outcome == Attempt.SUCCEEDED

            secured.realm.cluster[0].stop()
            root.put("outlived", lease=root.grant(5).ID)
            eventually(lambda: root.kv("outlived") is None)
            assert root.kv(key)
        finally:
            holder.kill()
    eventually(lambda: root.kv(key) is None)
    secured.signed_in("root", "changed late").put("k")


@pytest.mark.soak
def test_it_signs_in_with_a_password_once_auth_is_enabled_under_it(
    new_cluster, new_standby, tmp_path, source_binary
):
    source = new_cluster(binary=source_binary, flags={"bcrypt-cost": 4}).start()
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    flags = {"standby-user": "root", "standby-password-file": tmp_path / "password"}
    member = new_standby(source, flags=flags)[0]
    theirs = source[0].client
    theirs.call("Auth.UserAdd", name="root", password=PASSWORD)
    theirs.call("Auth.UserGrantRole", user="root", role="root")
    member.client.put("k")

    theirs.call("Auth.AuthEnable")

    with pytest.raises(errors.UserEmpty):
        member.client.put("k")
    Etcdctl(member)(f"--user=root:{PASSWORD}", "auth", "disable")
    member.client.put("k")


@pytest.mark.soak
def test_a_standby_that_is_not_root_at_the_source_says_so(new_cluster, tmp_path):
    secured = Secured(new_cluster, tmp_path, ETCD)
    files = secured.pki.issue(secured.realm.add_user(grant("READ", b"\0", b"\0"))).flags()
    secured.member.flags |= {"standby-cert": files["cert-file"], "standby-key": files["key-file"]}

    ours = follow(secured.standby, secured.realm.cluster)[0].wait_serving().client

    await_status(ours, lambda it: "with the role root" in it.problem)


@pytest.mark.soak
def test_only_root_changes_the_members_until_the_sources_users_are_known(new_cluster, tmp_path):
    secured = Secured(new_cluster, tmp_path, ETCD)
    name = secured.realm.add_user()
    secured.realm.cluster[0].stop()
    follow(secured.standby, secured.realm.cluster)[0].wait_serving()
    learner = {"peerURLs": [secured.standby.new_member().peer_url], "isLearner": True}

    with pytest.raises(errors.Status, match="still seeding"):
        secured.as_cn(name).call("Cluster.MemberAdd", **learner)

    assert secured.member.client.call("Cluster.MemberAdd", **learner).member.isLearner
