"""Random traffic, with the backup and the leader killed. Then many points are restored.

The source itself says what each revision held. The seed decides what is done, but not the timing.
"""

import json
import random
import time
from bisect import bisect_left, bisect_right

import bcrypt
import pytest

from petcd.backup.errors import BackupError
from petcd.backup.points import format_time, parse_time
from petcd.backup.restoring.plan import UNWATCHED_MS
from tests.harness import backups, snapshots
from tests.harness.binaries import ETCD, PETCD
from tests.harness.messages import EVERYTHING, delete_op, prefix, put_op
from tests.harness.pki import Authority
from tests.harness.waiting import eventually
from tests.integration.auth.realm import grant
from tests.integration.continuous.states import restore, state_of

FLAGS = {"bcrypt-cost": 4, "heartbeat-interval": 50, "election-timeout": 500}
# The backup polls leases once a second.
POLLED_MS = 1300


def now_ms():
    return int(time.time() * 1000)


class Story:
    def __init__(self, seed, cluster, backup):
        self.random, self.cluster, self.backup = random.Random(seed), cluster, backup
        self.kvs = {1: []}
        #: The source had reached each revision by the first time, and not gone on at the second.
        self.reached_ms, self.still_ms = [], []
        #: Times at which all was polled, with the state and the passwords.
        self.calms = []
        #: The spans of time in which the backup or the leader was down.
        self.outages = []
        self.leases, self.passwords, self.compacted = [], {}, 0

    @property
    def client(self):
        return self.random.choice(self.cluster.running).client

    def auth(self, method, **fields):
        self.client.call(f"Auth.{method}", **fields)
        # As in etcd, a write fails with AuthOldRevision at a member that has yet to apply this.
        for member in self.cluster.running:
            member.client.revision()

    def key(self):
        return f"{self.random.choice('abc')}/{self.random.randrange(12)}"

    def put_fields(self):
        lease = self.random.choice([0, 0, *self.leases])
        size = self.random.choice([0, 10, 10, 300, 5000])
        return {"value": self.random.randbytes(size), "lease": lease}

    def put(self):
        self.client.put(self.key(), **self.put_fields())

    def burst(self):
        self.client.put_all((self.key(), b"%d" % it) for it in range(self.random.randrange(2, 20)))

    def delete(self):
        wide = self.random.random() < 0.3
        self.client.delete(**prefix(self.key()[:2]) if wide else {"key": self.key()})

    def txn(self):
        *put, deleted = sorted({self.key() for _ in range(5)})
        ops = [*(put_op(it, **self.put_fields()) for it in put), delete_op(deleted)]
        self.client.txn(success=self.random.sample(ops, len(ops)))

    def grant(self):
        self.leases.append(self.client.grant(self.random.randrange(1000, 2000)).ID)

    def revoke(self):
        if self.leases:
            self.client.revoke(self.leases.pop(self.random.randrange(len(self.leases))))

    def brief_lease(self):
        """It is revoked before the backup can ask about it, or it expires."""
        lease = self.client.grant(2).ID
        self.client.put(self.key(), lease=lease)
        if self.random.random() < 0.5:
            self.client.revoke(lease)

    def change_user(self):
        name, password = f"user{self.random.randrange(3)}", self.random.randbytes(4).hex()
        if name not in self.passwords:
            self.auth("UserAdd", name=name, password=password)
            self.auth("RoleAdd", name=name)
            self.auth("UserGrantRole", user=name, role=name)
        elif self.random.random() < 0.3:
            self.auth("UserDelete", name=name)
            self.auth("RoleDelete", role=name)
            del self.passwords[name]
            return
        else:
            self.auth("UserChangePassword", name=name, password=password)
            self.auth("RoleGrantPermission", name=name, perm=grant("READ", self.key()))
        self.passwords[name] = password

    def toggle_auth(self):
        self.auth("AuthDisable" if self.client.call("Auth.AuthStatus").enabled else "AuthEnable")

    def compact(self):
        revision = self.random.randint(max(self.compacted, max(self.kvs) - 30), max(self.kvs))
        if revision > self.compacted:
            self.client.compact(revision)
            self.compacted = revision

    def look(self):
        asked_ms, client = now_ms(), self.client
        revision = client.revision()
        self.reached_ms.append((now_ms() + 1, revision))
        self.still_ms.append((asked_ms, revision))
        for each in range(max(self.kvs) + 1, revision + 1):
            self.kvs[each] = list(client.get(**EVERYTHING, revision=each).kvs)

    def traffic(self, count, *, compactions=True):
        acts = [self.put] * 6 + [self.burst, self.delete, self.txn, self.txn, self.grant]
        acts += [self.revoke, self.brief_lease, self.change_user, *[self.compact] * compactions]
        for _ in range(count):
            self.random.choice(acts if self.random.random() < 0.97 else [self.toggle_auth])()
            self.look()

    def kill_backup(self):
        began_ms, compactions = now_ms(), self.random.random() < 0.4
        self.backup.kill()
        self.traffic(self.random.randrange(15), compactions=compactions)
        self.backup.start()
        self.traffic(self.random.randrange(5), compactions=compactions)
        self.backup.wait_restorable(unix_ms=now_ms())
        self.outages.append((began_ms, now_ms()))

    def kill_leader(self):
        began_ms, leader = now_ms(), self.cluster.leader()
        leader.kill()
        self.cluster.leader()
        self.traffic(self.random.randrange(1, 10), compactions=False)
        leader.start().wait_ready()
        self.outages.append((began_ms, now_ms()))

    def calm(self):
        """Notes a time by which the backup has had the chance to see everything."""

        def stayed():
            self.backup.wait(lambda it: it["state"] == "Following" and not it["errors"])
            before, since_ms = state_of(self.client), now_ms()
            self.backup.wait(lambda it: now_ms() - 1000 * it["lagSeconds"] > since_ms + POLLED_MS)
            time_ms = now_ms()
            return state_of(self.client) == before and (time_ms, before, dict(self.passwords))

        self.calms.append(eventually(stayed))
        self.look()
        # The passwords have a snapshot of their own, which a further change must not overtake.
        records = self.backup.place / "line-0001/records"

        def has_passwords():
            record = json.loads(max(records.glob("*.json")).read_bytes())["record"]
            return record["passwords"]["auth_revision"] == record["position"]["auth_revision"]

        eventually(has_passwords)

    def bounds(self, time_ms):
        """The lowest and the highest revision that the source can have had at this time."""
        low = bisect_right(self.reached_ms, (time_ms, 0)) - 1
        high = bisect_left(self.still_ms, (time_ms + 1, 0))
        highest = self.still_ms[high][1] if high < len(self.still_ms) else max(self.kvs)
        return self.reached_ms[low][1] if low >= 0 else 1, highest


def check_keys(story, found):
    assert found.state.revision == found.point.revision
    assert found.state.kvs == story.kvs[found.state.revision]
    assert {it.lease for it in found.state.kvs} - {0} <= found.state.leases.keys()


def check_revisions(story, windows, restored, count):
    held = {
        it for each in windows for it in range(each["from"]["revision"], each["to"]["revision"] + 1)
    }
    ends = [it[end]["revision"] for it in windows for end in ("from", "to")]
    assert max(held) == max(story.kvs)
    for revision in (*ends, *story.random.sample(sorted(held), min(count, len(held)))):
        found = restored(revision=revision)
        assert found.state.revision == revision
        check_keys(story, found)
    for revision in [*sorted(story.kvs.keys() - held)[-3:], max(held) + 1]:
        with pytest.raises(BackupError, match=f"does not hold revision {revision}"):
            restored(revision=revision)


def check_times(story, windows, restored, count):
    spans = [(parse_time(it["from"]["time"]), parse_time(it["to"]["time"])) for it in windows]
    for _ in range(count):
        time_ms = story.random.randint(*story.random.choice(spans))
        try:
            found = restored(unix_ms=time_ms)
        except BackupError as error:
            found = error
        if isinstance(found, BackupError):
            assert "did not see the source" in str(found)
            assert any(began <= time_ms <= ended + UNWATCHED_MS for began, ended in story.outages)
            continue
        check_keys(story, found)
        # It has nothing from after the time, and all from well before the time that it reports.
        assert found.point.unix_ms <= time_ms
        assert found.point.revision <= story.bounds(time_ms)[1]
        assert found.point.revision >= story.bounds(found.point.unix_ms - 1000)[0]
    for time_ms, state, passwords in story.calms:
        found = restored(unix_ms=time_ms)
        assert found.state == state
        for name, password in passwords.items():
            assert bcrypt.checkpw(password.encode(), found.password_hashes[name]), found.warnings


def play(seed, binary, rounds, samples, new_cluster, new_backup, tmp_path, key):
    pki = Authority(tmp_path / "pki")
    cluster, root = new_cluster(3, binary=binary, pki=pki, flags=FLAGS), pki.issue("root")
    for member in cluster:
        member.tls = root
    client = cluster.start()[0].client
    client.call("Auth.UserAdd", name="root", password="root")
    client.call("Auth.UserGrantRole", user="root", role="root")
    identity, recipient = key if seed % 2 else (None, None)
    backup = new_backup(cluster, *([f"--recipient={recipient}"] if recipient else []))
    backup.wait_restorable()
    story = Story(seed, cluster, backup)
    for _ in range(rounds):
        for fault in story.random.sample([story.kill_backup, story.kill_leader], 2):
            story.traffic(story.random.randrange(10, 40))
            fault()
        story.traffic(10)
        story.calm()
    # A brief lease that expired after the stop would make a revision that no backup can have.
    eventually(lambda: set(story.client.leases()) == set(story.leases))
    assert backup.stop() == 0
    story.look()

    def restored(**target):
        return restore(backup.place, identity, **target)

    [line] = backups.listed(backup.place)["lines"]
    assert not line["damage"]
    assert len(line["gaps"]) <= backup.log().count("the backup has a gap")
    print(f"seed {seed}: {max(story.kvs)} revisions, {len(line['gaps'])} gaps")
    check_revisions(story, line["windows"], restored, samples)
    check_times(story, line["windows"], restored, samples)
    source = [f"--from={backup.place}", *([f"--identity={identity}"] if identity else [])]
    return story, source


@pytest.mark.parametrize(
    "binary", [ETCD, pytest.param(PETCD, marks=pytest.mark.soak)], ids=["etcd", "petcd"]
)
def test_a_short_story(binary, new_cluster, new_backup, tmp_path, key):
    play(1, binary, 1, 5, new_cluster, new_backup, tmp_path, key)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(2, 6))
def test_long_stories(seed, source_binary, new_cluster, new_backup, tmp_path, key):
    story, source = play(seed, source_binary, 3, 20, new_cluster, new_backup, tmp_path, key)
    access = backups.access_flags(story.cluster)
    assert "Verified" in backups.run("verify", *source, *access, f"--scratch-dir={tmp_path}")
    # Go etcd, started from a restored snapshot, holds the same.
    time_ms, state, _ = story.random.choice(story.calms)
    file = tmp_path / "restored.db"
    backups.run("restore", *source, f"--time={format_time(time_ms)}", f"--to-snapshot={file}")
    pki = Authority(tmp_path / "new-pki")
    again = new_cluster(binary=ETCD, pki=pki)
    again[0].tls = pki.issue("root")
    assert state_of(snapshots.restored(again, file)[0].client) == state
