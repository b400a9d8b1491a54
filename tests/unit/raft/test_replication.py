"""Appends, the commit index and flow control."""

import pytest

from petcd.api.pb.raft_pb2 import Entry, Message
from petcd.raft import leadership, log
from petcd.raft.core import LostEntriesError
from petcd.raft.log import DivergedError
from petcd.raft.progress import MAX_INFLIGHT_MESSAGES
from tests.unit.raft.member import acknowledge, apply, elected, kinds, member, settle, tell, tick

# The follower (Raft §5.3)


@pytest.mark.parametrize(
    ("index", "log_term", "accepted"), [(3, 2, True), (2, 1, True), (3, 3, False), (4, 2, False)]
)
def test_an_append_is_accepted_only_after_an_entry_that_the_log_has(index, log_term, accepted):
    raft = member([1, 2], term=3)
    [(_, reply)] = tell(raft, 2, "APPEND", index=index, log_term=log_term)
    assert reply.reject is not accepted


def test_a_conflicting_tail_is_replaced():
    raft = member([1, 2, 2], term=2)
    entries = [Entry(index=3, term=3)]
    raft.step(2, Message(kind="APPEND", term=3, index=2, log_term=1, entries=entries, commit=9))
    assert raft.ready().write.entries == entries
    assert (raft.log.end, raft.log.commit, raft.log.stable) == ((3, 3), 3, 2)


def test_a_late_append_cuts_nothing_off():
    raft = member([1, 1, 1])
    tell(raft, 2, "APPEND", index=1, log_term=1, entries=[Entry(index=2, term=1)])
    assert raft.log.last == 4


def test_an_append_commits_no_entry_that_it_has_not_compared():
    raft = member([1, 2], term=3)
    tell(raft, 2, "APPEND", index=2, log_term=1, commit=3)
    assert raft.log.commit == 2


@pytest.mark.parametrize(("log_term", "commit"), [(2, 2), (3, 1)])
def test_a_commit_message_counts_only_for_the_same_entry(log_term, commit):
    raft = member([2], term=3)
    tell(raft, 2, "COMMIT", commit=2, log_term=log_term)
    assert raft.log.commit == commit


@pytest.mark.parametrize(
    "append",
    [
        {"index": 1, "log_term": 1, "entries": [Entry(index=2, term=2)]},
        {"index": 2, "log_term": 2},
    ],
)
def test_a_leader_that_contradicts_a_committed_entry_is_an_error(append):
    raft = member([1], term=2)
    tell(raft, 2, "HEARTBEAT", commit=2)
    with pytest.raises(DivergedError, match="of 2 committed"):
        tell(raft, 2, "APPEND", **append)
    assert raft.log.end == (1, 2)


def test_a_follower_that_acknowledges_more_than_the_leader_has_is_an_error():
    with pytest.raises(DivergedError, match="entry 3, which is not here"):
        acknowledge(elected(), 2, 3)


def test_a_log_shorter_than_what_was_acknowledged_is_fatal():
    with pytest.raises(LostEntriesError):
        member().step(2, Message(kind="HEARTBEAT", term=1, commit=5))


# The disk (thesis §3.8 and §10.2.1)


def test_entries_that_arrive_during_a_sync_wait_for_the_next():
    raft = member()

    def append(index):
        entries = [Entry(index=index, term=1)]
        raft.step(2, Message(kind="APPEND", term=1, index=index - 1, log_term=1, entries=entries))

    append(2)
    assert raft.ready().messages == []
    append(3)
    raft.synced()
    assert [reply.index for _, reply in raft.ready().messages] == [2]
    raft.synced()
    assert [reply.index for _, reply in raft.ready().messages] == [3]


def test_the_sync_of_an_overwritten_entry_does_not_count_for_its_replacement():
    raft = member()
    for term in (2, 3):
        entries = [Entry(index=2, term=term)]
        raft.step(term, Message(kind="APPEND", term=term, index=1, log_term=1, entries=entries))
        raft.ready()
    raft.synced()
    assert raft.log.stable == 1
    assert raft.ready().write.entries == entries


def test_an_entry_leaves_the_cache_only_once_it_is_synced(monkeypatch):
    monkeypatch.setattr(log, "CACHE_BYTES", 1)
    raft = elected()
    raft.leadership.propose(Entry.REQUESTS, b"syncing")
    raft.ready()
    raft.leadership.propose(Entry.REQUESTS, b"unwritten")
    raft.synced()
    assert [entry.data for entry in raft.ready().write.entries] == [b"unwritten"]


def test_the_leader_replicates_while_it_writes():
    raft = elected()
    acknowledge(raft, 2, 2)
    raft.leadership.propose(Entry.REQUESTS, b"x")
    ready = raft.ready()
    assert ready.write.entries == list(dict(ready.messages)[2].entries) != []


def test_the_leader_counts_itself_and_applies_only_once_synced():
    raft = elected()
    raft.leadership.propose(Entry.REQUESTS, b"x")
    assert raft.ready().write
    acknowledge(raft, 2, 3)
    assert raft.log.commit == 2
    acknowledge(raft, 3, 3)
    assert raft.log.commit == 3
    assert [entry.index for entry in apply(raft)] == [2]


# Committing (Raft §5.3, §5.4.2 and §8)


def test_a_leader_begins_its_term_with_an_empty_entry():
    raft = elected([1])
    assert raft.log.entries(3, raft.log.last, 0) == [Entry(index=3, term=2, kind="EMPTY")]


@pytest.mark.parametrize(("voters", "needed"), [(2, 1), (3, 1), (4, 2), (5, 2)])
def test_an_entry_is_committed_once_a_majority_has_it(voters, needed):
    raft = member(voters=range(1, voters + 1), pre_vote=False)
    while not raft.leadership:
        tick(raft)
        for voter in range(2, voters + 1):
            tell(raft, voter, "VOTE_REPLY")
    for follower in range(2, 2 + needed):
        assert raft.log.commit == 1
        acknowledge(raft, follower, 2)
    assert raft.log.commit == 2


def test_an_entry_of_an_earlier_term_is_not_committed_by_counting():
    raft = elected([2], term=3)
    acknowledge(raft, 2, 2)
    assert raft.log.commit == 1
    acknowledge(raft, 2, 3)
    assert raft.log.commit == 3


def test_a_heartbeat_commits_only_what_its_follower_has_acknowledged():
    raft = elected()
    acknowledge(raft, 2, 2)
    assert {to: heartbeat.commit for to, heartbeat in tick(raft)} == {2: 2, 3: 0}


def test_a_follower_that_has_no_use_for_the_commit_index_is_sent_it_later():
    raft = elected()
    assert kinds(acknowledge(raft, 2, 2)) == ["COMMIT"]
    raft.leadership.propose(Entry.REQUESTS, b"x")
    settle(raft)
    assert tell(raft, 2, "APPEND_REPLY", index=3, defer_commit=True) == []
    assert raft.ready().deferred
    assert raft.leadership.stop_deferring()
    assert settle(raft) == [(2, Message(kind="COMMIT", term=2, commit=3, log_term=2))]


# Finding where the logs match (Raft §5.3), and flow control (thesis §10.2.2)


def test_a_rejection_skips_whole_terms():
    raft, follower = elected([1] * 3 + [4] * 20, term=4), member([1] * 3 + [2] * 30, own_id=2)
    [(_, rejection)] = tell(follower, 1, "APPEND", term=5, index=24, log_term=4)
    raft.step(2, rejection)
    assert [probe.index for _, probe in settle(raft)] == [4]


def test_late_replies_do_not_set_a_follower_back():
    raft = elected([1, 1])
    acknowledge(raft, 2, 4)
    assert tell(raft, 2, "APPEND_REPLY", reject=True, index=3, hint=1, log_term=1) == []
    assert acknowledge(raft, 2, 2) == []
    assert raft.leadership.followers[2].match == 4


def test_only_the_rejection_of_the_latest_probe_brings_another():
    raft = elected([1, 1])
    rejection = {"reject": True, "index": 3, "hint": 2, "log_term": 1}
    assert [probe.index for _, probe in tell(raft, 2, "APPEND_REPLY", **rejection)] == [2]
    assert tell(raft, 2, "APPEND_REPLY", **rejection) == []


def test_a_lost_append_is_noticed_and_sent_again():
    raft = elected()
    acknowledge(raft, 2, 2)
    raft.leadership.propose(Entry.REQUESTS, b"lost")
    settle(raft)
    [probe] = [message for _, message in tick(raft, 2) if message.kind == Message.APPEND]
    [(_, again)] = tell(raft, 2, "APPEND_REPLY", reject=True, index=probe.index, hint=2, log_term=2)
    assert [entry.data for entry in again.entries] == [b"lost"]


def test_a_silent_follower_is_sent_a_bounded_amount():
    raft = elected()
    acknowledge(raft, 2, 2)
    appends = 0
    for _ in range(2 * MAX_INFLIGHT_MESSAGES):
        raft.leadership.propose(Entry.REQUESTS, b"x")
        appends += sum(to == 2 and bool(message.entries) for to, message in settle(raft))
    assert appends == MAX_INFLIGHT_MESSAGES


def test_a_leader_refuses_proposals_while_too_much_is_unapplied(monkeypatch):
    monkeypatch.setattr(leadership, "MAX_UNAPPLIED_BYTES", 1000)
    raft = elected()
    assert raft.leadership.propose(Entry.REQUESTS, bytes(1000))
    assert not raft.leadership.propose(Entry.REQUESTS, b"x")
    settle(raft)
    acknowledge(raft, 2, 3)
    apply(raft)
    assert raft.leadership.propose(Entry.REQUESTS, b"x")


# Messages that no sound member sends must not reach an assertion.


@pytest.mark.parametrize("indexes", [[4], [3, 5], [2, 2]])
def test_an_append_with_a_gap_is_an_error(indexes):
    entries = [Entry(index=index, term=1) for index in indexes]
    with pytest.raises(DivergedError, match="it sent entry"):
        tell(member([1]), 2, "APPEND", index=2, log_term=1, entries=entries)


@pytest.mark.parametrize("kind", ["APPEND", "COMMIT", "FAREWELL", "SNAPSHOT"])
def test_a_missing_entry_does_not_pass_for_one_of_term_0(kind):
    raft = member()
    tell(raft, 2, kind, index=9, commit=9, log_term=0)
    assert raft.log.commit <= raft.log.last
