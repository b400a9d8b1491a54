"""The leases, users, roles and compaction at a point, from a base and the observations after it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import aclosing, suppress

from petcd.api.pb.auth_pb2 import User
from petcd.api.pb.backup_pb2 import Observation, Segment
from petcd.api.pb.revisions_pb2 import Auth
from petcd.api.pb.state_pb2 import Lease
from petcd.backup.errors import Damaged
from petcd.backup.points import Point
from petcd.backup.records import Passwords
from petcd.backup.restoring.plan import Plan, chain
from petcd.formats.etcd import schema
from petcd.formats.etcd.snapshot_file import SnapshotFile
from petcd.revisions.snapshot import auth_in
from petcd.state.lease.table import PLACEHOLDER_TTL_S

_NAMED = 5


class Observed:
    def __init__(self, plan: Plan, base: SnapshotFile) -> None:
        self._plan = plan
        self.base_auth = self.auth = auth_in(base.bucket)
        leases = map(Lease.FromString, base.bucket(schema.LEASES).values())
        self._leases = {it.id: it.ttl for it in leases}
        # The TTL of each lease that has been heard of, whether or not it was listed.
        self._ttls = dict(self._leases)
        self.compacted = 0
        self.warnings: list[str] = []

    def add(self, segment: Segment) -> None:
        self._ttls.update(segment.lease_ttls)
        for observation in segment.observations:
            if self._plan.target.covers(Point(observation.revision, observation.unix_ms)):
                self._add(observation)

    def _add(self, observation: Observation) -> None:
        kind, auth = observation.WhichOneof("found"), observation.auth
        if kind == "compacted":
            self.compacted = max(self.compacted, observation.compacted)
        elif kind == "auth":
            if (auth.revision, auth.enabled) > (self.auth.revision, self.auth.enabled):
                # A part of a message would keep all of its segment in memory.
                earlier, self.auth = self.auth, Auth.FromString(auth.SerializeToString())
                if not auth.has_quotas:
                    self.auth.quotas.extend(earlier.quotas)
        else:
            leases = observation.all_leases if kind == "all_leases" else observation.leases
            self._ttls.update(leases.ttls)
            # The base may be later than this, and have keys of a lease that this lacks.
            if observation.unix_ms >= self._plan.base.point.unix_ms:
                if kind == "all_leases":
                    self._leases.clear()
                self._leases.update(leases.ttls)
                for lease in leases.ended:
                    self._leases.pop(lease, None)

    def leases(self, in_use: Iterable[int]) -> Mapping[int, int]:
        """The TTL of each lease. `in_use` are those of the keys that the segments have put."""
        unlisted = set(in_use) - self._leases.keys()
        if unknown := [f"{it:x}" for it in sorted(unlisted - self._ttls.keys())]:
            self.warnings.append(
                f"these leases ended before the backup could ask for their TTLs, and get "
                f"{PLACEHOLDER_TTL_S} s: {_some(unknown)}"
            )
        return self._leases | {it: self._ttls.get(it, PLACEHOLDER_TTL_S) for it in unlisted}

    async def find_passwords(self) -> None:
        """Only a snapshot has them, and one may not have been taken at this very auth revision."""
        auth, archive = self.auth, self._plan.line.archive
        if auth.has_passwords or not auth.users:
            return
        earlier: Auth | None = self.base_auth
        later = earlier if self.base_auth.revision == auth.revision else None
        if not later:
            before, after = await self._passwords_around(auth.revision)
            later = Auth.FromString(await archive.read_bytes(after.piece)) if after else None
            if later and later.revision == auth.revision:
                earlier = later
            elif before and before.auth_revision > self.base_auth.revision:
                earlier = Auth.FromString(await archive.read_bytes(before.piece))
        if unsure := list(_fill_passwords(auth, earlier, later)):
            self.warnings.append(
                "no snapshot was taken between this change of users and the next. The passwords of "
                f"these users may be older or newer than this point, or unset: {_some(unsure)}"
            )

    async def _passwords_around(self, revision: int) -> tuple[Passwords | None, Passwords | None]:
        """The last from before this auth revision, and the first from then on."""
        line, before = self._plan.line, None
        async with aclosing(chain(line, self._plan.base.record, line.last_record)) as records:
            with suppress(Damaged):
                async for record in records:
                    if record.passwords and record.passwords.auth_revision >= revision:
                        return before, record.passwords
                    before = record.passwords
        return before, None


def _fill_passwords(auth: Auth, earlier: Auth | None, later: Auth | None) -> Iterator[str]:
    """Yields the users for whom the two differ. They get the earlier password if there is one."""
    olds, news = ({it.name: it for it in side.users} if side else {} for side in (earlier, later))
    for user in auth.users:
        old, new = olds.get(user.name), news.get(user.name)
        known = old or new or User()
        user.password = known.password
        if known.HasField("options"):
            user.options.CopyFrom(known.options)
        if not (old and new and old.password == new.password):
            yield user.name.decode(errors="replace")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
