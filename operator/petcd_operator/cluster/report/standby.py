"""The condition Synced, and the Events for what has become of a standby. Pure."""

from collections.abc import Iterator

from petcd_operator.cluster.observation import Observation
from petcd_operator.cluster.plan.diagnosis.outage import why_no_leader
from petcd_operator.cluster.plan.diagnosis.standby import outage
from petcd_operator.crd.reasons import Reason, Verdict
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.standby import Attempt, StandbyStatus

# A change of either side's leader takes less.
MAX_LAG_MILLISECONDS = 5000


def synced(spec: Spec, seen: Observation, standby: StandbyStatus) -> Verdict:
    if standby.state == "Promoted":
        return False, Reason.Promoted, "it has taken over, and follows no source"
    if why := outage(seen) if seen.leader else why_no_leader(spec, seen):
        return False, why.reason, why.message
    source = ", ".join(standby.source_endpoints)
    if not standby.follows:
        return False, Reason.HandingBack, standby.problem or f"it feeds {source}"
    if standby.problem or (standby.lag_milliseconds or 0) > MAX_LAG_MILLISECONDS:
        behind = f"it is over {MAX_LAG_MILLISECONDS // 1000} s behind {source}"
        return False, Reason.Lagging, standby.problem or behind
    message = f"it follows {source}"
    if spec.wants_promotion and not standby.heeds_promote:
        message += (
            ". standby.promote was true before it became a standby, so that does not count; to "
            "promote it, set that to false and then to true"
        )
    if standby.v2_notice:
        message += f". {standby.v2_notice}"
    return True, Reason.Following, message


def events(
    last: StandbyStatus | None, now: StandbyStatus | None
) -> Iterator[tuple[Reason, str, bool]]:
    """The reason and message of each, and whether it is a warning."""
    if now is None:
        return
    before = last or StandbyStatus(state="Forming")
    source, attempt = ", ".join(now.source_endpoints), now.last_attempt
    if attempt and _result(attempt) != _result(before.last_attempt):
        yield from _ended(attempt, source)
    if now.state == "Seeding" and before.state != "Seeding":
        yield Reason.Seeding, f"loading a snapshot of {source}", False
    if now.v2_notice and now.v2_notice != before.v2_notice:
        yield Reason.Following, now.v2_notice, True
    if now.state != "Following":
        return
    was_following = before.state not in ("Forming", "Seeding") and before.source_reachable
    if now.source_reachable and not (was_following and before.demoted_by == now.demoted_by):
        yield Reason.Following, f"following {source} at revision {now.revision}", False
    elif was_following and not now.source_reachable:
        yield Reason.SourceUnreachable, now.problem or f"{source} does not answer", True


def _result(attempt: Attempt | None) -> tuple[str, str] | None:
    return (attempt.id, attempt.outcome) if attempt else None


def _ended(attempt: Attempt, source: str) -> Iterator[tuple[Reason, str, bool]]:
    after = f"after revision {attempt.final_revision}"
    paused = f"writes paused for {attempt.paused_milliseconds or 0} ms"
    match attempt.kind, attempt.outcome:
        case "Promotion", "Succeeded":
            left = "Stop the source, which still serves stale reads, or make it a standby"
            yield Reason.Promoted, f"took over {after}; {paused}. {left}", False
        case "ForcedPromotion", "Succeeded":
            left = "Later writes at the source are lost. Keep it from running again"
            yield Reason.Promoted, f"took over by force {after}. {left}", True
        case "HandBack", "Succeeded":
            yield Reason.HandingBack, f"handed back to {source} {after}; {paused}", False
        case "HandBack", "Failed":
            yield Reason.HandingBack, f"the hand-back failed: {attempt.error}", True
