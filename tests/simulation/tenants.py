"""A simulated cluster that tenants share."""

from petcd.api import tenants
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission
from tests.harness.messages import prefix
from tests.simulation.cluster import Cluster


def with_tenants(*names, size=3, **settings):
    """A cluster in which each tenant has the keys below its name, and signs in by certificate."""
    cluster = Cluster(1, size, client_cert_auth=True, **settings)
    call = cluster.await_leader().call
    call("Auth.RoleAdd", pb.AuthRoleAddRequest(name=tenants.ROLE))
    for name in ("root", *names):
        call("Auth.UserAdd", pb.AuthUserAddRequest(name=name, options={"no_password": True}))
        call("Auth.RoleAdd", pb.AuthRoleAddRequest(name=name))
        grant = Permission(permType="READWRITE", **prefix(f"{name}/"))
        call("Auth.RoleGrantPermission", pb.AuthRoleGrantPermissionRequest(name=name, perm=grant))
        for role in (name, tenants.ROLE):
            call("Auth.UserGrantRole", pb.AuthUserGrantRoleRequest(user=name, role=role))
    call("Auth.AuthEnable", pb.AuthEnableRequest())
    return cluster


def finish(cluster, calls):
    assert cluster.clock.run(30, until=lambda: all(call.ended for call in calls))
