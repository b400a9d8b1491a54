"""A custom resource as just read, and the writing of its status and Events."""

from typing import Generic, TypeVar

from petcd_operator import names
from petcd_operator.crd.model import Json, Model
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus
from petcd_operator.kube import events
from petcd_operator.kube.client import Kube

_Status = TypeVar("_Status", bound=Model)


class CustomResource(Generic[_Status]):
    def __init__(self, kube: Kube, kind: str, body: Json, status: type[_Status]) -> None:
        metadata = body["metadata"]
        self._kube = kube
        self._kind = kind
        self._version: str = metadata["resourceVersion"]
        self.body = body
        self.name: str = metadata["name"]
        self.uid: str = metadata["uid"]
        self.generation: int = metadata["generation"]
        self.labels: dict[str, str] = metadata.get("labels", {})
        self.annotations: dict[str, str] = metadata.get("annotations", {})
        self.status = status.model_validate(body.get("status", {}))

    async def write_status(self, status: _Status) -> None:
        """Raises KubeError, which ends the pass, if the resource has changed since it was read."""
        if status != self.status:
            patch = {
                "metadata": {"resourceVersion": self._version},
                "status": status.model_dump(mode="json", by_alias=True),
            }
            written = await self._kube.patch(self._kind, self.name, patch, "status")
            self._version, self.status = written["metadata"]["resourceVersion"], status

    async def update_status(self, **fields: object) -> None:
        await self.write_status(self.status.model_copy(update=fields))

    async def post_event(self, reason: str, message: str, *, warning: bool = False) -> None:
        await events.post(self._kube, self.body, reason, message, warning)


class Resource(CustomResource[ClusterStatus]):
    """An EtcdCluster."""

    def __init__(self, kube: Kube, body: Json) -> None:
        super().__init__(kube, names.KIND, body, ClusterStatus)
        self.spec = Spec.model_validate(body["spec"])
