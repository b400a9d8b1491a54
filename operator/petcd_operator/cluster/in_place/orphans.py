"""The pass over an EtcdRestore, which only fails one that no EtcdCluster's pass would see."""

from petcd_operator import names
from petcd_operator.backup.restore_record import InPlaceRestore
from petcd_operator.kube.client import Kube
from petcd_operator.kube.metadata import is_deleted

# The deletion of the cluster wakes the worker in any case.
_PAUSE_S = 60.0


class OrphanCheck:
    def __init__(self, kube: Kube, name: str) -> None:
        self._kube = kube
        self._name = name

    async def run_pass(self) -> float | None:
        body = await self._kube.get(names.RESTORE_KIND, self._name)
        if body is None or (restore := InPlaceRestore(self._kube, body)).finished:
            return None
        cluster = await self._kube.get(names.KIND, restore.spec.cluster_name)
        if cluster and not is_deleted(cluster):
            return _PAUSE_S
        await restore.fail(f"there is no EtcdCluster {restore.spec.cluster_name}")
        return None

    async def report_failure(self, error: Exception) -> None:
        """The status is the cluster's to write, and the worker has logged the error."""
