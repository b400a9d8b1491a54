"""Drops the start of the log, once the state that it made is safely on disk."""

from petcd.config.settings import Config
from petcd.node.machine import Machine
from petcd.node.protocols import Runtime
from petcd.raft.core import Raft
from petcd.raft.progress import Flow
from petcd.storage.journal import Journal

# Entries can be large, so the limits in entries have twins in bytes.
TRUNCATE_EVERY_BYTES = 64 << 20
CATCH_UP_BYTES = 64 << 20
# For followers that are alive and catching up. Past it, they start over from a snapshot.
HOLD_BYTES = 1 << 30


class Truncation:
    def __init__(self, config: Config, raft: Raft, journal: Journal, runtime: Runtime) -> None:
        self._config = config
        self._raft = raft
        self._journal = journal
        self._runtime = runtime
        self._durable = raft.log.base
        self._syncing = False

    def tick(self, machine: Machine) -> None:
        log = self._raft.log
        if self._raft.restoring:
            return
        self._durable = max(self._durable, log.base)
        saved = machine.saved.at
        grown_bytes = log.bytes_after(self._durable) - log.bytes_after(saved)
        due = saved - self._durable >= self._config.snapshot_count
        if (
            saved > self._durable
            and not self._syncing
            and (due or grown_bytes > TRUNCATE_EVERY_BYTES)
        ):
            self._syncing = True
            self._runtime.background(machine.buffer.database.sync, lambda _: self._synced(saved))

    def _synced(self, index: int) -> None:
        self._syncing = False
        self._durable = index
        log = self._raft.log
        if self._raft.restoring:
            return
        spare = max(
            index - self._config.snapshot_catchup_entries, log.start_of_tail(CATCH_UP_BYTES)
        )
        held = max(self._needed_after(), log.start_of_tail(HOLD_BYTES))
        through = min(index, spare, held)
        if through > log.base:
            self._journal.drop_through(through, log.term_at(through))
            log.compact(through)
            self._runtime.background(self._journal.reclaim, lambda _: None)

    def _needed_after(self) -> int:
        needs = [self._raft.log.last]
        if leadership := self._raft.leadership:
            for progress in leadership.followers.values():
                if progress.needs_after is not None:
                    needs.append(progress.needs_after)
                elif progress.flow is Flow.STREAM and progress.heard_within(2):
                    needs.append(progress.match)
        return min(needs)
