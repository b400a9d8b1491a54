"""Where each RPC is found below /v3/."""

import re
from collections.abc import Iterator

from petcd.api.methods import METHODS, Method

PREFIXES = ("/v3/", "/v3beta/")

# Most paths are the service and the method in lower case, with a slash after "User", "Role" or
# "Member", and without a repetition of the service.
_IRREGULAR = {
    "KV.RangeStream": (),
    "KV.Compact": ("kv/compaction",),
    "Watch.Watch": ("watch",),
    "Lease.LeaseRevoke": ("lease/revoke", "kv/lease/revoke"),
    "Lease.LeaseTimeToLive": ("lease/timetolive", "kv/lease/timetolive"),
    "Lease.LeaseLeases": ("lease/leases", "kv/lease/leases"),
    "Maintenance.MoveLeader": ("maintenance/transfer-leadership",),
    "Auth.UserChangePassword": ("auth/user/changepw",),
    "Auth.UserGrantRole": ("auth/user/grant",),
    "Auth.UserRevokeRole": ("auth/user/revoke",),
    "Auth.RoleGrantPermission": ("auth/role/grant",),
    "Auth.RoleRevokePermission": ("auth/role/revoke",),
    "Health.Check": (),
    "Health.Watch": (),
    **{name: () for name in METHODS if name.startswith(("Standby.", "Quotas."))},
}


def _regular(name: str) -> str:
    service, method = name.split(".")
    method = re.sub(f"^{service}(?=[A-Z])", "", method)
    method = re.sub("^(User|Role|Member)", r"\1/", method)
    return f"{service}/{method}".lower()


def paths() -> Iterator[tuple[str, Method]]:
    for name, method in METHODS.items():
        for path in _IRREGULAR.get(name, (_regular(name),)):
            for prefix in PREFIXES:
                yield prefix + path, method
