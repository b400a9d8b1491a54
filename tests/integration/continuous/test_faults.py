"""What a running backup does when its source, its destination or another writer gets in the way."""

import asyncio
import shutil

import pytest

from petcd.backup.archive import Archive
from petcd.backup.errors import BackupError
from petcd.backup.points import parse_time
from petcd.backup.writing.job import Job
from petcd.backup.writing.recorder import unix_ms
from petcd.backup.writing.settings import Settings
from petcd.config.checks.security import standby_side
from petcd.config.settings import Config
from petcd.destinations.folder import Folder
from petcd.member.runtime import LoopRuntime
from petcd.net.tls.factory import TlsFactory
from petcd.revisions.dialer import NetworkDialer
from petcd.system.tasks import until
from tests.harness import backups, snapshots
from tests.harness.binaries import PETCD
from tests.harness.messages import EVERYTHING, put_op
from tests.harness.traffic import Traffic
from tests.harness.waiting import PATIENCE_S, eventually
from tests.integration.continuous.states import restore

pytestmark = pytest.mark.soak


def assert_latest_is(client, place, **options):
    found, expected = restore(place, **options).state, client.get(**EVERYTHING)
    assert (found.revision, found.kvs) == (expected.header.revision, list(expected.kvs))


def test_a_compaction_past_the_backup_leaves_a_gap(source_binary, new_cluster, new_backup, place):
    source = new_cluster(binary=source_binary).start()
    client, backup = source[0].client, new_backup(source)
    backup.wait_restorable()
    before = client.put("k", "before").header.revision
    assert backup.stop() == 0
    after = client.put_all(("k", b"%d" % it) for it in range(10))
    client.compact(after)
    backup.start().wait_restorable(after)
    [line] = backups.listed(place)["lines"]
    assert [(it["from"]["revision"], it["to"]["revision"]) for it in line["gaps"]] == [
        (before, after)
    ]
    assert f"gap         between revision {before} at" in backups.run("list", f"--from={place}")
    assert restore(place, revision=before).state.kvs[0].value == b"before"
    assert_latest_is(client, place)
    for target in (
        {"revision": before + 1},
        {"unix_ms": parse_time(line["gaps"][0]["to"]["time"]) - 50},
    ):
        with pytest.raises(BackupError, match="does not hold"):
            restore(place, **target)


def test_a_time_that_the_backup_slept_through_is_refused(new_cluster, new_backup, place):
    source = new_cluster().start()
    client, backup = source[0].client, new_backup(source)
    backup.wait_restorable()
    assert backup.stop() == 0
    stopped_ms, unseen = unix_ms(), client.put("k", "unseen").header.revision
    client.call("Auth.RoleAdd", name="unseen")
    eventually(lambda: unix_ms() > stopped_ms + 3500)
    time_ms, last = unix_ms(), client.put("k", "last").header.revision
    backup.start().wait_restorable(last, unix_ms())
    with pytest.raises(BackupError, match=rf"only revision 1 at .* and revision {last} at"):
        restore(place, unix_ms=time_ms)
    found = restore(place, revision=unseen)
    assert (found.state.kvs[0].value, found.state.roles) == (b"unseen", {})
    assert "did not see the source" in found.warnings[0]
    assert restore(place).state.roles == {"unseen": []}


def test_a_time_in_a_quiet_spell_is_restored_with_no_warning(new_cluster, new_backup, place):
    source = new_cluster().start()
    client = source[0].client
    client.put("k", "good")
    # The interval is long, so that one record has the whole spell and the write that ends it.
    backup = new_backup(source, "--interval=10s")
    backup.wait_restorable()
    time_ms = unix_ms() + 1000
    eventually(lambda: unix_ms() > time_ms + 3500)
    backup.wait_restorable(client.put("k", "bad").header.revision)
    found = restore(place, unix_ms=time_ms)
    assert (found.state.kvs[0].value, found.warnings) == (b"good", [])


@pytest.mark.parametrize("while_running", [False, True])
def test_a_restored_source_begins_a_new_line(
    while_running, source_binary, new_cluster, new_backup, place, tmp_path
):
    source = new_cluster(binary=source_binary).start()
    member, backup = source[0], new_backup(source)
    backup.wait_restorable()
    member.client.put("k", "shared")
    saved = snapshots.save(member, tmp_path / "db")
    revision = member.client.put("k", "old").header.revision
    backup.wait_restorable(revision)
    if not while_running:
        backup.kill()
    member.kill()
    shutil.rmtree(member.data_dir)
    snapshots.restored(source, saved, *[snapshots.KEEP] * (source_binary == PETCD))
    if while_running:
        backup.wait(lambda it: it["line"] == 2 and it["state"] == "Following")
    # It overtakes the old history, at the same revision and version.
    assert member.client.put("k", "new").header.revision == revision
    if not while_running:
        for _ in range(100):
            member.client.call("Auth.AuthStatus")
        backup.start()
    backup.wait(lambda it: (it["line"], it["revision"], it["state"]) == (2, revision, "Following"))
    assert_latest_is(member.client, place)
    with pytest.raises(BackupError, match="lines 1 and 2 are different histories"):
        restore(place, revision=revision)
    assert restore(place, revision=revision, line=1).state.kvs[0].value == b"old"


def test_two_clusters_in_one_place_are_kept_apart(new_cluster, new_backup, place):
    sources = [new_cluster().start() for _ in "ab"]
    running = [new_backup(it) for it in sources]
    for backup in running:
        backup.wait_restorable()
    for number, (source, backup) in enumerate(zip(sources, running, strict=True)):
        line = backup.wait_restorable(source[0].client.put("k", f"{number}").header.revision)[
            "line"
        ]
        assert_latest_is(source[0].client, place, line=line)
    with pytest.raises(BackupError, match="Choose one with --line"):
        restore(place)


def test_of_two_writers_one_waits_and_then_takes_over(new_cluster, new_backup, place):
    source = new_cluster().start()
    with Traffic(source, in_flight=2, pause_s=0.02) as traffic:
        both = new_backup(source), new_backup(source)
        eventually(lambda: any("waiting for another writer" in it.log() for it in both))

        def writing():
            states = [it.status()["state"] for it in both]
            return sorted(states) == ["Following", "Waiting"] and both[states.index("Following")]

        first = eventually(writing)
        traffic.wait_for_more(50)
        first.kill()
        traffic.wait_for_more(50)
    [other] = (it for it in both if it is not first)
    other.wait_restorable(source[0].client.revision())
    [line] = backups.listed(place)["lines"]
    assert (line["damage"], line["gaps"]) == ([], [])
    assert_latest_is(source[0].client, place)


def test_pruning_keeps_every_point_of_the_retention(new_cluster, new_backup, place, key):
    retention_ms, (identity, recipient) = 4000, key
    source = new_cluster().start()
    client = source[0].client
    client.call("Auth.UserAdd", name="user", password="a password")
    (place / "line-0001").mkdir(parents=True)
    (stranger := place / "line-0001/notes.txt").touch()
    backup = new_backup(source, f"--retention={retention_ms}ms", f"--recipient={recipient}")
    backup.wait_restorable()
    began_ms = unix_ms()
    while backup.log().count("pruned the backup") < 3:
        assert unix_ms() < began_ms + 60_000
        backup.wait_restorable(client.put("k").header.revision)
        listing = backups.listed(place)
        assert parse_time(listing["lines"][0]["windows"][0]["from"]["time"]) <= max(
            began_ms, unix_ms() - retention_ms
        )
    assert backup.stop() == 0
    [line] = backups.listed(place)["lines"]
    [window] = line["windows"]
    assert (line["damage"], stranger.exists()) == ([], True)
    assert len(list(place.glob("*/bases/*"))) == len(line["bases"]) <= 3
    assert window["from"]["revision"] > 1
    for revision in range(window["from"]["revision"], window["to"]["revision"] + 1):
        found = restore(place, identity, revision=revision)
        assert (found.state.kvs[0].mod_revision, found.warnings) == (revision, [])


def test_an_old_line_goes_once_the_new_one_covers_the_retention(new_cluster, new_backup, place):
    old = new_backup(new_cluster().start())
    old.wait_restorable()
    assert old.stop() == 0
    new = new_backup(new_cluster().start(), "--retention=5s")
    began_ms = parse_time(new.wait_restorable()["windows"][0]["from"]["time"])
    eventually(lambda: not list(place.glob("line-0001/*/*")))
    assert unix_ms() >= began_ms + 5000
    assert [it["line"] for it in backups.listed(place)["lines"]] == [2]


def test_segments_that_outgrow_the_base_bring_a_new_one(
    source_binary, new_cluster, new_backup, place
):
    source = new_cluster(binary=source_binary).start()
    client, backup = source[0].client, new_backup(source)
    backup.wait_restorable()
    # The deletion is one revision, and too long for one message.
    for start in range(0, 12_800, 128):
        client.txn(success=[put_op(f"{start + it:0200}") for it in range(128)])
    client.delete(**EVERYTHING)
    revision = client.put_all(((f"k{it % 3}", bytes(1 << 20)) for it in range(66)), in_flight=4)
    backup.wait_restorable(revision)
    eventually(lambda: len(backups.listed(place)["lines"][0]["bases"]) == 2)
    assert "the segments have outgrown" in backup.log()
    assert_latest_is(client, place)
    assert restore(place, revision=102).state.kvs == []


def resident_bytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return 1024 * int(next(it for it in status if it.startswith("VmHWM")).split()[1])


def test_a_destination_that_is_down_costs_bounded_memory_and_no_revision(
    source_binary, new_cluster, new_backup, place
):
    source = new_cluster(binary=source_binary).start()
    member, backup = source[0], new_backup(source)
    backup.wait_restorable()
    before_bytes, segments = resident_bytes(backup.process), place / "line-0001/segments"
    aside = segments.rename(place / "aside")
    segments.touch()
    revision = member.client.put_all(((f"k{it % 3}", bytes(1 << 20)) for it in range(250)), 4)
    status = backup.wait(lambda it: "the watch is closed" in it["errors"].get("source", ""))
    assert "cannot write" in status["errors"]["destination"]
    assert status["lagSeconds"] > 5
    eventually(lambda: "etcd_debugging_mvcc_watcher_total 0" in member.http("/metrics")[1])
    assert resident_bytes(backup.process) - before_bytes < 150 << 20
    segments.unlink()
    aside.rename(segments)
    backup.wait_restorable(revision, timeout_s=120)
    assert backups.listed(place)["lines"][0]["gaps"] == []
    assert_latest_is(member.client, place)


def test_a_stop_says_so_if_the_last_revisions_cannot_be_written(new_cluster, new_backup, place):
    source = new_cluster().start()
    backup = new_backup(source)
    backup.wait_restorable()
    (place / "line-0001/records").rename(place / "aside")
    (place / "line-0001/records").touch()
    source[0].client.put("k")
    assert backup.stop() == 1
    assert "the last revisions are not in the destination: cannot write" in backup.log()


def test_a_lost_segment_brings_a_new_base_at_the_next_start(new_cluster, new_backup, place):
    source = new_cluster().start()
    client, backup = source[0].client, new_backup(source)
    backup.wait_restorable()
    backup.wait_restorable(client.put("k", "one").header.revision)
    lost = max(place.glob("*/segments/*"))
    backup.wait_restorable(client.put("k", "two").header.revision)
    assert backup.stop() == 0
    lost.unlink()
    backup.start().wait_restorable(unix_ms=unix_ms())
    assert_latest_is(client, place)
    assert lost.name in backups.listed(place)["lines"][0]["damage"][0]


def test_a_new_recipient_brings_a_new_base_and_no_gap(new_cluster, new_backup, place, key):
    source = new_cluster().start()
    client, backup, (identity, recipient) = source[0].client, new_backup(source), key
    backup.wait_restorable()
    assert backup.stop() == 0
    revision = client.put_all(("k", b"%d" % it) for it in range(5))
    backup.flags.append(f"--recipient={recipient}")
    backup.start().wait_restorable(revision)
    eventually(lambda: len(backups.listed(place)["lines"][0]["bases"]) == 2)
    assert len(list(place.glob("*/bases/*.age"))) == 1
    assert restore(place, identity, revision=3).state.kvs[0].mod_revision == 3
    assert_latest_is(client, place, identity=identity)


class StallingFolder(Folder):
    """It takes the first chunk of a base, and then no more until it is let."""

    def __init__(self, root):
        super().__init__(root, PATIENCE_S)
        self.let = asyncio.Event()

    async def write(self, name, content):
        async def stalling():
            async for chunk in content:
                yield chunk
                await self.let.wait()

        return await super().write(name, stalling() if "/bases/" in name else content)


def test_a_base_that_the_destination_does_not_take_is_given_up(new_cluster, place, monkeypatch):
    monkeypatch.setattr("petcd.backup.writing.snapshots.STALL_S", 1.0)
    member = new_cluster(binary=PETCD).start()[0]
    member.client.put_all(((f"k{it % 2}", bytes(1 << 20)) for it in range(40)), in_flight=4)

    async def story():
        runtime, folder = LoopRuntime(), StallingFolder(place)
        dialer = NetworkDialer(TlsFactory(Config(), standby_side(Config())))
        settings = Settings(endpoints=(member.client_url,), retention_s=3600, interval_s=0.1)
        job = Job(runtime, dialer, Archive(folder), settings)
        running = asyncio.create_task(job.run())
        await until(lambda: job.status.snapshot and job.status.snapshot[0], PATIENCE_S)
        # petcd finishes no compaction while a snapshot is open, and waits 60 s for its reader.
        revision = member.client.put("k").header.revision
        await asyncio.to_thread(member.client.compact, revision, physical=True)
        assert not job.status.windows
        folder.let.set()
        await until(lambda: job.status.windows, PATIENCE_S)
        running.cancel()
        await asyncio.wait([running])
        await dialer.close()
        await runtime.close()

    asyncio.run(story())
    assert_latest_is(member.client, place)
