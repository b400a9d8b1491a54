"""The parts of the rendered objects that follow the membership rather than the spec."""

from dataclasses import dataclass, field

from petcd.formats.tickets import RestoreOrders
from petcd_operator.cluster.observation import Observation, majority
from petcd_operator.cluster.plan import copies, storage
from petcd_operator.crd.spec import Spec
from petcd_operator.names import MAX_PODS


@dataclass(frozen=True)
class Layout:
    pod_count: int
    # With 0 there is no disruption budget.
    min_available: int
    client_service: bool
    retired: tuple[int, ...] = ()
    # Whether the budget also guards pods that are not ready, because data would go with them.
    guard_unready: bool = False
    restore_orders: RestoreOrders = field(default_factory=RestoreOrders)


def layout(spec: Spec, seen: Observation) -> Layout:
    spec = copies.kept_awake(spec, seen)
    return Layout(
        pod_count=_pod_count(spec, seen),
        min_available=_min_available(spec, seen),
        # Until its ID is recorded a cluster could be formed again, so it must get no writes.
        client_service=bool(seen.cluster_id),
        retired=seen.retired,
        guard_unready=spec.storage.ephemeral or bool(copies.on_deleted_claims(seen)),
        restore_orders=seen.restore_orders,
    )


def _min_available(spec: Spec, seen: Observation) -> int:
    if not spec.replicas:
        return 0
    # A learner that runs is about to vote. Sizing for the larger of the membership and the spec
    # keeps a drain from following a resize down.
    voters = [member for member in seen.members if not member.learner or seen.runs(member)]
    size = max(len(voters), spec.replicas)
    if copies.on_deleted_claims(seen):
        # A budget cannot single out pods, so it lets none go.
        return max(size, len(seen.pods))
    if spec.storage.ephemeral:
        # The pod of a member that has just crashed or been removed counts as ready for a while.
        running = {member.ordinal for member in seen.members if seen.runs(member)}
        ready = [n for n, pod in seen.pods.items() if pod.kubelet_ready and not pod.terminating]
        return majority(size) + sum(n not in running for n in ready if seen.members)
    return majority(size) if size > 1 else 0


def _pod_count(spec: Spec, seen: Observation) -> int:
    if not spec.replicas or seen.held_back:
        return 0
    ordinals = [member.ordinal for member in seen.members if member.ordinal is not None]
    if seen.leader:
        # A pod that is no member yet only waits, so all of them can start at once.
        ordinals.append(storage.member_count(spec, seen) - 1)
    else:
        # Without a confirmed member list, any pod may be one that the quorum needs.
        ordinals.append(seen.pod_count - 1)
        # The last member list may be older than the volumes, after a restore.
        kept = [v for v in seen.volumes.values() if not (v.foreign or v.terminating)]
        ordinals += [v.ordinal for v in kept if v.marks.cluster_id or not seen.members]
        ordinals += [pod.ordinal for pod in copies.on_deleted_claims(seen)]
        ordinals += [seen.recovery.survivor] if seen.recovery else []
        if not seen.members:
            ordinals += [n for n, pod in seen.pods.items() if not pod.terminating]
    wanted = max(0, *ordinals) + 1
    # A new pod would mount, and write to, whichever claim has its name.
    taken = [n for n, volume in seen.volumes.items() if volume.foreign and n >= seen.pod_count]
    return min(wanted, MAX_PODS, *taken)
