"""Encrypted backups and their CA, from the Job that saves to the Secret that is put back."""

import asyncio
import base64
import hashlib
import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from pyrage import x25519

from petcd_operator.backup import restored_ca
from petcd_operator.backup.tasks import Result
from petcd_operator.tls.authority import Authority
from petcd_operator.tls.secret import Secret
from tests.harness.azurite import ACCOUNT, CONTAINER, Azurite
from tests.harness.object_emulator import ObjectEmulator, google_key
from tests.integration.snapshots.test_encrypted import AGE
from tests.unit.operator.backup.test_encryption import new_cluster_in_kube

KEY = x25519.Identity.generate()
CA = Authority.new("e", 1, datetime.now(UTC) - timedelta(days=9), ())


@pytest.fixture(scope="module")
def member(module_cluster):
    member = module_cluster().start()[0]
    member.client.put("password", "in the clear")
    return member


def save(pod, member, place, ca=CA, **more):
    task = {"recipients": [str(KEY.to_public())], "clusterName": "e"}
    task["caDir"] = pod.folder(ca.secret().files if ca else {})
    return pod.save(member, place, **task | more)


def seed(pod, heir, place, key=KEY, **more):
    identity = pod.folder({"identity": f"{key}\r\n"}) / "identity"
    return pod.seed(heir, place, identityFile=identity, wantsCa=True, **more)


def test_backup_shows_nothing_and_comes_back_with_its_ca(pod, member, new_cluster):
    place = pod.on_volume("e.db.age")
    facts = save(pod, member, place)["facts"]
    assert pod.files() == ["e.ca.age", "e.db.age", "e.json"]
    assert facts["sha256"] == hashlib.sha256((pod.volume / "e.db.age").read_bytes()).hexdigest()
    assert (facts["keys"], facts["revision"]) == (1, member.client.revision())

    (heir,) = cluster = new_cluster()
    result = seed(pod, heir, place, sha256=facts["sha256"], caSha256=facts["caSha256"])
    shown = b"".join((pod.volume / name).read_bytes() for name in pod.files())
    shown += json.dumps(result).encode() + pod.output.encode()
    key_pem = CA.pair.key_pem
    for secret in (b"in the clear", key_pem.splitlines()[1], base64.b64encode(key_pem)[40:90]):
        assert secret not in shown
    assert cluster.start()[0].client.kv("password").value == b"in the clear"

    kube, resource = new_cluster_in_kube(f"{KEY}\r\n".encode())
    asyncio.run(restored_ca.put_back(kube, resource, resource.spec, Result.model_validate(result)))
    assert Secret.decode(kube.objects["Secret", "e-ca-tls"]) == CA.secret()


@pytest.mark.soak
def test_age_opens_both_files(pod, member):
    save(pod, member, pod.on_volume("e.db.age"))
    command = [AGE, "-d", "-i", pod.folder({"key": str(KEY)}) / "key"]
    assert b"in the clear" in subprocess.check_output([*command, pod.volume / "e.db.age"])
    manifest = json.loads(subprocess.check_output([*command, pod.volume / "e.ca.age"]))
    assert manifest["metadata"] == {"name": "e-ca-tls", "labels": {"petcd.io/cluster": "e"}}
    assert Secret.decode(manifest) == CA.secret()


@pytest.mark.soak
def test_backup_that_is_not_encrypted_never_holds_the_ca(pod, member):
    assert not save(pod, member, pod.on_volume("e.db.age"), recipients=None)["succeeded"]
    assert "caSha256" not in save(pod, member, pod.on_volume("e.db"), recipients=None)["facts"]
    assert pod.files() == ["e.db"]


@pytest.mark.soak
def test_later_jobs_judge_the_backup_without_a_key(pod, member):
    place, file = pod.on_volume("e.db.age"), pod.volume / "e.db.age"
    facts = save(pod, member, place)["facts"]
    assert save(pod, member, place)["facts"] == pod.verify(place)["facts"] == facts

    (pod.volume / "e.json").rename(pod.volume / "moved")
    assert "pvc://c/e.json is gone" in pod.verify(place)["message"]
    (pod.volume / "moved").rename(pod.volume / "e.json")
    file.write_bytes(file.read_bytes()[:-1])
    assert ("is damaged" in pod.verify(place)["message"], pod.files()) == (True, [])

    assert "caSha256" not in save(pod, member, place, ca=None)["facts"]
    file.unlink()
    assert (pod.verify(place)["message"], pod.files()) == ("there is no pvc://c/e.db.age", [])


@pytest.mark.soak
def test_restore_names_a_missing_or_wrong_key_and_a_swapped_ca(pod, member, new_cluster):
    place, (heir,) = pod.on_volume("e.db.age"), new_cluster()
    ca_sha256 = save(pod, member, place)["facts"]["caSha256"]
    save(pod, member, pod.on_volume("f.db.age"))
    (pod.volume / "f.ca.age").rename(pod.volume / "e.ca.age")
    for result, cause in (
        (pod.seed(heir, place), "e.db.age is encrypted; put a private key into a Secret"),
        (seed(pod, heir, place, x25519.Identity.generate()), "none of the identity's keys"),
        (seed(pod, heir, place, KEY.to_public()), "the identity in its Secret is a public key"),
        (seed(pod, heir, place, caSha256=ca_sha256), "pvc://c/e.ca.age is damaged"),
    ):
        assert (result["succeeded"], cause in result["message"]) == (False, True), result
    assert list(heir.data_dir.iterdir()) == []


@pytest.mark.soak
@pytest.mark.parametrize(("generations", "fits"), [(3, True), (12, False)])
def test_answer_always_fits_in_a_termination_message(pod, member, new_cluster, generations, fits):
    ca = CA
    for generation in range(2, generations + 1):
        ca = ca.successor("e", generation, datetime.now(UTC))
    save(pod, member, pod.on_volume("e.db.age"), ca)
    result = seed(pod, new_cluster()[0], pod.on_volume("e.db.age"))
    assert len(json.dumps(result)) <= 4096
    assert (result["succeeded"], "sealedCa" in result, "caProblem" in result) == (
        True,
        fits,
        not fits,
    )


@pytest.fixture(params=["s3", "gcs", "azure"])
def bucket(request, pod):
    """A file's place in a bucket of each cloud."""
    key = "a/e-20260101T000000Z-0123abcd.db.age"

    def place(endpoint, secret, **fields):
        source = {"endpoint": endpoint, "key": key, "credentialsSecretName": "mine", **fields}
        return {"source": {request.param: source}, "mount": str(pod.folder(secret))}

    if request.param == "s3":
        yield pod.in_bucket(request.getfixturevalue("s3"), key)
    elif request.param == "gcs":
        with ObjectEmulator() as emulator:
            yield place(emulator.url, {"credentials.json": google_key()[0]}, bucket="b")
    else:
        with Azurite(pod.folder()) as azurite:
            secret = {"AZURE_STORAGE_KEY": azurite.wait_ready().key}
            yield place(azurite.url, secret, account=ACCOUNT, container=CONTAINER)


@pytest.mark.soak
def test_backup_in_each_cloud_is_found_restored_and_removed(pod, member, new_cluster, bucket):
    facts = save(pod, member, bucket)["facts"]
    assert pod.find(bucket, "e")["newestFile"] == "e-20260101T000000Z-0123abcd.db.age"
    (heir,) = cluster = new_cluster()
    assert seed(pod, heir, bucket, sha256=facts["sha256"])["sealedCa"]
    assert cluster.start()[0].client.kv("password").value == b"in the clear"
    assert pod.remove(bucket)["succeeded"]
    assert pod.find(bucket, "e")["message"] == "found no backup"
    unusable = pod.find(bucket | {"mount": str(pod.folder())}, "e")["message"]
    assert unusable.startswith(("Secret mine has no value for ", "Secret s3 has no value for "))
