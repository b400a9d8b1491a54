"""The times that a schedule names. Pure."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from petcd_operator.crd.backup_spec import Schedule
from petcd_operator.crd.spec import SpecRefused

# These are the ones that a CronJob accepts.
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def around(schedule: Schedule, now: datetime) -> tuple[datetime, datetime]:
    """The schedule's last time up to `now`, and its first time after. Raises SpecRefused."""
    assert schedule.schedule is not None
    return _around("backup.schedule", schedule.schedule, schedule.time_zone, now)


def around_rehearsal(schedule: Schedule, now: datetime) -> tuple[datetime, datetime]:
    assert schedule.rehearsal
    field = "backup.continuous.rehearsal.schedule"
    return _around(field, schedule.rehearsal.schedule, schedule.time_zone, now)


def check(schedule: Schedule, now: datetime) -> None:
    """Raises SpecRefused for a bad line or time zone."""
    if schedule.schedule is not None:
        around(schedule, now)
    if schedule.rehearsal:
        around_rehearsal(schedule, now)


def _around(field: str, text: str, time_zone: str, now: datetime) -> tuple[datetime, datetime]:
    try:
        zone = ZoneInfo(time_zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise SpecRefused(
            f'backup.timeZone "{time_zone}": no such time zone; write it as Europe/Paris'
        ) from None
    line = _SHORTHANDS.get(text.strip(), text)
    fields = ["*" if each == "?" else each for each in line.split()]
    where = f'{field} "{text}"'
    if len(fields) != 5:
        raise SpecRefused(
            f'{where}: write five fields, such as "30 2 * * *"; a time zone goes in timeZone'
        )
    line = " ".join(fields)
    try:
        earlier = CronSim(line, (now + timedelta(seconds=1)).astimezone(zone), reverse=True)
        later = CronSim(line, now.astimezone(zone))
        # They compare by the wall clock, which is out of order in the hour that repeats.
        last = next(time for time in earlier if time <= now)
        following = next(time for time in later if time > now)
    except CronSimError as error:
        raise SpecRefused(f"{where}: {str(error).lower()}") from None
    except StopIteration:
        raise SpecRefused(f"{where}: that time never comes") from None
    return last.astimezone(UTC), following.astimezone(UTC)
