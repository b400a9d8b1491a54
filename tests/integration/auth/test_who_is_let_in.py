"""Every RPC and every HTTP route, tried by every kind of caller."""

import http.client
import json
from contextlib import closing
from enum import IntEnum
from typing import NamedTuple

import pytest
from google.protobuf.json_format import MessageToJson

from petcd.api import errors
from petcd.api.errors import Code
from petcd.api.methods import METHODS, Kind
from petcd.services.http import profiles
from petcd.services.http.health import Health
from petcd.services.http.json_gateway.paths import paths
from tests.harness.messages import build, get_op, prefix
from tests.harness.waiting import PATIENCE_S
from tests.integration.auth.realm import PASSWORD, grant

Who = IntEnum("Who", "ANONYMOUS BAD_TOKEN WITHOUT_RIGHTS WITH_RIGHTS ROOT")
ANYONE, ANY_USER, RIGHTS, ROOT = Who.ANONYMOUS, Who.WITHOUT_RIGHTS, Who.WITH_RIGHTS, Who.ROOT
REFUSALS = {
    Who.ANONYMOUS: errors.UserEmpty,
    Who.BAD_TOKEN: errors.InvalidAuthToken,
    Who.WITHOUT_RIGHTS: errors.PermissionDenied,
    Who.WITH_RIGHTS: errors.PermissionDenied,
}
LEASE, NOBODY = 7, 1
LEADER = {"key": b"k/office/7", "lease": LEASE, "rev": 1}


class Row(NamedTuple):
    least: Who
    request: dict
    # Those let in get this error instead of an answer: the request is made to change nothing.
    error: str = ""


NO_USER, NO_ROLE = errors.UserNotFound.message, errors.RoleNotFound.message
NO_MEMBER = errors.MemberNotFound.message
TABLE = {
    "KV.Range": Row(RIGHTS, {"key": "k/1"}),
    "KV.RangeStream": Row(RIGHTS, prefix("k/")),
    "KV.Put": Row(RIGHTS, {"key": "k/1"}),
    "KV.DeleteRange": Row(RIGHTS, {"key": "k/1"}),
    "KV.Txn": Row(RIGHTS, {"success": [get_op("k/1")]}),
    "KV.Compact": Row(ROOT, {"revision": 1 << 40}, errors.FutureRev.message),
    "Watch.Watch": Row(RIGHTS, {"create_request": {"key": b"k/1"}}),
    "Lease.LeaseGrant": Row(ANY_USER, {"TTL": 600}),
    "Lease.LeaseRevoke": Row(RIGHTS, {"ID": LEASE}),
    "Lease.LeaseKeepAlive": Row(RIGHTS, {"ID": LEASE}),
    "Lease.LeaseTimeToLive": Row(RIGHTS, {"ID": LEASE, "keys": True}),
    "Lease.LeaseTimeToLive without keys": Row(ANY_USER, {"ID": LEASE}),
    "Lease.LeaseLeases": Row(RIGHTS, {}),
    "Cluster.MemberAdd": Row(ROOT, {"peerURLs": ["no URL"]}, errors.MemberBadURLs.message),
    "Cluster.MemberRemove": Row(ROOT, {"ID": NOBODY}, NO_MEMBER),
    "Cluster.MemberUpdate": Row(ROOT, {"peerURLs": ["no URL"]}, errors.MemberBadURLs.message),
    "Cluster.MemberPromote": Row(ROOT, {"ID": NOBODY}, NO_MEMBER),
    "Cluster.MemberList": Row(ANY_USER, {}),
    "Maintenance.Alarm": Row(ROOT, {"action": "DEACTIVATE", "alarm": "NOSPACE"}),
    "Maintenance.Alarm list": Row(ANY_USER, {}),
    "Maintenance.Status": Row(ANY_USER, {}),
    "Maintenance.Defragment": Row(ROOT, {}),
    "Maintenance.Hash": Row(ROOT, {}),
    "Maintenance.HashKV": Row(ROOT, {}),
    "Maintenance.Snapshot": Row(ROOT, {}),
    "Maintenance.MoveLeader": Row(ROOT, {"targetID": NOBODY}, errors.BadLeaderTransferee.message),
    "Maintenance.Downgrade": Row(ROOT, {}, "etcdserver: petcd has no earlier etcd version"),
    "Auth.AuthEnable": Row(ROOT, {}),
    "Auth.AuthDisable": Row(ROOT, {}),
    "Auth.AuthStatus": Row(ROOT, {}),
    "Auth.Authenticate": Row(ANYONE, {"name": "root", "password": PASSWORD}),
    "Auth.UserAdd": Row(ROOT, {"name": "root"}, errors.UserAlreadyExist.message),
    "Auth.UserGet": Row(ROOT, {"name": "root"}),
    "Auth.UserList": Row(ROOT, {}),
    "Auth.UserDelete": Row(ROOT, {"name": "x"}, NO_USER),
    "Auth.UserChangePassword": Row(ROOT, {"name": "x", "password": "y"}, NO_USER),
    "Auth.UserGrantRole": Row(ROOT, {"user": "x", "role": "root"}, NO_USER),
    "Auth.UserRevokeRole": Row(ROOT, {"name": "x", "role": "root"}, NO_USER),
    "Auth.RoleAdd": Row(ROOT, {}, errors.RoleEmpty.message),
    "Auth.RoleGet": Row(ROOT, {"role": "x"}, NO_ROLE),
    "Auth.RoleList": Row(ROOT, {}),
    "Auth.RoleDelete": Row(ROOT, {"role": "x"}, NO_ROLE),
    "Auth.RoleGrantPermission": Row(ROOT, {"name": "x", "perm": {"key": b"k"}}, NO_ROLE),
    "Auth.RoleRevokePermission": Row(ROOT, {"role": "x", "key": "k"}, NO_ROLE),
    "Lock.Lock": Row(RIGHTS, {"name": "k/lock", "lease": LEASE}),
    "Lock.Unlock": Row(RIGHTS, {"key": "k/lock/7"}),
    "Election.Campaign": Row(RIGHTS, {"name": "k/office", "lease": LEASE}),
    "Election.Proclaim": Row(RIGHTS, {"leader": LEADER}, "election: not leader"),
    "Election.Leader": Row(RIGHTS, {"name": "k/office"}),
    "Election.Observe": Row(RIGHTS, {"name": "k/office"}),
    "Election.Resign": Row(RIGHTS, {"leader": LEADER}),
    "Standby.Status": Row(ANY_USER, {}),
    "Standby.Promote": Row(ROOT, {}, "petcd: this cluster is not a standby"),
    "Standby.HandBack": Row(ROOT, {}, "petcd: "),
    "Standby.Abort": Row(ROOT, {}, "petcd: no promotion or hand-back is under way"),
    "Quotas.Set": Row(ROOT, {}, "petcd: a quota needs a prefix"),
    "Quotas.Remove": Row(ROOT, {"prefix": "x"}),
    "Quotas.List": Row(ROOT, {}),
    "Quotas.Usage": Row(RIGHTS, {"prefix": "k/"}),
    "Health.Check": Row(ANYONE, {}),
    "Health.Watch": Row(ANYONE, {}),
}
# No HTTP route outside the gateway looks at credentials.
OPEN_ROUTES = [
    *("/version", "/health", "/metrics", "/livez", "/livez/serializable_read", "/readyz"),
    *("/readyz/data_corruption", "/readyz/serializable_read", "/readyz/linearizable_read"),
    *("/readyz/non_learner", "/debug/pprof/", "/debug/pprof/goroutine", "/debug/pprof/profile"),
]


def method_of(title):
    return METHODS[title.split()[0]]


def test_the_tables_leave_nothing_out():
    assert {title.split()[0] for title in TABLE} == METHODS.keys()
    health = Health(None, None, None, None)
    served = {
        *health.routes(is_standby=False),
        *profiles.http(),
        *profiles.http_streams(None),
        "/metrics",
    }
    assert set(OPEN_ROUTES) == served


@pytest.fixture(scope="module")
def users(realm):
    return {
        Who.WITHOUT_RIGHTS: realm.add_user(grant("READWRITE", **prefix("elsewhere/"))),
        Who.WITH_RIGHTS: realm.add_user(grant("READWRITE", **prefix("k/"))),
        Who.ROOT: "root",
    }


def prepare(realm, users, who):
    """Undoes what an earlier call may have done. Returns the caller's token."""
    realm.admin("AuthEnable")
    if LEASE not in realm.root.leases():
        realm.root.grant(600, ID=LEASE)
        realm.root.put(LEADER["key"], lease=LEASE)
    if who in users:
        return realm.token(users[who])
    return "abcdefghijklmnop.1" if who is Who.BAD_TOKEN else None


def over_grpc(realm, title, token):
    """The code and message of the error, or None."""
    name, fields = title.split()[0], TABLE[title].request
    with realm.holding(token) as client:
        try:
            if METHODS[name].kind is Kind.UNARY:
                response = client.call(name, **fields)
            elif METHODS[name].kind is Kind.SERVER_STREAM:
                response = client.stream(name, **fields).receive()
            else:
                response = client.stream(name).ask(**fields)
        except errors.EtcdError as error:
            return error.code, error.message
    assert response is not None
    return refused_watch(getattr(response, "cancel_reason", ""))


def refused_watch(reason):
    return (None, reason.partition(" desc = ")[2]) if reason else None


def first_line(realm, verb, path, token, body=None):
    address = realm.cluster[0].client_url.removeprefix("https://")
    context = realm.nameless.for_ssl()
    with closing(http.client.HTTPSConnection(address, timeout=PATIENCE_S, context=context)) as link:
        link.request(verb, path, body, {"Authorization": token} if token else {})
        response = link.getresponse()
        return response.status, response.readline()


def over_gateway(realm, title, token, path):
    request = MessageToJson(build(method_of(title).request, **TABLE[title].request), indent=None)
    status, line = first_line(realm, "POST", path, token, request)
    body = json.loads(line)
    if "error" in body:
        error = body["error"] if isinstance(body["error"], dict) else body
        return Code(error["code"]), error["message"]
    assert status == 200
    return refused_watch(body.get("result", {}).get("cancel_reason", ""))


def check(title, who, outcome):
    row = TABLE[title]
    if who < row.least:
        code = REFUSALS[who].code
        code = Code.UNKNOWN if title.startswith(("Lock", "Election")) else code
        assert outcome == (None if title == "Watch.Watch" else code, REFUSALS[who].message), who
    elif row.error:
        assert outcome[1].startswith(row.error), who
    else:
        assert outcome is None, who


@pytest.mark.parametrize("title", TABLE)
def test_grpc(realm, users, title):
    for who in Who:
        check(title, who, over_grpc(realm, title, prepare(realm, users, who)))


@pytest.mark.parametrize(
    ("title", "path"),
    [(title, path) for path, method in paths() for title in TABLE if method_of(title) is method],
)
def test_gateway(realm, users, title, path):
    for who in Who:
        check(title, who, over_gateway(realm, title, prepare(realm, users, who), path))


@pytest.mark.parametrize("path", OPEN_ROUTES)
def test_other_http_routes(realm, users, path):
    for who in Who:
        assert first_line(realm, "GET", f"{path}?seconds=1", prepare(realm, users, who))[0] == 200
