"""What a client has learnt from one server's answers, so that its next requests make sense."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from google.protobuf.message import Message

from petcd.api.pb import rpc_pb2 as pb

ROOT, ANONYMOUS, STRANGER = "root", "(anonymous)", "(bad token)"
_CHANGE_NOTHING = ("Get", "List", "Status", "Authenticate", "Enable")


def parts_of(request):
    """The request and, for a Txn, every operation in it, in order."""
    yield request
    if isinstance(request, pb.TxnRequest):
        for op in (*request.success, *request.failure):
            if kind := op.WhichOneof("request"):
                yield from parts_of(getattr(op, kind))


def puts_after_delete(request):
    """The puts of keys that an open-ended delete earlier in the same Txn may have taken."""
    deleted_from = None
    for part in parts_of(request):
        if isinstance(part, pb.DeleteRangeRequest) and part.range_end == b"\0":
            deleted_from = min(part.key, deleted_from or part.key)
        if isinstance(part, pb.PutRequest) and deleted_from and part.key >= deleted_from:
            yield part


class Step(NamedTuple):
    caller: str
    name: str  # in METHODS
    request: Message


@dataclass
class World:
    jwt: bool
    revision: int = 1
    compacted: int = 0
    # Revisions that may have deleted a key and put it again.
    recreations: set = field(default_factory=set)
    enabled: bool = False
    passwords: dict = field(default_factory=dict)
    # The last token of each user, kept after it has ended so that it is tried.
    tokens: dict = field(default_factory=lambda: {STRANGER: "nonsense"})
    # Users that signed in, and have kept their password since.
    signed_in: set = field(default_factory=set)
    # Those of them whose JWT another auth change may have outdated.
    outdated: set = field(default_factory=set)
    admins: set = field(default_factory=set)
    grants: dict = field(default_factory=lambda: defaultdict(set))  # role -> (key, range_end)

    def is_user(self, caller):
        """Whether it gets past the sign-in, as far as can be known here."""
        return not self.enabled or caller in self.signed_in

    def is_admin(self, caller):
        return not self.enabled or caller in self.signed_in & self.admins

    def is_up_to_date(self, caller):
        return not self.enabled or caller in self.signed_in - self.outdated

    def learn(self, name, request, response):
        self.revision = response.header.revision
        if self.jwt and name.startswith("Auth.") and not name.endswith(_CHANGE_NOTHING):
            self.outdated |= self.signed_in
        match name:
            case "KV.Txn" if list(puts_after_delete(request)):
                self.recreations.add(self.revision)
            case "KV.Compact":
                self.compacted = request.revision
            case "Auth.AuthEnable":
                self.enabled = True
            case "Auth.AuthDisable":
                self.enabled = False
                if not self.jwt:
                    self.signed_in.clear()
            case "Auth.Authenticate":
                self.tokens[request.name] = response.token
                self.signed_in.add(request.name)
                self.outdated.discard(request.name)
            case "Auth.UserAdd" | "Auth.UserChangePassword":
                self.passwords[request.name] = request.password
                self.signed_in.discard(request.name)
            case "Auth.UserDelete":
                self.signed_in.discard(request.name)
                self.admins.discard(request.name)
            case "Auth.UserGrantRole" if request.role == ROOT:
                self.admins.add(request.user)
            case "Auth.UserRevokeRole" if request.role == ROOT:
                self.admins.discard(request.name)
            case "Auth.RoleDelete":
                self.grants.pop(request.role, None)
                if request.role == ROOT:
                    self.admins.clear()
            case "Auth.RoleGrantPermission":
                self.grants[request.name].add((request.perm.key, request.perm.range_end))
            case "Auth.RoleRevokePermission":
                self.grants[request.role].discard((request.key, request.range_end))
