"""Times as Kubernetes writes them: RFC 3339, in UTC, to the second."""

from datetime import UTC, datetime, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_since(moment: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()


def has_passed(moment: str | None, now_s: float) -> bool:
    """A moment that is not set counts as passed."""
    return moment is None or datetime.fromisoformat(moment).timestamp() <= now_s


def duration(text: str) -> timedelta:
    """Reads a whole number and its unit, such as `72h` or `30d`."""
    return timedelta(**{_UNITS[text[-1]]: int(text[:-1])})
