"""The real reconciler through random faults, edits and restarts, in the model under world/."""

import re
from collections import Counter
from dataclasses import replace
from typing import get_args

import pytest

from petcd.formats.tickets import ClusterState, Phase, Report
from petcd_operator.cluster import desired, drift, members, observe, plan
from petcd_operator.cluster.execute import Executor
from petcd_operator.cluster.observation import Observation
from petcd_operator.cluster.observe import volumes
from petcd_operator.cluster.plan import copies, layout, steps
from petcd_operator.cluster.plan.rules import bootstrap, membership, move, recovery, rollout, upkeep
from petcd_operator.kube.resource import Resource
from tests.harness.soak import in_soak
from tests.unit.operator.world import faults
from tests.unit.operator.world.invariants import Broken
from tests.unit.operator.world.life import live

# The model has no alarms, users or standbys. test_plan_day_two.py and test_standby.py have these.
UNMODELLED = {"Defragment", "Disarm", "AddAdministrator", "SwitchAuth"}
UNMODELLED |= {"PromoteStandby", "ForcePromotion", "DropForceRequest"}
# The lives of test_in_place.py take these.
UNMODELLED |= {"BeginRestore", "SwitchData"}
MISHAPS = {"operator restart", "step lost or half done", "second operator", "reply lost"}
# A life costs half a second, so these few are chosen to reach every fault and step twice.
QUICK = [52, 133, 209, 230, 240, 340, 428, 431, 440, 520, 556, 652, 672]
SOAK = [range(first, first + 275) for first in range(0, 1100, 275)]


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(QUICK, id="quick"),
        *(pytest.param(seeds, id=str(seeds), marks=pytest.mark.soak) for seeds in SOAK),
    ],
)
def test_no_invariant_breaks_and_every_cluster_settles(seeds):
    reached = sum(map(live, seeds), Counter())
    print(*(f"{count:8} {kind}" for kind, count in sorted(reached.items())), sep="\n")
    expected = {each.__name__ for each in (*get_args(steps.Action), *faults.FAULTS)} | MISHAPS
    expected |= {"frozen pod replaced"}
    assert expected - UNMODELLED - reached.keys() == set()


# Bugs in planning


def leaves_lost_members(patch):
    rules = [rule for rule in plan._RUNNING if rule is not membership.remove_lost_member]
    patch(plan, "_RUNNING", rules)


def forgets_earlier_clusters(patch):
    patch(bootstrap, "may_have_formed", lambda seen: False)


def pods_follow_the_spec(patch):
    right = layout.layout

    def wrong(spec, seen):
        wanted = right(spec, seen)
        return replace(wanted, pod_count=min(wanted.pod_count, spec.replicas))

    patch(desired, "layout", wrong)


def takes_silence_for_loss(patch):
    right = Observation.lost

    def wrong(seen, member):
        return right(seen, member) or not (member.learner or seen.runs(member))

    patch(Observation, "lost", wrong)


def recovers_unasked(patch):
    patch(recovery, "request_for", lambda pod: "")


def replaces_any_pod(patch):
    for module in (rollout, copies):
        patch(module, "would_lose_data", lambda spec, seen, pod: False)


def trusts_old_pods(patch):
    patch(recovery, "_unaware", lambda seen: [])


def sleeps_on_deleted_claims(patch):
    patch(copies, "kept_awake", lambda spec, seen: spec)


def moves_without_an_extra_member(patch):
    def wrong(spec, seen):
        one_fewer = spec.model_copy(update={"replicas": spec.replicas - 1})
        return move.remove_voter(one_fewer, seen) if spec.replicas > 1 else None

    patch(plan, "_RUNNING", [*plan._RUNNING, wrong])


def moves_while_one_is_unwell(patch):
    def wrong(spec, seen):
        with pytest.MonkeyPatch.context() as inner:
            inner.setattr(Observation, "healthy", lambda seen, member: True)
            return move.remove_voter(spec, seen)

    patch(plan, "_RUNNING", [*plan._RUNNING, wrong])


def lets_a_drain_take_deleted_claims(patch):
    patch(layout, "_min_available", lambda spec, seen: spec.replicas // 2 + 1)


def offers_one_step_of_each_rule(patch):
    def wrong(spec, seen):
        return next(upkeep.own_volume(spec, seen), None)

    for name in ("_UPKEEP", "_RUNNING", "_RECOVERING"):
        patch(plan, name, [wrong if it is upkeep.own_volume else it for it in getattr(plan, name)])


# Bugs in observing


def reads_silence_as_empty(patch):
    right = members.with_report

    async def wrong(network, pod):
        pod = await right(network, pod)
        return replace(pod, report=pod.report or Report(pod.uid, Phase.EMPTY, free_bytes=2**30))

    patch(members, "with_report", wrong)


def misses_that_a_claim_is_deleted(patch):
    patch(volumes, "is_deleted", lambda claim: False)


def misses_a_new_template(patch):
    right = observe._pod
    patch(observe, "_pod", lambda *arguments: replace(right(*arguments), outdated=False))


# Bugs in executing


def reuses_a_lost_id(patch):
    right = Executor._remove

    async def wrong(self, member):
        if not self.seen.lost(member):
            return await right(self, member)
        ids = (self.seen.cluster_id, member.id)
        return await self._send_ticket(
            self.seen.pod_of(member), ClusterState.EXISTING, "", "", *ids
        )

    patch(Executor, "_remove", wrong)


def removes_in_bulk(patch):
    right = Executor._remove

    async def wrong(self, member):
        for each in dict.fromkeys((member, *self.seen.members[self.resource.spec.replicas :])):
            await right(self, each)

    patch(Executor, "_remove", wrong)


def removes_the_wrong_member(patch):
    right = Executor._remove
    patch(Executor, "_remove", lambda self, member: right(self, self.seen.members[0]))


def drops_the_retired_list(patch):
    right = Resource.update_status

    def wrong(self, retired_cluster_ids=None, **fields):
        return right(self, **fields)

    patch(Resource, "update_status", wrong)


def never_updates_the_budget(patch):
    right = drift._write

    async def wrong(kube, child):
        skipped = child.kind == "PodDisruptionBudget" and child.live and child.wanted
        return child.live if skipped else await right(kube, child)

    patch(drift, "_write", wrong)


# Each with the seed to search from, which only saves time.
PLANTED = [
    (forgets_earlier_clusters, "1: ", 5),
    (pods_follow_the_spec, "2: ", 12),
    (reuses_a_lost_id, "3: ", 70),
    (removes_in_bulk, "4: ", 34),
    (takes_silence_for_loss, "5: ", 9),
    (recovers_unasked, "6: a recovery takes a request", 10),
    (replaces_any_pod, "6: no step releases|6: a quorum's data", 28),
    (trusts_old_pods, "side by side", 280),
    (sleeps_on_deleted_claims, "no step releases the last copy", 11),
    (moves_without_an_extra_member, "a move never lowers", 13),
    (moves_while_one_is_unwell, "a move never lowers", 455),
    (lets_a_drain_take_deleted_claims, "no drain releases", 23),
    (offers_one_step_of_each_rule, "holds up no other", 68),
    (leaves_lost_members, "it settles", 92),
    (reads_silence_as_empty, "6: a quorum's data", 28),
    (misses_that_a_claim_is_deleted, "no step releases the last copy", 11),
    (misses_a_new_template, "settled means as the spec asks", 4),
    (removes_the_wrong_member, "5: ", 12),
    (drops_the_retired_list, "6: a quorum's data", 14),
    (never_updates_the_budget, "no drain releases", 23),
]


def first_break(invariant, seeds):
    for seed in seeds:
        try:
            live(seed)
        except Broken as error:
            if re.search(invariant, str(error)):
                return seed, error
    return None


# One each of planning, observing and executing.
QUICK_PLANTS = (takes_silence_for_loss, reads_silence_as_empty, removes_in_bulk)


@pytest.mark.parametrize(
    ("plant", "invariant", "first_seed"),
    [row if row[0] in QUICK_PLANTS else in_soak(*row) for row in PLANTED],
)
def test_a_planted_bug_is_caught_and_its_seed_told(monkeypatch, plant, invariant, first_seed):
    plant(monkeypatch.setattr)
    found = first_break(invariant, range(first_seed, first_seed + 200))
    assert found, "no life broke it"
    seed, error = found
    assert error.__notes__[0].endswith(f"world.life {seed}")
