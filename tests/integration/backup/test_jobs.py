"""The programs of the backup and restore Jobs, against a real member and a real S3 server."""

import asyncio
import fcntl
import hashlib
import lzma
import os
import re
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from petcd.api import errors
from petcd.destinations.bucket import PART_BYTES
from petcd.destinations.protocol import as_chunks
from petcd.state.mvcc.skips import clock_revision
from petcd_operator.backup.job.store import Damaged, Failure, SnapshotStore, examine
from petcd_operator.backup.tasks import Place
from tests.harness import snapshots
from tests.harness.binaries import ETCD, PETCD, ROOT
from tests.harness.seaweed import BUCKET, Account
from tests.harness.waiting import eventually

BUMP = 1_000_000_000


@pytest.fixture(scope="module")
def member(module_cluster):
    member = module_cluster().start()[0]
    member.client.put("colour", "red")
    member.client.put("colour", "green")
    return member


@pytest.fixture(scope="module")
def good(member, tmp_path_factory):
    return snapshots.save(member, tmp_path_factory.mktemp("saved") / "good.db").read_bytes()


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def uploads(s3):
    return s3.client.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])


def test_backup_on_a_volume_restores_with_a_higher_revision(pod, member, new_cluster):
    place = pod.on_volume("a b/é/e.db")
    facts = pod.save(member, place)["facts"]
    path = pod.volume / "a b/é/e.db"
    assert pod.files() == ["a b/é/e.db"]
    assert path.stat().st_mode & 0o777 == 0o600
    assert facts == {
        "sizeBytes": path.stat().st_size,
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "revision": member.client.revision(),
        "keys": 1,
    }
    assert snapshots.status(snapshots.ETCDUTL, path)["revision"] == facts["revision"]

    (heir,) = cluster = new_cluster()
    options = {"bumpRevision": BUMP, "sha256": facts["sha256"]}
    first = pod.seed(heir, place, **options)
    assert f"1 keys at revision {facts['revision'] + BUMP}," in first["message"]
    cluster.start()
    assert heir.client.kv("colour").value == b"green"
    assert heir.client.revision() == facts["revision"] + BUMP
    with pytest.raises(errors.Compacted):
        heir.client.get("colour", revision=facts["revision"])

    heir.client.put("colour", "blue")
    heir.stop()
    assert pod.seed(heir, place, **options) == first
    assert "already holds data (member)" in pod.seed(heir, place, token="second")["message"]
    assert cluster.start()[0].client.kv("colour").value == b"blue"


@pytest.mark.soak
def test_second_restore_on_fresh_volumes_reuses_no_revision_of_the_first(pod, good, new_cluster):
    (pod.volume / "e.db").write_bytes(good)
    reached = clock_revision(time.time())
    for _ in range(2):
        (heir,) = cluster = new_cluster()
        for name in ("lost+found", ".snapshot/hourly.0", "member"):
            (heir.data_dir / name).mkdir(parents=True)
        (heir.data_dir / "README").touch()
        assert pod.seed(heir, pod.on_volume("e.db"), skipRevisions=True)["succeeded"]
        assert cluster.start()[0].client.kv("colour").value == b"green"
        assert heir.client.revision() > reached
        reached = heir.client.put("colour", "blue").header.revision
        assert (heir.data_dir / ".snapshot/hourly.0").exists()


@pytest.mark.soak
def test_newest_backup_of_a_cluster_is_found_among_other_files(pod, s3):
    newest = "e-20260102T000000Z-0123abcd.db"
    others = ["e-2-20270101T000000Z-0123abcd.db", "e-notes.db", f".{newest}.part"]
    (pod.volume / "a b").mkdir()
    for name in ("e-20260101T000000Z-ffffffff.db", newest, *others):
        (pod.volume / "a b" / name).touch()
        s3.write(f"a b/{name}", b"x")
    for place in (pod.on_volume, lambda key: pod.in_bucket(s3, key)):
        assert pod.find(place("a b/e-*.db"), "e")["newestFile"] == newest
        assert pod.find(place("new/e-*.db"), "e")["message"] == "found no backup"
    for unreadable in ({"bucket": "absent"}, {"secret": s3.uploader.as_secret()}):
        result = pod.find(pod.in_bucket(s3, "a b/e-*.db", **unreadable), "e")
        assert (result["succeeded"], result["message"][:17]) == (False, "cannot list s3://")


@pytest.mark.soak
def test_backup_of_0_1_0_is_found_and_restored(pod, s3, new_cluster):
    fixture = ROOT / "tests/integration/formats/files/0.1.0/snapshot.db.xz"
    content, name = lzma.decompress(fixture.read_bytes()), "e-20260101T000000Z-0123abcd.db"
    (pod.volume / name).write_bytes(content)
    s3.write(f"old/{name}", content)
    for place in (pod.on_volume(name), pod.in_bucket(s3, f"old/{name}")):
        assert pod.find(place, "e")["newestFile"] == name
        facts = pod.verify(place)["facts"]
        result = pod.seed(new_cluster()[0], place, sha256=hashlib.sha256(content).hexdigest())
        assert (
            f"Restored {facts['keys']} keys at revision {facts['revision']}," in result["message"]
        )


def test_backup_in_s3_is_encrypted_by_the_server_on_request(pod, s3, member):
    facts = pod.save(member, pod.in_bucket(s3, "sse/e.db", serverSideEncryption="AES256"))["facts"]
    stored = s3.client.get_object(Bucket=BUCKET, Key="sse/e.db")
    assert stored["ServerSideEncryption"] == "AES256"
    assert hashlib.sha256(stored["Body"].read()).hexdigest() == facts["sha256"]


@pytest.mark.soak
def test_bucket_with_object_lock_takes_a_backup_and_its_pruning(pod, s3, member):
    s3.client.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    lock = {"ObjectLockEnabled": "Enabled", "Rule": rule}
    s3.client.put_object_lock_configuration(Bucket="locked", ObjectLockConfiguration=lock)
    place = pod.in_bucket(s3, "e.db", bucket="locked")
    assert pod.save(member, place)["succeeded"]

    # A server that will not delete it has said why, in the object's headers.
    refused = pod.remove(pod.in_bucket(s3, "e.db", s3.reader.as_secret(), bucket="locked"))
    left = datetime.fromisoformat(refused["lockedUntil"]) - datetime.now(UTC)
    assert timedelta(hours=23) < left < timedelta(hours=25)

    assert pod.remove(place)["succeeded"]
    assert len(s3.client.list_object_versions(Bucket="locked")["Versions"]) == 1


def test_job_that_runs_again_keeps_the_file_it_finds(pod, member, good):
    (pod.volume / "e.db").write_bytes(good)
    member.client.put("colour", "green")
    facts = pod.save(member, pod.on_volume("e.db"))["facts"]
    assert facts["revision"] < member.client.revision()
    assert (pod.volume / "e.db").read_bytes() == good


def test_cluster_that_took_the_address_is_not_backed_up(pod, member):
    result = pod.save(member, pod.on_volume("e.db"), cluster_id=0xC1)
    found = member.client.status().header.cluster_id
    assert result["message"] == f"{member.client_url} is now cluster {found:x}, not c1"
    assert (result["clean"], pod.files()) == (True, [])


def test_clean_up_keeps_a_sound_file_and_deletes_a_damaged_one(pod, good):
    (pod.volume / "e.db").write_bytes(good)
    (pod.volume / ".e.db.part").touch()
    assert pod.verify(pod.on_volume("e.db"))["facts"]["sha256"] == hashlib.sha256(good).hexdigest()
    assert pod.files() == ["e.db"]

    (pod.volume / "e.db").write_bytes(flipped(good))
    for message in ("it is damaged", "there is no pvc://c/e.db"):
        result = pod.verify(pod.on_volume("e.db"))
        assert message in result["message"]
        assert (result["succeeded"], result.get("facts"), pod.files()) == (True, None, [])


def test_file_that_cannot_be_opened_is_not_taken_for_damaged(tmp_path, good):
    path = tmp_path / "e.db"
    path.write_bytes(good)
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with pytest.raises(Failure, match="has it open") as raised:
            examine(path, "e.db")
    assert not isinstance(raised.value, Damaged)


def test_removal_takes_the_file_and_its_draft_alone(pod):
    for name in ("e.db", ".e.db.part", "other.db"):
        (pod.volume / name).touch()
    assert pod.remove(pod.on_volume("e.db"))["succeeded"]
    assert pod.files() == ["other.db"]


def test_damaged_snapshot_on_a_volume_is_not_left(pod, good):
    store = SnapshotStore(Place.model_validate(pod.on_volume("e.db")))
    with pytest.raises(Failure, match=r"pvc://c/e\.db: it is damaged"):
        asyncio.run(store.put(as_chunks(flipped(good)), pod.folder()))
    assert (pod.files(), store.touched) == ([], False)


def test_damaged_file_is_not_restored_and_a_mended_one_is(pod, good, new_cluster):
    (heir,) = new_cluster()
    (pod.volume / "e.db").write_bytes(flipped(good))
    assert "pvc://c/e.db: it is damaged" in pod.seed(heir, pod.on_volume("e.db"))["message"]
    assert list(heir.data_dir.iterdir()) == []

    # As a pod that was killed just before its last step leaves the volume.
    (heir.data_dir / "restore.tmp/data/member").mkdir(parents=True)
    (heir.data_dir / "restored-first").touch()
    (heir.data_dir / ".snapshot").mkdir()
    (pod.volume / "e.db").write_bytes(good)
    assert pod.seed(heir, pod.on_volume("e.db"))["succeeded"]
    assert sorted(os.listdir(heir.data_dir)) == [".snapshot", "member", "restored-first"]


def test_sound_snapshot_that_is_not_the_backup_is_refused(pod, good, new_cluster):
    (pod.volume / "e.db").write_bytes(good)
    result = pod.seed(new_cluster()[0], pod.on_volume("e.db"), sha256="0" * 64)
    assert f"its SHA-256 is {hashlib.sha256(good).hexdigest()}" in result["message"]


@pytest.mark.soak
def test_snapshot_of_go_etcd_restores_from_s3(pod, s3, new_cluster, tmp_path):
    old = new_cluster(binary=ETCD).start()[0]
    old.client.put("from", "etcd")
    s3.write("go/etcd.db", snapshots.save(old, tmp_path / "etcd.db").read_bytes())
    (heir,) = cluster = new_cluster(binary=PETCD)
    assert pod.seed(heir, pod.in_bucket(s3, "go/etcd.db"), bumpRevision=BUMP)["succeeded"]
    cluster.start()
    assert heir.client.kv("from").value == b"etcd"
    assert heir.client.revision() == old.client.revision() + BUMP


@pytest.mark.soak
def test_large_backup_goes_to_s3_in_parts_over_tls(pod, s3, pki, new_cluster):
    member = new_cluster(pki=pki).start()[0]
    for number in range(PART_BYTES // 2**20 + 1):
        member.client.put(f"k{number}", os.urandom(2**20))
    own = pki.issue("root")
    files = {"ca.crt": own.ca, "tls.crt": own.cert, "tls.key": own.key}
    tls_dir = pod.folder({name: path.read_bytes() for name, path in files.items()})
    # As `kubectl create secret --from-file` stores what `echo` wrote.
    secret = {key: f"{value}\n" for key, value in s3.admin.as_secret().items()}
    place = pod.in_bucket(s3, "large/e.db", secret, pki.cert, endpoint=s3.secure_url)
    ambient = {"AWS_PROFILE": "absent", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}

    facts = pod.save(member, place, tlsDir=tls_dir, env=ambient)["facts"]

    assert facts["sha256"] == hashlib.sha256(s3.read("large/e.db")).hexdigest()
    assert s3.client.head_object(Bucket=BUCKET, Key="large/e.db")["ETag"].endswith('-2"')
    assert pod.remove(place)["succeeded"]
    assert (s3.keys("large/"), uploads(s3)) == ([], [])


@pytest.mark.soak
def test_wrong_credentials_are_named_and_not_shown(pod, s3, member):
    wrong = Account(s3.admin.key_id, "not-the-secret")
    result = pod.save(member, pod.in_bucket(s3, "wrong/e.db", wrong.as_secret()))
    assert result["message"].startswith("cannot write s3://backups/wrong/e.db: SignatureDoesNot")
    assert not re.search(f"{wrong.key_id}|{wrong.secret}", f"{result}{pod.output}")
    assert s3.keys("wrong/") == []


@pytest.mark.soak
def test_upload_that_cannot_be_read_back_is_no_backup_until_it_can(pod, s3, member):
    result = pod.save(member, pod.in_bucket(s3, "blind/e.db", s3.uploader.as_secret()))
    assert result["message"].startswith("cannot read s3://backups/blind/e.db: AccessDenied")
    assert (result["succeeded"], result["clean"]) == (False, False)
    assert not pod.verify(pod.in_bucket(s3, "blind/e.db", s3.uploader.as_secret()))["succeeded"]
    facts = pod.verify(pod.in_bucket(s3, "blind/e.db"))["facts"]
    assert facts["sha256"] == hashlib.sha256(s3.read("blind/e.db")).hexdigest()
    assert pod.verify(pod.in_bucket(s3, "blind/absent.db"))["message"].startswith("there is no")


def test_object_that_changes_in_storage_is_no_backup(pod, s3, good):
    class Rotting(SnapshotStore):
        async def fetch(self, scratch):
            s3.write("rot/e.db", flipped(good))
            return await super().fetch(scratch)

    store = Rotting(Place.model_validate(pod.in_bucket(s3, "rot/e.db")))
    with pytest.raises(Failure, match=r"s3://backups/rot/e\.db is damaged: its SHA-256"):
        asyncio.run(store.put(as_chunks(good), pod.folder()))
    assert s3.keys("rot/") == []


@pytest.mark.soak
def test_server_with_an_untrusted_certificate_gets_nothing(pod, s3, member):
    result = pod.save(member, pod.in_bucket(s3, "untrusted/e.db", endpoint=s3.secure_url))
    assert "InvalidCertificate: UnknownIssuer" in result["message"]
    assert s3.keys("untrusted/") == []


@pytest.mark.soak
def test_missing_bucket_key_or_file_is_named(pod, s3, new_cluster):
    (heir,) = new_cluster()
    (pod.volume / "folder").mkdir()
    for place, cause in (
        (pod.in_bucket(s3, "absent.db"), "cannot read s3://backups/absent.db: NoSuchKey"),
        (pod.in_bucket(s3, "e.db", bucket="absent"), "cannot read s3://absent/e.db: NoSuchBucket"),
        (pod.on_volume("absent.db"), "cannot read pvc://c/absent.db: No such file"),
        (pod.on_volume("folder"), "pvc://c/folder is a folder"),
    ):
        assert pod.seed(heir, place)["message"].startswith(cause)


@pytest.mark.soak
def test_copy_of_etcds_database_needs_the_hash_check_skipped(pod, new_cluster):
    old = new_cluster(binary=ETCD).start()[0]
    old.client.put("from", "etcd")
    old.stop()
    (pod.volume / "db").write_bytes((old.data_dir / "member/snap/db").read_bytes())
    (heir,) = cluster = new_cluster(binary=PETCD)
    assert "restore it with skipHashCheck" in pod.seed(heir, pod.on_volume("db"))["message"]
    assert pod.seed(heir, pod.on_volume("db"), skipHashCheck=True)["succeeded"]
    assert cluster.start()[0].client.kv("from").value == b"etcd"


@pytest.mark.soak
def test_backup_waits_for_a_member_that_restarts(pod, new_cluster):
    (member,) = cluster = new_cluster().start()
    task = pod.saving(member, pod.on_volume("e.db"))
    member.stop()
    with pod.start(**task) as process:
        eventually(lambda: list(pod.volume.glob(".e.db.*.part")))
        cluster.start()
        assert process.wait() == 0
    assert pod.files() == ["e.db"]


@pytest.mark.soak
def test_pod_that_is_stopped_leaves_no_partial_file(pod, new_cluster):
    (member,) = new_cluster()
    with pod.start(**pod.saving(member, pod.on_volume("e.db"), cluster_id=1)) as process:
        eventually(lambda: list(pod.volume.glob(".e.db.*.part")))
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
    assert pod.files() == []


@pytest.mark.soak
def test_member_without_a_quorum_gives_no_backup(pod, new_cluster):
    survivor, other = new_cluster(2).start()
    task = pod.saving(survivor, pod.on_volume("e.db"))
    other.kill()
    result = pod.run(**task)
    assert result["message"].startswith(f"cannot get a snapshot from {survivor.client_url}")
    assert (result["clean"], pod.files()) == (True, [])
