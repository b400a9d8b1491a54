"""Writes the data directory of a standby, whose entries began with version 3 of the log.

Run it when that version rises: `.venv/bin/python -m tests.integration.formats.write_standby`.
"""

import json
import shutil
import sys
import tarfile
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from petcd.state.membership import VERSION
from tests.harness.cluster import Cluster
from tests.harness.messages import EVERYTHING, delete_op, put_op
from tests.integration.formats import fixture
from tests.integration.formats.write import anonymous
from tests.integration.standby import pairs

FILES = Path(__file__).with_name("standby_files")


def standby_of(make_cluster):
    cluster = make_cluster(1)
    member, url = cluster[0], "unix://localhost:1"
    member.flags |= {"listen-peer-urls": url, "initial-advertise-peer-urls": url}
    member.flags["initial-cluster"] = f"{member.name}={url}"
    return cluster


def held(client):
    """What a standby tells without its source."""
    hashed = client.call("Maintenance.HashKV")
    keys = [it.key.decode() for it in client.get(**EVERYTHING, serializable=True).kvs]
    found = pairs.status(client)
    return {
        "revision": hashed.header.revision,
        "compacted": hashed.compact_revision,
        "hash": hashed.hash,
        "keys": keys,
        "state": found.state,
        "source": str(found.source_cluster_id),
        "attempt": str(found.attempt.tag),
    }


def _change(client, name, lease):
    client.grant(600 + lease, ID=lease)
    client.call("Auth.UserAdd", name=name, password=fixture.PASSWORD)
    client.put(f"{name}/gone")
    client.txn(success=[put_op(f"{name}/kept", lease=lease), delete_op(f"{name}/gone")])
    return client.put(f"{name}/kept", "again", lease=lease).header.revision


def write(scratch, folder):
    with (
        Cluster(scratch / "source", flags={"bcrypt-cost": 4}) as source,
        standby_of(partial(Cluster, scratch)) as standby,
    ):
        theirs, member = source.start()[0].client, standby[0]
        theirs.compact(_change(theirs, "state", 1) - 1)
        pairs.await_following(pairs.follow(standby, source))
        member.stop()
        [state] = member.data_dir.glob("member/state-*")
        shutil.copytree(state, scratch / "state")
        pairs.await_following(standby.start())
        member.client.compact(_change(member.client, "log", 2) - 1)
        pairs.promote(member.client, dry_run=True)
        seen = held(member.client)
        member.kill()
        # As a power cut leaves it, so that the later entries are replayed from the log.
        shutil.rmtree(state)
        (scratch / "state").rename(state)
    folder.mkdir(parents=True)
    with tarfile.open(folder / fixture.DATA_DIRS, "w:xz") as archive:
        archive.add(member.data_dir, member.data_dir.name, filter=anonymous)
    (folder / fixture.EXPECTED).write_text(json.dumps(seen, indent=1) + "\n")


def main():
    folder = FILES / f"log-{VERSION}"
    if folder.exists():
        sys.exit(f"{folder} exists. If that version was never released, delete it")
    with TemporaryDirectory() as scratch:
        write(Path(scratch), folder)


if __name__ == "__main__":
    main()
