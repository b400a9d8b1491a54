"""Segments whose digests are right, but which do not go on from their base, are refused."""

import io
from types import SimpleNamespace

import pytest

from petcd.api.pb.backup_pb2 import Segment
from petcd.api.pb.kv_pb2 import Event, KeyValue
from petcd.api.pb.revisions_pb2 import Auth, Revisions
from petcd.backup.errors import BackupError
from petcd.backup.restoring.replayed import Replayed, Spool
from petcd.formats.etcd.snapshot_file import unreported
from tests.unit.formats.snapshots import puts, snapshot


def put(mod, created, version, key=b"k"):
    return Event(kv=KeyValue(key=key, mod_revision=mod, create_revision=created, version=version))


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([put(4, 4, 1)], "revision 4 follows 2"),
        ([put(3, 3, 1)], "they end at revision 3, and not at 4"),
        ([put(3, 3, 1), put(4, 3, 3)], "revision 4 changes another version"),
        ([put(3, 3, 1), put(4, 4, 2)], "revision 4 changes another version"),
        ([put(3, 4, 1)], "revision 3 changes another version"),
        ([put(3, 3, 0)], "revision 3 changes another version"),
        ([put(3, 3, 1, key=b"")], "revision 3 changes no key"),
    ],
)
def test_events_that_do_not_fit_are_refused(tmp_path, events, cause):
    (tmp_path / "base").write_bytes(snapshot(puts(1)))
    spool, observed = Spool(io.BytesIO()), SimpleNamespace(auth=Auth(), compacted=0)
    spool.add(Segment(revisions=[Revisions(events=events).SerializeToString()]).SerializeToString())
    with (tmp_path / "base").open("rb") as base, pytest.raises(BackupError, match=cause):
        Replayed(base.fileno(), spool, observed, 4, unreported).summarise()
