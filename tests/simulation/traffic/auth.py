"""A user who signs in, reads and writes, while root changes that user's password and rights."""

import math
from base64 import b64encode
from dataclasses import dataclass
from functools import cache

import bcrypt

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission
from tests.simulation.checks import Check
from tests.simulation.traffic.keys import RESERVED

_USER = _ROLE = "tenant"
KEY = RESERVED + b"tenant"
_GRANT = pb.AuthRoleGrantPermissionRequest(
    name=_ROLE, perm=Permission(permType=Permission.READWRITE, key=KEY)
)
_REVOKE = pb.AuthRoleRevokePermissionRequest(role=_ROLE, key=KEY)


@cache
def hashed(password):
    """Hashed here, since a member would draw a salt that no seed decides."""
    return b64encode(bcrypt.hashpw(b"%d" % password, b"$2a$04$" + b"." * 22))


@dataclass
class _Change:
    value: object
    sent_s: float
    # One whose outcome is unknown may take effect at any time.
    done_s: float = math.inf


class _Setting:
    """The values that something may have had, given when its changes were sent and answered."""

    def __init__(self, clock, value):
        self._clock = clock
        self.changes = [_Change(value, -1, -1)]

    def change(self, value):
        """Returns what to call if it succeeds, and what if it is refused."""
        change = _Change(value, self._clock.now_s)
        self.changes.append(change)

        def done(_):
            change.done_s = self._clock.now_s

        return done, lambda _: self.changes.remove(change)

    def values_since(self, since_s):
        settled_s = max(it.sent_s for it in self.changes if it.done_s < since_s)
        return {it.value for it in self.changes if it.done_s >= settled_s}


def enable(cluster):
    leader = cluster.await_leader()
    for name, request in [
        ("UserAdd", pb.AuthUserAddRequest(name="root", options={"no_password": True})),
        ("UserGrantRole", pb.AuthUserGrantRoleRequest(user="root", role="root")),
        ("UserAdd", pb.AuthUserAddRequest(name=_USER, hashedPassword=hashed(0))),
        ("RoleAdd", pb.AuthRoleAddRequest(name=_ROLE)),
        ("RoleGrantPermission", _GRANT),
        ("UserGrantRole", pb.AuthUserGrantRoleRequest(user=_USER, role=_ROLE)),
        ("AuthEnable", pb.AuthEnableRequest()),
    ]:
        leader.call(f"Auth.{name}", request)


class Auth:
    # The weights of using a token, signing in, changing rights, changing the password, and prying.
    weights = (12, 4, 2, 1, 1)

    def __init__(self, clients, keys):
        self._clients = clients
        self._keys = keys
        self._clock = clients.clock
        self._rng = clients.rng
        self._allowed = _Setting(clients.clock, True)
        self._password = _Setting(clients.clock, 0)
        self._last_password = 0
        # Each with the password that it was given for.
        self._tokens = []
        clients.repeat(lambda: self._rng.expovariate(7), self._act)

    def _act(self, host):
        actions = [self._use, self._sign_in, self._change_rights, self._change_password, self._pry]
        self._rng.choices(
            actions, [self.weights[0] * bool(self._tokens_for(host)), *self.weights[1:]]
        )[0](host)

    def _change_rights(self, host):
        allow = not self._allowed.changes[-1].value
        done, refused = self._allowed.change(allow)
        name, request = ("Grant", _GRANT) if allow else ("Revoke", _REVOKE)
        self._clients.call(
            *(host, f"Auth.Role{name}Permission", request, done),
            lambda error: (done if isinstance(error, errors.PermissionNotGranted) else refused)(
                error
            ),
            expected=(errors.PermissionNotGranted,),
        )

    def _change_password(self, host):
        self._last_password += 1
        request = pb.AuthUserChangePasswordRequest(
            name=_USER, hashedPassword=hashed(self._last_password)
        )
        outcomes = self._password.change(self._last_password)
        self._clients.call(host, "Auth.UserChangePassword", request, *outcomes)

    def _tokens_for(self, host):
        return self._tokens

    def _may_be_behind(self, host):
        """Whether this member may go by an earlier password."""
        return False

    def _sign_in(self, host):
        sent_s = self._clock.now_s
        password = self._rng.choice(self._password.changes[-2:] + self._password.changes[-1:]).value

        def accepted(response):
            valid = password in self._password.values_since(sent_s) or self._may_be_behind(host)
            Check.AUTH.require(valid, "password %d was accepted after its change", password)
            self._tokens_for(host).append((response.token.encode(), password))

        def refused(error):
            if isinstance(error, errors.AuthFailed):
                wrong = self._password.values_since(sent_s) != {password}
                Check.AUTH.require(
                    wrong or self._may_be_behind(host), "the right password was refused"
                )
                self._clients.cluster.reached["auth: an old password is refused"] += 1

        request = pb.AuthenticateRequest(name=_USER, password=str(password))
        self._clients.call(
            host, "Auth.Authenticate", request, accepted, refused, (errors.AuthFailed,), identity={}
        )

    def _use(self, host):
        sent_s = self._clock.now_s
        token, password = self._rng.choice(self._tokens_for(host)[-2:])
        reached = self._clients.cluster.reached

        def served():
            allowed = True in self._allowed.values_since(sent_s)
            Check.AUTH.require(allowed, "a user was served after the right was revoked")
            valid = password in self._password.values_since(sent_s)
            Check.AUTH.require(valid, "a token outlived its password")
            reached["auth: a token is served"] += 1

        def refused(error):
            if isinstance(error, errors.PermissionDenied):
                revoked = False in self._allowed.values_since(sent_s)
                Check.AUTH.require(revoked, "a user was denied a right that was granted")
                reached["auth: a revoked right is denied"] += 1

        self._rng.choice([self._keys.put, self._keys.get])(
            *(host, KEY),
            then=served,
            refused=refused,
            # A member forgets its tokens when it restarts or takes a snapshot.
            expected=(errors.PermissionDenied, errors.InvalidAuthToken),
            identity={"metadata": {b"token": token}},
        )

    def _pry(self, host):
        def served():
            Check.AUTH.require(False, "a caller without credentials was served")

        self._rng.choice([self._keys.put, self._keys.get])(host, KEY, then=served, identity={})
