"""Writes this version's fixtures: `python -m tests.integration.formats.write`."""

import json
import lzma
import shutil
import sys
import tarfile
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from petcd import __version__
from petcd.storage.directory import FORMAT
from tests.harness import snapshots
from tests.harness.cluster import Cluster
from tests.harness.messages import compare, delete_op, prefix, put_op, txn_op
from tests.harness.waiting import eventually
from tests.integration.auth.realm import grant
from tests.integration.formats import fixture

_TTL_S = 1_000_000


def write_keys(client, tag, lease):
    """Returns the revision of a deletion in the midst of it."""
    for lease_id in (lease, -lease):
        client.grant(_TTL_S, ID=lease_id)
    for value in ("one", "two", b"\0\xff" * 20):
        client.put(f"{tag}/kept", value)
    client.put(f"{tag}/reborn", "first life")
    deletion = client.delete(f"{tag}/reborn").header.revision
    client.put(f"{tag}/reborn", "second life", lease=lease)
    client.put(f"{tag}/revoked", lease=-lease)
    client.revoke(-lease)
    client.put(f"{tag}/expired", lease=client.grant(2).ID)
    eventually(lambda: not client.kv(f"{tag}/expired"))
    inner = txn_op(success=[put_op(f"{tag}/\0é".encode() + b"\xff")])
    ops = [put_op(f"{tag}/a"), put_op(f"{tag}/b"), delete_op(f"{tag}/absent"), inner]
    assert client.txn([compare(f"{tag}/kept", "version", "==", 3)], ops).succeeded
    client.delete(f"{tag}/a", range_end=f"{tag}/c")
    return deletion


def write_users(client, tag):
    """A user named `tag` may use the keys under it."""

    def auth(method, **fields):
        client.call(f"Auth.{method}", **fields)

    for name in (tag, "gone"):
        auth("UserAdd", name=name, password="to be changed")
        auth("RoleAdd", name=name)
        auth("UserGrantRole", user=tag, role=name)
    auth("UserChangePassword", name=tag, password=fixture.PASSWORD)
    for permission in (grant("READWRITE", **prefix(f"{tag}/")), grant("READ", "k")):
        auth("RoleGrantPermission", name=tag, perm=permission)
    auth("RoleRevokePermission", role=tag, key="k")
    auth("UserRevokeRole", name=tag, role="gone")
    auth("RoleDelete", role="gone")
    auth("UserDelete", name="gone")


def add_learner(client, number):
    urls = [fixture.peer_url(number)]
    return client.call("Cluster.MemberAdd", peerURLs=urls, isLearner=True).member.ID


def write_state(cluster):
    """What ends up in the state's tables, with the log that made it truncated."""
    client = cluster.start()[0].client
    deletion = write_keys(client, "state", lease=7)
    client.compact(deletion, physical=True)
    client.call("Auth.UserAdd", name="root", options={"no_password": True})
    client.call("Auth.UserGrantRole", user="root", role="root")
    write_users(client, "state")
    client.call("Auth.AuthEnable")
    removed = cluster.members.pop()
    cluster.remove(removed, through=cluster[0])
    removed.wait_exit()
    removed.close()
    learner = add_learner(client, 3)
    client.call("Maintenance.Alarm", action="ACTIVATE", memberID=cluster[1].id, alarm="NOSPACE")
    for member in cluster:
        member.client.revision()
        member.client.call("Maintenance.Defragment")
    return deletion, learner


def write_log(cluster, deletion, learner):
    """What ends up only in the log."""
    client = cluster.start()[0].client
    client.call("Maintenance.Alarm", action="DEACTIVATE", memberID=cluster[1].id, alarm="NOSPACE")
    write_keys(client, "log", lease=2**63 - 1)
    client.compact(deletion + 1)
    write_users(client, "log")
    client.call("Auth.Authenticate", name="log", password=fixture.PASSWORD)
    client.call("Cluster.MemberRemove", ID=learner)
    client.call("Cluster.MemberUpdate", ID=add_learner(client, 4), peerURLs=[fixture.peer_url(5)])
    client.call("Maintenance.Alarm", action="ACTIVATE", memberID=cluster[0].id, alarm="NOSPACE")
    cluster.agreed_contents()


def anonymous(entry):
    # RocksDB's own diary holds this machine's paths, and nothing reads it.
    if Path(entry.name).name.startswith("LOG"):
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def write(scratch, folder):
    with fixture.cluster_of(partial(Cluster, scratch), 3, scratch) as cluster:
        for member in cluster:
            member.flags |= {"snapshot-count": 10, "snapshot-catchup-entries": 2}
            member.flags["strict-reconfig-check"] = "false"
        deletion, learner = write_state(cluster)
        for member in cluster:
            member.stop()
            [state] = member.data_dir.glob("member/state-*")
            shutil.copytree(state, scratch / member.name)
            del member.flags["snapshot-count"]
        write_log(cluster, deletion, learner)
        client = cluster[0].client
        seen = {"contents": fixture.contents(client), "roster": fixture.roster(client)}
        saved = snapshots.save(cluster[0], scratch / "db")
        for member in cluster:
            member.kill()
            # As a power cut leaves it: the log is synced for each write, and the state is not.
            [state] = member.data_dir.glob("member/state-*")
            shutil.rmtree(state)
            (scratch / member.name).rename(state)

    folder.mkdir(parents=True)
    with tarfile.open(folder / fixture.DATA_DIRS, "w:xz") as archive:
        for member in cluster:
            archive.add(member.data_dir, member.data_dir.name, filter=anonymous)
    (folder / fixture.SNAPSHOT).write_bytes(lzma.compress(saved.read_bytes()))
    (folder / fixture.EXPECTED).write_text(json.dumps({"format": FORMAT, **seen}, indent=1) + "\n")


def main():
    folder = fixture.FILES / __version__
    if folder.exists():
        sys.exit(f"{folder} exists. Raise the version or, if it was never released, delete that")
    with TemporaryDirectory() as scratch:
        write(Path(scratch), folder)


if __name__ == "__main__":
    main()
