"""spec.standby and status.standby: following another cluster, and taking over from it."""

from typing import Annotated, Literal

from pydantic import Field

from petcd_operator.crd.model import DATE_TIME, OBJECT_NAME, Model, validated_by

_Url = Annotated[str, Field(max_length=300)]

State = Literal[
    "Forming",
    "Seeding",
    "Following",
    "Holding",
    "Fencing",
    "Draining",
    "Aborting",
    "Promoted",
    "Lost",
    "Feeding",
    "HandingBack",
]


class StandbySpec(Model):
    model_config = validated_by(
        (
            "has(self.secretName) || (has(self.endpoints) && size(self.endpoints) > 0)",
            "standby needs endpoints; or secretName alone, for a hand-back",
        ),
    )

    endpoints: list[_Url] = Field(default_factory=list, max_length=16)
    """Client URLs of the source's members. They must be reachable while the members are unready,
    as a fenced one is. Only a cluster that has formed may leave them out, to be given the Secret
    for a hand-back."""

    secret_name: str | None = Field(default=None, pattern=OBJECT_NAME, max_length=253)
    """The Secret with which members reach the source, or the target of a hand-back: ca.crt, tls.crt
    and tls.key for https, and username and password if the certificate's CN is not a user with
    the role root there."""

    promote: bool = False
    """Fence the source and take over, losing nothing. It counts once: a cluster that has become a
    standby again is promoted only after it has been false since."""


class Attempt(Model):
    id: str
    """Its tag, in hexadecimal. A promotion raises its alarms under this member ID."""

    kind: Literal["Promotion", "DryRun", "ForcedPromotion", "HandBack"]
    """What was attempted, by the operator or with `petcd ctl standby`."""

    outcome: Literal["Running", "Succeeded", "Failed"]
    """How it ended."""

    error: str | None = None
    """Why it failed."""

    final_revision: int | None = None
    """The last revision of the side that gave way, as far as is known."""

    paused_milliseconds: int | None = None
    """How long writes were held."""

    fence_pending: bool | None = None
    """After a forced promotion: the source is not fenced, and will be if it comes back."""


class Seeding(Model):
    stage: str
    """What is being done with the source's snapshot."""

    done_bytes: int
    """How far that stage has come."""

    total_bytes: int
    """The size of the stage, or 0 if that is unknown."""


class StandbyStatus(Model):
    state: State
    """Forming lasts until the members first answer. Holding, Fencing, Draining and Aborting are
    stages of a promotion, and Feeding and HandingBack of a hand-back."""

    source_endpoints: list[str] = Field(default_factory=list)
    """The source, or the target of a hand-back."""

    source_reachable: bool = False
    """Whether it answers the leader."""

    problem: str | None = None
    """Why the standby does not follow, or does not get on."""

    v2_notice: str | None = None
    """Set if the source has keys of the v2 API that a promotion would leave behind."""

    revision: int | None = None
    """The leader's revision."""

    lag_revisions: int | None = None
    """Revisions of the source that the leader lacks."""

    lag_milliseconds: int | None = None
    """For how long it has lacked one. While the source is unreachable, the time since it last
    answered."""

    seeding: Seeding | None = None
    """Progress, while a snapshot of the source is fetched and loaded."""

    obstacles: list[str] = Field(default_factory=list)
    """What is known to stand in the way of a promotion."""

    measured_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When the five fields above were read. They are renewed every 10 s or so."""

    last_attempt: Attempt | None = None
    """The latest promotion, dry run or hand-back."""

    failed_promotions: int = 0
    """How many have failed since spec.standby.promote was set."""

    retry_time: str | None = Field(default=None, json_schema_extra=DATE_TIME)
    """When the next is due after a failure."""

    demoted_by: str | None = None
    """The attempt after which this cluster, which took writes until then, became a standby."""

    promotable_after: str | None = None
    """For the operator alone: what demotedBy was when spec.standby.promote was last seen false."""

    @property
    def follows(self) -> bool:
        """Whether the source has the last word on writes."""
        return self.state not in ("Promoted", "Feeding", "HandingBack")

    @property
    def has_no_source(self) -> bool:
        """Whether it has data, and a source that it cannot follow. Only force can promote it."""
        has_data = self.follows and self.state not in ("Forming", "Seeding")
        return has_data and (self.state == "Lost" or not self.source_reachable)

    @property
    def heeds_promote(self) -> bool:
        """Whether `promote: true` is a request, and not left over from an earlier promotion."""
        return self.demoted_by in (None, self.promotable_after)
