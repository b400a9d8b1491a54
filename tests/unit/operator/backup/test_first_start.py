"""What holds a cluster without data back, and what lets it start."""

import asyncio
from dataclasses import replace

import pytest

from petcd_operator.backup import first_start, restore
from petcd_operator.backup.tasks import Result
from petcd_operator.cluster import prerequisites
from petcd_operator.cluster.observation import Observation, Volume, VolumeMarks
from petcd_operator.cluster.plan.rules.bootstrap import start_seed
from petcd_operator.crd.reasons import Wait
from petcd_operator.crd.spec import Spec
from petcd_operator.kube.resource import Resource
from tests.unit.operator.backup.kube import FakeKube
from tests.unit.operator.backup.samples import VOLUME, backup
from tests.unit.operator.backup.test_manifests import NAMES, blueprint
from tests.unit.operator.scenes import empty, unformed

SCHEDULED = {"backup": {"schedule": "@daily", "destination": VOLUME}}
FILE = "e-20260101T050000Z-0123abcd.db"


@pytest.fixture
def kube():
    kube = FakeKube()
    kube.put("PersistentVolumeClaim", "backups")
    return kube


def resource(kube, spec, annotations=None):
    metadata = {"uid": "uid", "annotations": annotations or {}}
    return Resource(kube, kube.put("EtcdCluster", "e", metadata=metadata, spec=spec))


def check(kube, spec, annotations=None, **seen):
    cluster, seen = resource(kube, spec, annotations), Observation(NAMES, **seen)
    return asyncio.run(prerequisites.advance(kube, cluster, blueprint(**spec), seen, "petcd"))


def test_cluster_without_a_past_starts_at_once(kube):
    kube.put_backup(backup(1, "Failed"))
    assert (check(kube, {}), kube.writes) == (None, [])


def test_verified_backups_stall_it_and_the_newest_is_named(kube):
    for hour in (2, 3, 1):
        kube.put_backup(backup(hour))
    problem = check(kube, {})
    assert (problem.reason, problem.stalled) == ("BackupsFound", True)
    assert """-p '{"spec":{"restore":{"backupName":"b3"}}}'""" in problem.message
    assert "petcd.io/start-empty=uid" in problem.message


def test_encrypted_backup_is_named_with_what_opens_it(kube):
    kube.put_backup(backup(1, recipients=["age1"]))
    assert "also takes spec.restore.identitySecretName" in check(kube, {}).message


@pytest.mark.parametrize(("value", "starts"), [("uid", True), ("true", True), ("old-uid", False)])
def test_leave_to_start_empty_does_not_pass_to_a_later_cluster_by_its_uid(kube, value, starts):
    kube.put_backup(backup(1))
    assert (check(kube, {}, {"petcd.io/start-empty": value}) is None) is starts


def test_kept_volumes_are_adopted_but_not_those_on_their_way_out(kube):
    kube.put_backup(backup(1))
    kept = Volume(1, "data-e-1", "uid", VolumeMarks(0xC1))
    assert check(kube, {}, volumes={1: kept}) is None
    assert check(kube, {}, volumes={1: replace(kept, terminating=True)}).reason == "BackupsFound"


@pytest.mark.parametrize(("hour", "named"), [(4, f"pvc://backups/e/{FILE}"), (6, "EtcdBackup b6")])
def test_file_without_a_resource_is_named_if_it_is_the_newest(kube, hour, named):
    assert check(kube, SCHEDULED).reason == "LookingForBackups"
    kube.end_job(Result(succeeded=True, message="", newest_file=FILE))
    assert f'"path":"e/{FILE}"' in check(kube, SCHEDULED).message
    kube.put_backup(backup(hour))
    assert f"The newest is {named}" in check(kube, SCHEDULED).message


def test_destination_that_cannot_be_read_stalls_it_until_it_proves_empty(kube):
    claim = kube.objects.pop(("PersistentVolumeClaim", "backups"))
    problem = check(kube, SCHEDULED)
    assert (problem.reason, problem.stalled) == ("DestinationUnreadable", True)
    assert "there is no PersistentVolumeClaim backups" in problem.message

    kube.objects["PersistentVolumeClaim", "backups"] = claim
    check(kube, SCHEDULED)
    kube.end_job(Result(succeeded=False, message="AccessDenied"))
    assert "AccessDenied" in check(kube, SCHEDULED).message
    kube.end_job(Result(succeeded=True, message=""))
    assert check(kube, SCHEDULED) is None
    assert (check(kube, SCHEDULED, cluster_id=0xC1), kube.all("Job")) == (None, [])


def test_pod_that_already_waits_gets_no_ticket_meanwhile():
    seen = unformed(empty(0))
    assert start_seed(Spec(), seen)
    assert not start_seed(Spec(), replace(seen, prerequisite=Wait("BackupsFound", "", True)))


def check_restore(kube, spec, annotations=None):
    cluster = resource(kube, spec, annotations)
    return asyncio.run(first_start.check_restore(kube, cluster, blueprint(**spec), NAMES, "petcd"))


def advance(kube, spec):
    """As a pass does it."""
    return check_restore(kube, spec) or asyncio.run(
        restore.advance(kube, resource(kube, spec), blueprint(**spec), NAMES)
    )


def from_file(path):
    return {"restore": {"volume": {"claimName": "backups", "path": path}}}


def put_first_claim(kube):
    requests = {"resources": {"requests": {"storage": "8Gi"}}}
    return kube.put("PersistentVolumeClaim", "data-e-0", spec=requests)


@pytest.mark.parametrize("earlier", ["search", "restore"])
def test_success_of_an_earlier_job_does_not_pass_for_the_restore(kube, earlier):
    claim = put_first_claim(kube)
    if earlier == "search":
        check(kube, SCHEDULED)
    else:
        advance(kube, from_file("wrong.db"))
    (job,) = kube.all("Job")
    kube.end_job(Result(succeeded=True, message=""))
    assert advance(kube, from_file(FILE)).reason == "Restoring"
    assert job not in kube.all("Job")
    assert "annotations" not in claim["metadata"]


def test_restores_job_lets_go_of_a_claim_that_is_deleted(kube):
    spec = from_file(FILE)
    put_first_claim(kube)
    advance(kube, spec)
    assert kube.all("Job")
    seen = Observation(NAMES, volumes={0: Volume(0, "data-e-0", "uid", terminating=True)})
    step = prerequisites.advance(kube, resource(kube, spec), blueprint(**spec), seen, "petcd")
    assert (asyncio.run(step).reason, kube.all("Job")) == ("WaitingForDeletion", [])


def test_restore_that_was_left_in_the_manifest_does_not_turn_later_backups_back(kube):
    spec = {"restore": {"backupName": "b1"}}
    for hour in (1, 2):
        kube.put_backup(backup(hour))
    assert check_restore(kube, spec) is None
    kube.put_backup(backup(3, clusterOrigin=Spec.model_validate(spec).restore_digest))
    assert "The newest is EtcdBackup b3" in check_restore(kube, spec).message
    assert check_restore(kube, spec, {"petcd.io/restore-again": "uid"}) is None


@pytest.mark.parametrize("path", ["from-etcd.db", "e/e-20260101T040000Z-0123abcd.db"])
def test_nor_does_it_when_only_their_files_are_left(kube, path):
    spec = SCHEDULED | from_file(path)
    assert advance(kube, spec).reason == "LookingForBackups"
    kube.end_job(Result(succeeded=True, message="", newest_file=FILE))
    problem = advance(kube, spec)
    assert (problem.reason, problem.stalled) == ("BackupsFound", True)
    assert f'"path":"e/{FILE}"' in problem.message
    assert check_restore(kube, SCHEDULED | from_file(f"e/{FILE}")) is None
    assert check_restore(kube, spec, {"petcd.io/restore-again": "uid"}) is None


def test_older_backup_is_restored_at_once_if_the_later_ones_are_of_another_origin(kube):
    spec = SCHEDULED | {"restore": {"backupName": "b1"}}
    for each in (backup(1), backup(5, fileName=FILE)):
        kube.put_backup(each)
    check_restore(kube, spec)
    kube.end_job(Result(succeeded=True, message="", newest_file=FILE))
    assert check_restore(kube, spec) is None


def test_restore_waits_for_a_destination_that_cannot_be_read_and_names_the_way_out(kube):
    del kube.objects["PersistentVolumeClaim", "backups"]
    problem = advance(kube, SCHEDULED | from_file(FILE))
    assert problem.reason == "DestinationUnreadable"
    assert "petcd.io/restore-again=uid" in problem.message


def test_destination_is_searched_once_for_a_restore_and_no_job_is_left(kube):
    spec = SCHEDULED | from_file(FILE)
    put_first_claim(kube)
    for _ in ("search", "restore"):
        assert advance(kube, spec)
        assert advance(kube, spec)
        kube.end_job(Result(succeeded=True, message=""))
    assert (advance(kube, spec), advance(kube, spec), kube.all("Job")) == (None, None, [])
    assert kube.writes.count(("create", "Job")) == 2


def test_default_that_0_1_0_stored_does_not_make_it_another_restore():
    def origin(**fields):
        return Spec.model_validate({"restore": {"backupName": "b", **fields}}).restore_digest

    assert origin() == origin(bumpRevision=1_000_000_000) != origin(bumpRevision=0)
