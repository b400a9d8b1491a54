"""An EtcdRestore, the EtcdBackup that it names, and the Jobs that prepare its data."""

import json

from petcd_operator import names
from petcd_operator.backup.tasks import Result, SeedFacts
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.client import KubeError
from tests.unit.operator.backup.samples import backup
from tests.unit.operator.scenes import NAMES

_DONE = Result(succeeded=True, message="", seeded=SeedFacts(size_bytes=1))


class Restores:
    def __init__(self, world):
        self._world = world
        self.body = None
        # The writes that the backup holds.
        self.writes = frozenset()
        self._jobs, self._ended = {}, set()

    def request(self, writes):
        metadata = {"name": "r", "uid": "0a-1", "generation": 1, "resourceVersion": "0"}
        self.writes = writes
        self.body = {
            "apiVersion": names.API_VERSION,
            "kind": names.RESTORE_KIND,
            "metadata": metadata | {"creationTimestamp": timestamp()},
            "spec": {"clusterName": NAMES.cluster, "backupName": "b1"},
        }

    @property
    def phase(self):
        return (self.body or {}).get("status", {}).get("phase")

    def run_jobs(self):
        """A Job runs beside its member's pod, on that pod's disk."""
        for name, job in self._jobs.items():
            task = json.loads(job["spec"]["template"]["spec"]["containers"][0]["args"][0])
            pod = self._world.pods.get(NAMES.ordinal_of_pod(task["name"]))
            can_run = name not in self._ended and pod and pod.disk and not pod.disk.node.dead
            if can_run and self._world.rng.random() < 0.3:
                pod.disk.prepared[task["token"]] = self.writes
                self._ended.add(name)

    # For the API server

    def get(self, kind):
        return backup(1).body if kind == names.BACKUP_KIND else {"metadata": {}}

    def select(self, kind, selector):
        if kind == names.RESTORE_KIND:
            return [self.body] if self.body else []
        if kind == "Job":
            return list(self._jobs.values()) if "in-place" in selector else []
        ended = {"exitCode": 0, "message": _DONE.model_dump_json(by_alias=True)}
        status = {"containerStatuses": [{"name": "job", "state": {"terminated": ended}}]}
        pod = {"metadata": {"creationTimestamp": ""}, "status": status}
        return [pod] if selector.partition("=")[2] in self._ended else []

    def create_job(self, body):
        name = body["metadata"]["name"]
        if name in self._jobs:
            raise KubeError(409, f"{name} exists")
        # Its name serves as its UID.
        metadata = body["metadata"] | {"uid": name, "creationTimestamp": timestamp()}
        self._jobs[name] = body | {"metadata": metadata, "status": {"active": 1}}

    def delete_job(self, name):
        self._jobs.pop(name, None)
        self._ended.discard(name)

    def patch_status(self, patch):
        metadata = self.body and self.body["metadata"]
        if not metadata or patch["metadata"]["resourceVersion"] != metadata["resourceVersion"]:
            raise KubeError(409, "the EtcdRestore has changed or is gone")
        metadata = metadata | {"resourceVersion": str(self._world.number())}
        self.body = self.body | {"metadata": metadata, "status": patch["status"]}
        return self.body
