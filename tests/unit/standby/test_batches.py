"""A watch's events are taken in bulk, with the same result as one by one."""

from random import Random

import pytest

from petcd.api.encoding import framed
from petcd.api.outbound import Broken
from petcd.api.pb.kv_pb2 import Event, KeyValue
from petcd.api.pb.rpc_pb2 import WatchResponse
from petcd.revisions import batches
from petcd.revisions.batches import Batcher
from petcd.revisions.watch import _taken_apart


def put(revision, value=b"v"):
    return Event(kv=KeyValue(key=b"k", mod_revision=revision, value=value))


@pytest.mark.parametrize("seed", range(5))
def test_a_run_of_events_is_cut_where_single_events_are(monkeypatch, seed):
    monkeypatch.setattr(batches, "BATCH_BYTES", 2000)
    rng = Random(seed)
    revisions = [it for it in range(2, 100) for _ in range(rng.choice([1, 1, 1, 3, 30]))]
    events = [put(it, bytes(rng.randrange(500))) for it in revisions]
    encoded = [it.SerializeToString() for it in events]
    singly, in_runs = Batcher(1), Batcher(1)
    for event, revision in zip(encoded, revisions, strict=True):
        singly.add(event, revision)
    for start in range(0, len(events), 50):
        in_runs.extend(encoded[start : start + 50], revisions[start : start + 50])
    cut = in_runs.take(whole=True)
    assert cut == singly.take(whole=True)
    assert any(it.more for it in cut)
    assert [event for it in cut for event in it.change().revisions.events] == events


def test_responses_keep_their_other_fields():
    first = WatchResponse(events=[put(2), put(3)]).SerializeToString()
    last = WatchResponse(canceled=True, cancel_reason="why", compact_revision=9)
    response, events, revisions = _taken_apart([first, last.SerializeToString()])
    assert (response, revisions) == (last, [2, 3])
    assert [*map(Event.FromString, events)] == [put(2), put(3)]


@pytest.mark.parametrize(
    "event",
    [put(2).SerializeToString()[:-1], put(2).SerializeToString() + b"\x1a\x01\xff", b""],
    ids=["cut", "prev_kv", "empty"],
)
def test_an_event_that_could_not_be_restored_is_refused(event):
    with pytest.raises(Broken):
        _taken_apart([framed(b"\x5a", event)])
