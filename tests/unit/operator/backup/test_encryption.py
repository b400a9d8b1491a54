"""What the Jobs of an encrypted backup are given, and how its CA is put back."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from petcd_operator.backup import manifests, restore, sealed_ca
from petcd_operator.backup.tasks import TASK, Result
from petcd_operator.crd.backup_spec import Destination, Restore
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.kube.resource import Resource
from petcd_operator.tls import pki
from petcd_operator.tls.authority import Authority
from petcd_operator.tls.desired_secrets import SecretInputs, desired_from
from petcd_operator.tls.secret import Secret
from tests.unit.operator.backup.kube import FakeKube
from tests.unit.operator.backup.samples import VOLUME
from tests.unit.operator.backup.test_manifests import NAMES, OWNER, blueprint, pod, save_job
from tests.unit.operator.backup.test_passes import settle

NOW = datetime.now(UTC).replace(microsecond=0)
DAY = timedelta(days=1)
ENCRYPTED = {"encryption": {"recipients": ["age1" + "q" * 58]}}
RESTORE = {"volume": {"claimName": "backups", "path": "e.db.age"}, "identitySecretName": "key"}
IDENTITY = {"workloadIdentity": {"serviceAccountName": "uploader"}}
AZURE = {"azure": {"account": "acc", "container": "c", "prefix": "e/", **IDENTITY}}
OLD_CA = Authority.new("e", 1, NOW - 9 * DAY, ())


def task_of(job):
    return TASK.validate_json(pod(job)["containers"][0]["args"][0])


def secrets_of(job):
    return {each["secret"]["secretName"] for each in pod(job)["volumes"] if "secret" in each}


def backed_up(asked=(), tls=(), **schedule):
    """The status of a new EtcdBackup, and its Job if it has one."""
    spec = {"tls": dict(tls), "backup": {"schedule": "@yearly", "destination": VOLUME, **schedule}}
    kube = FakeKube()
    kube.put("PersistentVolumeClaim", "backups")
    kube.put("Secret", "e-client-tls")
    status = {"ready": True, "clusterID": "c1", "blueprint": blueprint(**spec).encode()}
    kube.put("EtcdCluster", "e", spec=spec, status=status)
    kube.put("EtcdBackup", "b", spec={"clusterName": "e", **dict(asked)})
    return settle(kube, "b"), next(iter(kube.all("Job")), None)


def test_only_an_encrypted_backup_is_given_the_ca_and_only_the_operators():
    assert secrets_of(backed_up()[1]) == {"e-client-tls"}
    assert secrets_of(backed_up(tls={"caSecretName": "corp"}, **ENCRYPTED)[1]) == {"e-client-tls"}
    assert secrets_of(backed_up(**ENCRYPTED)[1]) == {"e-client-tls", "e-ca-tls"}


def test_backup_to_another_place_is_encrypted_too():
    elsewhere = {"destination": {"volume": {"claimName": "backups", "folder": "mine"}}}
    status, job = backed_up(elsewhere, **ENCRYPTED)
    assert status["location"].endswith(".db.age")
    assert task_of(job).recipients == status["recipients"] == ENCRYPTED["encryption"]["recipients"]


def test_job_with_workload_identity_runs_as_its_account_and_mounts_no_key():
    job = save_job(AZURE, serviceAccountName="members")
    assert (pod(job)["serviceAccountName"], secrets_of(job)) == ("uploader", {"e-client-tls"})
    assert job["spec"]["template"]["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    assert task_of(job).place.source.location == "az://c/e/e.db"


def test_only_the_cluster_may_name_a_service_account():
    status, job = backed_up({"destination": AZURE})
    assert (job, "workloadIdentity is only for" in status["conditions"][0]["message"]) == (
        None,
        True,
    )
    assert backed_up({"destination": AZURE}, destination=AZURE)[1]


def test_buckets_of_one_name_in_different_clouds_or_accounts_are_different_places():
    bucket = {"bucket": "c", "prefix": "e", **IDENTITY}
    other = {"azure": AZURE["azure"] | {"account": "other"}}
    places = [
        Destination.model_validate(it) for it in ({"s3": bucket}, {"gcs": bucket}, AZURE, other)
    ]
    assert len({place.identity for place in places}) == 4


def test_image_of_0_1_0_refuses_a_restore_that_it_would_misread():
    def task(**fields):
        asked = Restore.model_validate(fields)
        origin = manifests.Origin(asked, asked.identity_secret_name)
        return task_of(manifests.restore_job(origin, blueprint(restore=fields), NAMES, OWNER, "t"))

    assert (task(volume=RESTORE["volume"]).format, task(**RESTORE).format) == (1, 2)


class ApplyingKube(FakeKube):
    async def apply(self, body, *, force):
        self.objects[body["kind"], body["metadata"]["name"]]["data"] = body["data"]


def new_cluster_in_kube(identity, *, made=NOW, stored=NOW, **tls):
    """A cluster to be restored, with a CA that was `made` and `stored` at these times."""
    kube, spec = ApplyingKube(), {"restore": RESTORE, "tls": tls}
    kube.put("PersistentVolumeClaim", "backups")
    kube.put("Secret", "key", data=Secret({"identity": identity}).encode())
    ca = Authority.new("e", tls.get("caGeneration", 1), made, ()).secret().encode()
    metadata = {"creationTimestamp": timestamp(stored)}
    kube.put("Secret", "e-ca-tls", type="kubernetes.io/tls", data=ca, metadata=metadata)
    metadata = {"creationTimestamp": timestamp(NOW)}
    return kube, Resource(kube, kube.put("EtcdCluster", "e", spec=spec, metadata=metadata))


def after_the_job(kube, resource):
    """Returns what takes the restore one step further."""
    plan = blueprint(**resource.body["spec"])

    def advance():
        return asyncio.run(restore.advance(kube, resource, plan, NAMES))

    advance()
    manifest = json.dumps({"data": OLD_CA.secret().encode()}).encode()
    kube.end_job(Result(succeeded=True, message="done", sealed_ca=sealed_ca.seal(manifest, b"key")))
    return advance


def issue(kube, resource):
    """Stores the Secrets as the pass over the cluster does. Returns the server's."""
    secrets = {each["metadata"]["name"]: Secret.decode(each) for each in kube.all("Secret")}
    wanted = desired_from(SecretInputs(resource.spec, NAMES, resource.uid, secrets, NOW))
    for name, body in wanted.bodies.items():
        (kube.objects.get(("Secret", name)) or kube.put("Secret", name))["data"] = body["data"]
    return Secret.decode(kube.objects["Secret", "e-server-tls"])


def test_restore_ends_only_once_the_ca_is_back_and_the_members_then_use_it():
    kube, resource = new_cluster_in_kube(b"key")
    issue(kube, resource)
    advance = after_the_job(kube, resource)
    assert "putting the backup's CA" in advance().message
    server = issue(kube, resource)
    assert advance() is None
    assert pki.is_issued_by(server.pair().certificate, OLD_CA.pair.certificate)
    assert server.certificates("ca.crt") == (OLD_CA.pair.certificate,)


def test_later_generation_in_the_spec_succeeds_the_restored_ca():
    kube, resource = new_cluster_in_kube(b"key", caGeneration=2)
    issue(kube, resource)
    advance = after_the_job(kube, resource)
    advance()
    issue(kube, resource)
    assert OLD_CA.pair.certificate in issue(kube, resource).certificates("ca.crt")
    assert advance() is None


@pytest.mark.parametrize(
    "case",
    [{"stored": NOW - DAY}, {"made": NOW - DAY}, {"caGeneration": 2, "oldestTrustedGeneration": 2}],
    ids=["kept", "put-back-by-hand", "revoked"],
)
def test_ca_that_may_be_in_use_is_never_replaced_nor_a_revoked_one_brought_back(case):
    kube, resource = new_cluster_in_kube(b"key", **case)
    before = kube.objects["Secret", "e-ca-tls"]["data"]
    assert after_the_job(kube, resource)() is None
    assert kube.objects["Secret", "e-ca-tls"]["data"] == before
    assert [event["reason"] for event in kube.all("Event")] == ["CANotRestored", "Restored"]


def test_restore_stalls_if_the_identity_went_too_early():
    kube, resource = new_cluster_in_kube(b"key")
    advance = after_the_job(kube, resource)
    del kube.objects["Secret", "key"]
    assert (advance().stalled, "put it back" in advance().message) == (True, True)
