"""Restores in place, by the real reconciler in the model of its world."""

import asyncio
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from petcd.formats.tickets import RestoreOrders
from petcd_operator import names
from petcd_operator.backup.continuous.writer import Writer
from petcd_operator.backup.job_progress import Working
from petcd_operator.backup.restore_record import InPlaceRestore
from petcd_operator.cluster import in_place
from petcd_operator.cluster.in_place import checks
from petcd_operator.cluster.observation import Recovery
from petcd_operator.cluster.plan import steps
from petcd_operator.cluster.plan.rules import recovery
from petcd_operator.crd.standby import StandbyStatus
from petcd_operator.crd.status import ClusterStatus
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.resource import Resource
from tests.unit.operator import scenes
from tests.unit.operator.backup.kube import FakeKube
from tests.unit.operator.backup.samples import backup
from tests.unit.operator.backup.test_continuous import answer
from tests.unit.operator.backup.test_manifests import blueprint
from tests.unit.operator.world import faults
from tests.unit.operator.world.invariants import Judge
from tests.unit.operator.world.life import Life
from tests.unit.operator.world.operator import Operator
from tests.unit.operator.world.world import World


def wipe(world):
    """Once the restored cluster has formed, the loss of its data would be another disaster."""
    if len(world.clusters) > 1:
        return None
    wiped = faults.wipe(world)
    for pod in world.pods.values():
        if pod.disk and not pod.process:
            pod.disk.prepared.clear()
    return wiped


FAULTS = [faults.crash, faults.delete_pod, faults.partition, faults.mend_network, wipe]


class Restoring(Life):
    """A settled cluster of three, whose restore is asked for and then has `storm_s` of trouble."""

    def __init__(self, seed, *, storm_s=0, with_faults=False, each_second=lambda world: None):
        super().__init__(seed)
        self.world = World(random.Random(seed), scenes.spec(replicas=3, image="good-1"))
        self.judge = Judge(self.world)
        self._faults = FAULTS if with_faults else [faults.mend_network]
        self._storm_s, self._each_second = storm_s, each_second

    def _live(self):
        world = self.world
        self._calm()
        self.old = world.clusters[world.resource.cluster_id]
        backed_up = self.old.writes
        for _ in range(3):
            self._tick()
        self.undone = self.old.writes - backed_up
        world.restores.request(backed_up)
        self._mishap_rate = 0.5
        for _ in range(self._storm_s):
            self._storm()
        self._mishap_rate = 0
        faults.mend_network(world)
        for _ in range(300):
            self._tick()
            self._each_second(world)
            before = world.restores.body
            has_acted = self._pass() and not isinstance(self._last.step, steps.Apply)
            # An operator that has just started first applies its objects, which is no step here.
            if has_acted or world.restores.body is not before:
                self._operator = Operator(self)
            is_over = not world.restores.body or world.restores.phase in ("Restored", "Failed")
            if is_over and not self._overtaken:
                return self._calm()
        raise AssertionError(f"it has not ended: {world.restores.body}")

    def _ask_rashly(self, seen):
        pass

    def check_restored_once(self):
        world = self.world
        serving = world.clusters[world.resource.cluster_id].writes
        assert self.undone
        assert (world.restores.writes <= serving, self.undone & serving) == (True, set())
        assert world.resource.retired[0] == self.old.id
        assert len(world.resource.status["pastRestores"]) == 1


def lived(seed, **options):
    life = Restoring(seed, **options)
    try:
        life.live()
    except Exception as error:
        error.add_note("\n".join(life.world.story))
        raise
    return life


def orders(world):
    listed = world.resource.child("ConfigMap", scenes.NAMES.retired_list)["data"]
    return RestoreOrders.decode(listed[names.RETIRED_KEY].encode())


def test_it_survives_a_restart_of_the_operator_after_every_step():
    life = lived(0)
    life.check_restored_once()
    assert (life.world.restores.phase, life.world.reached["SwitchData"]) == ("Restored", 1)
    assert orders(life.world) == RestoreOrders(kept=(life.old.id,))


@pytest.mark.parametrize("with_faults", [False, True])
@pytest.mark.parametrize(
    "seeds", [range(1), pytest.param(range(1, 100), marks=pytest.mark.soak)], ids=["quick", "long"]
)
def test_it_survives_lost_requests_a_second_operator_and_faults(seeds, with_faults):
    for seed in seeds:
        life = lived(seed, storm_s=40, with_faults=with_faults)
        assert life.world.restores.phase == "Restored", (seed, life.world.restores.body)
        life.check_restored_once()


@pytest.mark.parametrize("is_retired", [False, True])
def test_it_is_prepared_again_if_the_volume_is_lost(is_retired):
    def wipe_once(world):
        holding = [pod for pod in world.pods.values() if pod.disk and pod.disk.prepared]
        if holding and bool(world.resource.retired) is is_retired and not world.reached["lost"]:
            world.tell("lost")
            world.claims[holding[0].ordinal].terminating = True
            world.delete_pod(holding[0])

    life = lived(1, each_second=wipe_once)
    assert life.world.reached["lost"]
    life.check_restored_once()


@pytest.mark.parametrize(("is_recorded", "phase"), [(False, "Restored"), (True, "Failed")])
def test_a_restored_cluster_that_is_lost_at_once_never_returns_under_its_ids(is_recorded, phase):
    def wipe_once(world):
        new = list(world.clusters)[1:]
        if new and (world.resource.cluster_id in new) is is_recorded and not world.reached["lost"]:
            world.tell("lost")
            for pod in world.pods.values():
                pod.process, pod.disk.copy = None, None

    life = lived(1, each_second=wipe_once)
    assert (life.world.reached["lost"], life.world.restores.phase) == (1, phase)


@pytest.mark.parametrize(("phase", "is_restored"), [("Preparing", False), ("Switching", True)])
def test_deleting_it_cancels_it_only_until_the_old_members_stop(phase, is_restored):
    def delete(world):
        if world.restores.phase == phase:
            world.restores.body = None

    life = lived(2, each_second=delete)
    assert (life.world.resource.cluster_id != life.old.id) is is_restored


@pytest.mark.parametrize(("unreported_s", "is_deleted"), [(1, False), (5, True)])
def test_a_pod_is_not_deleted_for_the_moment_in_which_its_member_closes(unreported_s, is_deleted):
    closing = scenes.silent(2, unreported_s=unreported_s)
    begun = Recovery(0, "0a-0", 0xB, frozenset({closing.uid}), restore="r")
    seen = scenes.scene(3, closing, recovery=begun, fenced=True)
    assert bool(recovery.stop_silent_pod(scenes.spec(), seen)) is is_deleted


def test_only_the_restore_that_replaced_a_cluster_keeps_or_releases_its_data():
    def finished(phase, new_id, keeps):
        status = {"phase": phase, "oldClusterID": "a", "clusterID": new_id}
        return resource(status, revision=1, keepOldData=keeps)

    seen, failed = healthy(cluster_id=0xB, retired=(0xA,)), finished("Failed", "f", True)
    for keeps, orders in (True, {"kept": (0xA,)}), (False, {"released": (0xA,)}):
        restores = [failed, finished("Restored", "b", keeps)]
        assert in_place._orders(restores, seen) == RestoreOrders(**orders)


NOW = datetime(2027, 1, 5, 10, tzinfo=UTC)
FORMED = ClusterStatus(clusterID="c1")


def resource(status, **asked):
    metadata = {"name": "r", "uid": "0a", "generation": 1, "resourceVersion": "1"}
    metadata["creationTimestamp"] = NOW.isoformat()
    body = {"metadata": metadata, "spec": {"clusterName": "e", **asked}, "status": status}
    return InPlaceRestore(None, body)


def refusal(seen=None, spec=None, status=FORMED, now=NOW, **asked):
    restore = resource({}, **asked or {"revision": 5})
    return checks.refusal(restore, spec or scenes.spec(), status, seen or healthy(), now)


def healthy(release="0.2.0", **fields):
    seen = scenes.scene(3)
    pods = {
        n: replace(it, report=replace(it.report, release=release)) for n, it in seen.pods.items()
    }
    return replace(seen, **{"pods": pods} | fields)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"status": ClusterStatus()}, "has not formed"),
        ({"spec": scenes.spec(storage={"ephemeral": True})}, "no volumes"),
        ({"seen": healthy(superseded=True)}, "is fenced"),
        ({"seen": healthy(standby=StandbyStatus(state="Following"))}, "is a standby"),
        ({"seen": healthy("0.1.0")}, "runs release 0.1.0"),
        ({"latest": True}, "has a quorum"),
        ({"latest": True, "seen": healthy(leader=None)}, "has a quorum"),
        ({"time": "2027-01-05T10:00:00-01:00"}, "check its zone"),
        ({"now": NOW + timedelta(hours=2)}, "nothing was changed"),
    ],
)
def test_it_is_refused_by_name(case, cause):
    assert cause in refusal(**case)


def test_it_is_not_refused_otherwise():
    assert refusal() is None
    assert refusal(time="2027-01-05T10:00:00+01:00") is None
    assert refusal(scenes.unformed(), latest=True) is None


@pytest.mark.parametrize("time", ["2027-01-05T10:00:00+30:00", "0000-01-05T10:00:00Z"])
def test_the_schema_refuses_a_time_that_would_end_the_clusters_pass(time):
    with pytest.raises(ValidationError, match="pattern"):
        resource({}, time=time)


def test_the_switch_waits_only_a_little_for_a_backup_that_is_behind():
    restore = resource({"preparedTime": NOW.isoformat()}, revision=5)

    def waits(said, after_s=0):
        now = NOW + timedelta(seconds=after_s)
        return bool(checks.backup_catches_up(restore, healthy(), Writer(said), now))

    assert (waits(answer()), waits(answer(lagSeconds=50))) == (False, True)
    assert (waits(Working("")), waits(Working(""), after_s=100)) == (True, False)


@pytest.mark.parametrize(("snapshot_revision", "phase"), [(5, "Preparing"), (6, "Failed")])
def test_the_latest_is_not_a_continuous_backup_that_a_snapshot_has_passed(snapshot_revision, phase):
    kube, seen = FakeKube(), healthy(leader=None, pods={})
    kube.put_backup(backup(snapshot_revision))
    cluster = Resource(kube, kube.put("EtcdCluster", "e", spec={}, status=FORMED.to_json()))
    status = {"phase": "Preparing", "pod": "e-0", "sizeBytes": 1, "revision": 5}
    spec, created = {"clusterName": "e", "latest": True}, {"creationTimestamp": timestamp()}
    body = kube.put("EtcdRestore", "r", spec=spec, status=status, metadata=created)
    asyncio.run(in_place.advance(kube, cluster, blueprint(), seen, None))
    assert body["status"]["phase"] == phase
