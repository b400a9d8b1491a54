"""A continuous backup in each kind of bucket: on SeaweedFS, on Azurite, and on our emulator."""

import pytest

from tests.harness import azurite, backups, seaweed
from tests.harness.binaries import PETCD
from tests.harness.object_emulator import ObjectEmulator, google_key
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually
from tests.integration.continuous.states import state_of

pytestmark = pytest.mark.soak


@pytest.fixture(params=["s3", "gs", "az"])
def bucket(request, tmp_path):
    """Its URL, and the variables with its credential."""
    (folder := tmp_path / request.param).mkdir()
    if request.param == "s3":
        with seaweed.Seaweed(folder) as server:
            url = f"s3://{seaweed.BUCKET}/a/b?endpoint={server.wait_ready().url}"
            yield url, server.admin.as_secret()
    elif request.param == "gs":
        (folder / "credentials.json").write_text(google_key()[0])
        with ObjectEmulator() as server:
            yield f"gs://bucket/a/b?endpoint={server.url}&credentials-dir={folder}", {}
    else:
        with azurite.Azurite(folder) as server:
            settings = f"account={azurite.ACCOUNT}&endpoint={server.wait_ready().url}"
            yield f"az://{azurite.CONTAINER}/a/b?{settings}", {"AZURE_STORAGE_KEY": server.key}


def test_a_backup_is_killed_resumed_taken_over_pruned_and_restored(
    bucket, new_cluster, new_backup, key, tmp_path
):
    (url, env), (identity, recipient) = bucket, key
    source = new_cluster().start()
    client = source[0].client
    # This makes a base that is uploaded in parts.
    client.put_all(((f"k{it}", bytes([it]) * (1 << 20)) for it in range(20)), in_flight=4)

    def start():
        return new_backup(source, f"--recipient={recipient}", to=url, env=env)

    def assert_whole():
        [line] = backups.listed(url, env=env)["lines"]
        assert (line["damage"], line["gaps"]) == ([], [])
        assert line["windows"][0]["to"]["revision"] == client.revision()

    first = start()
    first.wait_restorable()
    with Traffic(source, in_flight=2, pause_s=0.02) as traffic:
        traffic.wait_for_more(20)
        first.kill()
        traffic.wait_for_more(20)
        first.start().wait_restorable(client.revision())
        both = first, start()

        def writer():
            states = [it.status()["state"] for it in both]
            return sorted(states) == ["Following", "Waiting"] and both[states.index("Following")]

        eventually(writer, despite=OSError).kill()
        traffic.wait_for_more(20)
    client.delete("k1", range_end="k2")
    [other] = (it for it in both if it.running)
    other.wait_restorable(client.revision())
    assert other.stop() == 0
    assert "waiting for another writer" in other.log()
    assert_whole()

    copy, flags = new_cluster(binary=PETCD), (f"--from={url}", f"--identity={identity}")
    backups.run("restore", *flags, *backups.founder_flags(copy[0]), "--bump-revision=0", env=env)
    assert state_of(copy.start()[0].client) == state_of(client)

    other.flags.append("--retention=8s")
    other.start()
    eventually(lambda: "pruned the backup" in other.log(), timeout_s=90)
    assert other.stop() == 0
    assert_whole()
    flags = *flags, f"--scratch-dir={tmp_path}", *backups.access_flags(source)
    assert "Verified" in backups.run("verify", *flags, env=env)
