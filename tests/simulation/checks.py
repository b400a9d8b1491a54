"""The properties that every run is held to."""

from enum import Enum


class Check(Enum):
    ELECTION_SAFETY = "election safety"
    LOG_MATCHING = "log matching"
    LEADER_COMPLETENESS = "leader completeness"
    STATE_MACHINE_SAFETY = "state machine safety"
    DURABILITY = "a commit is synced on a majority"
    PERSISTENCE = "a restart keeps votes and members"
    MEMBERSHIP = "one membership change at a time"
    EXCLUSION = "a member with lost or stale data takes no part"
    AGREEMENT = "replicas agree"
    LINEARIZABILITY = "linearizability"
    WATCH_EVENTS = "watches are ordered and gapless"
    WATCH_PROGRESS = "watch progress is truthful"
    LEASES = "a lease lasts its TTL"
    AUTH = "rights and passwords hold"
    ACCOUNTS = "accounts equal a recount"
    QUOTAS = "no new key passes a quota"
    ONE_WRITER = "never two writable sides"
    MIRROR = "a standby equals its source"
    FENCE_LIFTED = "an abort leaves no alarm"
    OTHER_HISTORY = "another history is not followed"
    FORCE = "a forced promotion is noticed"
    ERRORS = "only expected errors"
    SURVIVAL = "no member stops on an error"
    PROGRESS = "progress once faults stop"

    def require(self, holds, detail, *values):
        """`detail` is formatted only on failure, since this runs after every step."""
        if not holds:
            raise Violation(self, detail % values)


class Violation(AssertionError):
    def __init__(self, check, detail):
        super().__init__(f"{check.value}: {detail}")
        self.check = check
