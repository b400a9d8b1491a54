"""Makes status.backup.continuous, and the condition ContinuousBackup. Pure."""

from datetime import datetime

from petcd_operator.backup.continuous.writer import Answer
from petcd_operator.backup.job_progress import Working
from petcd_operator.backup.tasks import Place
from petcd_operator.crd.continuous import Continuous, ContinuousStatus
from petcd_operator.crd.reasons import Reason, Verdict
from petcd_operator.crd.timestamps import timestamp

# Each write of the status starts another pass, so the figures are renewed only this often.
MEASURE_S = 25
# A backup is behind once it lags by this much more than its interval.
LATE_S = 60
MAX_WINDOWS = 20


def describe(
    last: ContinuousStatus | None, answer: Answer | Working, location: str, now: datetime
) -> ContinuousStatus:
    if last is None or last.location != location:
        last = ContinuousStatus(location=location, measured_time=timestamp(now))
    age_s = (now - datetime.fromisoformat(last.measured_time)).total_seconds()
    # Without a backup that follows the cluster, the lag grows from what it last was.
    fields: dict[str, object] = {"lag_seconds": last.lag_seconds + int(age_s), "base_percent": None}
    windows = last.windows
    if isinstance(answer, Answer):
        if answer.is_following:
            fields["lag_seconds"] = round(answer.lag_seconds)
        if (base := answer.snapshot) and base.total_bytes:
            fields["base_percent"] = 100 * base.done_bytes // base.total_bytes
        # A process that has just started has not listed the destination yet.
        if found := answer.all_windows:
            windows = found[-MAX_WINDOWS:]
            fields["first_restorable_time"] = found[0].first_time
            fields["last_restorable_time"] = found[-1].last_time
    starts = [[it.first_time for it in each] for each in (windows, last.windows)]
    if age_s < MEASURE_S and starts[0] == starts[1]:
        return last
    return last.model_copy(update=fields | {"windows": windows, "measured_time": timestamp(now)})


def verdict(
    asked: Continuous, status: ContinuousStatus, answer: Answer | Working, place: Place
) -> Verdict:
    is_late = status.lag_seconds > asked.interval_seconds + LATE_S
    if isinstance(answer, Working):
        waiting = Reason.BackupBehind if is_late else Reason.BackupStarting
        reason = Reason.BackupFailed if answer.stuck else waiting
        return False, reason, place.in_users_words(answer.message or "its pod does not answer")
    errors = place.in_users_words("; ".join(f"{k}: {why}" for k, why in answer.errors.items()))
    if not answer.is_following:
        if errors:
            return False, Reason.BackupFailed, errors
        if answer.state == "Waiting":
            return False, Reason.BackupStarting, f"another process writes to {status.location}"
        return False, Reason.BackupStarting, f"storing a base: {status.base_percent or 0}%"
    if is_late:
        message = f"it lags by {status.lag_seconds} s: {errors or 'it is catching up'}"
        return False, Reason.BackupBehind, message
    if errors:
        return True, Reason.BackupRetrying, errors
    return True, Reason.BackupCurrent, f"every revision goes to {status.location}"
