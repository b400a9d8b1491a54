"""Makes status.standby out of the leader's answer and the last status. Pure."""

from datetime import UTC, datetime

from petcd.api.pb import standby_pb2 as pb
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.standby import Attempt, Seeding, StandbyStatus
from petcd_operator.crd.timestamps import has_passed, timestamp

# Each write of the status starts another pass, so figures that always move are renewed only this
# often. It is a little less than the pause between the passes over a settled cluster.
MEASURE_S = 9.0
# An attempt may hold writes, or stall the source's for a hash, so the pauses grow quickly.
RETRY_PAUSES_S = (30, 120, 480, 1800, 7200)

_FIGURES = (
    "revision",
    "lag_revisions",
    "lag_milliseconds",
    "seeding",
    "obstacles",
    "measured_time",
)


def describe(
    last: StandbyStatus | None,
    spec: Spec,
    answer: pb.StandbyStatusResponse | None,
    now_s: float,
    *,
    has_formed: bool,
) -> StandbyStatus | None:
    """`answer` is None if there is no leader."""
    if answer is None:
        is_new = last is None and spec.source_endpoints and not has_formed
        return StandbyStatus(state="Forming") if is_new else last
    if answer.state == pb.NONE:
        return None
    found = _read(answer, now_s)
    found = found.model_copy(update=_promotions(last, spec, found, now_s))
    if last is None or has_passed(last.measured_time, now_s - MEASURE_S):
        return found
    # Anything else that changes brings new figures with it.
    figures = {field: getattr(last, field) for field in _FIGURES}
    return last if found.model_copy(update=figures) == last else found


def _read(answer: pb.StandbyStatusResponse, now_s: float) -> StandbyStatus:
    fields: dict[str, object] = {
        "state": _spelt(pb.State.Name(answer.state)),
        "source_endpoints": list(answer.source_endpoints),
        "source_reachable": answer.source_reachable,
        "problem": answer.problem or None,
        "v2_notice": answer.v2_notice or None,
        "last_attempt": _attempt(answer.attempt) if answer.attempt.tag else None,
        "demoted_by": f"{answer.demoted_by:x}" if answer.demoted_by else None,
    }
    # A promoted cluster has no figures, so that its status comes to rest.
    if answer.state != pb.PROMOTED:
        fields |= {
            "revision": answer.header.revision,
            "lag_revisions": answer.lag_revisions,
            "lag_milliseconds": round(answer.lag_seconds * 1000),
            "obstacles": list(answer.obstacles),
            "measured_time": _time(now_s),
        }
    if answer.HasField("seeding"):
        fields["seeding"] = Seeding.model_validate(answer.seeding, from_attributes=True)
    return StandbyStatus.model_validate(fields)


def _attempt(attempt: pb.Attempt) -> Attempt:
    return Attempt.model_validate(
        {
            "id": f"{attempt.tag:x}",
            "kind": _spelt(pb.Attempt.Kind.Name(attempt.kind)),
            "outcome": _spelt(pb.Attempt.Outcome.Name(attempt.outcome)),
            "error": attempt.error or None,
            "final_revision": attempt.final_revision or None,
            "paused_milliseconds": round(attempt.paused_seconds * 1000) or None,
            "fence_pending": attempt.fence_pending or None,
        }
    )


def _promotions(
    last: StandbyStatus | None, spec: Spec, found: StandbyStatus, now_s: float
) -> dict[str, object]:
    """What the operator remembers of spec.standby.promote. Turning it off starts afresh."""
    if not found.follows:
        return {}
    if not spec.wants_promotion:
        return {"promotable_after": found.demoted_by}
    last = last or StandbyStatus(state="Forming")
    failures, retry_time, attempt = last.failed_promotions, last.retry_time, found.last_attempt
    is_news = attempt != last.last_attempt
    if attempt and is_news and (attempt.kind, attempt.outcome) == ("Promotion", "Failed"):
        retry_time = _time(now_s + RETRY_PAUSES_S[min(failures, len(RETRY_PAUSES_S) - 1)])
        failures += 1
    return {
        "promotable_after": last.promotable_after,
        "failed_promotions": failures,
        "retry_time": retry_time,
    }


def _spelt(name: str) -> str:
    return name.title().replace("_", "")


def _time(unix_s: float) -> str:
    return timestamp(datetime.fromtimestamp(unix_s, UTC))
