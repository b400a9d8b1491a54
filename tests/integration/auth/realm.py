"""A cluster with auth enabled, and users made to order."""

import itertools

from petcd.api import tenants
from petcd.api.pb.auth_pb2 import Permission
from tests.harness.messages import build, prefix

PASSWORD = "a password"
_numbers = itertools.count()


def grant(kind, key, range_end=b""):
    return build(Permission, permType=kind, key=key, range_end=range_end)


class Realm:
    """The members' own clients are root, by certificate, so the harness works as without auth."""

    def __init__(self, make_cluster, pki, size=1, flags=()):
        self.cluster = make_cluster(size, pki=pki, flags={"bcrypt-cost": 4, **dict(flags)})
        self.nameless, self.root_tls = pki.issue(None), pki.issue("root")
        for member in self.cluster:
            member.tls = self.root_tls
        self.cluster.start()
        self.admin("UserAdd", name="root", password=PASSWORD)
        self.admin("UserGrantRole", user="root", role="root")
        self.admin("AuthEnable")

    @property
    def root(self):
        return self.cluster.running[0].client

    def admin(self, method, **fields):
        return self.root.call(f"Auth.{method}", **fields)

    def add_user(self, *grants, password=PASSWORD):
        """The name of a new user, and of the role that holds its grants."""
        name = f"user{next(_numbers)}"
        self.admin("RoleAdd", name=name)
        for permission in grants:
            self.admin("RoleGrantPermission", name=name, perm=permission)
        self.admin("UserAdd", name=name, password=password)
        self.admin("UserGrantRole", user=name, role=name)
        return name

    def add_tenant(self, start):
        """The name of a new tenant, and of the role that gives it the keys that begin so."""
        name = self.add_user(grant("READWRITE", **prefix(start)))
        if tenants.ROLE not in self.admin("RoleList").roles:
            self.admin("RoleAdd", name=tenants.ROLE)
        self.admin("UserGrantRole", user=name, role=tenants.ROLE)
        return name

    def token(self, name, password=PASSWORD):
        return self.admin("Authenticate", name=name, password=password).token

    def holding(self, token, member=None, **options):
        """A client that sends this token, or none."""
        options = {"tls": self.nameless, "metadata": [("token", token)] if token else ()} | options
        return (member or self.cluster.running[0]).connect(**options)

    def signed_in(self, name, member=None):
        return self.holding(self.token(name), member)

    def client_with(self, *grants):
        return self.signed_in(self.add_user(*grants))
