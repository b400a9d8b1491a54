from dataclasses import replace

import pytest

from petcd.formats.tickets import Phase
from petcd_operator.cluster.observation import Child, ChildState, Member, PodProblem
from petcd_operator.cluster.plan import steps
from petcd_operator.cluster.plan.layout import Layout, layout
from petcd_operator.crd.reasons import Wait
from petcd_operator.crd.standby import StandbyStatus
from tests.unit.operator.scenes import (
    CLUSTER_ID,
    empty,
    member,
    plan,
    ready,
    report,
    scene,
    silent,
    spec,
    ticket,
    unformed,
    unready,
    volume,
    waits,
)

EPHEMERAL = {"storage": {"ephemeral": True}}
BACKED_UP = {"backup": {"continuous": {}, "destination": {"volume": {"claimName": "backups"}}}}


def with_learner(size, pod, **fields):
    members = (*map(member, range(size)), member(pod.ordinal, learner=True))
    return scene(size, pod, members=members, **fields)


def outdated(size):
    return [ready(n, outdated=True) for n in range(size)]


@pytest.mark.parametrize("size", range(1, 8))
def test_a_healthy_cluster_is_left_alone(size):
    assert plan(scene(size), replicas=size) == steps.Settled()


class TestBootstrap:
    def test_one_pod_starts_and_has_no_client_service(self):
        assert layout(spec(replicas=5), unformed()) == Layout(1, 3, client_service=False)

    def test_the_empty_seed_gets_a_ticket(self):
        assert plan(unformed(empty(0), volumes=[volume(0, 0)])) == steps.StartSeed(empty(0))

    def test_it_gets_only_one(self):
        assert waits(unformed(empty(0, ticket=ticket("now", 1)))) == ("Bootstrapping", False)

    def test_a_seed_that_restarted_empty_before_it_was_recorded_gets_another(self):
        assert isinstance(plan(unformed(empty(0, ticket=ticket("old", 1)))), steps.StartSeed)

    @pytest.mark.parametrize(
        "hint",
        [
            {"cluster_id": CLUSTER_ID},
            {"members": (member(0),)},
            {"pod_count": 2},
            {"volumes": [volume(0)]},
            {"volumes": [volume(1, 0)]},
            {"volumes": [volume(0, 0, foreign=True)]},
        ],
    )
    def test_any_hint_of_an_earlier_cluster_forbids_a_new_one(self, hint):
        assert isinstance(plan(unformed(empty(0), **hint)), Wait)

    @pytest.mark.parametrize(
        "pod",
        [silent(0), empty(0, Phase.REMOVED), empty(0, Phase.CORRUPT), empty(0, terminating=True)],
    )
    def test_only_a_positive_report_of_emptiness_counts(self, pod):
        assert isinstance(plan(unformed(pod)), Wait)

    def test_the_id_is_recorded_once_the_seed_runs(self):
        assert plan(unformed(ready(0))) == steps.RecordCluster(CLUSTER_ID)

    def test_not_while_it_is_only_starting(self):
        pod = silent(0, report=report(0, Phase.STARTING, cluster_id=CLUSTER_ID))
        assert waits(unformed(pod)) == ("Bootstrapping", False)

    def test_members_that_disagree_are_not_adopted(self):
        assert waits(unformed(unready(0), unready(1, cluster_id=7))) == ("Adopting", False)

    def test_the_volume_is_marked_before_the_client_service_exists(self):
        service = Child("Service", "e", ChildState.STALE)
        seen = scene(1, volumes=[volume(0, 0)], children=(service,))
        assert plan(seen) == steps.MarkVolume(volume(0, 0), seen.marks)

    def test_every_kept_volume_gets_its_pod_whatever_the_spec_says(self):
        seen = unformed(volumes=[volume(1), volume(4)], cluster_id=CLUSTER_ID)
        assert layout(spec(replicas=1), seen).pod_count == 5


class TestGrowing:
    def test_pods_come_first(self):
        assert layout(spec(replicas=5), scene(3)).pod_count == 5
        assert waits(scene(3, silent(3), silent(4)), replicas=5) == ("WaitingForMember", False)

    def test_the_lowest_waiting_pod_becomes_a_learner(self):
        assert plan(scene(1, empty(1), empty(2))) == steps.AddLearner(empty(1))

    def test_a_pod_that_cannot_start_holds_up_no_other(self):
        assert plan(scene(1, silent(1), empty(2))) == steps.AddLearner(empty(2))

    def test_the_stale_data_of_a_removed_member_is_no_obstacle(self):
        pod = empty(2, Phase.REMOVED)
        assert plan(scene(2, pod)) == steps.AddLearner(pod)

    def test_a_learner_whose_ticket_is_on_its_way_is_waited_for_and_is_the_only_one(self):
        seen = with_learner(1, empty(1, ticket=ticket("now", 101)))
        seen = replace(seen, pods={**seen.pods, 2: empty(2)}, pod_count=3)
        assert waits(seen) == ("WaitingForMember", False)

    @pytest.mark.parametrize("issued", [None, ticket("old", 102), ticket("now", 999)])
    def test_a_learner_without_its_own_ticket_is_removed(self, issued):
        step = plan(with_learner(2, empty(2, ticket=issued)))
        assert (type(step), step.member.id) == (steps.RemoveMember, 102)

    def test_a_running_learner_is_promoted(self):
        assert plan(with_learner(2, unready(2))) == steps.Promote(member(2, learner=True))

    @pytest.mark.parametrize("pod", [silent(2), unready(2, terminating=True)])
    def test_one_that_is_not_seen_running_is_not(self, pod):
        assert waits(with_learner(2, pod)) == ("WaitingForMember", False)

    def test_no_pod_is_started_on_a_foreign_volume(self):
        seen = scene(3, volumes=[volume(3, 0, foreign=True)])
        assert layout(spec(replicas=5), seen).pod_count == 3
        assert waits(seen, replicas=5) == ("ForeignObject", True)


class TestShrinking:
    def test_the_highest_member_goes_before_its_pod(self):
        assert plan(scene(5)).member == member(4)
        assert layout(spec(), scene(5)).pod_count == 5

    def test_then_its_pod_and_it_does_not_rejoin(self):
        seen = scene(3, empty(3, Phase.REMOVED), volumes=[volume(3)])
        assert layout(spec(), seen).pod_count == 3
        assert waits(seen) == ("WaitingForPods", False)

    def test_then_its_volume(self):
        assert plan(scene(3, volumes=[volume(3)])) == steps.DeleteVolume(volume(3))

    @pytest.mark.parametrize(
        "seen",
        [
            scene(3, volumes=[volume(3)], leader=None),
            scene(3, volumes=[volume(3)], pod_count=4),
            scene(3, silent(3, terminating=True), volumes=[volume(3)], pod_count=3),
            scene(3, volumes=[volume(3, cluster_id=7)]),
            scene(3, volumes=[volume(3, 0, foreign=True)]),
        ],
    )
    def test_a_volume_in_any_doubt_is_kept(self, seen):
        assert not isinstance(plan(seen), steps.DeleteVolume)

    def test_the_leader_goes_last_and_hands_over_to_one_that_stays(self):
        assert plan(scene(5, leader=4)).member == member(3)
        assert plan(scene(4, leader=3)) == steps.MoveLeader(member(0))

    def test_a_dead_member_goes_before_a_working_one(self):
        assert plan(scene(3, silent(1)), replicas=1).member == member(1)

    def test_a_working_member_stays_while_one_that_is_to_stay_is_down(self):
        assert waits(scene(5, silent(1))) == ("WaitingForMember", False)

    def test_a_pending_join_can_be_cancelled(self):
        step = plan(with_learner(1, unready(1)), replicas=1)
        assert (type(step), step.member.id) == (steps.RemoveMember, 101)

    @pytest.mark.parametrize(
        ("voters", "replicas", "expected"), [(1, 1, 0), (2, 2, 2), (3, 3, 2), (3, 5, 3), (5, 1, 3)]
    )
    def test_the_budget_is_a_quorum_of_the_larger_size(self, voters, replicas, expected):
        assert layout(spec(replicas=replicas), scene(voters)).min_available == expected


class TestLoss:
    @pytest.mark.parametrize("phase", [Phase.EMPTY, Phase.REMOVED])
    def test_a_member_without_data_is_removed(self, phase):
        step = plan(scene(3, empty(0, phase, ticket=ticket("old", 100)), leader=1))
        assert (type(step), step.member) == (steps.RemoveMember, member(0))

    def test_all_lost_members_go_before_any_is_added(self):
        seen = scene(5, empty(3), empty(4), members=tuple(map(member, (0, 1, 2, 4))))
        assert plan(seen, replicas=5).member == member(4)

    @pytest.mark.parametrize("seen", [scene(3, silent(2)), scene(3, without=[2])])
    def test_silence_is_not_evidence(self, seen):
        assert waits(seen) == ("WaitingForMember", False)

    @pytest.mark.parametrize(
        ("pods", "verdict"),
        [
            ([unready(0), unready(1), empty(2)], ("NoQuorum", False)),
            ([unready(0), silent(1), silent(2)], ("NoQuorum", False)),
            ([unready(0), empty(1), empty(2)], ("QuorumLost", True)),
            ([unready(0), empty(1)], ("QuorumLost", True)),
            ([empty(0), empty(1), empty(2)], ("DataLost", True)),
            ([empty(0)], ("DataLost", True)),
        ],
    )
    @pytest.mark.parametrize("replicas", [1, 3, 5])
    def test_without_a_quorum_nothing_changes(self, pods, verdict, replicas):
        seen = scene(len(pods), *pods, leader=None)
        assert waits(seen, replicas=replicas) == verdict
        assert layout(spec(replicas=replicas), seen).pod_count == len(pods)

    @pytest.mark.parametrize(
        ("fields", "known", "is_offered"),
        [
            (BACKED_UP, {}, True),
            ({}, {}, False),
            (BACKED_UP | EPHEMERAL, {}, False),
            (BACKED_UP, {"standby": StandbyStatus(state="Following")}, False),
            (BACKED_UP | {"restore": {"backupName": "b"}}, {"cluster_id": None}, False),
        ],
    )
    def test_lost_data_names_a_restore_in_place_where_one_works(self, fields, known, is_offered):
        wait = plan(scene(1, empty(0), leader=None, **known), **fields)
        assert wait.reason == "DataLost"
        assert ("EtcdRestore" in wait.message) == is_offered
        assert "delete the EtcdCluster" in wait.message

    def test_a_stateful_set_scaled_down_by_hand_gets_its_members_back(self):
        seen = scene(3, leader=None, without=[0, 1, 2], pod_count=0)
        assert layout(spec(replicas=1), seen).pod_count == 3

    @pytest.mark.parametrize(
        ("pod", "reason"),
        [
            (empty(2, Phase.CORRUPT), "CorruptData"),
            (unready(2, cluster_id=7), "ForeignData"),
            (silent(2, problem=PodProblem("CrashLoopBackOff", "exit code 1", True)), "PodFailing"),
        ],
    )
    def test_data_that_may_matter_waits_for_a_person(self, pod, reason):
        assert waits(scene(3, pod)) == (reason, True)

    def test_a_member_added_by_hand_is_reported_and_not_removed(self):
        members = (*map(member, range(3)), Member(9, "http://x:2380", None, learner=True))
        assert waits(scene(3, members=members)) == ("UnknownMember", True)
        assert "`petcd ctl member remove 9`" in plan(scene(3, members=members)).message


class TestRolling:
    def test_followers_are_evicted_first(self):
        step = plan(scene(3, *outdated(3), leader=2))
        assert (step.pod.ordinal, step.evict) == (1, True)

    def test_the_leader_hands_over_and_then_goes(self):
        assert plan(scene(3, ready(0, outdated=True))) == steps.MoveLeader(member(1))
        assert plan(scene(3, ready(0, outdated=True), leader=1)).pod.ordinal == 0

    @pytest.mark.parametrize(
        "updated",
        [silent(2), unready(2), ready(2, kubelet_ready=False), ready(2, terminating=True)],
    )
    def test_no_healthy_pod_is_touched_until_the_last_one_is_back(self, updated):
        assert waits(scene(3, *outdated(2), updated)) == ("WaitingForMember", False)

    def test_nor_while_a_member_is_missing(self):
        assert waits(scene(2, *outdated(2), silent(2))) == ("WaitingForMember", False)

    @pytest.mark.parametrize("leader", [1, None])
    def test_a_broken_pod_goes_first_even_without_a_quorum(self, leader):
        step = plan(scene(3, *outdated(3), silent(0, outdated=True), leader=leader))
        assert (step.pod.ordinal, step.evict) == (0, False)

    @pytest.mark.parametrize("gone", [[], [2]])
    def test_losing_the_quorum_sends_no_more_pods_after_one_that_fails(self, gone):
        pods = [unready(0, outdated=True), silent(1, outdated=True), silent(2)]
        assert waits(scene(3, *pods, leader=None, without=gone)) == ("NoQuorum", False)

    def test_a_revert_heals_a_cluster_of_two(self):
        seen = scene(2, unready(0), silent(1, outdated=True), leader=None)
        assert plan(seen, replicas=2).pod.ordinal == 1

    def test_ephemeral_pods_are_not_replaced_while_they_are_being_adopted(self):
        seen = unformed(silent(0, outdated=True), silent(1, outdated=True))
        assert waits(seen, **EPHEMERAL) == ("Adopting", False)

    def test_pods_that_only_the_operator_cannot_reach_are_not_broken(self):
        pods = [silent(n, outdated=True, kubelet_ready=True) for n in range(3)]
        assert waits(scene(3, *pods, leader=None)) == ("NoQuorum", False)

    @pytest.mark.parametrize(
        "doubt",
        [
            {"revision_known": False},
            {"children": (Child("StatefulSet", "e", ChildState.REJECTED),)},
            {"children": (Child("ConfigMap", "e-config-1", ChildState.FOREIGN),)},
        ],
    )
    def test_no_pod_goes_unless_its_successor_would_be_right(self, doubt):
        assert isinstance(plan(scene(3, *outdated(3), **doubt)), Wait)

    @pytest.mark.parametrize("size", [1, 2])
    def test_a_small_cluster_accepts_the_gap(self, size):
        step = plan(scene(size, *outdated(size)), replicas=size)
        assert (step.pod.ordinal, step.evict) == (size - 1, False)

    @pytest.mark.parametrize("size", [1, 2])
    def test_unless_it_is_ephemeral(self, size):
        seen = scene(size, *outdated(size))
        assert waits(seen, replicas=size, **EPHEMERAL) == ("RollUnsafe", True)

    def test_without_a_quorum_an_ephemeral_pod_goes_only_if_it_has_no_data(self):
        pods = [unready(0, outdated=True), silent(1, outdated=True)]
        assert waits(scene(3, *pods, leader=None), **EPHEMERAL) == ("NoQuorum", False)
        pending = silent(2, outdated=True, has_started=False)
        assert plan(scene(3, *pods, pending, leader=None), **EPHEMERAL).pod == pending

    def test_up_to_date_means_that_the_settings_run(self):
        assert waits(scene(3, settings={"max-txn-ops": 64})) == ("SettingsDiffer", True)


class TestObjects:
    def test_repair_comes_before_a_roll(self):
        child = Child("StatefulSet", "e", ChildState.STALE)
        assert plan(scene(3, *outdated(3), children=(child,))) == steps.Apply((child,))

    def test_a_foreign_object_stops_a_new_cluster_but_not_the_repair_of_a_running_one(self):
        children = (
            Child("Service", "e", ChildState.FOREIGN),
            Child("Service", "p", ChildState.STALE),
        )
        assert waits(unformed(children=children)) == ("ForeignObject", True)
        assert plan(scene(3, children=children)) == steps.Apply(children[1:])

    def test_a_rejected_object_holds_up_no_rejoin(self):
        children = (Child("Service", "e", ChildState.REJECTED, "no"),)
        assert isinstance(plan(scene(3, empty(2), children=children)), steps.RemoveMember)
        assert waits(scene(3, children=children)) == ("ObjectRejected", True)

    def test_an_unrelated_foreign_object_does_not_keep_a_deleted_stateful_set_away(self):
        children = (
            Child("Service", "e", ChildState.FOREIGN),
            Child("StatefulSet", "e", ChildState.STALE),
        )
        seen = scene(3, leader=None, without=[0, 1, 2], pod_count=0, children=children)
        assert plan(seen) == steps.Apply(children[1:])

    def test_volumes_grow_even_while_their_members_are_down(self):
        seen = scene(1, silent(0), leader=None)
        assert plan(seen, storage={"size": "9Gi"}) == steps.GrowVolume(volume(0), "9Gi")

    def test_refused_growth_is_reported_and_holds_up_no_rejoin(self):
        larger, deferred = {"storage": {"size": "9Gi"}}, {"grow data-e-0 to 9Gi": "no"}
        assert plan(scene(3, deferred=deferred), **larger) == steps.GrowVolume(volume(1), "9Gi")
        deferred = {f"grow data-e-{n} to 9Gi": "no" for n in range(3)}
        assert waits(scene(3, deferred=deferred), **larger) == ("StepFailed", True)
        assert plan(scene(3, empty(2), deferred=deferred), **larger).member == member(2)

    def test_what_kubernetes_has_not_granted_is_not_up_to_date(self):
        assert waits(scene(3, volumes=[volume(0, capacity_bytes=1)]))[0] == "WaitingForVolume"
        assert waits(scene(3), service={"type": "LoadBalancer"})[0] == "WaitingForAddress"

    def test_volumes_newer_than_a_restored_status_get_their_pods(self):
        seen = scene(1, leader=None, volumes=[volume(1), volume(2)], pod_count=0)
        assert layout(spec(), seen).pod_count == 3

    def test_a_foreign_secret_can_be_handed_over(self):
        seen = scene(3, children=(Child("Secret", "e-ca", ChildState.FOREIGN),))
        assert "with the label petcd.io/cluster=e" in plan(seen).message
