"""Finds out whether the admission policies of protection.yaml are in force.

Each policy denies a dry run by the field manager _PROBE, so that the operator can test for it.
"""

from petcd_operator import names
from petcd_operator.kube.client import Kube, KubeError

_PROBE = "petcd-protection-probe"


async def protects_cluster(kube: Kube, name: str) -> bool:
    """Whether the API server enforces spec.deletionProtection."""
    return await _denies(kube, names.KIND, name, "deletionProtection")


async def checks_backup_rights(kube: Kube, name: str) -> bool:
    """Whether only those who may read Secrets can name a destination or discard a backup.

    The operator cannot tell who made a request, so without the policy it grants neither to anyone.
    """
    return await _denies(kube, names.BACKUP_KIND, name, "the rights to backups are enforced here")


async def checks_tenant_rights(kube: Kube, name: str) -> bool:
    """Whether only those who may read the cluster's Secrets can give a tenant existing keys."""
    return await _denies(kube, names.TENANT_KIND, name, "the rights of tenants are enforced here")


async def _denies(kube: Kube, kind: str, name: str, denial: str) -> bool:
    try:
        await kube.dry_run_patch(kind, name, {}, "status", manager=_PROBE)
    except KubeError as error:
        if denial in str(error):
            return True
        raise
    return False
