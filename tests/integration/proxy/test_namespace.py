"""A proxy with a namespace passes the tests of a member, and touches nothing outside it."""

import functools
import inspect

import pytest

from petcd.api.errors import Code
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, compare, delete_op, get_op, put_op, txn_op
from tests.integration.services import (
    test_kv,
    test_lease,
    test_lock_and_election,
    test_range_stream,
    test_txn,
    test_watch,
)
from tests.integration.services.test_kv import abcd  # noqa: F401 - a fixture
from tests.integration.services.test_range_stream import pods  # noqa: F401 - a fixture

NEIGHBOURS = [b"\0", b"a", b"k", b"ns", b"ns.", b"ns0", b"\xff"]
# A member lets a put follow a delete of its key only if that is open-ended, which none here is.
_ONLY_OF_A_MEMBER = {"test_a_key_deleted_and_put_in_one_txn_outlives_a_compaction_there"}
_LONG = ("amid_writes", "many_leases", "lease_expired", "a_long_range", "add_up")


def _borrowed(name, test):
    """A copy, since a mark would stay on the original."""
    copy = functools.wraps(test)(lambda **fixtures: test(**fixtures))
    return pytest.mark.soak(copy) if any(words in name for words in _LONG) else copy


globals().update(
    (name, _borrowed(name, test))
    for module in (
        test_kv,
        test_range_stream,
        test_txn,
        test_watch,
        test_lease,
        test_lock_and_election,
    )
    for name, test in vars(module).items()
    if name.startswith("test_")
    and name not in _ONLY_OF_A_MEMBER
    and not {"trio", "new_cluster"} & set(inspect.signature(test).parameters)
)


@pytest.fixture(scope="module")
def member(module_cluster):
    return module_cluster(flags={"unsafe-no-fsync": "true"}).start()[0]


@pytest.fixture(scope="module")
def server(module_proxy, member):
    member.client.put_all((key, "outside") for key in NEIGHBOURS)
    before = member.client.get(**EVERYTHING).kvs
    # The member's own limit on a request is to be met first.
    flags = {"namespace": "ns/", "max-send-bytes": 2 << 20}
    yield module_proxy([member], flags=flags).start().wait_ready()
    after = member.client.get(**EVERYTHING).kvs
    assert [kv for kv in after if not kv.key.startswith(b"ns/")] == list(before)


def test_keys_at_any_depth_of_a_txn_lie_in_the_namespace(client, member):
    client.put("old", "1")
    inner = txn_op(
        [compare("old", "value", "==", "1", range_end="\0")],
        [delete_op("old", prev_kv=True), get_op(**EVERYTHING)],
    )
    response = client.txn(success=[txn_op(failure=[put_op("never")], success=[inner]), put_op("a")])
    deleted, listed = response.responses[0].response_txn.responses[0].response_txn.responses
    assert [kv.key for kv in deleted.response_delete_range.prev_kvs] == [b"old"]
    assert listed.response_range.count == 0
    assert [kv.key for kv in member.client.get("ns/", range_end="ns0").kvs] == [b"ns/a"]


def test_a_watch_of_everything_sees_only_the_namespace(client, member):
    stream = client.watch(**EVERYTHING)
    member.client.txn(success=[put_op(key) for key in ("ns.x", "ns/x", "ns0x")])
    member.client.txn(success=[delete_op(key) for key in ("ns.x", "ns/x", "ns0x")])
    assert [event.kv.key for event in stream.events(2)] == [b"x", b"x"]


def test_a_lease_lists_only_its_keys_in_the_namespace(client, member):
    lease = client.grant(600).ID
    client.put("inside", lease=lease)
    member.client.put("outside", lease=lease)
    assert client.time_to_live(lease, keys=True).keys == [b"inside"]
    client.revoke(lease)


def test_a_lock_of_the_same_name_outside_is_another_lock(client, member):
    lease = client.grant(600).ID
    outside = member.client.call("Lock.Lock", name="lock", lease=client.grant(600).ID)
    inside = client.call("Lock.Lock", name="lock", lease=lease)
    assert inside.key == b"lock/%x" % lease
    assert member.client.kv(b"ns/" + inside.key)
    member.client.call("Lock.Unlock", key=outside.key)


def test_usage_does_not_show_the_other_keys(client):
    with refused(Code.PERMISSION_DENIED):
        client.call("Quotas.Usage", depth=1)


def test_a_snapshot_does_not_show_the_other_keys(client):
    with refused(Code.PERMISSION_DENIED) as caught:
        client.stream("Maintenance.Snapshot").receive()
    assert "outside --namespace" in caught.value.message
