"""Random requests, legal or not, over so few keys, leases and users that they keep meeting."""

import random
from base64 import b64encode
from itertools import accumulate

import bcrypt

from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from tests.integration.differential.world import ANONYMOUS, ROOT, STRANGER, Step

MAX_TXN_OPS, MAX_REQUEST_BYTES, LONG_TTL_S = 8, 20_000, 36_000

# No more than twelve: Go sorts that many by insertion, so ties come out in key order and a limit
# cuts them at the same place.
KEYS = [b"\0", b"a", b"a\0", b"a/1", b"a/2", b"b", b"b\xff", b"c", b"d", b"e", b"\xff", b"\xff\xff"]
VALUES = [b"", b"\0", b"x", b"y", b"\xff", b"z" * 200]
LEASES = [1, 2, -3, (1 << 63) - 1]
USERS = [ROOT, "alice", "bob", "zoë"]
ROLES = [ROOT, "reader", "writer", "rôle"]
PASSWORDS = ["one", "two", "wachtwoord-é", "p" * 72]
_HASHES = [b64encode(bcrypt.hashpw(b"one", b"$2a$04$" + b"." * 22)).decode(), "AAAA", "not base64"]
_BOUNDS = [f"{end}_{of}_revision" for end in ("min", "max") for of in ("mod", "create")]
_OPERANDS = ["version", "create_revision", "mod_revision", "value", "lease"]


class Requests:
    """Each private method returns the fields of a message."""

    def __init__(self, seed, world):
        self._random = random.Random(seed)
        self.pick, self._draw = self._random.choice, self._random.random
        self._world = world
        table = {
            "KV.Put": (160, self._put),
            "KV.Range": (170, self._range),
            "KV.Txn": (300, self._txn),
            "KV.DeleteRange": (30, self._delete),
            "Watch.Watch": (25, self._watch),
            "Lease.LeaseGrant": (30, self._grant),
            "Lease.LeaseRevoke": (12, self._lease),
            "Lease.LeaseKeepAlive": (5, self._lease),
            "Lease.LeaseTimeToLive": (20, lambda: self._lease() | {"keys": self.odds(0.7)}),
            "Lease.LeaseLeases": (5, dict),
            "Auth.Authenticate": (30, self._credentials),
            "Auth.AuthEnable": (5, dict),
            "Auth.AuthDisable": (1.5, dict),
            "Auth.AuthStatus": (5, dict),
            "Auth.UserAdd": (8, self._new_user),
            "Auth.UserGet": (6, lambda: {"name": self._user()}),
            "Auth.UserList": (2, dict),
            "Auth.UserDelete": (1.5, lambda: {"name": self._user()}),
            "Auth.UserChangePassword": (3, self._new_password),
            "Auth.UserGrantRole": (10, lambda: {"user": self._user(), "role": self._role()}),
            "Auth.UserRevokeRole": (4, lambda: {"name": self._user(), "role": self._role()}),
            "Auth.RoleAdd": (6, lambda: {"name": self._role()}),
            "Auth.RoleGet": (8, lambda: {"role": self._role()}),
            "Auth.RoleList": (2, dict),
            "Auth.RoleDelete": (1, lambda: {"role": self._role()}),
            "Auth.RoleGrantPermission": (15, self._permission),
            "Auth.RoleRevokePermission": (5, self._revocation),
        }
        self._makers = [(name, maker) for name, (_, maker) in table.items()]
        self._weights = list(accumulate(weight for weight, _ in table.values()))

    def odds(self, chance):
        return self._draw() < chance

    def caller(self, root_odds=0.3):
        if self.odds(root_odds):
            return ROOT
        signed_in = sorted(self._world.signed_in)
        return self.pick(
            signed_in if signed_in and self.odds(0.85) else [*USERS, ANONYMOUS, STRANGER]
        )

    def next(self):
        [(name, maker)] = self._random.choices(self._makers, cum_weights=self._weights)
        caller = self.caller(0.7 if name.startswith("Auth.") else 0.3)
        return Step(caller, name, METHODS[name].request(**maker()))

    def compaction(self):
        request = pb.CompactionRequest(revision=self._revision(), physical=self.odds(0.5))
        return Step(self.caller(0.8), "KV.Compact", request)

    def _some(self, chance, **fields):
        return {name: value for name, value in fields.items() if self.odds(chance)}

    # Keys

    def _key(self):
        return b"" if self.odds(0.005) else self.pick(KEYS)

    def _span(self, wide_odds=0.5):
        if not self.odds(wide_odds):
            return {"key": self._key()}
        if self.odds(0.3):
            return {"key": self.pick([b"\0", self._key()]), "range_end": b"\0"}
        key, end = sorted((self._key(), self._key()), reverse=self.odds(0.1))
        return {"key": key, "range_end": end}

    def _revision(self):
        if self.odds(0.05):
            return self.pick([0, 1, -1, -2, (1 << 63) - 1, -(1 << 63)])
        if self.odds(0.25):
            return self._world.compacted + self.pick([-1, 0, 0, 1, 5])
        return self._world.revision + self.pick([1, 0, 0, -1, -2, -3, -5, -10, -30])

    def _put(self):
        fields = {"key": self._key(), "value": self.pick(VALUES), "prev_kv": self.odds(0.4)}
        if self.odds(0.15):
            fields["lease"] = self.pick(LEASES)
        for part in ("value", "lease"):
            if self.odds(0.07):
                fields[f"ignore_{part}"] = True
                if self.odds(0.9):
                    fields.pop(part, None)
        if self.odds(0.001):
            fields["value"] = bytes(MAX_REQUEST_BYTES)
        return fields

    def _delete(self):
        return self._span(0.3) | {"prev_kv": self.odds(0.5)}

    def _range(self):
        fields = self._span(0.7)
        if self.odds(0.3):
            return fields
        if self.odds(0.3):
            fields["revision"] = self._revision()
        if self.odds(0.4):
            fields["limit"] = self.pick([1, 1, 2, 3, 5, -1])
        if self.odds(0.4):
            fields["sort_order"] = 3 if self.odds(0.01) else self.pick(range(3))
            fields["sort_target"] = 5 if self.odds(0.01) else self.pick(range(5))
        while self.odds(0.25):
            fields[self.pick(_BOUNDS)] = self._revision()
        return fields | self._some(0.15, keys_only=True, count_only=True, serializable=True)

    def _compare(self):
        target, result = (self.pick(range(count + self.odds(0.05))) for count in (5, 4))
        match operand := self.pick(_OPERANDS) if self.odds(0.05) else _OPERANDS[target % 5]:
            case "version":
                value = self.pick([0, 1, 2, 3, -1])
            case "value":
                value = self.pick(VALUES)
            case "lease":
                value = self.pick([0, 0, *LEASES])
            case _:
                value = 0 if self.odds(0.3) else self._revision()
        return self._span(0.2) | {"target": target, "result": result, operand: value}

    def _operation(self, depth):
        draw = self._draw()
        if draw < 0.4:
            return {"request_put": self._put()}
        if draw < 0.73 or (draw >= 0.87 and not depth):
            return {"request_range": self._range()}
        if draw < 0.87:
            return {"request_delete_range": self._delete()}
        return {"request_txn": self._txn(depth - 1)} if draw < 0.995 else {}

    def _txn(self, depth=2):
        def several():
            return range(self.pick([6, 8, 9] if self.odds(0.01) else [0, 0, 1, 1, 1, 2, 2, 3]))

        return {
            "compare": [self._compare() for _ in several()],
            "success": [self._operation(depth) for _ in several()],
            "failure": [self._operation(depth) for _ in several()],
        }

    def _watch(self):
        fields = self._span(0.7) | self._some(
            0.4,
            start_revision=self._revision(),
            prev_kv=True,
            watch_id=self.pick([1, 2, 7, -5]),
            filters=self.pick([[0], [1], [0, 1], [9]]),
            fragment=True,
        )
        return {"create_request": fields}

    # Leases

    def _lease(self):
        return {"ID": 0 if self.odds(0.05) else self.pick(LEASES)}

    def _grant(self):
        odd_ttls_s = [-1, 0, 1, 3, 9_000_000_000, 9_000_000_001]
        return self._lease() | {"TTL": self.pick(odd_ttls_s) if self.odds(0.2) else LONG_TTL_S}

    # Users and roles

    def _user(self):
        return self.pick(["", "nobody"] if self.odds(0.05) else USERS)

    def _role(self):
        return "" if self.odds(0.03) else self.pick(ROLES[0 if self.odds(0.4) else 1 :])

    def _credentials(self):
        name = self._user()
        known = self._world.passwords.get(name, "")
        return {"name": name, "password": known if self.odds(0.8) else self.pick(PASSWORDS)}

    def _new_password(self):
        fields = {"name": self._user(), "password": self.pick(PASSWORDS)}
        # Root keeps a password that is known, or the rest of the run would be refused.
        if fields["name"] != ROOT and self.odds(0.2):
            fields["password"] = self.pick(["", "", "two", "p" * 73])
            fields |= self._some(0.6, hashedPassword=self.pick(_HASHES))
        return fields

    def _new_user(self):
        fields = self._new_password()
        if fields["name"] != ROOT and self.odds(0.3):
            fields["options"] = {"no_password": self.odds(0.3)}
        return fields

    def _permission(self):
        permission = self._span(0.8) | {"permType": self.pick([0, 1, 2, 2, 2, 7])}
        return {"name": self._role()} | self._some(0.97, perm=permission)

    def _revocation(self):
        role = self._role()
        if (granted := sorted(self._world.grants[role])) and self.odds(0.7):
            key, range_end = self.pick(granted)
            return {"role": role, "key": key, "range_end": range_end}
        return {"role": role} | self._span()
