"""The replicated state of a standby, and the steps that change it.

    SEEDING <-> FOLLOWING -> HOLDING -> FENCING -> DRAINING -> PROMOTED
                  ^   ^         |          |          |           |
                  |   +---------+-- ABORTING <--------+           |
                  +------------ HANDING_BACK <-- FEEDING <--------+

Each step is checked against the state as it is applied. So a promotion and its abort exclude each
other, whoever proposed them, and a step that comes late or twice is refused.
"""

from collections.abc import Callable, Generator
from typing import Any

from petcd.api import errors, fence
from petcd.api.enums import in_words
from petcd.api.pb.revisions_pb2 import Change
from petcd.api.pb.rpc_pb2 import CORRUPT
from petcd.api.pb.standby_pb2 import (
    ABORTING,
    DRAINING,
    FEEDING,
    FENCING,
    FOLLOWING,
    HANDING_BACK,
    HOLDING,
    NONE,
    PROMOTED,
    SEEDING,
    Attempt,
    AttemptResponse,
    State,
)
from petcd.api.pb.state_pb2 import Standby, StandbyStep
from petcd.rare_paths import mark
from petcd.state.auth.store import AuthStore
from petcd.state.errors import Refused
from petcd.state.membership import STANDBY_VERSION, Membership
from petcd.state.mvcc.store import Store
from petcd.state.quotas import Quotas
from petcd.state.replay import Mismatch, OutOfTurn, Replay
from petcd.storage.protocols import META

_KEY = b"standby"
_REMEMBERED_TAGS = 16
_REMEMBERED_COMPACTIONS = 64

_PROMOTING = (HOLDING, FENCING, DRAINING, ABORTING)
_RELAYING = (SEEDING, FOLLOWING, *_PROMOTING)
# The states that an attempt may move on to. It may also be aborted.
_NEXT = {
    FOLLOWING: (FOLLOWING, HOLDING),
    HOLDING: (FENCING,),
    FENCING: (DRAINING,),
    DRAINING: (DRAINING, PROMOTED),
    ABORTING: (FOLLOWING,),
    FEEDING: (FEEDING, HANDING_BACK),
    HANDING_BACK: (FOLLOWING,),
}


class NotWritable(errors.Status):
    """A write was proposed before its member knew that the cluster had become a standby."""

    def __init__(self) -> None:
        super().__init__(errors.Code.UNAVAILABLE, errors.NOT_PASSED_ON)


def seeding_error() -> errors.EtcdError:
    return errors.Status(errors.Code.UNAVAILABLE, "petcd: the standby is still seeding")


class StandbyState:
    def __init__(
        self, store: Store, auth: AuthStore, quotas: Quotas, membership: Membership
    ) -> None:
        self._store = store
        self._auth = auth
        self._quotas = quotas
        self._membership = membership
        self._replay = Replay(store)
        self.record = Standby.FromString(store.buffer.get(META, _KEY) or b"")
        # The store has jumped over revisions. `Node` clears this once it has dropped the watchers.
        self.history_broken = False
        self._derive()

    def _derive(self) -> None:
        """These are fields and not properties, since every request looks at one."""
        state = self.record.state
        self.in_use = self.record.ByteSize() > 0
        self.is_seeding = state == SEEDING
        # The source has the last word: on writes, on leases, and on what a read must see.
        self.relays = state in _RELAYING
        self.holds_writes = state in _PROMOTING or state == HANDING_BACK
        self.takes_writes = state in (NONE, PROMOTED, FEEDING)
        self.diverts_writes = state not in (NONE, PROMOTED)
        self.has_duties = self.diverts_writes or self.record.attempt.fence_pending

    @property
    def running(self) -> Attempt | None:
        attempt = self.record.attempt
        return attempt if attempt.tag and attempt.outcome == Attempt.RUNNING else None

    @property
    def has_passwords(self) -> bool:
        """Whether the users' passwords are the source's, which only a snapshot of it tells."""
        return not self._auth.users or self.record.passwords_revision == self._auth.revision

    @property
    def fenced_by(self) -> list[int]:
        """The tags of the promotions that have fenced this cluster."""
        alarms = sorted(self._membership.alarms)
        return [tag for tag, kind in alarms if kind == CORRUPT and fence.is_fence(tag)]

    @property
    def is_empty(self) -> bool:
        store, auth = self._store, self._auth
        others = store.leases.by_id, auth.users, auth.roles, store.accounts.all
        return store.revision == 1 and not any(others)

    def check_alarm(self, member_id: int) -> None:
        """A fence's request may come late, when the cluster has long given way. Nobody lifts it."""
        if fence.is_fence(member_id) and (self.relays or member_id in self.record.demotions):
            mark("standby: a fence comes too late")
            raise Refused("this cluster has become a standby, so there is nothing to fence")

    def apply(self, step: StandbyStep) -> Generator[None, None, bytes]:
        """Returns an AttemptResponse without its header."""
        kind = step.WhichOneof("step")
        assert kind
        if kind == "change":
            yield from self._change(step.change)
        else:
            make: Callable[[Any], None] = getattr(self, f"_{kind}")
            make(getattr(step, kind))
            self._save()
        attempt = self.record.attempt if kind in ("begin", "advance") else None
        return AttemptResponse(attempt=attempt).SerializeToString()

    def _save(self) -> None:
        self._store.buffer.tables[META][_KEY] = self.record.SerializeToString()
        self._derive()

    def _require(self, *states: State.ValueType) -> None:
        if self.record.state not in states:
            name = in_words(State.Name(self.record.state))
            raise Refused(
                "this cluster is not a standby" if name == "none" else f"the standby is {name}"
            )

    def _require_following(self, *states: State.ValueType) -> None:
        self._require(*states)
        if self.record.lost:
            raise Refused(f"the standby has lost its source: {self.record.lost}")

    def require_version(self) -> None:
        self._membership.require_version(STANDBY_VERSION, "standbys")

    # Following

    def _become(self, source: StandbyStep.Source) -> None:
        if self.relays:
            return
        self._require(NONE, PROMOTED)
        if not source.cluster_id:
            if self.record.state == PROMOTED or not self.is_empty:
                raise Refused("only a new cluster can become a standby, and this one has data")
        elif self.record.state == PROMOTED and source.took_over_by not in self.fenced_by:
            raise Refused("the other cluster has not taken over from this one")
        self._membership.raise_version(STANDBY_VERSION, "standbys")
        record = self.record = Standby(
            state=SEEDING, endpoints=source.endpoints, demotions=self.record.demotions
        )
        if source.cluster_id:
            mark("standby: the old primary becomes one")
            record.state, record.source_cluster_id = FOLLOWING, source.cluster_id
            self._note_demotion(source.took_over_by)
            record.has_own_users, record.following_since = True, source.unix_s
            # From here on the state refuses writes, so the fence is not needed any more.
            membership = self._membership
            membership.alarms = {it for it in membership.alarms if not fence.is_fence(it[0])}
            membership.save()

    def _note_demotion(self, tag: int) -> None:
        record = self.record
        record.demoted_by = tag
        record.demotions[:] = [*record.demotions, tag][-_REMEMBERED_TAGS:]

    def _source_seen(self, source: StandbyStep.Source) -> None:
        record = self.record
        self._require(*_RELAYING, FEEDING, HANDING_BACK)
        if record.source_cluster_id not in (0, source.cluster_id):
            raise Refused(f"cluster {source.cluster_id:x} is not the source")
        record.source_cluster_id = source.cluster_id
        record.source_term = max(record.source_term, source.term)
        record.source_index = max(record.source_index, source.index)
        record.endpoints[:] = source.endpoints

    def _report(self, report: Standby.Report) -> None:
        self._require(*_RELAYING, FEEDING, HANDING_BACK)
        self.record.report.CopyFrom(report)

    def _change(self, change: Change) -> Generator[None, None, None]:
        self._require_following(*_RELAYING)
        if change.HasField("leases"):
            self._replay.leases(change.leases)
        elif change.HasField("auth"):
            is_current = change.auth.revision >= self._auth.revision or self.record.has_own_users
            if change.auth.has_quotas and is_current:
                yield from self._quotas.mirror(change.auth.quotas)
            self._auth.mirror(change.auth, replace=self.record.has_own_users)
            self.record.has_own_users = False
            if change.auth.has_passwords and change.auth.revision == self._auth.revision:
                self.record.passwords_revision = self._auth.revision
            self._save()
        elif bool(change.revisions.places) != self.is_seeding:
            raise OutOfTurn(change.revisions.after, self._store.revision)
        else:
            try:
                yield from self._replay.revisions(change.revisions)
            except Mismatch as error:
                self._lose(error.message)
                self._save()

    def _begin_seeding(self, after: int) -> None:
        self._require_following(SEEDING, FOLLOWING)
        if after != self._store.revision:
            raise OutOfTurn(after, self._store.revision)
        if self.running:
            self._abort("the standby has to seed again")
        self.record.state = SEEDING
        self.history_broken = True

    def _seeded(self, seeded: StandbyStep.Seeded) -> None:
        self._require_following(SEEDING)
        store, record = self._store, self.record
        if not seeded.after == store.revision <= seeded.revision:
            raise OutOfTurn(seeded.after, store.revision)
        store.revision = store.head = seeded.revision
        store.compacted = max(store.compacted, seeded.compacted)
        store.skips.replace((range(it.start, it.stop) for it in seeded.skipped.ranges), 0)
        # No watcher may get what is left of the snapshot's changes.
        store.take_changes()
        record.state, record.following_since = FOLLOWING, seeded.unix_s
        record.bumps[:] = seeded.bumps
        record.ClearField("report")

    def _lose(self, cause: str) -> None:
        self._require(*_RELAYING)
        mark("standby: the source has another history")
        self.record.lost = self.record.lost or cause
        if self.running:
            self._abort(cause)

    def _compaction_seen(self, seen: Standby.Compaction) -> None:
        self._require(*_RELAYING)
        waiting = self.record.compactions
        if len(waiting) >= _REMEMBERED_COMPACTIONS:
            # Every second one is dropped, which only puts off the freeing of its history.
            del waiting[1::2]
        waiting.append(seen)

    def _compact(self, revision: int) -> None:
        self._require(FOLLOWING, *_PROMOTING)
        if revision > self._store.compacted:
            self._store.compact(revision)
        waiting = self.record.compactions
        while waiting and waiting[0].revision <= self._store.compacted:
            del waiting[0]

    # Attempts: promotions and hand-backs

    def _begin(self, begin: StandbyStep.Begin) -> None:
        record, kind, running = self.record, begin.attempt.kind, self.running
        if kind == Attempt.FORCED_PROMOTION:
            self._force(begin)
            return
        if running:
            # The same request again joins the attempt, so that a command can be repeated.
            same_target = kind != Attempt.HAND_BACK or record.endpoints == begin.endpoints
            if running.kind == kind and same_target:
                return
            name = in_words(Attempt.Kind.Name(running.kind))
            raise Refused(f"a {name} is under way. Wait for it, or abort it")
        if kind == Attempt.HAND_BACK:
            self._require(NONE, PROMOTED)
            if self._membership.alarms:
                raise Refused("this cluster has alarms, so it may not be the one that takes writes")
            self._membership.raise_version(STANDBY_VERSION, "standbys")
            record = self.record = Standby(
                state=FEEDING,
                endpoints=begin.endpoints,
                former_endpoints=begin.former_endpoints,
                was_promoted=record.was_promoted,
                demotions=record.demotions,
            )
        else:
            self._require_following(FOLLOWING)
        record.attempt.CopyFrom(begin.attempt)

    def _force(self, begin: StandbyStep.Begin) -> None:
        self._require(FOLLOWING, *_PROMOTING)
        mark("standby: promoted by force")
        record, store = self.record, self._store
        record.attempt.CopyFrom(begin.attempt)
        record.attempt.final_revision = store.revision
        record.attempt.fence_pending = not record.lost
        # Clients may have seen revisions at the source that never got here. All must list anew.
        store.skip_revisions(begin.clock_revision)
        store.compacted = store.revision
        self.history_broken = True
        self._promote()

    def _advance(self, advance: StandbyStep.Advance) -> None:
        record, attempt, to = self.record, self.record.attempt, advance.to
        if attempt.tag != advance.attempt.tag or not (self.running or advance.fenced):
            raise Refused("that promotion or hand-back is over")
        if advance.fenced:
            attempt.fence_pending = False
            return
        if to != ABORTING and to not in _NEXT[record.state]:
            self._require()
        if to == HOLDING and attempt.kind != Attempt.PROMOTION:
            raise Refused("a dry run promotes nothing")
        if to == PROMOTED and not (
            self._store.revision == attempt.final_revision and self.has_passwords
        ):
            raise Refused("the standby lacks the source's last revisions or passwords")
        if advance.attempt.checks:
            attempt.ClearField("checks")
        attempt.MergeFrom(advance.attempt)
        if to == ABORTING:
            self._abort(attempt.error)
        elif to == PROMOTED:
            self._promote()
        elif to == FOLLOWING:
            self._end_as_standby(advance)
        else:
            record.state = to
            if to == HANDING_BACK:
                attempt.final_revision = self._store.revision

    def _end_as_standby(self, advance: StandbyStep.Advance) -> None:
        record = self.record
        if record.state == HANDING_BACK:
            self._note_demotion(record.attempt.tag)
            self._auth.set_revision(advance.auth_revision)
            record.passwords_revision, record.following_since = self._auth.revision, advance.unix_s
            record.ClearField("report")
        record.attempt.outcome = Attempt.FAILED if record.state == ABORTING else Attempt.SUCCEEDED
        record.state = FOLLOWING

    def _abort(self, cause: str) -> None:
        record = self.record
        record.attempt.error = cause
        if record.state in (FENCING, DRAINING):
            mark("standby: a fence is undone")
            record.state = ABORTING
            record.aborted_tags[:] = [*record.aborted_tags, record.attempt.tag][-_REMEMBERED_TAGS:]
        elif record.state in (FEEDING, HANDING_BACK):
            record.state = PROMOTED if record.was_promoted else NONE
            record.attempt.outcome = Attempt.FAILED
            record.ClearField("report")
        elif record.state != ABORTING:
            record.state, record.attempt.outcome = FOLLOWING, Attempt.FAILED

    def _promote(self) -> None:
        record = self.record
        record.state, record.was_promoted = PROMOTED, True
        record.attempt.outcome = Attempt.SUCCEEDED
        for field in ("report", "lost", "compactions", "has_own_users"):
            record.ClearField(field)
        self._replay.drop_parts()
        # The quota did not hold while it followed, and must not count history that is gone.
        self._store.peak_bytes = self._store.used_bytes
