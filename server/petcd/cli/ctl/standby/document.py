"""A standby's status as JSON. Scripts get every field every time, and names for enums."""

from petcd.api.pb.standby_pb2 import FOLLOWING, Attempt, Check, StandbyStatusResponse, State

# A quiet watch resumes from its last progress notice. etcd sends one every 10 minutes by default,
# but none for an interval in which the watch had an event, so the last can be two intervals old.
_QUIET_WATCH_S = 2 * 600


def is_safe_to_promote(status: StandbyStatusResponse) -> bool:
    return status.state == FOLLOWING and not status.obstacles


def quiet_watch_wait_s(status: StandbyStatusResponse, now_s: float) -> int:
    """How long it is until the standby's history reaches back to any watch's last notice."""
    # A cluster that took writes before it became a standby has kept its history.
    if status.state != FOLLOWING or status.demoted_by:
        return 0
    return max(status.following_since + _QUIET_WATCH_S - int(now_s), 0)


def document(status: StandbyStatusResponse, now_s: float) -> dict[str, object]:
    seeding = {
        "stage": status.seeding.stage,
        "done_bytes": status.seeding.done_bytes,
        "total_bytes": status.seeding.total_bytes,
    }
    return {
        "state": State.Name(status.state),
        "safe_to_promote": is_safe_to_promote(status),
        "obstacles": list(status.obstacles),
        "problem": status.problem,
        "v2_notice": status.v2_notice,
        "revision": status.header.revision,
        "source_revision": status.source_revision,
        "lag_revisions": status.lag_revisions,
        "lag_seconds": status.lag_seconds,
        "source_reachable": status.source_reachable,
        "source_endpoints": list(status.source_endpoints),
        "source_cluster_id": f"{status.source_cluster_id:x}" if status.source_cluster_id else "",
        "following_since": status.following_since,
        "quiet_watch_wait_seconds": quiet_watch_wait_s(status, now_s),
        "seeding": seeding if status.HasField("seeding") else None,
        "attempt": _attempt(status.attempt) if status.HasField("attempt") else None,
    }


def _attempt(attempt: Attempt) -> dict[str, object]:
    return {
        "tag": f"{attempt.tag:x}",
        "kind": Attempt.Kind.Name(attempt.kind),
        "outcome": Attempt.Outcome.Name(attempt.outcome),
        "error": attempt.error,
        "checks": [
            {"name": it.name, "verdict": Check.Verdict.Name(it.verdict), "detail": it.detail}
            for it in attempt.checks
        ],
        "final_revision": attempt.final_revision,
        "paused_seconds": attempt.paused_seconds,
        "fence_pending": attempt.fence_pending,
    }
