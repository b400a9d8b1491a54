"""Moving members to new volumes, and keeping the pods whose data would go with them."""

from dataclasses import replace

import pytest

from petcd.formats.tickets import Phase, SetAside
from petcd_operator.blueprint.claims import VolumeSpec
from petcd_operator.cluster.observation import PodProblem, Recovery, Usage
from petcd_operator.cluster.plan import steps
from petcd_operator.cluster.plan.layout import layout
from petcd_operator.cluster.report import conditions, status_fields
from petcd_operator.crd.reasons import Wait
from petcd_operator.crd.status import ClusterStatus
from tests.unit.operator.scenes import (
    CLUSTER_ID,
    empty,
    member,
    plan,
    ready,
    scene,
    silent,
    spec,
    unformed,
    unready,
    volume,
    waits,
)

GIB = 2**30
OLD, NEW = VolumeSpec("a", 8 * GIB), VolumeSpec("b", 8 * GIB)
TO_B = {"storage": {"storageClassName": "b"}}
ON_A = {"storage": {"storageClassName": "a"}}


def made(ordinal, made_for=OLD, **fields):
    actual = {"storage_class": made_for.storage_class, "made_for": made_for}
    actual |= {"size_bytes": made_for.size_bytes, "capacity_bytes": made_for.size_bytes}
    return volume(ordinal, **actual | fields)


def deleted(*ordinals):
    return [made(n, terminating=True) for n in ordinals]


def cluster(size, *pods, volumes=(), template=OLD, store_bytes=GIB, **fields):
    """`size` voters on volumes of class a."""
    usage = Usage(store_bytes, store_bytes, 2 * GIB)
    pods = [replace(pod, usage=usage) for pod in (*map(ready, range(size)), *pods)]
    volumes = (*map(made, range(size)), *volumes)
    known = {"claim_template": template, "stateful_set_uid": "set", "awake_replicas": size}
    return scene(size, *pods, volumes=volumes, **known | fields)


def with_extra(replicas, *pods, volumes=(), template=NEW, **fields):
    """The extra member has joined, on a new volume."""
    volumes = (made(replicas, template), *volumes)
    extra = ready(replicas, extra=True)
    return cluster(replicas + 1, extra, *pods, volumes=volumes, template=template, **fields)


def without_member(seen, ordinal):
    return replace(seen, members=tuple(m for m in seen.members if m.ordinal != ordinal))


def condition(seen, **fields):
    return conditions.health(spec(**fields), seen, ClusterStatus())["VolumeDeleted"]


class TestMoving:
    def test_the_stateful_set_is_replaced_before_the_extra_pod_starts(self):
        assert plan(cluster(3), **TO_B) == steps.ReplaceStatefulSet("set")
        assert layout(spec(**TO_B), cluster(3)).pod_count == 3

    def test_the_next_stateful_set_keeps_every_pod(self):
        seen = cluster(3, template=None, pod_count=0, leader=None, volumes=deleted(0, 1, 2))
        assert layout(spec(**TO_B), replace(seen, members=(member(0),))).pod_count == 3

    @pytest.mark.parametrize("size", [1, 2, 3, 5, 7])
    def test_no_member_leaves_before_the_extra_one_votes(self, size):
        seen = cluster(size, template=NEW)
        assert layout(spec(replicas=size, **TO_B), seen).pod_count == size + 1
        assert waits(seen, replicas=size, **TO_B) == ("MovingVolumes", False)
        joining = cluster(size, empty(size, extra=True), template=NEW)
        assert plan(joining, replicas=size, **TO_B) == steps.AddLearner(joining.pods[size])

    @pytest.mark.parametrize("size", [2, 3, 5, 7])
    def test_then_one_follower_leaves(self, size):
        assert plan(with_extra(size), replicas=size, **TO_B).member == member(size - 1)

    def test_the_only_member_hands_over_to_the_extra_one(self):
        assert plan(with_extra(1), replicas=1, **TO_B) == steps.MoveLeader(member(1))
        assert plan(with_extra(1, leader=1), replicas=1, **TO_B).member == member(0)

    def test_its_volume_and_pod_go_once_it_is_no_member(self):
        step = plan(without_member(with_extra(3, empty(2, Phase.REMOVED)), 2), **TO_B)
        assert (type(step), step.volume) == (steps.Discard, made(2))

    @pytest.mark.parametrize("pod", [empty(2, Phase.CORRUPT), unready(2, cluster_id=7)])
    def test_data_that_may_be_someones_last_copy_is_not_discarded(self, pod):
        assert isinstance(plan(without_member(with_extra(3, pod), 2), **TO_B), Wait)

    @pytest.mark.parametrize("unwell", [silent(0), unready(2), unready(3, extra=True)])
    def test_none_leaves_while_any_is_unwell(self, unwell):
        assert waits(with_extra(3, unwell, leader=1), **TO_B) == ("MovingVolumes", False)

    def test_the_extra_member_leaves_only_when_the_last_has_joined_again(self):
        moved = [made(n, NEW) for n in range(3)]
        joining = without_member(with_extra(3, silent(0), leader=1, volumes=moved), 0)
        assert waits(joining, **TO_B) == ("WaitingForMember", False)
        assert plan(with_extra(3, volumes=moved), **TO_B).member == member(3)

    def test_a_revert_takes_the_extra_member_away(self):
        seen = with_extra(3, template=OLD, volumes=[made(3, NEW)])
        assert plan(seen, **ON_A).member == member(3)

    def test_an_extra_learner_makes_way_for_a_member_that_lost_its_data(self):
        members = (member(0), member(1), member(3, learner=True))
        seen = with_extra(3, empty(2), volumes=[made(2, NEW)], members=members)
        assert plan(seen, **TO_B).member == member(3, learner=True)

    def test_the_extra_pod_is_labelled_for_as_long_as_it_is_extra(self):
        seen = with_extra(3, ready(3))
        assert plan(seen, **TO_B) == steps.LabelPod(seen.pods[3], extra=True)
        seen = with_extra(3)
        assert plan(seen, replicas=4, **TO_B) == steps.LabelPod(seen.pods[3], extra=False)


class TestWhatIsMoved:
    @pytest.mark.parametrize(
        ("storage", "template", "before", "pods"),
        [
            # A rollback after the volumes grew.
            ({"storageClassName": "a"}, OLD, made(0, VolumeSpec("a", 16 * GIB)), 2),
            # A rollback after a class was named.
            ({}, VolumeSpec(None, 8 * GIB), made(0), 2),
            # Its class cannot expand it.
            (ON_A["storage"], OLD, made(0, size_bytes=GIB, refused_bytes=8 * GIB), 2),
            # A person enlarged it, or made it of another class.
            (ON_A["storage"], OLD, made(0, size_bytes=99 * GIB, capacity_bytes=99 * GIB), 1),
            (ON_A["storage"], OLD, made(0, storage_class="b"), 1),
            # The spec names the class that it has by default.
            (ON_A["storage"], OLD, made(0, VolumeSpec(None, 8 * GIB), storage_class="a"), 1),
        ],
    )
    def test_only_what_an_edit_of_the_spec_has_outdated(self, storage, template, before, pods):
        seen = cluster(1, volumes=[before], template=template)
        assert layout(spec(replicas=1, storage=storage), seen).pod_count == pods

    def test_a_claim_that_records_nothing_gets_the_old_template_before_that_is_lost(self):
        unrecorded = replace(made(1), made_for=None, annotated=False)
        step = plan(cluster(3, volumes=[unrecorded]), **TO_B)
        assert step == steps.LabelVolume(unrecorded, OLD)
        seen = cluster(3, volumes=[unrecorded], deferred={step.message: "denied"})
        assert waits(seen, **TO_B) == ("StepFailed", True)


class TestStoppingHarmlessly:
    def test_a_size_that_the_data_does_not_fit_in_changes_nothing(self):
        smaller = {"storage": {"storageClassName": "a", "size": "2Gi"}}
        assert waits(cluster(3), **smaller) == ("VolumeTooSmall", True)
        assert "at least 2304Mi" in plan(cluster(3), **smaller).message
        assert layout(spec(**smaller), cluster(3)).pod_count == 3
        assert plan(cluster(3, store_bytes=GIB // 2), **smaller) == steps.ReplaceStatefulSet("set")

    def unbound(self, *pods, **fields):
        why = "0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims."
        pod = silent(
            3, has_started=False, extra=True, problem=PodProblem("Unschedulable", why, False)
        )
        claim = made(3, NEW, cluster_id=0, capacity_bytes=0)
        return cluster(3, pod, *pods, volumes=[claim], **{"template": NEW} | fields)

    def test_a_class_that_provides_no_volume_is_named(self):
        assert waits(self.unbound(), **TO_B) == ("VolumeUnbound", False)
        assert waits(self.unbound(now_s=61), **TO_B) == ("VolumeUnbound", True)
        assert (
            'data-e-3 has no volume: the StorageClass "b"' in plan(self.unbound(), **TO_B).message
        )

    def test_it_holds_up_neither_a_drain_nor_a_roll(self):
        assert layout(spec(**TO_B), self.unbound()).min_available == 2
        assert plan(self.unbound(ready(1, outdated=True)), **TO_B).pod.ordinal == 1

    def test_a_corrected_class_gives_the_extra_member_another_claim(self):
        seen = self.unbound(template=VolumeSpec("c", 8 * GIB))
        step = plan(seen, storage={"storageClassName": "c"})
        assert (type(step), step.volume.ordinal) == (steps.Discard, 3)

    def test_and_a_new_cluster_too_unless_its_claim_is_bound(self):
        def new(**fields):
            claim = made(0, cluster_id=0, **fields)
            return unformed(silent(0, has_started=False), volumes=[claim], claim_template=NEW)

        assert isinstance(plan(new(capacity_bytes=0), **TO_B), steps.Discard)
        assert waits(new(), **TO_B) == ("Bootstrapping", False)

    def test_a_peer_certificate_that_does_not_name_the_extra_member_starts_none(self):
        problem = Wait("BadCertificate", "tls.crt does not name e-3", True)
        seen = cluster(3, template=NEW, extra_member_problem=problem)
        assert waits(seen, **TO_B) == ("BadCertificate", True)
        assert layout(spec(**TO_B), seen).pod_count == 3


class TestDeletedClaims:
    def test_the_condition_names_them_at_once(self):
        assert condition(cluster(3)) == (False, "VolumesKept", "")
        holds, reason, message = condition(cluster(3, volumes=deleted(0, 2)))
        assert (holds, reason) == (True, "ClaimTerminating")
        assert "data-e-0, data-e-2" in message

    @pytest.mark.parametrize("size", [1, 2, 3, 5])
    @pytest.mark.parametrize("asleep", [False, True])
    def test_every_pod_stays_and_none_may_be_evicted(self, size, asleep):
        seen = cluster(size, volumes=deleted(*range(size)))
        fields = {"replicas": 0 if asleep else size, **ON_A}
        wished = layout(spec(**fields), seen)
        assert (wished.pod_count, wished.min_available) == (size + 1, size)
        assert wished.guard_unready
        assert waits(seen, **fields) == ("MovingVolumes", False)

    def test_scaling_to_zero_waits_without_a_quorum_too(self):
        seen = cluster(3, *map(silent, range(3)), leader=None, volumes=deleted(1))
        assert layout(spec(replicas=0, **ON_A), seen).pod_count == 3

    def test_a_pod_that_has_not_started_keeps_the_last_copy_too(self):
        no_image = PodProblem("ImagePullBackOff", "", True)
        pod = silent(0, has_started=False, outdated=True, problem=no_image)
        seen = cluster(1, pod, leader=None, volumes=deleted(0))
        assert condition(seen, replicas=1)[:2] == (True, "ClaimTerminating")
        assert waits(seen, replicas=1, **ON_A) == ("PodFailing", True)
        assert "set image pod/e-0 petcd=petcd:1`" in plan(seen, replicas=1, **ON_A).message
        assert layout(spec(replicas=0, **ON_A), seen).pod_count == 1

    def test_a_paused_cluster_is_not_said_to_be_guarded(self):
        seen = cluster(1, volumes=deleted(0))
        assert "evictions and replicas: 0 are held back" in condition(seen)[2]
        assert "Unset spec.paused" in condition(seen, paused=True)[2]

    def test_claims_that_are_deleted_during_a_sleep_are_not_said_to_be_kept(self):
        asleep = replace(cluster(3, leader=None, without=[0, 1, 2], pod_count=0), volumes={})
        assert waits(asleep, replicas=0, **ON_A) == ("ClaimLost", True)
        assert condition(asleep, replicas=0)[:2] == (True, "ClaimLost")

    def test_they_go_before_volumes_that_are_only_outdated(self):
        assert plan(with_extra(3, volumes=deleted(1)), **TO_B).member == member(1)

    def test_shrinking_keeps_the_members_whose_volumes_would_last(self):
        seen = cluster(3, ready(1, extra=True), volumes=deleted(0), leader=2)
        assert plan(seen, replicas=1, **ON_A).member == member(0)

    def test_so_does_a_request_for_a_replacement(self):
        seen = cluster(3, ready(2, replace_requested=True), volumes=deleted(0, 1))
        assert isinstance(plan(seen, **ON_A), Wait)

    def test_a_roll_leaves_their_pods_to_the_move(self):
        seen = cluster(3, ready(2, outdated=True), volumes=deleted(2))
        assert waits(seen, **ON_A) == ("MovingVolumes", False)

    def test_a_recovery_whose_survivor_is_lost_stops_no_pod_that_may_have_the_last_copy(self):
        recovery = Recovery(0, "token", 0xC2, frozenset({"uid-0", "uid-1"}))
        fields = {"recovery": recovery, "retired": (CLUSTER_ID,), "fenced": True, "leader": None}
        seen = cluster(2, empty(0), silent(1), volumes=deleted(0, 1), **fields)
        assert waits(seen, replicas=2, **ON_A) == ("QuorumLost", True)

    def test_no_drain_takes_the_only_ephemeral_member(self):
        assert layout(spec(replicas=1, storage={"ephemeral": True}), scene(1)).min_available == 1

    def test_nor_the_last_one_while_the_kubelet_still_counts_those_that_crashed(self):
        crashed = (replace(silent(n), kubelet_ready=True) for n in (1, 2))
        seen = scene(3, *crashed, leader=None)
        assert layout(spec(storage={"ephemeral": True}), seen).min_available >= 3


def test_set_aside_data_is_shown_for_as_long_as_its_volume_holds_it():
    pod = ready(1)
    kept = (SetAside("member.set-aside-1", 5, 86400),)
    pod = replace(pod, report=replace(pod.report, set_aside=kept))
    status = status_fields.describe(ClusterStatus(), spec(), scene(3, pod))
    shown = {"pod": "e-1", "directory": "member.set-aside-1", "sizeBytes": 5}
    assert status.to_json()["setAside"] == [shown | {"keepUntil": "1970-01-02T00:00:00Z"}]
    assert (
        status_fields.describe(status, spec(), scene(3, without=[1])).set_aside == status.set_aside
    )
    assert status_fields.describe(status, spec(), scene(3)).set_aside == []


@pytest.mark.parametrize(
    ("volumes", "storage"),
    [
        ([made(n, cluster_id=0) for n in range(3)], {}),
        ([made(n, annotated=False) for n in range(3)], {}),
        ([], {"whenDeleted": "Delete"}),
        ([made(n, size_bytes=GIB) for n in range(3)], {}),
        ([made(n) for n in range(3, 6)], {}),
    ],
    ids=["mark", "label", "own", "grow", "delete"],
)
def test_a_step_that_keeps_failing_for_one_volume_holds_up_no_other(volumes, storage):
    storage, failed, tried = {"storage": ON_A["storage"] | storage}, {}, set()
    while isinstance(
        step := plan(cluster(3, volumes=volumes, deferred=failed), **storage), steps.Deferrable
    ):
        failed[step.message] = "denied"
        tried.add(step.volume.name)
    assert (len(tried), step.reason, step.stalled) == (3, "StepFailed", True)
