"""The metrics of a member's Raft, store and disk."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from petcd import ETCD_VERSION
from petcd.node.node import Node
from petcd.services.metrics.families import counter, gauge, histogram


class MemberCollector:
    def __init__(self, node: Node) -> None:
        self._node = node

    def collect(self) -> Iterator[Metric]:
        yield from self._identity()
        yield from self._raft()
        yield from self._store()
        yield from self._disk()

    def _identity(self) -> Iterator[Metric]:
        minor = ETCD_VERSION.rpartition(".")[0]
        yield gauge("etcd_server_id", "This member's ID.", 1, server_id=f"{self._node.id:x}")
        yield gauge(
            "etcd_server_version", "The etcd release followed.", 1, server_version=ETCD_VERSION
        )
        yield gauge("etcd_cluster_version", "The cluster's API version.", 1, cluster_version=minor)

    def _raft(self) -> Iterator[Metric]:
        node = self._node
        raft, stats = node.raft, node.stats
        for name, meaning, value in (
            ("has_leader", "1 if a leader is known.", bool(raft.leader)),
            ("is_leader", "1 if this member leads.", raft.leader == node.id),
            ("is_learner", "1 if this member is a learner.", node.is_learner),
            ("proposals_pending", "Writes that await their outcome.", stats.proposals_pending),
            ("proposals_committed_total", "The commit index.", raft.log.commit),
            ("proposals_applied_total", "The applied index.", node.machine.applied.at),
            ("quota_backend_bytes", "The quota.", node.config.quota_backend_bytes),
        ):
            yield gauge(f"etcd_server_{name}", meaning, value)
        for name, meaning, value in (
            ("leader_changes_seen", "New leaders seen.", stats.leader_changes),
            ("proposals_failed", "Writes that timed out or were dropped.", stats.proposals_failed),
            ("slow_apply", "Applies slower than warning-apply-duration.", stats.slow_applies),
        ):
            yield counter(f"etcd_server_{name}_total", meaning, value)

    def _store(self) -> Iterator[Metric]:
        stats, store = self._node.stats, self._node.machine.store
        for name, value in (
            ("put", stats.puts),
            ("delete", stats.deletes),
            ("range", stats.ranges),
            ("txn", stats.txns),
        ):
            yield counter(f"etcd_mvcc_{name}_total", f"Operations of the kind {name}.", value)
        for name, meaning, value in (
            ("keys_total", "Live keys.", len(store.index.records)),
            ("watcher_total", "Open watches.", stats.watchers),
            ("watch_stream_total", "Open watch streams.", stats.watch_streams),
            ("current_revision", "The store's revision.", store.revision),
            ("compact_revision", "The revision of the last compaction.", max(store.compacted, 0)),
        ):
            yield gauge(f"etcd_debugging_mvcc_{name}", meaning, value)
        yield counter(
            "etcd_debugging_server_lease_expired_total",
            "Leases that ran out while this member led.",
            stats.leases_expired,
        )

    def _disk(self) -> Iterator[Metric]:
        stats, store = self._node.stats, self._node.machine.store
        yield gauge(
            "etcd_mvcc_db_total_size_in_bytes",
            "The most bytes in use since the last defragmentation.",
            store.peak_bytes,
        )
        yield gauge(
            "etcd_mvcc_db_total_size_in_use_in_bytes",
            "The bytes of all retained versions.",
            store.used_bytes,
        )
        yield histogram(
            "etcd_disk_wal_fsync_duration_seconds", "Syncs of the log.", stats.log_syncs
        )
        yield histogram(
            "etcd_disk_backend_commit_duration_seconds", "Writes of the state.", stats.state_writes
        )
