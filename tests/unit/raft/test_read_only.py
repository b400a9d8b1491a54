"""ReadIndex (Raft §8, thesis §6.4)."""

from petcd.api.pb.raft_pb2 import Entry, Message
from petcd.raft.quorum import Group
from tests.unit.raft.member import (
    acknowledge,
    candidate,
    elected,
    kinds,
    member,
    settle,
    tell,
    tick,
)


def answer_heartbeat(raft, follower, token):
    raft.step(follower, Message(kind="HEARTBEAT_REPLY", term=raft.term, token=token))
    return raft.ready().reads


def test_a_read_needs_a_heartbeat_answered_after_it_arrived():
    raft = elected()
    acknowledge(raft, 2, 2)
    raft.read_index(7)
    token = raft.ready().messages[-1][1].token
    assert answer_heartbeat(raft, 2, token - 1) == []
    assert answer_heartbeat(raft, 2, token) == [(7, 2)]


def test_a_learner_confirms_no_read():
    raft = elected(learners=[4])
    acknowledge(raft, 2, 2)
    raft.read_index(7)
    assert answer_heartbeat(raft, 4, dict(settle(raft))[4].token) == []


def test_a_new_leader_serves_no_read_before_it_has_committed_in_its_term():
    raft = elected([1])
    raft.read_index(7)
    assert answer_heartbeat(raft, 2, dict(settle(raft))[2].token) == []
    raft.step(2, Message(kind="APPEND_REPLY", term=raft.term, index=3))
    assert raft.ready().reads == [(7, 3)]


def test_reads_that_arrive_together_share_one_round_of_heartbeats():
    raft = elected()
    acknowledge(raft, 2, 2)
    raft.read_index(7)
    raft.read_index(8)
    sent = settle(raft)
    assert kinds(sent) == ["HEARTBEAT", "HEARTBEAT"]
    assert answer_heartbeat(raft, 2, dict(sent)[2].token) == [(7, 2), (8, 2)]


def test_a_follower_that_reads_is_sent_the_commit_index_that_it_had_deferred():
    raft = elected()
    acknowledge(raft, 2, 2)
    raft.leadership.propose(Entry.REQUESTS, b"x")
    settle(raft)
    tell(raft, 2, "APPEND_REPLY", index=3, defer_commit=True)
    assert "COMMIT" in kinds(tell(raft, 2, "READ_INDEX", token=7))


def test_a_follower_gets_its_read_index_from_the_leader():
    raft, follower = elected(), member(term=2, own_id=3)
    acknowledge(raft, 2, 2)
    tell(follower, 1, "HEARTBEAT")
    follower.read_index(7)
    raft.step(3, dict(settle(follower))[1])
    token = dict(settle(raft))[2].token
    follower.step(1, dict(tell(raft, 2, "HEARTBEAT_REPLY", token=token))[3])
    assert follower.ready().reads == [(7, 2)]


def leader_that_has_heard(*followers, **options):
    """They have answered its last heartbeat, in this order."""
    raft = candidate(**options)
    for follower in followers:
        tell(raft, follower, "VOTE_REPLY")
    for follower in followers:
        acknowledge(raft, follower, 2)
    tick(raft)
    for follower in followers:
        answer_heartbeat(raft, follower, 0)
    return raft


def test_a_read_asks_only_the_quorum_that_answered_first():
    raft = leader_that_has_heard(6, 5, 3, 2, voters=(1, 2, 3, 4, 5), learners=[6])
    raft.read_index(7)
    sent = dict(settle(raft))
    assert list(sent) == [5, 3]
    assert answer_heartbeat(raft, 5, sent[5].token) == []
    assert answer_heartbeat(raft, 3, sent[3].token) == [(7, 2)]
    raft.leadership.stop_deferring()
    assert "HEARTBEAT" not in kinds(settle(raft))


def test_a_read_asks_the_others_when_that_quorum_is_silent_and_then_stays_with_them():
    raft = leader_that_has_heard(3, 2)
    raft.read_index(7)
    assert raft.ready().deferred
    assert raft.leadership.stop_deferring()
    assert answer_heartbeat(raft, 2, dict(settle(raft))[2].token) == [(7, 2)]
    raft.read_index(8)
    assert [to for to, _ in settle(raft)] == [2]


def test_a_read_asks_everyone_after_a_membership_change():
    raft = leader_that_has_heard(3, 2)
    raft.reconfigure(Group(frozenset({1, 2})))
    raft.read_index(7)
    assert [to for to, _ in settle(raft)] == [2]
