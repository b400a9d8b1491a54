"""What the operator makes of a standby's answers, pass after pass, and of a fence."""

from dataclasses import replace
from random import Random
from unittest.mock import AsyncMock

import pytest

from petcd import __version__
from petcd.api import errors, fence
from petcd.api.pb import rpc_pb2
from petcd.api.pb import standby_pb2 as pb
from petcd_operator.cluster import members
from petcd_operator.cluster.observation import AuthState
from petcd_operator.cluster.observe import standby as observed
from petcd_operator.cluster.plan import steps
from petcd_operator.cluster.report import conditions
from petcd_operator.cluster.report import standby as reported
from petcd_operator.crd.status import ClusterStatus
from petcd_operator.crd.timestamps import has_passed
from tests.unit.operator import scenes
from tests.unit.operator.scenes import empty, plan, ready, scene, spec, unformed, unready, waits

SOURCE = {"endpoints": ["http://old:2379"]}
UNREADY = [unready(n) for n in range(3)]
GONE = {"source_reachable": False, "problem": "the source cannot be reached: refused"}


def current(pod):
    return replace(pod, report=replace(pod.report, release=__version__))


class Passes:
    """Keeps status.standby from one pass to the next, as the API server does."""

    def __init__(self):
        self.status, self.now_s, self.events = None, 1000.0, []

    def step(self, *pods, promote=False, after_s=10, revision=7, force="", **answered):
        self.now_s += after_s
        self.fields = {"standby": SOURCE | {"promote": promote}}
        following = {"state": pb.FOLLOWING, "source_reachable": True}
        answer = pb.StandbyStatusResponse(header={"revision": revision}, **following | answered)
        last, wanted = self.status, spec(**self.fields)
        self.status = observed.describe(last, wanted, answer, self.now_s, has_formed=True)
        self.events += [reason for reason, *_ in reported.events(last, self.status)]
        rests = not has_passed(self.status.retry_time, self.now_s)
        pods = [current(pod) for pod in (*map(ready, range(3)), *pods)]
        self.seen = scene(3, *pods, standby=self.status, promotion_rests=rests, force_promote=force)
        self.seen = replace(self.seen, client_service={"kind": "Service"})
        return plan(self.seen, **self.fields)

    @property
    def ready(self):
        return conditions.readiness(spec(**self.fields), self.seen)[:2]

    @property
    def synced(self):
        return reported.synced(spec(**self.fields), self.seen, self.status)[:2]


@pytest.fixture
def passes():
    return Passes()


def attempt(tag, outcome, kind="PROMOTION", **fields):
    return pb.Attempt(tag=tag, outcome=outcome, kind=kind, **fields)


def test_a_standby_that_follows_is_settled(passes):
    assert passes.step() == steps.Settled()
    assert (passes.ready, passes.synced) == ((True, "Serving"), (True, "Following"))
    assert passes.step(lag_seconds=6) == steps.Settled()
    assert passes.synced == (False, "Lagging")


def test_v2_keys_that_would_stay_behind_are_warned_of_once(passes):
    passes.step()
    before = passes.status
    passes.step(v2_notice="run the copy")
    assert list(reported.events(before, passes.status)) == [("Following", "run the copy", True)]
    assert list(reported.events(passes.status, passes.status)) == []
    assert "run the copy" in reported.synced(spec(**passes.fields), passes.seen, passes.status)[2]


def test_a_seeding_standby_shows_its_progress_and_is_not_green(passes):
    seeding = {"stage": "fetching", "done_bytes": 1 << 20, "total_bytes": 4 << 20}
    step = passes.step(*UNREADY, promote=True, state=pb.SEEDING, seeding=seeding)
    assert (step.reason, "fetching, 1.0 of 4.0 MiB" in step.message) == ("Seeding", True)
    assert passes.ready == passes.synced == (False, "Seeding")


def test_a_standby_without_its_source_is_neither_repaired_nor_promoted(passes):
    passes.step()
    step = passes.step(promote=True, **GONE)
    assert not isinstance(step, steps.Action)
    assert passes.ready == passes.synced == (False, "SourceUnreachable")
    assert "petcd.io/force-promote=7`" in step.message
    passes.step()
    assert passes.events == ["Following", "SourceUnreachable", "Following"]


def test_figures_that_always_move_do_not_rewrite_the_status_in_every_pass(passes):
    passes.step()
    first = passes.status
    passes.step(after_s=1, revision=8, lag_seconds=0.01)
    assert passes.status == first
    passes.step(after_s=9, revision=9)
    assert passes.status.revision == 9
    passes.step(after_s=0, revision=10, **GONE)
    assert passes.status.revision == 10
    passes.step(state=pb.PROMOTED)
    promoted = passes.status
    passes.step(state=pb.PROMOTED, revision=99)
    assert passes.status == promoted


def test_one_field_promotes(passes):
    assert passes.step(promote=True) == steps.PromoteStandby(1)
    assert passes.step(promote=True, attempt=attempt(1, "RUNNING")).reason == "Promoting"
    done = passes.step(promote=True, state=pb.PROMOTED, attempt=attempt(1, "SUCCEEDED"))
    assert (done, passes.synced) == (steps.Settled(), (False, "Promoted"))
    assert passes.events == ["Following", "Promoted"]


def test_a_promotion_waits_for_a_majority_and_for_known_obstacles(passes):
    assert "only 1 of 3" in passes.step(unready(1), unready(2), promote=True).message
    assert "has alarms" in passes.step(promote=True, obstacles=["it has alarms"]).message
    assert passes.step(unready(1), promote=True) == steps.PromoteStandby(1)


def test_a_failed_promotion_says_why_and_is_retried_ever_more_slowly(passes):
    for number, pause_s in enumerate((30, 120, 480, 1800, 7200, 7200), 1):
        failed = {"promote": True, "attempt": attempt(number, "FAILED", error="hashes differ")}
        step = passes.step(**failed)
        assert (step.reason, step.stalled) == ("PromotionFailed", True)
        assert "hashes differ" in step.message
        assert passes.step(after_s=pause_s - 1, **failed) == step
        assert passes.step(after_s=1, **failed) == steps.PromoteStandby(number + 1)
    failed = attempt(99, "FAILED")
    passes.step(promote=True, attempt=failed)
    passes.step(attempt=failed)
    assert passes.step(promote=True, attempt=failed) == steps.PromoteStandby(1)


@pytest.mark.parametrize("status_was_lost", [False, True])
def test_a_left_over_request_does_not_promote_a_cluster_that_gave_the_writes_away(
    passes, status_was_lost
):
    # The operator need not have seen the cluster promoted in between.
    passes.step(demoted_by=1)
    assert passes.step(promote=True, demoted_by=1) == steps.PromoteStandby(1)
    if status_was_lost:
        passes.status = None
    for _ in range(2):
        assert passes.step(promote=True, demoted_by=2) == steps.Settled()
    passes.step(demoted_by=2)
    assert passes.step(promote=True, demoted_by=2) == steps.PromoteStandby(1)


def test_a_hand_back_is_left_alone(passes):
    for state in (pb.FEEDING, pb.HANDING_BACK):
        assert passes.step(promote=True, state=state) == steps.Settled()
        assert (passes.ready[0], passes.synced) == (True, (False, "HandingBack"))


def test_force_takes_the_standbys_revision_and_a_missing_source(passes):
    assert passes.step(force="7", **GONE) == steps.ForcePromotion(7)
    assert passes.step(force="7", state=pb.LOST, problem="restored") == steps.ForcePromotion(7)
    assert "names another revision" in passes.step(force="true", **GONE).message
    for otherwise in ({}, {"state": pb.PROMOTED} | GONE, {"state": pb.SEEDING} | GONE):
        assert passes.step(force="7", **otherwise) == steps.DropForceRequest()


def test_a_lost_source_needs_a_person(passes):
    step = passes.step(promote=True, state=pb.LOST, problem="it was restored")
    assert (step.reason, step.stalled, passes.ready[0]) == ("SourceLost", True, False)


def test_users_are_left_alone_until_the_promotion_and_under_a_fence(passes):
    fields, off = {"tls": {}, "auth": {"enabled": True}}, AuthState(False, ("root",))
    passes.step()
    assert plan(replace(passes.seen, auth=off), **fields) == steps.Settled()
    assert waits(scene(superseded=True, auth=off), **fields) == ("Fenced", True)
    passes.step(state=pb.PROMOTED)
    assert plan(replace(passes.seen, auth=off), **fields) == steps.AddAdministrator("root")


def test_no_cluster_is_formed_by_a_pod_that_does_not_know_of_the_source():
    old = empty(0)
    seed = current(old)
    assert plan(unformed(seed), standby=SOURCE) == steps.StartSeed(seed)
    assert waits(unformed(old), standby=SOURCE) == ("SettingsDiffer", True)
    assert isinstance(
        plan(unformed(replace(seed, outdated=True)), standby=SOURCE), steps.ReplacePod
    )
    assert waits(unformed(seed, revision_known=False), standby=SOURCE)[0] == "WaitingForPods"


@pytest.mark.parametrize("ephemeral", [False, True])
def test_the_unready_pods_of_a_fenced_cluster_are_rolled(ephemeral):
    seen = scene(3, *(unready(n, outdated=True) for n in range(3)), superseded=True)
    seen = replace(seen, volumes={}) if ephemeral else seen
    step = plan(seen, standby=SOURCE, storage={"ephemeral": ephemeral})
    assert isinstance(step, steps.ReplacePod)


@pytest.mark.parametrize("standby", [pb.StandbyStatusResponse(), errors.Code.UNIMPLEMENTED])
async def test_a_fence_is_named_and_never_repaired(standby):
    """The second leader is of 0.1.0, which a standby can fence too."""
    header, tag = {"cluster_id": scenes.CLUSTER_ID, "member_id": 100}, fence.new_tag(Random(1))
    raised = [f"memberID:{tag} alarm:{kind} " for kind in ("NOSPACE", "CORRUPT")]
    leader = AsyncMock()
    leader.__aenter__.return_value = leader
    leader.status.return_value = rpc_pb2.StatusResponse(header=header, leader=100, errors=raised)
    listed = [{"ID": 100, "peerURLs": [scenes.NAMES.peer_url(0)]}]
    leader.call.side_effect = [
        rpc_pb2.MemberListResponse(header=header, members=listed),
        errors.Status(standby, "unknown") if isinstance(standby, errors.Code) else standby,
        rpc_pb2.AlarmResponse(),
    ]
    network = AsyncMock(connect=lambda *_: leader)
    dialler = members.Dialler(network, scenes.NAMES, None)
    pods, quorum = await members.ask(dialler, spec(), scenes.CLUSTER_ID, [ready(0)])
    seen = scene(1, *pods, alarms=quorum.alarms, superseded=quorum.superseded)
    assert waits(seen, replicas=1) == ("Fenced", True)
    health = conditions.health(spec(replicas=1), seen, ClusterStatus())
    assert (health["Ready"][:2], health["Alarm"][:2]) == ((False, "Fenced"), (True, "Fenced"))
