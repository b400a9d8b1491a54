"""What goes on without the operator: controllers, kubelets, launchers, Raft and a client."""

import itertools
from collections import Counter

from petcd.formats.tickets import ClusterState, Phase
from petcd_operator import names
from tests.unit.operator.scenes import NAMES
from tests.unit.operator.world.etcd import Cluster, Copy, Refused
from tests.unit.operator.world.kubernetes import (
    DEFAULT_CLASS,
    MISSING_CLASS,
    Claim,
    EtcdCluster,
    Pod,
    Process,
)
from tests.unit.operator.world.restores import Restores

CRASHING_IMAGE, MISSING_IMAGE = "crashing", "missing"


class World:
    def __init__(self, rng, spec):
        self.rng = rng
        self.resource = EtcdCluster("resource-0", spec)
        self.ephemeral = spec.storage.ephemeral
        self.pods: dict[int, Pod] = {}
        self.claims: dict[int, Claim] = {}
        self.clusters: dict[int, Cluster] = {}
        self.restores = Restores(self)
        self.now_s = 0
        # The chance that a controller or a kubelet acts in a given second.
        self.pace = rng.choice([0.4, 0.7, 0.95])
        self.story: list[str] = []
        self.reached: Counter[str] = Counter()
        # For the checks: each ticket that was acted on, each write with the cluster that took it.
        self.starts = []
        self.acknowledged: dict[int, Cluster] = {}
        self._numbers = itertools.count(1)

    def number(self):
        return next(self._numbers)

    def tell(self, kind, detail=""):
        self.reached[kind] += 1
        self.story.append(f"{self.now_s:4} {kind} {detail}")

    def tick(self):
        self.now_s += 1
        if self._acts():
            self._control_stateful_set()
        if self._acts():
            self._release_claims()
        for pod in list(self.pods.values()):
            if self._acts():
                self._sync(pod)
            if pod.process and not pod.frozen and self._acts():
                self._launch(pod, pod.process, pod.disk)
        self.restores.run_jobs()
        self.elect()
        for cluster in self.taking_traffic():
            write = self.number()
            cluster.commit(write)
            self.acknowledged[write] = cluster

    def _acts(self):
        return self.rng.random() < self.pace

    def elect(self):
        running = [(pod.running, pod.disk.node.side) for pod in self.pods.values() if pod.running]
        for cluster in self.clusters.values():
            sides = {}
            for copy, side in running:
                if copy.cluster is cluster:
                    sides.setdefault(side, []).append(copy)
            cluster.elect(sides.values(), self.rng)

    def taking_traffic(self):
        """The clusters that would acknowledge a write sent to the client Service."""
        if not self.resource.child("Service"):
            return []
        endpoints = [pod for pod in self.pods.values() if pod.ready and not pod.terminating]
        copies = [pod.running for pod in endpoints if pod.running and not pod.disk.node.dead]
        return list(dict.fromkeys(copy.cluster for copy in copies if copy.serves))

    def disks(self):
        if self.ephemeral:
            return {n: pod.disk for n, pod in self.pods.items() if pod.disk}
        return {n: claim.disk for n, claim in self.claims.items()}

    # The API server

    def store(self, body):
        """Stores an object of the EtcdCluster under a new resourceVersion."""
        body = body | {"metadata": body["metadata"] | {"resourceVersion": str(self.number())}}
        self.resource.objects[body["kind"], body["metadata"]["name"]] = body
        return body

    def delete_pod(self, pod, force=False):
        pod.terminating = True
        pod.version += 1
        if force or pod.disk is None:
            del self.pods[pod.ordinal]

    def may_evict(self, pod):
        ready = sum(each.ready and not each.terminating for each in self.pods.values())
        if not (budget := self.resource.child("PodDisruptionBudget")):
            return True
        needed = budget["spec"]["minAvailable"]
        guard_unready = budget["spec"]["unhealthyPodEvictionPolicy"] == "IfHealthyBudget"
        guarded = pod.starts and not pod.terminating and (pod.ready or guard_unready)
        return not guarded or ready - pod.ready >= needed

    def evict(self, pod):
        if not self.may_evict(pod):
            raise Refused("the disruption budget")
        self.delete_pod(pod)

    def recreate(self):
        """Deletes the EtcdCluster and applies it again."""
        for pod in list(self.pods.values()):
            pod.leftover = True
            self.delete_pod(pod)
        for claim in self.claims.values():
            claim.terminating |= self.resource.uid in claim.owners
        last = self.resource
        self.resource = EtcdCluster(f"resource-{self.number()}", last.spec, last.recover_from)

    # The controllers

    def _control_stateful_set(self):
        if not (body := self.resource.stateful_set):
            return
        uid, count, template = (
            body["metadata"]["uid"],
            body["spec"]["replicas"],
            body["spec"]["template"],
        )
        image = template["spec"]["containers"][0]["image"]
        status = {"observedGeneration": body["metadata"]["generation"], "updateRevision": image}
        if status != body.get("status"):
            self.store(body | {"status": status})
        for ordinal in range(count):
            if not self.ephemeral and ordinal not in self.claims:
                self.claims[ordinal] = self._new_claim(body["spec"]["volumeClaimTemplates"][0])
            if ordinal not in self.pods and (
                self.ephemeral or not self.claims[ordinal].terminating
            ):
                volumes = {each["name"]: each for each in template["spec"]["volumes"]}
                config_map = volumes[names.CONFIG_VOLUME]["configMap"]["name"]
                self.pods[ordinal] = Pod(ordinal, f"pod-{self.number()}", image, config_map, uid)
                self._touch_stateful_set()
        for pod in list(self.pods.values()):
            pod.owner = pod.owner or uid
            if pod.ordinal >= count and not pod.terminating:
                self.delete_pod(pod)

    def _touch_stateful_set(self):
        """Its status counts the pods that exist and those that are ready."""
        if body := self.resource.stateful_set:
            self.store(body)

    def _new_claim(self, template):
        # The first StatefulSet stands for one of release 0.1.0, which records nothing on a claim.
        records = self.reached["ReplaceStatefulSet"] or self.reached["recreate"]
        return Claim(
            f"claim-{self.number()}",
            template["spec"].get("storageClassName", DEFAULT_CLASS),
            template["spec"]["resources"]["requests"]["storage"],
            template["metadata"]["annotations"] if records else {},
        )

    def _release_claims(self):
        for ordinal, claim in list(self.claims.items()):
            pod = self.pods.get(ordinal)
            if claim.terminating and not (pod and pod.disk):
                del self.claims[ordinal]

    # The scheduler and the kubelet

    def _sync(self, pod):
        if pod.disk is None:
            claim = Claim("") if self.ephemeral else self.claims.get(pod.ordinal)
            if claim is None or claim.terminating or claim.disk.node.dead:
                return
            if claim.storage_class == MISSING_CLASS:
                return
            pod.disk, pod.prompted = claim.disk, True
        ready = bool(pod.running and pod.running.serves and not pod.disk.node.dead)
        if ready != pod.ready:
            pod.ready = ready
            pod.version += 1
            self._touch_stateful_set()
        if pod.disk.node.dead:
            return
        if pod.terminating:
            del self.pods[pod.ordinal]
            return
        if pod.prompted or self.rng.random() < 0.02:
            pod.prompted, pod.mounted_ticket = False, pod.ticket
            if retired := self.resource.child("ConfigMap", NAMES.retired_list):
                pod.mounted_retired = retired["data"][names.RETIRED_KEY]
        if pod.process is None and pod.image != MISSING_IMAGE:
            pod.starts += 1
            pod.process = None if pod.image == CRASHING_IMAGE else Process()

    # The launcher

    def _launch(self, pod, process, disk):
        copy, ticket = disk.copy, pod.mounted_ticket
        barred = copy and (copy.removed or pod.is_told_retired(copy.cluster.id))
        match process.phase:
            case Phase.INSPECTING | Phase.CORRUPT:
                if copy and copy.corrupt:
                    process.phase = Phase.CORRUPT
                elif copy and not barred:
                    process.phase = Phase.RUNNING
                else:
                    process.phase = Phase.REMOVED if copy else Phase.EMPTY
                    process.nonce = f"nonce-{self.number()}"
            case Phase.EMPTY | Phase.REMOVED if ticket and ticket.nonce == process.nonce:
                pod.process = Process(Phase.STARTING, ticket=ticket)
                if ticket.state is not ClusterState.RECOVERED:
                    disk.copy = None
            case Phase.STARTING:
                self._start(pod, process.ticket)
            case Phase.RUNNING if barred:
                pod.process = Process()

    def _start(self, pod, ticket):
        cluster, disk = self.clusters.get(ticket.cluster_id), pod.disk
        if pod.is_told_retired(ticket.cluster_id):
            pod.process = Process()
            return
        if ticket.state is ClusterState.EXISTING:
            peers = [p for p in self.pods.values() if p.running and p.running.cluster is cluster]
            if not any(peer.disk.node.side == disk.node.side for peer in peers):
                return
            if ticket.member_id not in cluster.members:
                pod.process = None
                return
            disk.copy = Copy(cluster, ticket.member_id)
        else:
            writes = disk.copy.writes if disk.copy else frozenset()
            if ticket.state is ClusterState.RESTORED:
                writes = disk.prepared.pop(ticket.token)
            cluster = Cluster(ticket.cluster_id, {ticket.member_id: pod.ordinal}, writes=writes)
            self.clusters[cluster.id] = cluster
            disk.copy = Copy(cluster, ticket.member_id, writes, cluster.term, cluster.index)
        self.starts.append(ticket)
        pod.process.phase = Phase.RUNNING
