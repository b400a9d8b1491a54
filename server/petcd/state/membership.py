"""The replicated facts about the cluster: its members, its version and its alarms."""

from petcd.api import errors
from petcd.api.pb import rpc_pb2
from petcd.api.pb.state_pb2 import Cluster, History, Member, MemberChange
from petcd.raft.quorum import Group, majority_of
from petcd.rare_paths import mark
from petcd.state.errors import Refused
from petcd.storage.buffer import Buffer
from petcd.storage.protocols import META

# The highest cluster version that this release can apply. Raise it with each new kind of entry,
# and propose that kind only once `Membership.version` has reached it.
VERSION = 3
# From this version on, an entry may skip revisions.
SKIPS_VERSION = 2
# From this version on, a cluster may be a standby.
STANDBY_VERSION = 3
# From this version on, prefixes may have quotas.
QUOTAS_VERSION = 3

_KEY = b"cluster"
# The history has a row of its own, so a member of release 0.1.0 passes it on in snapshots.
_HISTORY_KEY = b"history"


def to_api(member: Member) -> rpc_pb2.Member:
    return rpc_pb2.Member(
        ID=member.id,
        name=member.name,
        peerURLs=member.peer_urls,
        clientURLs=member.client_urls,
        isLearner=member.learner,
    )


class Membership:
    def __init__(self, buffer: Buffer) -> None:
        self._rows = buffer.tables[META]
        stored = Cluster.FromString(buffer.get(META, _KEY) or b"")
        self.members = {member.id: member for member in stored.members}
        self.removed = set(stored.removed)
        self.version = max(stored.version, 1)
        self.alarms = {(alarm.memberID, alarm.alarm) for alarm in stored.alarms}
        self.history = History.FromString(buffer.get(META, _HISTORY_KEY) or b"")
        self._derive()

    def _derive(self) -> None:
        published = (member for member in self.members.values() if member.incarnation)
        self.incarnations = {member.id: member.incarnation for member in published}
        self.alarm_types = {alarm for _, alarm in self.alarms}
        self.group = Group(
            voters=frozenset(member.id for member in self.members.values() if not member.learner),
            learners=frozenset(member.id for member in self.members.values() if member.learner),
        )

    def save(self) -> None:
        self.members = dict(sorted(self.members.items()))
        self.version = max(self.version, min(member.version for member in self.members.values()))
        self._derive()
        stored = Cluster(
            members=self.members.values(),
            removed=sorted(self.removed),
            version=self.version,
            alarms=self.list_alarms(),
        )
        self._rows[_KEY] = stored.SerializeToString()

    def require_version(self, version: int, feature: str) -> None:
        """Call it before proposing too: a member of an earlier release cannot even refuse an entry.

        A member that has yet to start is not waited for. If it is old, it will refuse to run.
        """
        old = [it for it in self.members.values() if 0 < it.version < version]
        if old:
            names = ", ".join(sorted(it.name or f"{it.id:x}" for it in old))
            raise Refused(f"a member runs a release without {feature}. Upgrade {names} first")

    def raise_version(self, version: int, feature: str) -> None:
        self.require_version(version, feature)
        self.version = max(self.version, version)
        self.save()

    def begin_history(self, history: History) -> None:
        self.history = history
        self._rows[_HISTORY_KEY] = history.SerializeToString(deterministic=True)

    def list_members(self) -> list[rpc_pb2.Member]:
        return [to_api(member) for member in self.members.values()]

    def find(self, member_id: int) -> Member:
        if member_id not in self.members:
            raise errors.MemberNotFound
        return self.members[member_id]

    # Membership

    def add(self, change: MemberChange) -> None:
        member = change.member
        if member.id in self.members or member.id in self.removed:
            raise errors.MemberExist
        self._check_urls(member)
        if member.learner and len(self.group.learners) >= change.max_learners:
            raise errors.TooManyLearners
        if change.strict and not member.learner:
            self.check_can_add_voter()
        self.members[member.id] = member
        self.save()

    def remove(self, change: MemberChange) -> None:
        member = self.find(change.member.id)
        self.check_can_remove(member, strict=change.strict)
        del self.members[member.id]
        mark("membership: a member is removed")
        self.removed.add(member.id)
        self.alarms = {alarm for alarm in self.alarms if alarm[0] != member.id}
        self.save()
        assert self.group.voters, f"member {member.id:x} was the last voter"

    def update(self, change: MemberChange) -> None:
        member = self.find(change.member.id)
        self._check_urls(change.member)
        member.peer_urls[:] = change.member.peer_urls
        self.save()

    def promote(self, change: MemberChange) -> None:
        member = self.find(change.member.id)
        if not member.learner:
            raise errors.MemberNotLearner
        if change.strict:
            self._check_started(self.group.voters | {member.id}, also=member.id)
        mark("membership: a learner is promoted")
        member.learner = False
        self.save()

    def keep_only(self, change: MemberChange, revision: int, index: int) -> None:
        """Applies force-new-cluster. The others are marked removed, so they cannot come back."""
        if change.history:
            history = History(id=change.history, forks=self.history.forks)
            history.forks.add(
                history=self.history.id,
                incarnations=self.incarnations,
                revision=revision,
                index=index,
            )
            self.begin_history(history)
        forced = change.member
        own = self.members.get(forced.id) or Member(id=forced.id, peer_urls=forced.peer_urls)
        own.learner = False
        own.incarnation = forced.incarnation or own.incarnation
        self.removed = (self.removed | self.members.keys()) - {own.id}
        self.members = {own.id: own}
        self.alarms = {alarm for alarm in self.alarms if alarm[0] not in self.removed}
        self.save()

    def publish(self, published: Member) -> None:
        member = self.find(published.id)
        member.name = published.name
        member.client_urls[:] = published.client_urls
        member.version = published.version
        member.incarnation = member.incarnation or published.incarnation
        self.save()

    def check_can_add_voter(self) -> None:
        # Going from one voter to two cannot be done safely, and has to be possible.
        if len(self.group.voters) > 1:
            self._check_started(self.group.voters | {0})

    def check_can_remove(self, member: Member, *, strict: bool) -> None:
        remaining = self.group.voters - {member.id}
        if not member.learner and (strict or not remaining):
            self._check_started(remaining)

    def _check_started(self, voters: frozenset[int], also: int | None = None) -> None:
        started = {member.id for member in self.members.values() if member.name} | {also}
        if len(voters & started) < majority_of(len(voters)):
            raise errors.MemberNotEnoughStarted

    def _check_urls(self, member: Member) -> None:
        for other in self.members.values():
            if other.id != member.id and set(other.peer_urls) & set(member.peer_urls):
                raise errors.PeerURLExist

    # Alarms

    def list_alarms(self, kind: int = rpc_pb2.NONE) -> list[rpc_pb2.AlarmMember]:
        return [
            rpc_pb2.AlarmMember(memberID=member, alarm=alarm)
            for member, alarm in sorted(self.alarms)
            if kind in (rpc_pb2.NONE, alarm)
        ]

    def alarm(self, request: rpc_pb2.AlarmRequest) -> list[rpc_pb2.AlarmMember]:
        """The alarms that the request lists, raises or clears."""
        alarm = (request.memberID, request.alarm)
        if request.action == request.GET:
            return self.list_alarms(request.alarm)
        if request.action == request.ACTIVATE and request.alarm != rpc_pb2.NONE:
            self.alarms.add(alarm)
        elif request.action == request.DEACTIVATE and alarm in self.alarms:
            self.alarms.remove(alarm)
        else:
            return []
        self.save()
        return [rpc_pb2.AlarmMember(memberID=request.memberID, alarm=request.alarm)]
