"""A new cluster beside a continuous backup, with spec.restore.latest and without."""

from dataclasses import replace

import pytest

from petcd_operator.backup import restore
from petcd_operator.backup.tasks import ContinuousFacts, Result
from petcd_operator.cluster.observation import Volume, VolumeMarks
from petcd_operator.cluster.plan.rules.bootstrap import start_seed
from petcd_operator.crd.continuous import Point
from petcd_operator.crd.spec import Spec
from tests.unit.operator.backup.kube import FakeKube
from tests.unit.operator.backup.samples import VOLUME, at, backup
from tests.unit.operator.backup.test_encryption import task_of
from tests.unit.operator.backup.test_first_start import FILE, check
from tests.unit.operator.scenes import empty, unformed

CONTINUOUS = {"backup": {"continuous": {}, "destination": VOLUME}}
LATEST = CONTINUOUS | {"restore": {"latest": True}}


def until(hour):
    start = Point(revision=10, time=at(2).isoformat(), line=2)
    return ContinuousFacts(revision=99, time=at(hour).isoformat(), line_start=start)


def searched(spec, **found):
    kube = FakeKube()
    kube.put("PersistentVolumeClaim", "backups")
    assert check(kube, spec).reason == "LookingForBackups"
    kube.end_job(Result(**{"succeeded": True, "message": "why", **found}))
    return kube


def test_on_the_first_day_it_starts_empty():
    assert check(searched(LATEST), LATEST) is None
    assert start_seed(Spec.model_validate(LATEST), unformed(empty(0)))


@pytest.mark.parametrize(
    ("found", "path"),
    [
        ({"continuous": until(6)}, "e/e-continuous"),
        ({"continuous": until(6), "newest_file": FILE}, "e/e-continuous"),
        ({"continuous": until(4), "newest_file": FILE}, f"e/{FILE}"),
        ({"newest_file": FILE}, f"e/{FILE}"),
        # One that is damaged is refused by the restore, and not passed over.
        ({"continuous": ContinuousFacts(), "newest_file": FILE}, "e/e-continuous"),
    ],
)
def test_after_a_loss_it_restores_whichever_is_later(found, path):
    kube = searched(LATEST, **found)
    assert check(kube, LATEST).reason == "Restoring"
    task = task_of(kube.all("Job")[-1])
    assert (task.place.source.name, bool(task.point)) == (path, path.endswith("continuous"))


def test_it_never_starts_empty_without_an_answer_or_beside_a_backup_elsewhere():
    assert check(searched(LATEST, succeeded=False), LATEST).reason == "DestinationUnreadable"
    kube = searched(LATEST)
    kube.put_backup(backup(1, destination={"volume": {"claimName": "other"}}))
    assert check(kube, LATEST).reason == "BackupsFound"


def test_it_never_starts_empty_on_a_volume_that_lost_the_restored_data():
    kube, waiting = searched(LATEST, continuous=until(6)), {"pods": {0: empty(0)}, "pod_count": 1}
    assert check(kube, LATEST, **waiting).stalled
    mark = {restore.RESTORED_ANNOTATION: f"uid-{Spec.model_validate(LATEST).restore_digest}"}
    kube.put("PersistentVolumeClaim", "data-e-0", metadata={"annotations": mark})
    assert check(kube, LATEST) is None
    assert check(kube, LATEST, **waiting).stalled


@pytest.mark.parametrize("resting", [{"replicas": 0}, {"paused": True}])
@pytest.mark.parametrize("found", [{}, {"continuous": until(6)}])
def test_what_is_latest_is_not_settled_while_the_cluster_is_not_to_start(resting, found):
    kube = searched(LATEST, **found)
    assert (check(kube, LATEST | resting), kube.all("Job")) == (None, [])
    assert check(kube, LATEST).reason == "LookingForBackups"


def test_kept_volumes_go_before_the_backup():
    kube, kept = searched(LATEST, continuous=until(6)), Volume(0, "data-e-0", "u", VolumeMarks(1))
    assert check(kube, LATEST, volumes={0: replace(kept, terminating=True)})
    assert (check(kube, LATEST, volumes={0: kept}), kube.all("Job")) == (None, [])


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        (None, "BackupsFound"),
        ({"volume": {"claimName": "backups", "path": "old.db"}}, "BackupsFound"),
        ({"time": "2026-01-01T03:00:00Z"}, "Restoring"),
        ({"revision": 10}, "Restoring"),
        # A later line means that a cluster has gone on from an earlier restore.
        ({"time": "2026-01-01T01:00:00Z"}, "BackupsFound"),
        ({"revision": 9}, "BackupsFound"),
        ({"latest": True, "line": 1}, "BackupsFound"),
        ({"latest": True, "line": 2}, "Restoring"),
    ],
)
def test_any_other_manifest_waits_beside_later_history(asked, reason):
    spec = CONTINUOUS | ({"restore": asked} if asked else {})
    found = check(searched(spec, continuous=until(6)), spec)
    assert (found.reason, '"latest":true' in found.message) == (reason, reason == "BackupsFound")
