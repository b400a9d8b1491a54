"""The fields that came after 0.1.0, whose operator would ignore them and whose CRDs drop them.

Ignoring one could upload a snapshot unencrypted, or start a standby as an empty cluster. Three
guards prevent that during an upgrade or a rollback, and each takes its fields from here:

- The CRDs refuse these fields beside a status that the older operator wrote.
- A blueprint with one of them has a format that the older operator refuses.
- This operator keeps the last accepted spec in force if older CRDs have dropped one.

The IP families and `uploadChecksum` are left out, so that they can be set before an upgrade. Their
purpose there is to keep what 0.1.0 does anyway.
"""

from itertools import accumulate

from petcd_operator.crd.model import Json, Model

# The format of the blueprints that 0.1.0 reads and writes.
FIRST_BLUEPRINT_FORMAT = "1"

_OF_DESTINATION = ("gcs", "azure", "s3.workloadIdentity", "s3.serverSideEncryption", "s3.kmsKeyID")
_OF_RESTORE = ("latest", "time", "revision", "line", "identitySecretName", *_OF_DESTINATION)
OF_CLUSTER = (
    "standby",
    "tenants",
    "backup.continuous",
    "backup.encryption",
    *(f"backup.destination.{path}" for path in _OF_DESTINATION),
    *(f"restore.{path}" for path in _OF_RESTORE),
)


def set_in(spec: Model) -> list[str]:
    """The paths of those that an EtcdCluster's spec has."""
    fields = spec.to_json()
    return [path for path in OF_CLUSTER if _is_set(fields, *path.split("."))]


def cluster_rules() -> list[tuple[str, str]]:
    """They hold back both a user's edit and the older operator's first write of the status."""
    is_run_by_older = (
        f"{_has('status.blueprint')} && "
        f"self.status.blueprint.startsWith('{FIRST_BLUEPRINT_FORMAT}:')"
    )
    return [_refused_if(path, is_run_by_older) for path in OF_CLUSTER]


def backup_rules() -> list[tuple[str, str]]:
    """An operator copies the destination to the status before it starts a Job."""
    return [
        _refused_if(path, f"{_has('status.destination')} && !({_has(f'status.{path}')})")
        for path in (f"destination.{each}" for each in _OF_DESTINATION)
    ]


def _is_set(fields: Json, key: str, *rest: str) -> bool:
    return key in fields and (not rest or _is_set(fields[key], *rest))


def _refused_if(path: str, condition: str) -> tuple[str, str]:
    message = f"the operator of 0.1.0 would ignore {path}; upgrade the operator first"
    return f"!({_has(f'spec.{path}')} && {condition})", message


def _has(path: str) -> str:
    """It tests each step of the path, since a resource that is being created has no status."""
    return " && ".join(f"has(self.{it})" for it in accumulate(path.split("."), "{}.{}".format))
