"""A namespace in memory, with as much of `Kube` as the backups use."""

import copy
import itertools

from petcd_operator.blueprint import Defaults
from petcd_operator.kube.client import KubeError
from tests.unit.operator.backup.samples import at

OLD = at(0).isoformat()


def merge(target, patch):
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


class FakeKube:
    namespace = "ns"

    def __init__(self, *, policy=True):
        self.objects, self.writes, self._policy = {}, [], policy
        self._numbers = itertools.count(1)

    def put(self, kind, name, **body):
        number = next(self._numbers)
        metadata = {"name": name, "uid": f"{number:08x}", "creationTimestamp": OLD}
        metadata |= {"generation": 1, "resourceVersion": "1"} | body.pop("metadata", {})
        stored = {"apiVersion": "v1", "kind": kind, **body, "metadata": metadata | {"name": name}}
        self.objects[kind, name] = stored
        return stored

    def all(self, kind):
        return [body for (its_kind, _), body in self.objects.items() if its_kind == kind]

    async def get(self, kind, name):
        return copy.deepcopy(self.objects.get((kind, name)))

    async def select(self, kind, selector):
        key, _, value = selector.partition("=")
        labelled = ((it, it["metadata"].get("labels", {})) for it in self.all(kind))
        return copy.deepcopy([it for it, labels in labelled if not key or labels.get(key) == value])

    async def create(self, kind, body, dry_run=False):
        if not dry_run:
            name = body["metadata"].get("name") or str(next(self._numbers))
            self.writes.append(("create", kind))
            self.put(kind, name, **{key: it for key, it in body.items() if key != "kind"})

    async def patch(self, kind, name, patch, *sub):
        stored = self.objects[kind, name]
        version = stored["metadata"]["resourceVersion"]
        if patch.get("metadata", {}).get("resourceVersion", version) != version:
            raise KubeError(409, "the object has been modified")
        self.writes.append(("patch", kind))
        merge(stored, patch)
        stored["metadata"]["resourceVersion"] = str(int(version) + 1)
        return copy.deepcopy(stored)

    async def dry_run_patch(self, *_, **__):
        if self._policy:
            raise KubeError(403, "denied request: the rights to backups are enforced here")

    async def delete(self, kind, name, uid):
        self.writes.append(("delete", kind))
        del self.objects[kind, name]

    def end_job(self, result):
        """Gives the newest Job a pod that has ended with this result."""
        job = self.all("Job")[-1]
        ended = {"exitCode": 0, "message": result.model_dump_json(by_alias=True)}
        status = {"containerStatuses": [{"name": "job", "state": {"terminated": ended}}]}
        labels = {"batch.kubernetes.io/controller-uid": job["metadata"]["uid"]}
        self.put("Pod", job["metadata"]["name"], metadata={"labels": labels}, status=status)

    def put_backup(self, backup):
        body = copy.deepcopy(backup.body)
        body["metadata"]["labels"]["petcd.io/backup-of"] = "e"
        return self.put("EtcdBackup", backup.name, **body)


DEFAULTS = Defaults("petcd:operator", "cluster.local")
