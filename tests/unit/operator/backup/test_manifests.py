import re
from datetime import datetime

import pytest
from pydantic import ValidationError

from petcd.state.mvcc.skips import clock_revision
from petcd_operator.backup import manifests, pods
from petcd_operator.backup.tasks import TASK
from petcd_operator.blueprint import draft
from petcd_operator.crd.backup_spec import Destination, VolumeFile
from petcd_operator.crd.spec import Spec
from petcd_operator.names import CLUSTER_LABEL, Names
from tests.harness.binaries import ROOT
from tests.unit.operator.backup.samples import S3, VOLUME, backup

NAMES = Names("e", "ns", "cluster.local", True)
SETTINGS = {
    "nodeSelector": {"disk": "fast"},
    "tolerations": [{"operator": "Exists"}],
    "imagePullSecrets": [{"name": "registry"}],
    "priorityClassName": "high",
    "serviceAccountName": "members",
}
OWNER = {"name": "e", "uid": "uid", "creationTimestamp": "2026-01-01T00:00:00Z"}
NODES = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {}}}


def blueprint(**spec):
    return draft(Spec.model_validate(spec), 1, NAMES, "petcd:members", None)


def save_job(destination=VOLUME, **spec):
    source = Destination.model_validate(destination).file("e.db")
    return manifests.save_job(backup(1), source, blueprint(**spec), NAMES, "c1", "petcd:operator")


def find_job(**spec):
    return manifests.find_job(Destination.model_validate(S3), blueprint(**spec), OWNER, "operator")


def restore_job(bump_revision=None, **spec):
    source = Destination.model_validate(VOLUME).file("e.db")
    asked = blueprint(restore={"backupName": "b", "bumpRevision": bump_revision}, **spec)
    return manifests.restore_job(manifests.Origin(source), asked, NAMES, OWNER, "token")


def pod(job):
    return job["spec"]["template"]["spec"]


@pytest.mark.parametrize("make", [save_job, find_job, restore_job])
def test_pod_runs_where_members_may_and_is_not_taken_for_one(make):
    proxy = {"name": "HTTPS_PROXY", "value": "http://proxy.test"}
    job = make(**SETTINGS, affinity=NODES, env=[proxy, {"name": "OTHER", "value": ""}])
    assert {key: pod(job)[key] for key in SETTINGS} == SETTINGS
    assert pod(job)["affinity"]["nodeAffinity"] == NODES["nodeAffinity"]
    assert pod(job)["automountServiceAccountToken"] is False
    assert pod(job)["containers"][0]["env"] == [proxy]
    assert CLUSTER_LABEL not in job["spec"]["template"]["metadata"]["labels"]


def test_job_of_a_deleted_cluster_runs_as_and_where_the_backup_did():
    spec = SETTINGS | {"affinity": NODES, "podSecurityContext": {"runAsUser": 1234}}
    kept = pods.lasting_settings(blueprint(**spec))
    before, after = pod(save_job(**spec)), pod(save_job(**kept))
    del before["serviceAccountName"], before["priorityClassName"]
    assert after == before


def test_job_of_a_deleted_cluster_has_no_fixed_user_where_its_members_had_none():
    kept = pods.lasting_settings(blueprint().without_fixed_ids())
    assert not {"runAsUser", "runAsGroup", "fsGroup"} & set(
        pod(save_job(**kept))["securityContext"]
    )


@pytest.mark.parametrize("make", [save_job, find_job, restore_job])
def test_pod_has_the_users_labels_and_stays_out_of_meshes_unless_they_say_otherwise(make):
    metadata = make()["spec"]["template"]["metadata"]
    assert metadata["labels"]["sidecar.istio.io/inject"] == "false"
    assert metadata["annotations"]["linkerd.io/inject"] == "disabled"

    labels = {"sidecar.istio.io/inject": "true", "app.kubernetes.io/instance": "app"}
    job = make(podLabels=labels, podAnnotations={"linkerd.io/inject": "enabled"})
    metadata = job["spec"]["template"]["metadata"]
    assert labels.items() <= metadata["labels"].items()
    assert metadata["annotations"]["linkerd.io/inject"] == "enabled"
    assert "app.kubernetes.io/instance" not in job["metadata"]["labels"]


def test_only_an_upload_has_an_empty_dir_and_the_autoscaler_may_evict_it():
    assert not [each for each in pod(save_job())["volumes"] if "emptyDir" in each]
    template = save_job(S3)["spec"]["template"]
    (scratch,) = (each["name"] for each in template["spec"]["volumes"] if "emptyDir" in each)
    key = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
    assert template["metadata"]["annotations"][key] == scratch


def test_restore_skips_to_the_clock_unless_a_bump_is_given():
    def asked(job):
        task = TASK.validate_json(pod(job)["containers"][0]["args"][0])
        return task.skip_revisions, task.bump_revision

    created_s = datetime.fromisoformat(OWNER["creationTimestamp"]).timestamp()
    assert asked(restore_job()) == (True, clock_revision(created_s))
    assert [asked(restore_job(bump)) for bump in (0, 10**9)] == [(False, 0), (False, 10**9)]


def test_backup_may_share_a_node_with_a_member():
    assert "affinity" not in pod(save_job(affinity={"podAntiAffinity": {}}))


def test_users_text_reaches_the_pod_unexpanded():
    job = save_job({"volume": {"claimName": "c", "folder": r'$(HOME) $$ \$ "é"'}})
    argument = pod(job)["containers"][0]["args"][0]
    assert "$" not in argument
    assert TASK.validate_json(argument).place.source.volume.path == r'$(HOME) $$ \$ "é"/e.db'


def test_only_the_certificate_of_a_cas_secret_is_mounted():
    secrets = [each["secret"] for each in pod(save_job(S3))["volumes"] if "secret" in each]
    assert {"secretName": "ca", "items": [{"key": "ca.crt", "path": "ca.crt"}]} in secrets


def test_restore_job_is_replaced_when_its_pod_must_change_and_only_then():
    name = restore_job()["metadata"]["name"]
    assert restore_job(replicas=5)["metadata"]["name"] == name
    assert restore_job(image="petcd:other")["metadata"]["name"] != name


@pytest.mark.parametrize("path", ["", "/e.db", "../e.db", "a/../../e.db", "a//b", "a/", "a\n"])
def test_path_stays_on_its_volume(path):
    with pytest.raises(ValidationError):
        VolumeFile(claim_name="c", path=path)


def test_manual_shows_the_examples_as_they_are():
    text = (ROOT / "docs/kubernetes/backup.md").read_text()
    shown = re.findall(r"\(\.\./\.\./(manifests/\S+)\):\n\n```yaml\n(.*?)```", text, re.DOTALL)
    assert len(shown) == text.count("```yaml") == 6
    for path, block in shown:
        assert (ROOT / path).read_text().partition("\n")[2] == block


def test_a_restore_in_place_fits_on_the_node_of_a_large_member():
    large = {"requests": {"memory": "64Gi"}, "limits": {"memory": "64Gi"}}
    origin = manifests.Origin(Destination.model_validate(VOLUME).file("e.db"))
    job = manifests.prepare_job(origin, blueprint(resources=large), NAMES, 1, OWNER, "token")
    assert pod(job)["containers"][0]["resources"] == large | pods.SMALL_REQUESTS
