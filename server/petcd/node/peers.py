"""Decides whom this member talks to, and keeps out any member that has lost its data.

A data directory has a random incarnation, which goes in every handshake. The first one seen for a
member ID is stored, and no other is accepted for that ID.
"""

import logging
from collections.abc import Callable

from petcd.api.pb.peer_pb2 import Hello, Welcome
from petcd.api.pb.state_pb2 import Member
from petcd.node.faults import LostData, Removed
from petcd.node.protocols import Network, Runtime
from petcd.node.roster import Roster
from petcd.storage.journal import Journal

MIN_PROTOCOL = MAX_PROTOCOL = 1

# A removed member lingers, so that the answer to its removal can still get out.
_LINGER_S = 0.5

_REASONS = {
    Welcome.NO_COMMON_PROTOCOL: "no peer protocol in common; upgrade the older member",
    Welcome.OTHER_CLUSTER: (
        "cluster ID mismatch: the peer has {theirs:x} and this member {ours:x}. Founders need "
        "the same initial-cluster and initial-cluster-token"
    ),
    Welcome.OTHER_RECEIVER: "member {member:x} answers at that URL; check the peer URLs",
    Welcome.REMOVED: "the cluster has removed this member",
    Welcome.LOST_DATA: "one of the two has lost its data, and must be removed and added anew",
}

log = logging.getLogger(__name__)


class Peers:
    def __init__(
        self, journal: Journal, roster: Callable[[], Roster], network: Network, runtime: Runtime
    ) -> None:
        self._journal = journal
        self._roster = roster
        self._network = network
        self._runtime = runtime
        self.local = journal.local()
        if self.local.removed:
            raise Removed
        if self.local.superseded:
            raise LostData(self.local.member_id)
        # A peer may have joined or moved while we were away. If it leads, we learn of that only
        # by answering it, at the URLs that it gave in its handshake.
        self._announced: dict[int, list[str]] = {}
        self.on_removed: list[Callable[[], None]] = []
        self._complaints: dict[int, int] = {}

    @property
    def members(self) -> dict[int, Member]:
        return self._roster().members or {seed.id: seed for seed in self.local.seeds}

    def refresh(self) -> None:
        """The roster has changed."""
        removed, own_id = self._roster().removed, self.local.member_id
        # The only voter left may need our farewell, so we stay until it says that it knows.
        if own_id in removed and len(self._roster().group.voters) > 1:
            self._leave()
            return
        urls = {member.id: list(member.peer_urls) for member in self.members.values()}
        for peer, announced in self._announced.items():
            urls[peer] = list(dict.fromkeys(urls.get(peer, []) + announced))
        self._network.connect({peer: urls[peer] for peer in urls.keys() - removed - {own_id}})

    def hello(self, peer: int, purpose: Hello.Purpose.ValueType) -> Hello:
        own = self.members.get(self.local.member_id)
        return Hello(
            purpose=purpose,
            min_protocol=MIN_PROTOCOL,
            max_protocol=MAX_PROTOCOL,
            cluster_id=self.local.cluster_id,
            sender=self.local.member_id,
            receiver=peer,
            incarnation=self.local.incarnation,
            peer_urls=own.peer_urls if own else [],
        )

    def admit(self, hello: Hello) -> Welcome:
        welcome = Welcome(
            verdict=self._judge(hello),
            protocol=min(hello.max_protocol, MAX_PROTOCOL),
            cluster_id=self.local.cluster_id,
            sender=self.local.member_id,
            incarnation=self.local.incarnation,
        )
        if welcome.verdict != Welcome.ADMITTED:
            return welcome
        if hello.purpose == Hello.INQUIRY:
            welcome.members.extend(self.members.values())
            for member in welcome.members:
                member.incarnation = self._incarnation_of(member.id)
        else:
            self._announced[hello.sender] = list(hello.peer_urls)
            self.refresh()
        return welcome

    def _judge(self, hello: Hello) -> Welcome.Verdict.ValueType:
        if hello.max_protocol < MIN_PROTOCOL or hello.min_protocol > MAX_PROTOCOL:
            return Welcome.NO_COMMON_PROTOCOL
        if hello.purpose == Hello.INQUIRY and hello.cluster_id != self.local.cluster_id:
            return Welcome.ADMITTED
        if hello.cluster_id != self.local.cluster_id:
            return Welcome.OTHER_CLUSTER
        if hello.sender in self._roster().removed:
            return Welcome.REMOVED
        if hello.purpose == Hello.INQUIRY:
            return Welcome.ADMITTED
        if hello.receiver != self.local.member_id or hello.sender == self.local.member_id:
            return Welcome.OTHER_RECEIVER
        if not self._recognise(hello.sender, hello.incarnation):
            return Welcome.LOST_DATA
        return Welcome.ADMITTED

    def welcomed(self, peer: int, welcome: Welcome) -> bool:
        """Whether to use the connection on which `peer` gave this answer."""
        verdict = welcome.verdict
        if verdict == Welcome.REMOVED:
            self._leave()
        elif verdict == Welcome.LOST_DATA:
            self.local.superseded = True
            self._store()
            self._runtime.stop(LostData(self.local.member_id))
        elif verdict == Welcome.ADMITTED and not self._recognise(peer, welcome.incarnation):
            verdict = Welcome.LOST_DATA
        if verdict != self._complaints.get(peer, Welcome.ADMITTED):
            self._complaints[peer] = verdict
            if verdict != Welcome.ADMITTED:
                reason = _REASONS.get(verdict, "refused").format(
                    theirs=welcome.cluster_id, ours=self.local.cluster_id, member=welcome.sender
                )
                fields = {"remote-peer-id": f"{peer:x}", "reason": reason}
                log.warning("peer handshake failed", extra={"fields": fields})
        return verdict == Welcome.ADMITTED

    def _incarnation_of(self, peer: int) -> int:
        member = self.members.get(peer)
        return (member and member.incarnation) or self.local.incarnations.get(peer, 0)

    def _recognise(self, peer: int, incarnation: int) -> bool:
        if known := self._incarnation_of(peer):
            return known == incarnation
        self.local.incarnations[peer] = incarnation
        self._store()
        return True

    def _leave(self) -> None:
        if not self.local.removed:
            self.local.removed = True
            self._store()
            for listener in self.on_removed:
                listener()
            self._runtime.later(_LINGER_S, lambda: self._runtime.stop(Removed()))

    def _store(self) -> None:
        # Once in the life of a peer, so the loop can afford to wait for the disk.
        self._journal.write_local(self.local)
        self._journal.sync()
