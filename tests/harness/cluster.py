"""Members that belong together, and are all gone when the `with` block ends."""

from petcd.api import errors
from tests.harness.binaries import SERVER
from tests.harness.member import Member
from tests.harness.messages import EVERYTHING
from tests.harness.waiting import eventually


class Cluster:
    """`size` founding members, not started yet. `flags` go to each, and to those that join.

    With `pki`, an Authority, clients and peers use mutual TLS.
    """

    def __init__(self, directory, size=1, *, binary=SERVER, flags=(), pki=None):
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._member_options = {"binary": binary, "flags": flags, "pki": pki}
        self.members = []
        for _ in range(size):
            self.new_member()
        for member in self.members:
            member.flags["initial-cluster"] = ",".join(f"{m.name}={m.peer_url}" for m in self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for member in self:
            member.close()

    def __iter__(self):
        return iter(self.members)

    def __getitem__(self, index):
        return self.members[index]

    def start(self):
        """Start every member that is not running, and wait until all are ready."""
        for member in self:
            if not member.running:
                member.start()
        for member in self:
            member.wait_ready()
        return self

    @property
    def running(self):
        return [member for member in self if member.running]

    def leader(self, among=None):
        """The member that all of `among`, by default all that run, follow."""
        members = among or self.running

        def agreed():
            views = {member.client.status().leader for member in members}
            return next((member for member in members if views == {member.id}), None)

        return eventually(agreed)

    def followers(self):
        leader = self.leader()
        return [member for member in self.running if member is not leader]

    def new_member(self):
        """Ports and a name for a member that the others know nothing of."""
        member = Member(f"m{len(self.members)}", self._directory, **self._member_options)
        self.members.append(member)
        return member

    def add(self, *, learner=False, through=None):
        """Announce a new member. It is returned with the flags to join, but not started."""
        client = (through or self.leader()).client
        member = self.new_member()
        # The strict check refuses until the links between members have been up for a while.
        response = eventually(
            lambda: client.call("Cluster.MemberAdd", peerURLs=[member.peer_url], isLearner=learner),
            despite=errors.Unhealthy,
        )
        member.id = response.member.ID
        names = {m.peer_url: m.name for m in self}
        urls = (url for known in response.members for url in known.peerURLs)
        member.flags["initial-cluster"] = ",".join(f"{names[url]}={url}" for url in urls)
        member.flags["initial-cluster-state"] = "existing"
        return member

    def promote(self, learner, *, through=None):
        client = (through or self.leader()).client
        eventually(
            lambda: client.call("Cluster.MemberPromote", ID=learner.id),
            despite=errors.LearnerNotReady,
        )
        eventually(lambda: not learner.client.status().isLearner)

    def remove(self, member, *, through):
        return eventually(
            lambda: through.client.call("Cluster.MemberRemove", ID=member.id),
            despite=errors.Unhealthy,
        )

    def agreed_contents(self):
        """All keys, by key, once the running members hold the same at the same revision."""
        revision = self.leader().client.revision()
        for member in self.running:
            eventually(lambda m=member: m.client.status().header.revision >= revision)
        first, *others = (
            member.client.get(**EVERYTHING, serializable=True) for member in self.running
        )
        for other in others:
            assert other.header.revision == first.header.revision
            assert other.kvs == first.kvs
        return {kv.key: kv for kv in first.kvs}
