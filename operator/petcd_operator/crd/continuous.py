"""A continuous backup: what is asked of it, how it fares, and how a point of it is named."""

from pydantic import Field

from petcd_operator.crd.model import DATE_TIME, INT64, OBJECT_NAME, Model

_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]"
# The API server's own check of a date-time lets through what Python cannot read.
_RFC_3339 = rf"^2[0-9]{{3}}(-[0-9]{{2}}){{2}}T{_CLOCK}:[0-5][0-9](\.[0-9]+)?(Z|[-+]{_CLOCK})$"

#: Rules for the types that extend `Point`, in CEL. The first holds if a point is named.
POINT_CHOICES = "has(self.latest) && self.latest, has(self.time), has(self.revision)"
LINE_RULE = (
    f"!has(self.line) || [{POINT_CHOICES}].exists(it, it)",
    "line goes with latest, time or revision",
)


class Point(Model):
    """A point of the continuous backup at the cluster's spec.backup.destination."""

    latest: bool | None = None

    time: str | None = Field(
        default=None, pattern=_RFC_3339, max_length=40, json_schema_extra=DATE_TIME
    )
    """Restore this moment from the continuous backup, such as `2027-01-05T10:00:00Z`. No later
    write is included."""

    revision: int | None = Field(default=None, ge=1, json_schema_extra=INT64)
    """Restore this revision from the continuous backup."""

    line: int | None = Field(default=None, ge=1)
    """The line of history in the continuous backup, if more than one has the point."""

    @property
    def point(self) -> "Point | None":
        """These fields alone, or None if they name no point."""
        if not (self.latest or self.time or self.revision):
            return None
        return Point(latest=self.latest, time=self.time, revision=self.revision, line=self.line)


class Rehearsal(Model):
    schedule: str = Field(max_length=200)
    """When to rehearse, as a cron line in backup.timeZone. The first rehearsal is due at once."""

    identity_secret_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """For an encrypted backup: a Secret whose key `identity` is an identity file of age. Whoever
    can read that Secret can then open the backups."""

    timeout_seconds: int = Field(default=3600, ge=10, le=86400)
    """How long its Job may take."""


class Continuous(Model):
    retention: str = Field(default="72h", pattern=r"^[1-9][0-9]{0,4}[smhd]$", max_length=6)
    """Every point of this long stays restorable, such as `72h` or `14d`."""

    interval_seconds: int = Field(default=2, ge=1, le=60)
    """How often new revisions are stored. Each time makes two files."""

    rehearsal: Rehearsal | None = None
    """Restore the latest point to scratch space on a schedule, and compare its hash with the
    cluster's."""


class Window(Model):
    line: int
    """Its line of history. Each restore or recovery begins another."""

    first_revision: int = Field(json_schema_extra=INT64)
    """The first revision that can be restored."""

    first_time: str = Field(json_schema_extra=DATE_TIME)
    """Its time."""

    last_revision: int = Field(json_schema_extra=INT64)
    """The last revision that can be restored."""

    last_time: str = Field(json_schema_extra=DATE_TIME)
    """The last time that can be restored."""


class ContinuousStatus(Model):
    location: str
    """The folder that holds it."""

    first_restorable_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """The start of the first window."""

    last_restorable_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """The end of the last window. While no key changes, it moves only once in 30 intervals."""

    windows: list[Window] = Field(default_factory=list)
    """What can be restored, the oldest first: the last 20 windows. Nothing between two can."""

    lag_seconds: int = 0
    """How long ago the destination was last known to hold all that the cluster did."""

    base_percent: int | None = None
    """How far the snapshot has got that is being stored as a base."""

    measured_time: str = Field(json_schema_extra=DATE_TIME)
    """When these figures were taken. They are renewed about twice a minute."""


class RehearsalStatus(Model):
    start_time: str = Field(json_schema_extra=DATE_TIME)
    """When the rehearsal that ended last was started."""

    generation: int
    """The EtcdCluster's generation then. After an edit, one that failed is tried again at once."""

    passed: bool
    """Whether it restored the latest point, with the hash that the cluster has."""

    message: str
    """What it found."""

    last_success_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When one last passed."""
