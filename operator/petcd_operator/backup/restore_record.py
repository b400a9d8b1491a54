"""An EtcdRestore as just read, and the writing of its status."""

import hashlib
from datetime import datetime

from petcd_operator import names
from petcd_operator.crd.etcd_restore import RestoreCondition, RestoreSpec, RestoreStatus
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.client import Kube
from petcd_operator.kube.metadata import is_deleted
from petcd_operator.kube.resource import CustomResource


class InPlaceRestore(CustomResource[RestoreStatus]):
    def __init__(self, kube: Kube, body: Json) -> None:
        super().__init__(kube, names.RESTORE_KIND, body, RestoreStatus)
        self.spec = RestoreSpec.model_validate(body["spec"])
        self.created = datetime.fromisoformat(body["metadata"]["creationTimestamp"])

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Restored", "Failed")

    @property
    def token(self) -> str:
        """The new cluster's IDs derive from it. A retry gets others, as any lost member does."""
        return f"{self.uid}-{self.status.retries}"

    @property
    def digest(self) -> str:
        """The same for a manifest that is applied again after its resource was deleted."""
        asked = self.spec.model_dump_json(include={"time", "revision", "backup_name", "latest"})
        return hashlib.sha256(f"{self.name} {asked}".encode()).hexdigest()[:16]

    @property
    def old_cluster_id(self) -> int:
        return int(self.status.old_cluster_id or "0", 16)

    @property
    def new_cluster_id(self) -> int:
        return int(self.status.cluster_id or "0", 16)

    async def report(self, wait: Wait, **facts: object) -> None:
        await self._write("Stalled" if wait.stalled else "Reconciling", wait, facts)

    async def succeed(self, message: str) -> None:
        facts: dict[str, object] = {"phase": "Restored", "completion_time": timestamp()}
        await self._write("Ready", Wait(Reason.Restored, message), facts)
        await self.post_event(Reason.Restored, message)

    async def fail(self, why: str) -> None:
        failed = Wait(Reason.RestoreFailed, why, stalled=True)
        await self.report(failed, phase="Failed", completion_time=timestamp())
        await self.post_event(Reason.RestoreFailed, why, warning=True)

    async def confirm(self) -> None:
        """Shows that an edit of a finished restore has been seen."""
        last = self.status.conditions
        seen = [each.model_copy(update={"observed_generation": self.generation}) for each in last]
        await self.update_status(observed_generation=self.generation, conditions=seen)

    async def _write(self, holding: str, cause: Wait, facts: dict[str, object]) -> None:
        kinds = ("Ready", "Reconciling", "Stalled")
        verdicts = {kind: (kind == holding, cause.reason, cause.message) for kind in kinds}
        last = self.status.conditions
        conditions = RestoreCondition.updated(last, verdicts, self.generation, timestamp())
        await self.update_status(
            observed_generation=self.generation, conditions=conditions, **facts
        )


async def restores_of(kube: Kube, cluster: str) -> list[InPlaceRestore]:
    """The oldest first. They are not labelled, since the operator may write only their status."""
    bodies = await kube.select(names.RESTORE_KIND, "")
    found = [
        InPlaceRestore(kube, body)
        for body in bodies
        if body["spec"]["clusterName"] == cluster and not is_deleted(body)
    ]
    return sorted(found, key=lambda each: (each.created, each.name))
