"""The port to Kubernetes: what `Kube` offers, with the world's objects as their JSON."""

from http import HTTPStatus
from types import SimpleNamespace

from petcd_operator import names
from petcd_operator.kube.client import KubeError
from tests.unit.operator.scenes import NAMES
from tests.unit.operator.world.etcd import Refused
from tests.unit.operator.world.kubernetes import FIXED_SIZE_CLASS, MISSING_CLASS
from tests.unit.operator.world.world import CRASHING_IMAGE, MISSING_IMAGE

CLAIM = "PersistentVolumeClaim"
_EARLIER, _LATER = "1970-01-01T00:00:00Z", "1970-01-01T00:01:00Z"
_LABELS = NAMES.labels
_HOSTNAME = "kubernetes.io/hostname"


class ApiServer:
    """Every read is fresh. Each write passes through `operator.write`, where it may be delayed."""

    namespace = NAMES.namespace
    cache = SimpleNamespace(may_take=lambda step: True, retry_pause_s=lambda: 0.0)

    def __init__(self, world, operator):
        self._world, self._operator = world, operator
        self._spec, self._spec_json = None, None

    async def get(self, kind, name):
        world = self._world
        if kind == names.KIND:
            return self._etcd_cluster()
        if kind == names.BACKUP_KIND or name == "backups":
            return world.restores.get(kind)
        if kind == CLAIM:
            ordinal = NAMES.ordinal_of_volume(name)
            return _claim(ordinal, world.claims[ordinal]) if ordinal in world.claims else None
        if kind == "PersistentVolume":
            # Each volume is local to a node that has its name.
            term = {"matchExpressions": [{"key": _HOSTNAME, "operator": "In", "values": [name]}]}
            return {"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}
        return world.resource.child(kind, name)

    async def select(self, kind, selector):
        world = self._world
        if kind in (names.RESTORE_KIND, "Job") or "controller-uid" in selector:
            return world.restores.select(kind, selector)
        if kind == "Pod":
            return [_pod(pod) for pod in world.pods.values()]
        if kind == CLAIM:
            return [_claim(*each) for each in sorted(world.claims.items())]
        if kind == "Node":
            nodes = [it.uid for it in world.claims.values() if not it.disk.node.deleted]
            return [{} for name in nodes if selector == f"{_HOSTNAME} in ({name})"]
        return [body for (its_kind, _), body in world.resource.objects.items() if its_kind == kind]

    async def create(self, kind, body, *, dry_run=False):
        if dry_run or kind == "Event":
            return body
        create = self._world.restores.create_job if kind == "Job" else self._create
        return await self._write(create, body)

    async def apply(self, body, *, force, dry_run=False):
        return body if dry_run else await self._write(self._apply, body)

    async def patch(self, kind, name, patch, *sub):
        if kind == "Pod":
            return await self._write(self._patch_pod, name, patch["metadata"])
        if kind == names.RESTORE_KIND:
            return await self._write(self._world.restores.patch_status, patch)
        assert kind == names.KIND, kind
        return await self._write(self._patch_etcd_cluster, patch)

    async def strategic_merge(self, kind, name, patch):
        assert kind == CLAIM, kind
        await self._write(self._patch_claim, name, patch["metadata"], patch["spec"])

    async def dry_run_patch(self, kind, name, patch):
        assert kind == "Pod", kind
        await self._operator.confirm(KubeError(0, "no answer in time"))
        pod = self._world.pods.get(NAMES.ordinal_of_pod(name))
        _require(pod and _version(pod) == patch["metadata"]["resourceVersion"], name)

    async def delete(self, kind, name, uid, *, grace_s=None, orphan=False):
        await self._write(self._delete, kind, name, uid, grace_s, orphan)

    async def evict(self, name, uid):
        await self._write(self._evict, name, uid)

    async def _write(self, change, *arguments):
        lost = KubeError(0, "no answer in time")
        return await self._operator.write(lambda: change(*arguments), lost)

    def _etcd_cluster(self):
        resource = self._world.resource
        if self._spec is not resource.spec:
            self._spec, self._spec_json = resource.spec, resource.spec.to_json()
        metadata = {
            "name": NAMES.cluster,
            "uid": resource.uid,
            "generation": resource.generation,
            "resourceVersion": _version(resource),
            "annotations": {names.RECOVER_ANNOTATION: resource.recover_from},
        }
        body = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata}
        return body | {"spec": self._spec_json, "status": resource.status}

    def _patch_etcd_cluster(self, patch):
        resource, metadata = self._world.resource, patch["metadata"]
        _require(metadata.get("resourceVersion") in (None, _version(resource)), names.KIND)
        if "status" in patch:
            resource.edit(status=patch["status"])
        else:
            resource.edit(recover_from=metadata["annotations"][names.RECOVER_ANNOTATION] or "")
        return self._etcd_cluster()

    def _create(self, body):
        name = body["metadata"]["name"]
        _require(self._world.resource.child(body["kind"], name) is None, name)
        return self._apply(body)

    def _apply(self, body):
        """All operators are one field manager, so `force` makes no difference among them."""
        world, metadata = self._world, body["metadata"]
        # The garbage collector would delete an object of an earlier EtcdCluster at once.
        _require(metadata["ownerReferences"][0]["uid"] == world.resource.uid, names.KIND)
        found = world.resource.child(body["kind"], metadata["name"])
        if found is None:
            _require("uid" not in metadata, metadata["name"])
            created = {"uid": f"object-{world.number()}", "generation": 1}
            return world.store(body | {"metadata": metadata | created})
        version = found["metadata"]["resourceVersion"]
        _require(metadata.get("resourceVersion") in (None, version), metadata["name"])
        generation = found["metadata"]["generation"] + (found.get("spec") != body.get("spec"))
        applied = found | body | {"metadata": found["metadata"] | {"generation": generation}}
        return found if applied == found else world.store(applied)

    def _patch_pod(self, name, metadata):
        pod = self._pod_named(name, metadata.get("uid"))
        pod.labels = _merged(pod.labels, metadata.get("labels", {}))
        pod.annotate(metadata.get("annotations", {}))

    def _patch_claim(self, name, metadata, spec):
        claim = self._claim_named(name, metadata.get("uid"))
        if spec and claim.storage_class == FIXED_SIZE_CLASS:
            raise KubeError(HTTPStatus.FORBIDDEN, "the storageclass must support resize")
        if spec:
            claim.size = spec["resources"]["requests"]["storage"]
        claim.annotations = _merged(claim.annotations, metadata.get("annotations", {}))
        for owner in metadata.get("ownerReferences", ()):
            uids = {owner["uid"]}
            claim.owners = claim.owners - uids if "$patch" in owner else claim.owners | uids

    def _delete(self, kind, name, uid, grace_s, orphan):
        world = self._world
        if kind == "Pod":
            world.delete_pod(self._pod_named(name, uid), force=grace_s == 0)
        elif kind == CLAIM:
            self._claim_named(name, uid).terminating = True
        elif kind == "Job":
            world.restores.delete_job(name)
        else:
            found = world.resource.child(kind, name)
            _require(found and found["metadata"]["uid"] == uid, name)
            del world.resource.objects[kind, name]
            for pod in [pod for pod in world.pods.values() if pod.owner == uid]:
                if orphan:
                    pod.owner = None
                else:
                    world.delete_pod(pod)

    def _evict(self, name, uid):
        try:
            self._world.evict(self._pod_named(name, uid))
        except Refused as error:
            raise KubeError(HTTPStatus.TOO_MANY_REQUESTS, str(error)) from None

    def _pod_named(self, name, uid):
        pod = self._world.pods.get(NAMES.ordinal_of_pod(name))
        _require(pod and uid in (None, pod.uid), name)
        return pod

    def _claim_named(self, name, uid):
        claim = self._world.claims.get(NAMES.ordinal_of_volume(name))
        _require(claim and uid in (None, claim.uid), name)
        if claim.locked:
            raise KubeError(HTTPStatus.FORBIDDEN, f"{name} may not be changed")
        return claim


def _require(precondition, name):
    if not precondition:
        raise KubeError(HTTPStatus.CONFLICT, f"{name} has changed or is gone")


def _version(thing):
    return f"{thing.uid}.{thing.version}"


def _merged(entries, patch):
    return {key: text for key, text in (entries | patch).items() if text is not None}


def _metadata(name, thing):
    metadata = {"name": name, "uid": thing.uid, "annotations": thing.annotations}
    return metadata | {"deletionTimestamp": _LATER} if thing.terminating else metadata


def _claim(ordinal, claim):
    metadata = _metadata(NAMES.volume(ordinal), claim)
    metadata |= {"labels": _LABELS, "creationTimestamp": _EARLIER}
    metadata["ownerReferences"] = [{"uid": uid} for uid in claim.owners]
    size = {"storage": claim.size}
    spec = {"storageClassName": claim.storage_class, "resources": {"requests": size}}
    if claim.storage_class == MISSING_CLASS:
        return {"metadata": metadata, "spec": spec}
    bound = {"spec": spec | {"volumeName": claim.uid}, "status": {"capacity": size}}
    return {"metadata": metadata, **bound}


def _pod(pod):
    metadata = _metadata(NAMES.pod(pod.ordinal), pod)
    metadata["resourceVersion"] = _version(pod)
    metadata["labels"] = _LABELS | pod.labels | {"controller-revision-hash": pod.image}
    if owner := "gone" if pod.leftover else pod.owner:
        metadata["ownerReferences"] = [{"uid": owner, "controller": True}]
    volume = {"name": names.CONFIG_VOLUME, "configMap": {"name": pod.config_map}}
    return {"metadata": metadata, "spec": {"volumes": [volume]}, "status": _pod_status(pod)}


def _pod_status(pod):
    if pod.disk is None:
        unscheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        return {"phase": "Pending", "conditions": [unscheduled]}
    state = {"running": {"startedAt": _EARLIER}} if pod.process else {}
    if pod.image == MISSING_IMAGE:
        state = {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}
    elif pod.image == CRASHING_IMAGE:
        state = {"waiting": {"reason": "CrashLoopBackOff"}}
    ready = {"status": str(pod.ready), "lastTransitionTime": _LATER}
    return {
        "phase": "Running" if pod.starts else "Pending",
        # A pod's UID serves as its address.
        "podIP": pod.uid,
        "conditions": [{"type": "Ready", **ready}, {"type": "ContainersReady", **ready}],
        "containerStatuses": [
            {"name": names.CONTAINER, "state": state, "restartCount": pod.starts}
        ],
    }
