"""The pure parts of a hand-back: revisions as Txns, and users as calls."""

from base64 import b64encode
from contextlib import closing, suppress
from functools import partial
from random import Random

import pytest

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission, Role, User
from petcd.api.pb.revisions_pb2 import Auth
from petcd.services.rpc.kv import check_txn
from petcd.standby.hand_back import auth, history, transactions
from petcd.standby.hand_back.history import Change
from petcd.state.mvcc import txn
from petcd.state.mvcc.response_limit import ResponseLimit
from petcd.state.mvcc.store import Store
from petcd.state.slices import finish
from petcd.storage.buffer import Buffer
from petcd.storage.rocks.database import Rocks
from tests.harness.messages import delete_op, put_op
from tests.integration.standby.random_writes import random_ops


@pytest.fixture
def stores(tmp_path):
    def opened(name):
        return closing(Rocks(tmp_path / name, lambda _: None, create=True))

    with opened("ours") as ours, opened("theirs") as theirs:
        yield Store(Buffer(ours)), Store(Buffer(theirs))


def apply(store, ops, compares=()):
    """As a server with default limits does. Returns whether the compares held."""
    request = pb.TxnRequest(compare=compares, success=ops)
    check_txn(request, 128)
    path = finish(txn.choose(store, request, store.revision))
    finish(txn.run(store, path, ResponseLimit(0, wanted=False)))
    store.end_request()
    return path.succeeded


def test_random_revisions_are_repeated_change_by_change_and_only_in_turn(stores):
    (ours, theirs), rng = stores, Random(1)
    shapes, witness = set(), None
    while ours.revision < 400:
        with suppress(errors.DuplicateKey):
            apply(ours, random_ops(rng))
        for changes in finish(history.read(ours, before := theirs.revision)):
            ops = finish(transactions.operations(changes, partial(ours.count, revision=before)))
            guard = transactions.not_applied(before + 1, changes)
            following = transactions.applied(before + 1, changes)
            if following.since <= before and (following.since or changes[-1].value is not None):
                assert not apply(theirs, [], [following.compare])
            assert apply(theirs, transactions.nested(ops), [guard, *filter(None, [witness])])
            assert finish(history.read(theirs, before)) == [changes]
            witness = following.compare
            if guard.mod_revision:
                assert not apply(theirs, [], [guard])
            for key in {it.key for it in changes}:
                shapes.add(tuple(it.value is not None for it in changes if it.key == key))
    assert {(True, False), (False, True)} <= shapes


def test_adjacent_deletions_become_ranges_that_spare_the_keys_between(stores):
    ours, _ = stores
    keys = [b"%03d" % number for number in range(64)]
    apply(ours, [put_op(it) for it in (*keys, b"031 stays")])
    changes = [Change(it, None) for it in keys]
    assert finish(transactions.operations(changes, partial(ours.count, revision=2))) == [
        delete_op(b"000", range_end=b"031\0"),
        delete_op(b"032", range_end=b"063\0"),
    ]


@pytest.mark.parametrize("count", [128, 129, 4096, 4097])
def test_many_operations_nest_within_the_default_limit(stores, count):
    ours, _ = stores
    keys = [b"%d" % number for number in range(count)]
    apply(ours, transactions.nested([put_op(it) for it in keys]))
    assert [it.key for it in finish(history.read(ours, 1))[0]] == keys


def names(ours, theirs, written=()):
    return [name for name, _ in auth.calls(ours, theirs, dict(written))]


def test_users_whose_passwords_were_written_need_no_call():
    same = Auth(enabled=True, users=[User(name=b"root", password=b"hash", roles=["root"])])
    assert not names(same, same, {b"root": (b"hash", False)})
    ((name, request),) = auth.calls(same, same, {})
    assert (name, request.hashedPassword) == ("UserChangePassword", b64encode(b"hash").decode())


def test_a_user_gets_no_role_before_its_password_and_auth_is_enabled_last():
    ours = Auth(enabled=True, users=[User(name=b"root", password=b"hash", roles=["root"])])
    assert names(ours, Auth(users=[User(name=b"gone")])) == [
        "UserAdd",
        "UserChangePassword",
        "UserGrantRole",
        "UserDelete",
        "AuthEnable",
    ]


def test_a_permission_of_another_type_is_revoked_first():
    def having(kind):
        grants = [Permission(permType=kind, key=b"a"), Permission(key=b"same")]
        return Auth(roles=[Role(name=b"app", keyPermission=grants)])

    changed = names(having(Permission.READ), having(Permission.WRITE))
    assert changed == ["RoleRevokePermission", "RoleGrantPermission"]
