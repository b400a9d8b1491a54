"""The classic hard cases. Each story runs as it is, and again without the rule that it needs."""

from unittest.mock import patch

import pytest

from petcd.api.pb.raft_pb2 import Message
from petcd.raft import leadership
from petcd.raft.log import DivergedError
from tests.simulation.edits import Edit, edited
from tests.unit.raft.cluster import Cluster
from tests.unit.raft.member import ELECTION_TICKS


def led_by_1(voters, spares=0):
    """Every voter has applied entry 2, with which member 1 began term 2."""
    cluster = Cluster(voters, spares)
    assert cluster.elect(1, *range(2, voters + 1))
    cluster.run(*cluster)
    return cluster


def carries(message, index):
    return any(entry.index == index for entry in message.entries)


@patch.multiple(leadership, MAX_APPEND_BYTES=1, MAX_PROBE_BYTES=0)
def figure_8_until_c(lose):
    """Figure 8 of the Raft paper. Each entry travels alone, so it can be lost alone."""
    cluster = Cluster(5)
    # (a) 1 leads, and its entry at index 2 reaches only 2.
    assert cluster.elect(1, 2, 3)
    cluster.run(1, 2)
    # (b) 5 is elected by 3 and 4, and its own entry at index 2 reaches nobody.
    assert cluster.elect(5, 3, 4)
    cluster.run()
    # (c) 1 leads again, and copies its old entry to 3. A majority now holds it.
    assert cluster.elect(1, 2, 3)
    cluster.run(1, 2, 3, lose=lose)
    assert [cluster[each].log.term_at(2) for each in cluster] == [2, 2, 2, 0, 3]
    return cluster


def test_figure_8_an_entry_on_a_majority_is_overwritten():
    cluster = figure_8_until_c(lose=lambda message: carries(message, 3) or message.commit > 1)
    # (d) 1 is gone before an entry of its new term has spread. 5's log ends in a later term than
    # the others', so it wins, and replaces the entry that the majority held.
    assert cluster.elect(5, 2, 3, 4)
    cluster.run(2, 3, 4, 5)
    assert cluster.applied[2].term == 3


def test_figure_8_an_entry_of_the_leaders_term_protects_those_before_it():
    cluster = figure_8_until_c(lose=lambda message: False)
    # (e) The entry of 1's new term has reached the majority too, so 5 can no longer win.
    assert cluster.applied[2].term == 2
    assert not cluster.elect(5, 2, 3, 4), "a member without a committed entry was elected"


def test_a_stale_leader_serves_no_read():
    cluster = led_by_1(3)
    # 1 is cut off, and its clock stands still. The others go on without it.
    assert cluster.elect(2, 3)
    cluster.propose(2, b"new value")
    cluster.run(2, 3)
    assert cluster[1].leadership
    cluster.read(1)
    cluster.run(2, 3)
    # With the network back, the heartbeats for its next read only show it the new term.
    cluster.read(1)
    cluster.run(1, 2, 3)
    assert (cluster[1].leadership, cluster.reads_served) == (None, 0)


def test_a_new_leader_reads_what_its_predecessor_committed():
    cluster = led_by_1(3)
    # 1 commits a write and answers its client, but is gone before it can tell the followers.
    cluster.propose(1, b"acknowledged")
    cluster.run(1, 2, 3, lose=lambda message: message.kind == Message.COMMIT)
    assert cluster.elect(2, 3)
    assert cluster[2].log.commit < max(cluster.applied)
    # A quorum confirms that 2 leads, before 2 has committed anything itself.
    cluster.read(2)
    appends = cluster.run(2, 3, lose=lambda message: message.kind == Message.APPEND)
    cluster.run(2, 3, late=appends)
    assert cluster.reads_served == 1


def test_a_member_that_returns_from_a_partition_deposes_nobody():
    cluster = led_by_1(3)
    # 3 times out again and again, but wins no pre-vote, and so keeps its term.
    cluster.tick(1, 2, ticks=10 * ELECTION_TICKS)
    cluster.tick(1, 2, 3)
    assert cluster[1].leadership, "the leader was deposed"
    assert [(raft.term, raft.leader) for raft in cluster.values()] == [(2, 1)] * 3


def test_a_member_that_has_lost_only_the_leader_deposes_nobody():
    cluster = led_by_1(3)
    # 3's log is complete, so only the heartbeats that 2 still hears keep 2 from voting for it.
    cluster.time_out(3)
    cluster.run(2, 3)
    cluster.tick(1, 2)
    assert cluster[1].leadership, "the leader was deposed"


def test_a_membership_change_across_an_election_leaves_no_two_majorities():
    cluster = led_by_1(3, spares=2)
    # 1 proposes to add 4. The entry reaches 2, but 1 never learns of that.
    assert cluster.propose_voter(1, 4)
    cluster.run(1, 2, lose=lambda message: message.kind == Message.APPEND_REPLY)
    # 2 is elected with that change still open, and is asked at once to add 5 as well.
    assert cluster.elect(2, 3)
    cluster.propose_voter(2, 5)
    # It commits its log with 3, who does not hear of the commit.
    cluster.run(2, 3, lose=lambda message: message.commit > 2)
    assert (4 in cluster[2].group.voters, cluster[3].group.voters) == (True, {1, 2, 3})
    # The network splits. 1 and 3 are a majority of the old group. Had both changes been made, 2, 4
    # and 5 would be a majority of the new one.
    cluster.propose(2, b"on the side of the new members")
    cluster.tick(2, 4, 5, ticks=2)
    assert cluster[4].log.last == cluster[2].log.last
    assert cluster.elect(3, 1)
    cluster.run(1, 3)
    assert cluster[3].log.applied == cluster[3].log.last


def appends_and_a_snapshot_on_their_way_to_3():
    """1 has entries 3 and 4, and 2 has only entry 3. The snapshot is of entry 3."""
    cluster = led_by_1(3)
    cluster.propose(1, b"in the snapshot")
    cluster.propose(1, b"after the snapshot")
    lost = cluster.run(1, 2, lose=lambda message: carries(message, 4))
    appends = [sent for sent in lost if sent.receiver == 3 and sent.message.entries]
    # 1 compacts its log, takes the appends for lost, and so has to send a snapshot.
    cluster[1].log.compact(3)
    cluster[1].tick()
    cluster[1].tick()
    lost = cluster.run(1, 3, lose=lambda message: message.kind == Message.SNAPSHOT)
    [snapshot] = [sent for sent in lost if sent.message.kind == Message.SNAPSHOT]
    return cluster, appends, snapshot


def test_a_snapshot_that_appends_have_overtaken_takes_back_no_acknowledgement():
    cluster, appends, snapshot = appends_and_a_snapshot_on_their_way_to_3()
    # The appends arrive first, and 1 commits entry 4 because 3 has acknowledged it.
    cluster.run(1, 3, late=appends)
    assert cluster.applied[4].data == b"after the snapshot"
    cluster.run(1, 3, late=[snapshot])
    # 1 is gone. Only 3's copy of entry 4 keeps 2 from being elected without it.
    assert cluster.elect(2, 3) or cluster.elect(3, 2)
    cluster.run(2, 3)
    assert cluster[2].log.applied == 5


def test_appends_that_a_snapshot_has_overtaken_do_no_harm():
    cluster, appends, snapshot = appends_and_a_snapshot_on_their_way_to_3()
    cluster.run(1, 3, late=[snapshot])
    # The first append follows entry 2, whose term 3 no longer knows.
    cluster.run(1, 3, late=appends)
    assert (cluster[3].log.base, cluster[3].log.last, cluster[1].log.commit) == (3, 4, 4)


RAFT, LEADER, READS = "raft.core:Raft.", "raft.leadership:Leadership.", "raft.read_only:ReadOnly."
# For each rule: the story that needs it, the harm that is done without it, and how to remove it.
RULES = {
    "only an entry of the leader's term is committed by counting": (
        test_figure_8_an_entry_on_a_majority_is_overwritten,
        "two entries were applied at index 2",
        Edit(LEADER + "_advance_commit", "index >= self._term_start", "True"),
    ),
    "a vote goes only to a log at least as recent": (
        test_figure_8_an_entry_of_the_leaders_term_protects_those_before_it,
        "a member without a committed entry was elected",
        Edit(RAFT + "_handle_vote_request", ">= self.log.end", "is not None"),
    ),
    "a quorum confirms each read": (
        test_a_stale_leader_serves_no_read,
        "a read at index 2 misses entry 4",
        Edit(READS + "advance", "reached_by_majority(rounds)", "self.round"),
    ),
    "a read needs heartbeats that were sent after it arrived": (
        test_a_stale_leader_serves_no_read,
        "a read at index 2 misses entry 4",
        Edit(READS + "add_request", "self.round + 1", "self.round"),
    ),
    "a read waits for the first entry of the term": (
        test_a_new_leader_reads_what_its_predecessor_committed,
        "a read at index 2 misses entry 3",
        Edit(READS + "add_request", "max(self._log.commit, self._term_start)", "self._log.commit"),
    ),
    "a campaign begins with a pre-vote": (
        test_a_member_that_returns_from_a_partition_deposes_nobody,
        "the leader was deposed",
        Edit(RAFT + "tick", "self._timing.pre_vote or", "self.term == 1 or"),
    ),
    "a member that hears its leader ignores candidates": (
        test_a_member_that_has_lost_only_the_leader_deposes_nobody,
        "the leader was deposed",
        Edit(RAFT + "_handle_other_term", "self._in_lease()", "False"),
    ),
    "a new leader applies what it inherited before it changes the membership": (
        test_a_membership_change_across_an_election_leaves_no_two_majorities,
        "two entries were applied at index 6",
        Edit(LEADER + "__init__", "_pending_conf_index = log.last", "_pending_conf_index = 0"),
    ),
    "a snapshot of an entry in the log keeps the log": (
        test_a_snapshot_that_appends_have_overtaken_takes_back_no_acknowledgement,
        "two entries were applied at index 4",
        Edit(RAFT + "_handle_snapshot", "log.matches(snapshot.index, snapshot.term)", "False"),
    ),
    "an append from before the base is acknowledged without comparing": (
        test_appends_that_a_snapshot_has_overtaken_do_no_harm,
        "it has another entry 2",
        Edit(RAFT + "_handle_append", "previous < log.base", "False"),
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_story_fails_without_its_rule(rule):
    story, harm, edit = RULES[rule]
    with edited([edit]), pytest.raises((AssertionError, DivergedError), match=harm):
        story()
