"""What must never happen. These judge by the world's truth, not by what the operator saw."""

from dataclasses import dataclass

from petcd.formats.tickets import ClusterState
from petcd_operator import names
from petcd_operator.cluster.plan import steps
from tests.unit.operator.world.kubernetes import DEFAULT_CLASS

_RELEASING = steps.Discard | steps.DeleteVolume | steps.ReplacePod


class Broken(AssertionError):
    """Its first argument names the invariant."""


def require(holds, invariant):
    if not holds:
        raise Broken(invariant)


def _is_scaled_away(world, ordinal):
    """While there is no StatefulSet, nothing deletes its pods."""
    return bool(world.resource.stateful_set) and ordinal >= world.resource.pod_count


def _is_unwanted(claim, storage):
    """Someone has deleted it, or it is not as the spec asks."""
    asked = (storage.storage_class_name or DEFAULT_CLASS, storage.size)
    # What the default class is, the operator does not know.
    named = claim.annotations.get(names.STORAGE_CLASS_ANNOTATION) and not storage.storage_class_name
    return claim.terminating or named or (claim.storage_class, claim.size) != asked


def lasting_copies(world):
    """The members' intact data that nothing is about to delete, by ordinal."""
    found = {}
    for ordinal, disk in world.disks().items():
        pod, copy = world.pods.get(ordinal), disk.copy
        going = pod is None or pod.terminating or _is_scaled_away(world, ordinal)
        if going and (world.ephemeral or world.claims[ordinal].terminating):
            continue
        ticket = pod and pod.process and pod.ticket
        if ticket and ticket.nonce == pod.process.nonce and ticket.state is ClusterState.EXISTING:
            continue
        if copy and copy.is_member and not copy.corrupt:
            found[ordinal] = copy
    return found


@dataclass
class Stock:
    """What there is to lose, of the cluster that the EtcdCluster stands for."""

    writes: frozenset
    members: dict
    copies: dict
    has_quorum_of_data: bool
    could_serve: bool
    # The voters that serve, from data that nothing is about to delete, and how many may fail.
    serving: int = 0
    tolerance: int = 0

    @classmethod
    def of(cls, world, cluster_id):
        if (cluster := world.clusters.get(cluster_id)) is None:
            return cls(frozenset(), {}, {}, False, False)
        copies = {n: c for n, c in lasting_copies(world).items() if c.cluster is cluster}
        writes = max((copy.writes for copy in copies.values()), key=len, default=frozenset())
        staying = [pod.running for pod in world.pods.values() if not pod.terminating]
        serving = sum(copy.serves for copy in copies.values())
        return cls(
            *(writes, cluster.members, copies, cluster.is_quorum(copies.values())),
            cluster.is_quorum(copy for copy in cluster.followers if copy in staying),
            *(serving, serving - len(cluster.voters) // 2 - 1),
        )


class Judge:
    def __init__(self, world):
        self._world = world
        self._member_ids = set()
        # Whether a person has asked for a recovery since the operator last saw a quorum.
        self.recovery_is_wanted = False
        # The clusters whose writes a person has agreed to risk.
        self._given_up = set()
        self._resource, self._forgotten = world.resource, 0

    def watch(self):
        """After each second."""
        world = self._world
        while world.starts:
            ticket = world.starts.pop()
            require(ticket.member_id not in self._member_ids, "3: lost data means a new member ID")
            self._member_ids.add(ticket.member_id)
        require(len(world.taking_traffic()) < 2, "two clusters never take traffic side by side")
        for cluster in world.taking_traffic():
            for other in {copy.cluster for copy in lasting_copies(world).values()}:
                kept = other.id in self._given_up or other.writes <= cluster.writes
                require(kept or other is cluster, "6: what serves has every write that was kept")

    def judge(self, planned, before, fresh):
        """After each write of the operator's. `fresh`: nothing has happened since it looked."""
        world, spec, seen, step = self._world, planned.spec, planned.seen, planned.step
        after = Stock.of(world, seen.cluster_id)
        require(not spec.paused, "a paused cluster is left alone")

        if isinstance(step, steps.StartSeed) and fresh:
            kept = any(copy.writes for copy in lasting_copies(world).values())
            formed = world.resource.cluster_id
            require(not (kept or formed), "1: an empty member founds nothing beside a cluster")

        if isinstance(step, steps.Apply) and fresh and spec.replicas:
            stopped = [n for n in before.copies if _is_scaled_away(world, n) and n < seen.pod_count]
            require(not stopped, "2: a member with data keeps its pod")

        changed = before.members.keys() ^ after.members.keys()
        planned.changed |= changed
        one = len(planned.changed) <= 1
        require(one and (seen.leader or not changed), "4: one change, by a quorum")

        for ordinal in (before.members[each] for each in changed if each in before.members):
            asked = ordinal in seen.pods and seen.pods[ordinal].replace_requested
            intact = ordinal in before.copies
            claim = world.claims.get(ordinal)
            moved = claim and (_is_unwanted(claim, spec.storage) or not fresh)
            spare = ordinal >= (spec.replicas or seen.awake_replicas)
            require(asked or moved or spare or not intact, "5: silence is no evidence")
            if fresh and not (asked or spare):
                self._judge_move(planned, before, after)
        if fresh and not (changed or world.ephemeral) and isinstance(step, _RELEASING):
            pod = step.pod if isinstance(step, steps.ReplacePod) else None
            if pod is None or (pod.serving and pod.kubelet_ready and seen.leader):
                self._judge_move(planned, before, after)

        if isinstance(step, steps.BeginRecovery):
            require(self.recovery_is_wanted, "6: a recovery takes a request that is still meant")
            self._given_up |= set(world.resource.retired)
        if isinstance(step, steps.BeginRestore):
            prepared = any(disk.prepared for disk in world.disks().values())
            require(prepared or not fresh, "the old members stop only once the new data is there")
            self._given_up |= set(world.resource.retired)
        if seen.cluster_id in self._given_up or planned.resource is not world.resource:
            return
        # A claim that is deleted after the look, while the pods are being stopped, is past saving.
        if fresh or spec.replicas:
            require(before.writes <= after.writes, "6: no step releases the last copy of a write")
        if fresh:
            kept = after.has_quorum_of_data or not before.has_quorum_of_data
            require(kept, "6: a quorum's data stays one")
        if fresh and spec.replicas and len(before.members) > 2 and seen.leader:
            require(after.could_serve or not before.could_serve, "three or more serve on")

    def _judge_move(self, planned, before, after):
        size = planned.spec.replicas or planned.seen.awake_replicas
        kept = after.serving >= min(before.serving, size)
        kept &= after.tolerance >= min(before.tolerance, (size - 1) // 2)
        require(kept, "a move never lowers the fault tolerance")

    def judge_rest(self, planned):
        """When the operator has just looked, and found nothing to do."""
        world, spec, seen = self._world, planned.spec, planned.seen
        if spec.paused or not seen.cluster_id:
            return
        copies = Stock.of(world, seen.cluster_id).copies
        for ordinal in copies.keys() & seen.pods.keys():
            pod = world.pods[ordinal]
            last = world.claims[ordinal].terminating if not world.ephemeral else len(copies) == 1
            if last and not pod.terminating and pod.ready:
                require(not world.may_evict(pod), "no drain releases needed data")
        for ordinal, claim in world.claims.items():
            failing = any(seen.volumes[ordinal].name in step for step in seen.deferred)
            if not (failing or claim.terminating) and claim.cluster_id == seen.cluster_id:
                done = (world.resource.uid in claim.owners) == (
                    spec.storage.when_deleted == "Delete"
                )
                require(done, "a step that keeps failing holds up no other")
