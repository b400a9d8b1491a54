"""What makes a user a tenant, and how to tell that a cluster confines its tenants.

A tenant is an ordinary user who holds the empty role `ROLE`, beside the roles that give it keys.
So it needs no kind of entry of its own, and travels in snapshots, backups and standbys.
"""

from petcd.api import errors
from petcd.api.pb.standby_pb2 import StandbyStatusResponse

ROLE = "petcd:tenant"
# The operator names a tenant's user, and so its certificates, by this and the EtcdTenant's UID.
MANAGED_USER_PREFIX = "petcd-tenant-"

# Every release that can apply this version of the log confines tenants.
_LOG_VERSION = 3


def too_many(limit: int, things: str) -> errors.EtcdError:
    message = f"petcd: a tenant may have {limit} {things} at one member; end some first"
    return errors.Status(errors.Code.RESOURCE_EXHAUSTED, message)


def are_confined(status: StandbyStatusResponse) -> bool:
    """Whether every member confines tenants, judged by any member's answer to `Standby.Status`.

    To etcd and to release 0.1.0, `ROLE` is a role like any other. Both answer Unimplemented.
    """
    return status.log_version >= _LOG_VERSION
