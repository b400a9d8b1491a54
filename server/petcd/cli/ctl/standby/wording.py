"""What `petcd ctl standby` tells a person: the status, an attempt's progress, and what is left."""

import math
import textwrap
from collections.abc import Iterable, Iterator

from petcd.api.enums import in_words
from petcd.api.pb import standby_pb2 as pb
from petcd.api.pb.standby_pb2 import Attempt, Check, StandbyStatusResponse
from petcd.cli.console.formatting import size
from petcd.cli.ctl.standby.document import is_safe_to_promote, quiet_watch_wait_s

_WIDTH = 100
_HANDING_BACK = (pb.FEEDING, pb.HANDING_BACK)
_MEANINGS = {
    pb.NONE: "this cluster is no standby, and takes writes itself",
    pb.SEEDING: "it loads a snapshot of the source, and serves no keys yet",
    pb.FOLLOWING: "writes are relayed to the source",
    pb.HOLDING: "new writes wait, while those that were relayed end",
    pb.FENCING: "writes wait, while the source is being fenced",
    pb.DRAINING: "writes wait, while the source's last revisions are applied",
    pb.ABORTING: "writes wait, until the fence is cleared at the source",
    pb.PROMOTED: "this cluster takes writes itself",
    pb.LOST: "the source has another history, or is another cluster",
    pb.FEEDING: "this cluster takes writes, and replays them onto the target",
    pb.HANDING_BACK: "writes wait, while the target gets the last revisions",
}
_KINDS = {
    Attempt.PROMOTION: "promotion",
    Attempt.DRY_RUN: "dry run",
    Attempt.FORCED_PROMOTION: "forced promotion",
    Attempt.HAND_BACK: "hand-back",
}
_VERDICTS = {Check.PASSED: "ok", Check.WARNING: "WARNING", Check.FAILED: "FAILED"}
_FENCE_LIMITS = (
    "A fenced cluster refuses writes, but still serves stale reads and renews leases, and "
    "`etcdctl alarm disarm` would reopen it beside this one."
)


def state_name(status: StandbyStatusResponse) -> str:
    return in_words(pb.State.Name(status.state))


def kind_name(attempt: Attempt) -> str:
    return _KINDS[attempt.kind]


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _revisions(count: int) -> str:
    return f"{count} revision{'' if count == 1 else 's'}"


def _source(status: StandbyStatusResponse) -> str:
    return ",".join(status.source_endpoints)


def _hanging(label: str, text: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _list(title: str, items: Iterable[str]) -> list[str]:
    return [title, *(_hanging("  - ", it) for it in items)]


# The status


def summary(status: StandbyStatusResponse, now_s: float) -> list[str]:
    return [_hanging(f"{label and label + ':':17}", text) for label, text in _rows(status, now_s)]


def _rows(status: StandbyStatusResponse, now_s: float) -> Iterator[tuple[str, str]]:
    yield "State", f"{state_name(status)} ({_MEANINGS[status.state]})"
    if status.state in (pb.NONE, pb.PROMOTED):
        yield "Own revision", str(status.header.revision)
    else:
        yield from _position(status)
    if status.HasField("seeding"):
        yield "Seeding", _seeding(status.seeding)
    if status.problem and status.problem not in status.obstacles:
        yield "Problem", status.problem
    if status.HasField("attempt"):
        yield "Last attempt", _attempt(status.attempt)
    if status.attempt.fence_pending:
        yield "Note", f"{_source(status)} is not fenced yet. It will be if it comes back."
    if is_safe_to_promote(status):
        yield "Safe to promote", "yes; `promote --dry-run` checks more"
    elif status.obstacles:
        yield "Safe to promote", "NO"
        yield from (("Obstacle", it) for it in status.obstacles)
    if status.v2_notice:
        yield "Warning", status.v2_notice
    if status.state == pb.LOST:
        ways = "`promote --force`, or start a new standby on empty data directories"
        yield "Ways out", ways
    if wait_s := quiet_watch_wait_s(status, now_s):
        note = (
            f"A quiet watch that moves here in the next {math.ceil(wait_s / 60)} min may find its "
            "revision compacted, and list anew. The wait is shorter if the source sends progress "
            "notices more often than every 10 min."
        )
        yield "Note", note


def _position(status: StandbyStatusResponse) -> Iterator[tuple[str, str]]:
    other = "Target" if status.state in _HANDING_BACK else "Source"
    cluster = f" (cluster {status.source_cluster_id:x})" if status.source_cluster_id else ""
    yield other, _source(status) + cluster
    if status.source_reachable:
        theirs, lag = str(status.source_revision), _revisions(status.lag_revisions)
        lag += f", {_duration(status.lag_seconds)}" if status.lag_seconds else ""
    else:
        is_known = status.source_cluster_id and status.source_revision
        theirs = f"{status.source_revision} or later" if is_known else "unknown"
        lag = "unknown"
        lag += f"; no answer for {_duration(status.lag_seconds)}" if status.lag_seconds else ""
    yield f"{other} revision", theirs
    yield "Own revision", str(status.header.revision)
    yield "Lag", lag


def _seeding(seeding: pb.Seeding) -> str:
    if not seeding.total_bytes:
        return seeding.stage
    percent = 100 * seeding.done_bytes // seeding.total_bytes
    return (
        f"{seeding.stage}, {size(seeding.done_bytes)} of {size(seeding.total_bytes)} ({percent}%)"
    )


def _attempt(attempt: Attempt) -> str:
    outcome = Attempt.Outcome.Name(attempt.outcome).lower()
    return f"{kind_name(attempt)}, {outcome}{attempt.error and ': '}{attempt.error}"


# An attempt


def progress(status: StandbyStatusResponse) -> tuple[str, str]:
    """The stage of a running attempt, and the figures that change within that stage."""
    if status.state == pb.FEEDING:
        if not status.source_reachable:
            return f"Waiting for the target, {_source(status)}", status.problem
        behind = f"at revision {status.source_revision}, {status.lag_revisions} behind"
        return "Feeding the target", status.problem or behind
    if status.state == pb.ABORTING:
        way_out = f"{status.problem}. If the source is gone for good, use `promote --force`"
        return "Clearing the fence, while writes wait", status.problem and way_out
    if status.state == pb.FOLLOWING:
        return "Checking, while writes go on", status.problem
    return f"{state_name(status).capitalize()} ({_MEANINGS[status.state]})", status.problem


def checks(attempt: Attempt) -> list[str]:
    width = max((len(it.name) for it in attempt.checks), default=0)
    return [
        _hanging(f"{_VERDICTS[it.verdict]:9}{it.name:{width}}  ", it.detail)
        for it in attempt.checks
    ]


def failure(status: StandbyStatusResponse) -> str:
    attempt = status.attempt
    told = f"the {kind_name(attempt)} failed: {attempt.error}. {unchanged(attempt)}"
    if attempt.kind != Attempt.HAND_BACK and not status.source_reachable:
        told += " If the source is gone for good, `promote --force` gives up what only it has."
    return told


def unchanged(attempt: Attempt) -> str:
    """How things stand after an attempt that has failed, or was aborted."""
    if attempt.kind == Attempt.HAND_BACK:
        return "This cluster takes writes as before. Keep clients off the target."
    return "The source is as it was, and this cluster is still its standby."


def dry_run_passed(attempt: Attempt) -> list[str]:
    warned = any(it.verdict == Check.WARNING for it in attempt.checks)
    advice = " Read the warnings first, since they would not stop it." if warned else ""
    return [f"Nothing was changed. A promotion would go ahead.{advice}"]


def _switched(done: str, attempt: Attempt) -> str:
    return (
        f"{done} at revision {attempt.final_revision}, with nothing lost. Writes were held for "
        f"{_duration(attempt.paused_seconds)}."
    )


def promoted(status: StandbyStatusResponse) -> list[str]:
    return [_switched("Promoted", status.attempt), *_left_after_promotion(status)]


def already_promoted(status: StandbyStatusResponse) -> list[str]:
    return ["This cluster is already promoted, and takes writes.", *_left_after_promotion(status)]


def _left_after_promotion(status: StandbyStatusResponse) -> list[str]:
    attempt, source = status.attempt, _source(status)
    if attempt.kind == Attempt.HAND_BACK:
        # The endpoints are now those of a hand-back that failed.
        return []
    if attempt.fence_pending:
        stop = (
            f"Keep the source, {source}, from starting. This cluster will fence it if it comes "
            f"back, but until then it takes writes, which are lost. {_FENCE_LIMITS}"
        )
    elif attempt.kind == Attempt.FORCED_PROMOTION:
        stop = (
            f"Stop whatever runs at {source}. If it has another history it is NOT fenced, and "
            f"takes writes. {_FENCE_LIMITS}"
        )
    else:
        stop = (
            f"Stop the source, {source}, and keep it from starting. {_FENCE_LIMITS} A petcd "
            "source may instead become this cluster's standby, with --standby-of."
        )
    move = "Move any client that still uses the source to this cluster."
    return _list("Left to do:", [move, stop])


def forced(before: StandbyStatusResponse, after: StandbyStatusResponse) -> list[str]:
    had = after.attempt.final_revision
    heard = max(before.source_revision, had)
    if before.state == pb.LOST:
        lost = [f"Whatever was written at the source after revision {had}: {before.problem}."]
    else:
        lost = [
            f"Whatever the source wrote after revision {had}. It was last known to be at revision "
            f"{heard}, and has not answered for {_duration(before.lag_seconds)} or longer."
        ]
        if heard > had:
            lost.append(f"At least {_revisions(heard - had)} did not get here.")
    moved = (
        f"Promoted by force. The revision has moved from {had} to {after.header.revision}, and the "
        "history is compacted, so every watcher lists anew."
    )
    return [_hanging("", moved), *_list("May be lost:", lost), *_left_after_promotion(after)]


def handed_back(status: StandbyStatusResponse) -> list[str]:
    return [_switched("Handed back", status.attempt), *_left_after_hand_back(status)]


def already_handed_back(status: StandbyStatusResponse) -> list[str]:
    return ["This cluster is already a standby of the target.", *_left_after_hand_back(status)]


def _left_after_hand_back(status: StandbyStatusResponse) -> list[str]:
    steps = (
        f"Move the clients to {_source(status)}, which takes the writes now. Until then this "
        "cluster relays their calls, as its standby.",
        "Then stop this cluster, or keep it: `petcd ctl standby promote` takes over again.",
        "If the target is to compact by itself, turn its auto-compaction on.",
    )
    return _list("Left to do:", steps)
