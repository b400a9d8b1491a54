"""Every kind of request that etcd logs, from users with all, some and no rights. Many fail."""

from contextlib import suppress
from random import Random

from petcd.api.errors import EtcdError
from petcd.api.pb.auth_pb2 import Permission
from petcd.api.pb.rpc_pb2 import NOSPACE, AlarmRequest
from tests.harness.messages import compare, delete_op, get_op, prefix, put_op, txn_op
from tests.integration.snapshots import history

FLAGS = {"bcrypt-cost": 4}
_KEYS = [f"{folder}/{number}" for folder in ("mine", "theirs") for number in range(6)]
_LEASES = range(1, 5)


def enable_auth(member):
    """ann may write below mine/, and read everything."""
    call = member.client.call
    call("Auth.RoleAdd", name="writer")
    for grant in (
        Permission(permType=Permission.WRITE, **prefix("mine/")),
        Permission(permType=Permission.READ, key=b"a", range_end=b"z"),
    ):
        call("Auth.RoleGrantPermission", name="writer", perm=grant)
    for user, role in (("root", "root"), ("ann", "writer")):
        call("Auth.UserAdd", name=user, password=user)
        call("Auth.UserGrantRole", user=user, role=role)
    call("Auth.AuthEnable")


def sign_in(member, user):
    token = member.client.call("Auth.Authenticate", name=user, password=user).token
    return member.connect(metadata=[("token", token)])


def send(client, seed, count, *, nested=True, past_reads=True):
    """Releases of etcd differ on the rights that a nested Txn needs. And as etcd replays its log,
    it applies a Txn that had failed because of a read at another revision."""
    rng = Random(seed)
    for _ in range(count):
        with suppress(EtcdError):
            _send_one(client, rng, nested, past_reads)


def _send_one(client, rng, nested, past_reads):
    first, second, third = rng.sample(_KEYS, 3)
    value, lease = rng.randbytes(rng.choice([0, 5, 3000])), rng.choice(_LEASES)
    name, revision = rng.choice(["x", "y"]), rng.randrange(400)
    grant = Permission(permType=rng.randrange(3), key=first.encode())
    inner = txn_op(success=[put_op(third, value, lease=lease)]) if nested else get_op(third)
    requests = [
        *[lambda: client.put(first, value)] * 6,
        *[lambda: client.put(first, value, lease=lease, prev_kv=True)] * 3,
        lambda: client.put(first, ignore_value=True),
        lambda: client.delete(first),
        lambda: client.delete(first, range_end=second),
        *[
            lambda: client.txn(
                [compare(first, "version", ">", 1)],
                [put_op(first, value), inner],
                [delete_op(second), put_op(first), get_op(third, revision=revision * past_reads)],
            )
        ]
        * 4,
        lambda: client.compact(revision // 4),
        lambda: client.grant(rng.choice([600, 3600, 2**62]), ID=lease),
        lambda: client.grant(900),
        lambda: client.revoke(lease),
        lambda: client.call("Auth.UserAdd", name=name, password=name),
        lambda: client.call("Auth.UserChangePassword", name=name, password=name),
        lambda: client.call("Auth.UserGrantRole", user=name, role=rng.choice("xy")),
        lambda: client.call("Auth.UserRevokeRole", name=name, role=rng.choice("xy")),
        lambda: client.call("Auth.RoleAdd", name=name),
        lambda: client.call("Auth.RoleGrantPermission", name=name, perm=grant),
        lambda: client.call("Auth.RoleRevokePermission", role=name, key=first),
        lambda: client.call(rng.choice(["Auth.UserList", "Auth.RoleList", "Auth.AuthStatus"])),
        lambda: client.call("Auth.UserDelete", name=name) if revision < 100 else None,
        lambda: client.call("Auth.RoleDelete", role=name) if revision < 100 else None,
    ]
    rng.choice(requests)()


def set_nospace(member, client, *, raised):
    action = AlarmRequest.ACTIVATE if raised else AlarmRequest.DEACTIVATE
    client.call("Maintenance.Alarm", action=action, memberID=member.id, alarm=NOSPACE)


def observe(member):
    """What `history.observe` sees, and the users and roles."""
    client = sign_in(member, "root")
    users, roles = client.call("Auth.UserList").users, client.call("Auth.RoleList").roles
    return history.observe(client) | {
        "auth revision": client.call("Auth.AuthStatus").authRevision,
        "users": {it: list(client.call("Auth.UserGet", name=it).roles) for it in users},
        "roles": {it: list(client.call("Auth.RoleGet", role=it).perm) for it in roles},
    }
