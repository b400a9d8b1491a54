"""The fields that came after 0.1.0, whose operator would ignore them and whose CRDs drop them.

Ignoring one could upload a snapshot unencrypted, or start a standby as an empty cluster. Three
guards prevent that during an upgrade or a rollback, and each takes its fields from here:

- The CRDs refuse these fields beside a status that the older operator wrote.
- A blueprint with one of them has a format that the older operator refuses.
- This operator keeps the last accepted spec in force if older CRDs have dropped one.
"""

from itertools import accumulate

from petcd_operator.crd.model import Json
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus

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
# Only the last guard covers these. The older operator does no harm by ignoring them, and the
# changelog has users set them before an upgrade.
_MAY_BE_IGNORED = (
    "service.ipFamilyPolicy",
    "service.ipFamilies",
    "backup.earlierRetention",
    "backup.destination.s3.uploadChecksum",
)


def is_for_later_operator(spec: Spec) -> bool:
    return any(path in OF_CLUSTER for path in _set_in(spec))


def dropped(in_force: Spec, asked: Spec, status: ClusterStatus) -> list[str]:
    """Those that older CRDs have taken from `asked`, and from status.laterFields with it."""
    known = {*_set_in(asked), *(status.later_fields or ())}
    return [
        path
        for path in _set_in(in_force)
        # Once the cluster has formed, `restore` has no effect and cannot be put back.
        if path not in known and not (status.cluster_id and path.startswith("restore."))
    ]


def held(in_force: Spec, asked: Spec, status: ClusterStatus) -> list[str] | None:
    """The next value of status.laterFields."""
    lost = dropped(in_force, asked, status)
    return [path for path in _set_in(in_force) if path not in lost] or None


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


def _set_in(spec: Spec) -> list[str]:
    fields = spec.model_dump(by_alias=True, exclude_defaults=True)
    return [path for path in (*OF_CLUSTER, *_MAY_BE_IGNORED) if _is_set(fields, *path.split("."))]


def _is_set(fields: Json, key: str, *rest: str) -> bool:
    return key in fields and (not rest or _is_set(fields[key], *rest))


def _refused_if(path: str, condition: str) -> tuple[str, str]:
    message = f"the operator of 0.1.0 would ignore {path}; upgrade the operator first"
    return f"!({_has(f'spec.{path}')} && {condition})", message


def _has(path: str) -> str:
    """It tests each step of the path, since a resource that is being created has no status."""
    return " && ".join(f"has(self.{it})" for it in accumulate(path.split("."), "{}.{}".format))
