"""An administrator who adds, promotes and removes members, and replaces those that lost data."""

import itertools

from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.peer_pb2 import Hello
from petcd.node.peers import standing
from petcd.node.peers.handshake import MAX_PROTOCOL, MIN_PROTOCOL
from tests.simulation.clients import UNKNOWN_OUTCOMES
from tests.simulation.cluster import peer_url
from tests.simulation.disasters import snapshot_with
from tests.simulation.safety import SyncedLog

_LOOK_EVERY_S = 0.3


class Membership:
    def __init__(self, clients):
        # The member that has lost its data, and is yet to be removed.
        self.wiped = None
        self._clients = clients
        self._cluster = clients.cluster
        self._rng = clients.rng
        self._addresses = itertools.count(100)
        self._calls = []
        # A copy of one member's disk, with the member and its group at that time.
        self._copy = None
        self._look()

    def _look(self):
        cluster = self._cluster
        cluster.clock.after(_LOOK_EVERY_S, self._look)
        for host in cluster.running():
            if host.runtime.awake and not host.lost_disk:
                self._start_added(host)
        if self.wiped and (leader := cluster.leader()):
            if self.wiped.id in leader.node.machine.membership.removed:
                cluster.reached["wiped member: removed"] += 1
                self.wiped = None
                self._add(leader)
            elif self._rng.random() < 0.3:
                self._call(leader, "MemberRemove", pb.MemberRemoveRequest(ID=self.wiped.id))

    def _start_added(self, host):
        for member in sorted(
            host.node.machine.membership.members.keys() - self._cluster.hosts.keys()
        ):
            hello = Hello(
                purpose=Hello.INQUIRY, min_protocol=MIN_PROTOCOL, max_protocol=MAX_PROTOCOL
            )
            self._cluster.join(member, host.node.peers.admit(hello).members)

    def _call(self, host, name, request):
        self._calls.append(self._clients.administer(host, f"Cluster.{name}", request))

    def _add(self, host):
        url, learner = peer_url(next(self._addresses)), self._rng.random() < 0.5
        self._call(host, "MemberAdd", pb.MemberAddRequest(peerURLs=[url], isLearner=learner))

    def change(self, host):
        """Sometimes asks for two changes at once, which Raft must take one at a time."""
        if self.wiped or host not in self._clients.serving():
            return False
        group = host.node.machine.membership.group
        for _ in range(self._rng.choice([1, 1, 2])):
            if group.learners and self._rng.random() < 0.8:
                self._call(host, "MemberPromote", pb.MemberPromoteRequest(ID=min(group.learners)))
            elif len(group.voters) > self._rng.randint(1, 4):
                member = self._rng.choice(sorted(group.voters | group.learners))
                self._call(host, "MemberRemove", pb.MemberRemoveRequest(ID=member))
            else:
                self._add(host)
        return True

    def wipe(self, host):
        if self.wiped or not self._can_spare(host):
            return False
        self.wiped = host
        founders = self._cluster.founders
        founder = any(member.id == host.id for member in founders) and self._rng.random() < 0.5
        # Two that were restored alike would rightly form a cluster of their own.
        fill = self._rng.choice([None, snapshot_with(b"restored on %x" % host.id)])
        # Flags that list no peer describe a new cluster of one. `Disaster` has that case.
        host.wipe(founder=founder and len(founders) > 1, fill=fill)
        return True

    def roll_back(self, host):
        """One call makes a copy, and a later one puts it back."""
        if self.wiped or host.lost_disk:
            return False
        if self._copy:
            victim, group, disk = self._copy
            if victim.running and not victim.lost_disk and victim.node.raft.group == group:
                if not (self._can_spare(victim) and self._all_would_notice(victim, disk)):
                    return False
                self.wiped, self._copy = victim, None
                victim.roll_back(disk)
                return True
        self._copy = (host, host.node.raft.group, host.copy_disk())
        return False

    def _all_would_notice(self, victim, disk):
        """Whether each peer has synced some news of the victim that is later than the copy."""
        local = disk.log.local()
        standing.begin_run(local, disk.log.last_index(), self._rng)
        return all(
            standing.rolled_back_in(victim.id, local.runs, SyncedLog(host).local().heard)
            for host in self._cluster.hosts.values()
            if host is not victim and host.id in victim.node.machine.membership.members
        )

    def _can_spare(self, victim):
        """Whether petcd promises to outlast this: a quorum is left, and all have met the victim."""
        membership, hosts = victim.node.machine.membership, self._cluster.hosts
        settled = all(
            call.ended and not isinstance(call.error, UNKNOWN_OUTCOMES) for call in self._calls
        )
        left = membership.group.voters - {victim.id}
        if not (settled and victim.id in membership.members and membership.group.is_quorum(left)):
            return False
        # One that was wiped earlier, and has yet to hear of its removal, has forgotten the victim.
        if any(host.lost_disk and host.running for host in hosts.values()):
            return False
        return membership.members.keys() <= hosts.keys() and all(
            host.id in membership.removed
            or (
                host.node.machine.membership.group == membership.group
                and host.node.machine.membership.members[victim.id].incarnation
            )
            for host in hosts.values()
        )
